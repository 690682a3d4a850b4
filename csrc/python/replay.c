/* Running a recording again, on other inputs. */
#include "python/recording.h"
#include "runtime/heap.h"

/* Whether two buffers from outside overlap as they did while recording. By how much matters only if
 * it must be `exact`, or if they had one address, as a tensor that is passed twice does. */
static bool lie_alike(const sd_buffer *a, const sd_buffer *b, char *const *bases, bool exact) {
    const int64_t then = (int64_t)(b->address - a->address);
    const int64_t now = (int64_t)((uintptr_t)bases[b->base] - (uintptr_t)bases[a->base]);
    if (now == then || a->low == a->high || b->low == b->high) return true;
    const int64_t from = a->low - b->high, to = a->high - b->low;
    const bool met = from < then && then < to, meet = from < now && now < to;
    return met == meet && !(met && (exact || !then));
}

static bool is_void(const sd_recording *r) {
    for (int64_t c = 0; c < r->captured.count; c++) {
        const sd_holding *held = &r->holdings.at[r->captured.at[c]];
        if (sd_root_of(held->root)->changes != held->changes) return true;
        /* If only recordings have it, the name that the function found it by has another now. */
        if (!held->is_wrapped && Py_REFCNT((PyObject *)held->root) == held->root->captures)
            return true;
    }
    return false;
}

static bool applies(const sd_recording *r, char *const *bases) {
    const sd_buffer *buffers = r->tape.buffers.at;
    for (int64_t i = 0; i < r->inputs.count; i++) {
        const sd_buffer *input = &buffers[r->inputs.at[i]];
        const bool is_shy = input->is_written || r->holdings.at[r->inputs.at[i]].is_leaf;
        for (int64_t k = 0; k < i; k++) {
            const sd_buffer *other = &buffers[r->inputs.at[k]];
            if (!lie_alike(input, other, bases, is_shy || other->is_written)) return false;
        }
        for (int64_t c = 0; c < r->captured.count; c++) {
            const sd_buffer *other = &buffers[r->captured.at[c]];
            if ((is_shy || other->is_written) && !lie_alike(input, other, bases, true))
                return false;
        }
    }
    return true;
}

static bool announce_writes(const sd_recording *r, PyObject *inputs) {
    for (int64_t c = 0; c < r->captured.count; c++)
        if (r->tape.buffers.at[r->captured.at[c]].is_written &&
            sd_announce_write(r->holdings.at[r->captured.at[c]].root) < 0)
            return false;
    for (int64_t i = 0; i < r->inputs.count; i++)
        if (r->tape.buffers.at[r->inputs.at[i]].is_written &&
            sd_announce_write((sd_storage *)((sd_tensor *)PyList_GetItem(inputs, i))->storage) < 0)
            return false;
    return true;
}

/* New storages for the results, and last for the arena. */
static PyObject *allocate(const sd_recording *r, char **bases) {
    PyObject *storages = PyList_New(r->results.count + 1);
    for (int64_t i = 0; storages && i <= r->results.count; i++) {
        const sd_buffer *result =
            i < r->results.count ? &r->tape.buffers.at[r->results.at[i]] : NULL;
        PyObject *storage =
            result ? sd_new_storage((size_t)result->bytes, bases + result->base)
                   : sd_new_storage((size_t)r->tape.arena_bytes, bases + SD_ARENA_BASE);
        if (storage) PyList_SetItem(storages, i, storage);
        else Py_CLEAR(storages);
    }
    return storages;
}

/* The storages, the number of the call, its plan and specs, and its operands' addresses. */
static PyObject *describe_failure(const sd_recording *r, const sd_step *step, char *const *bases,
                                  PyObject *storages) {
    const sd_use *use = sd_uses_of(&r->tape, step) + step->plan->count;
    const int64_t count = step->uses - step->plan->count;
    PyObject *addresses = PyList_New(count);
    for (int64_t i = 0; addresses && i < count; i++) {
        PyObject *address =
            PyLong_FromSize_t((uintptr_t)bases[use[i].buffer] + (uintptr_t)use[i].offset);
        if (address) PyList_SetItem(addresses, i, address);
        else Py_CLEAR(addresses);
    }
    PyObject *call = PyList_GetItem(r->calls, step->call);
    return addresses ? Py_BuildValue("OLON", storages, (long long)step->call, call, addresses)
                     : NULL;
}

static PyObject *replay_at(const sd_recording *r, PyObject *inputs, char **bases) {
    const sd_buffer *buffers = r->tape.buffers.at;
    bases[0] = r->scalars.at;
    for (int64_t c = 0; c < r->captured.count; c++)
        bases[buffers[r->captured.at[c]].base] = (char *)buffers[r->captured.at[c]].address;
    for (int64_t i = 0; i < r->inputs.count; i++)
        bases[buffers[r->inputs.at[i]].base] =
            PyLong_AsVoidPtr(((sd_tensor *)PyList_GetItem(inputs, i))->address);
    if (!applies(r, bases)) Py_RETURN_NONE;
    PyObject *storages = announce_writes(r, inputs) ? allocate(r, bases) : NULL;
    if (!storages) return NULL;

    const sd_step *step = NULL;
    PyThreadState *waiting = r->tape.is_brief ? NULL : PyEval_SaveThread();
    const int status = sd_run_tape(&r->tape, bases, &step);
    if (waiting) PyEval_RestoreThread(waiting);
    if (status == SD_OK) return storages;
    PyObject *failure =
        status == SD_BAD_VALUE && step->call != SD_CANNOT_FAIL
            ? describe_failure(r, step, bases, storages)
            : PyErr_Format(PyExc_MemoryError, "jit: unable to allocate working memory");
    Py_DECREF(storages);
    return failure;
}

PyObject *sd_py_replay(PyObject *self, PyObject *inputs) {
    const sd_recording *r = (sd_recording *)self;
    if (!r->is_built || PyList_Size(inputs) != r->inputs.count || is_void(r)) Py_RETURN_FALSE;
    char **bases = sd_malloc((size_t)r->tape.bases * sizeof *bases);
    PyObject *outcome = bases ? replay_at(r, inputs, bases) : PyErr_NoMemory();
    sd_free(bases);
    return outcome;
}
