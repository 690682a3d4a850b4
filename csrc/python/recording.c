/* Recording launches; see recording.h. When memory runs out, a recording is merely spoiled. */
#include "python/recording.h"

#include <structmember.h>

#include "runtime/heap.h"

enum { MOST_STEPS = 1 << 20 };

typedef sd_recording recording;

int sd_recordings;
_Thread_local recording *sd_this_threads_recording;

static int64_t spoil(recording *r) {
    PyErr_Clear();
    r->is_spoiled = true;
    return 0;
}

void sd_spoil_recording(void) {
    if (sd_this_threads_recording) sd_this_threads_recording->is_spoiled = true;
}

/* Like all that give a buffer, it gives number 0 if it fails. */
static int64_t add_buffer(recording *r, sd_buffer buffer, sd_holding holding) {
    if (r->is_spoiled || !SD_APPEND(r->holdings, (sd_holding){0})) return spoil(r);
    if (!SD_APPEND(r->tape.buffers, buffer)) return r->holdings.count--, spoil(r);
    r->holdings.at[r->holdings.count - 1] = holding;
    return r->holdings.count - 1;
}

static int64_t add_marked(recording *r, sd_storage *storage, sd_buffer buffer, sd_holding holding) {
    holding.mark = sd_malloc(sizeof *holding.mark);
    const int64_t number = holding.mark ? add_buffer(r, buffer, holding) : spoil(r);
    if (!number) return sd_free(holding.mark), 0;
    *holding.mark = (sd_mark){r, number, 1};
    sd_drop_mark(storage);
    storage->mark = holding.mark;
    return number;
}

void sd_mark_new(sd_storage *storage) {
    recording *r = sd_this_threads_recording;
    if (!r || !storage->data) return;
    const bool is_foreign = !storage->pooled;
    const sd_buffer buffer = {SD_TEMPORARY, .varies = is_foreign,
                              .address = (uintptr_t)storage->data, .bytes = storage->nbytes};
    add_marked(r, storage, buffer, (sd_holding){.is_wrapped = is_foreign});
}

void sd_share_mark(sd_storage *to, const sd_storage *from) {
    sd_drop_mark(to);
    if ((to->mark = from->mark)) to->mark->storages++;
}

void sd_drop_mark(sd_storage *storage) {
    sd_mark *mark = storage->mark;
    if (mark && !--mark->storages && !mark->recording) sd_free(mark);
    storage->mark = NULL;
}

void sd_mark_literal(sd_storage *storage) {
    const sd_mark *mark = storage->mark;
    if (mark && mark->recording) mark->recording->holdings.at[mark->buffer].is_wrapped = true;
}

static void capture(recording *r, int64_t number, sd_storage *root) {
    r->tape.buffers.at[number].kind = SD_CAPTURED;
    r->holdings.at[number].root = (sd_storage *)Py_NewRef((PyObject *)root);
    root->captures++;
    if (!SD_APPEND(r->captured, number)) spoil(r);
}

static int64_t captured_buffer(recording *r, sd_storage *root) {
    PyObject *known = PyDict_GetItem(r->buffer_of_root, (PyObject *)root);
    if (known) return PyLong_AsLongLong(known);
    const sd_buffer buffer = {.varies = true, .address = (uintptr_t)root->data};
    const int64_t number = add_buffer(r, buffer, (sd_holding){0});
    known = number ? PyLong_FromLongLong(number) : NULL;
    if (!known || PyDict_SetItem(r->buffer_of_root, (PyObject *)root, known) < 0) spoil(r);
    else capture(r, number, root);
    Py_XDECREF(known);
    return number;
}

static int64_t buffer_of(recording *r, sd_storage *storage) {
    if (!storage->mark || storage->mark->recording != r)
        return captured_buffer(r, sd_root_of(storage));
    const int64_t number = storage->mark->buffer;
    if (r->holdings.at[number].is_wrapped && !r->holdings.at[number].root)
        capture(r, number, sd_root_of(storage));
    return number;
}

static sd_use use_of_scalar(recording *r, const char *value) {
    const int64_t at = r->scalars.count;
    if (!sd_make_room(&r->scalars.at, &r->scalars.room, at + SD_MAX_ITEM, 1)) spoil(r);
    else memcpy(r->scalars.at + at, value, SD_MAX_ITEM), r->scalars.count += SD_MAX_ITEM;
    return (sd_use){0, false, at};
}

/* The number of a call that can fail, for which Python will need the plan and the operands' specs.
 */
static int64_t add_call(recording *r, PyObject *plan, const sd_operands *operands) {
    static PyObject *explain_name;
    if (!explain_name) explain_name = PyUnicode_InternFromString("explain");
    PyObject *explain = explain_name ? PyObject_GetAttr(plan, explain_name) : NULL;
    Py_XDECREF(explain); /* the plan has it still */
    if (explain == Py_None) return SD_CANNOT_FAIL;
    PyObject *call = explain ? PyTuple_New(operands->count) : NULL;
    for (Py_ssize_t i = 0; call && i < operands->count; i++) {
        const sd_tensor *x = sd_tensor_among(operands, i);
        PyTuple_SetItem(call, i, Py_NewRef(i == 0 ? plan : x ? x->spec : Py_None));
    }
    if (!call || PyList_Append(r->calls, call) < 0) spoil(r);
    Py_XDECREF(call);
    return PyList_Size(r->calls) - 1;
}

static void add_use(recording *r, sd_use use, int64_t low, int64_t high) {
    sd_buffer *buffer = &r->tape.buffers.at[use.buffer];
    if (buffer->kind == SD_CAPTURED && low < high) {
        const bool is_first = buffer->low == buffer->high;
        buffer->low = is_first ? use.offset + low : sd_min(buffer->low, use.offset + low);
        buffer->high = is_first ? use.offset + high : sd_max(buffer->high, use.offset + high);
    }
    /* An alias of an input can reach the rest of its storage, which the next one may not have. */
    const bool strays = buffer->kind == SD_INPUT && low < high &&
                        (use.offset + low < buffer->low || use.offset + high > buffer->high);
    if (strays || !SD_APPEND(r->tape.uses, use)) spoil(r);
}

/* `uses` has one for the result and one for each operand. */
static void add_steps(recording *r, const char *program, const sd_use *uses, int64_t count,
                      int64_t call) {
    for (const sd_int64 *words = (const sd_int64 *)program; *words; words = sd_next_launch(words)) {
        const sd_plan *plan = (const sd_plan *)(uintptr_t)*words;
        sd_step step = {plan, r->tape.uses.count, plan->count, call};
        for (int i = 0; i < plan->count; i++) {
            sd_use use = uses[words[1] ? words[2 + 2 * i] : i];
            use.offset += words[1] ? words[3 + 2 * i] : 0;
            add_use(r, use, plan->low[i], plan->high[i]);
        }
        for (int64_t i = 1; call != SD_CANNOT_FAIL && i < count; i++, step.uses++)
            add_use(r, uses[i], 0, 0);
        if (r->tape.steps.count == MOST_STEPS || !SD_APPEND(r->tape.steps, step)) spoil(r);
    }
}

void sd_record_launches(PyObject *plan, const char *program, const sd_operands *operands) {
    recording *r = sd_this_threads_recording;
    for (Py_ssize_t i = 0; i < operands->count; i++) {
        const sd_tensor *x = sd_tensor_among(operands, i);
        const sd_mark *mark = x ? ((sd_storage *)x->storage)->mark : NULL;
        /* Another thread is doing part of that function's work, unseen. */
        if (mark && mark->recording && mark->recording != r) mark->recording->is_spoiled = true;
    }
    if (!r || r->is_spoiled) return;
    sd_use *uses = sd_malloc((size_t)operands->count * sizeof *uses);
    if (!uses || PySet_Add(r->plans, plan) < 0) spoil(r);
    bool varies = false;
    for (Py_ssize_t i = operands->count - 1; i >= 0 && !r->is_spoiled; i--) {
        const sd_tensor *x = sd_tensor_among(operands, i);
        if (!x) {
            uses[i] = use_of_scalar(r, (const char *)operands->addresses[i]);
            continue;
        }
        const int64_t number = buffer_of(r, (sd_storage *)x->storage);
        sd_buffer *buffer = &r->tape.buffers.at[number];
        uses[i] =
            (sd_use){(int32_t)number, i == 0, (int64_t)(operands->addresses[i] - buffer->address)};
        varies |= buffer->varies;
        if (i > 0) continue;
        buffer->is_written = true, buffer->varies = varies;
        /* There is no telling whether the next call would wrap this memory, or a fresh copy. */
        if (r->holdings.at[number].is_wrapped) spoil(r);
    }
    if (!r->is_spoiled) add_steps(r, program, uses, operands->count, add_call(r, plan, operands));
    sd_free(uses);
}

PyObject *sd_py_record_launches(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *plan, *program, *tensors;
    if (!PyArg_ParseTuple(args, "OSO!", &plan, &program, &PyTuple_Type, &tensors)) return NULL;
    const Py_ssize_t count = PyTuple_Size(tensors);
    PyObject **values = sd_malloc((size_t)count * (sizeof *values + sizeof(uintptr_t)));
    if (!values) return PyErr_NoMemory();
    uintptr_t *addresses = (uintptr_t *)(values + count);
    for (Py_ssize_t i = 0; i < count; i++) {
        values[i] = PyTuple_GetItem(tensors, i);
        addresses[i] = (uintptr_t)PyLong_AsVoidPtr(((sd_tensor *)values[i])->address);
    }
    sd_record_launches(plan, PyBytes_AsString(program),
                       &(sd_operands){count, values, addresses, 0});
    sd_free(values);
    Py_RETURN_NONE;
}

PyObject *sd_py_mark_literal(PyObject *module, PyObject *storage) {
    (void)module;
    sd_mark_literal((sd_storage *)storage);
    Py_RETURN_NONE;
}

static PyObject *start(PyObject *self, PyObject *unused) {
    (void)unused;
    sd_this_threads_recording = (recording *)self, sd_recordings++;
    Py_RETURN_NONE;
}

static PyObject *stop(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    if (sd_this_threads_recording) sd_this_threads_recording = NULL, sd_recordings--;
    Py_RETURN_NONE;
}

static PyObject *add_input(PyObject *self, PyObject *args) {
    recording *r = (recording *)self;
    sd_storage *alias;
    unsigned long long address;
    int is_leaf;
    if (!PyArg_ParseTuple(args, "O!Kp", sd_storage_type, &alias, &address, &is_leaf)) return NULL;
    const int64_t low = (int64_t)((uintptr_t)alias->data - address);
    const sd_buffer buffer = {SD_INPUT, .varies = true, .address = address, .low = low,
                              .high = low + alias->nbytes};
    const int64_t number = add_marked(r, alias, buffer, (sd_holding){.is_leaf = is_leaf});
    if (!SD_APPEND(r->inputs, number)) spoil(r);
    Py_RETURN_NONE;
}

static int64_t own_buffer(const recording *r, PyObject *storage) {
    const sd_mark *mark = ((sd_storage *)storage)->mark;
    return mark && mark->recording == r ? mark->buffer : 0;
}

static PyObject *varies(PyObject *self, PyObject *storage) {
    const int64_t number = own_buffer((recording *)self, storage);
    return PyBool_FromLong(!number || ((recording *)self)->tape.buffers.at[number].varies);
}

static PyObject *is_allocated(PyObject *self, PyObject *storage) {
    const int64_t number = own_buffer((recording *)self, storage);
    return PyBool_FromLong(number && ((recording *)self)->tape.buffers.at[number].kind < SD_INPUT);
}

static PyObject *is_input(PyObject *self, PyObject *storage) {
    const int64_t number = own_buffer((recording *)self, storage);
    return PyBool_FromLong(((recording *)self)->tape.buffers.at[number].kind == SD_INPUT);
}

static PyObject *keep(PyObject *self, PyObject *storage) {
    recording *r = (recording *)self;
    const int64_t number = own_buffer(r, storage);
    sd_buffer *buffer = &r->tape.buffers.at[number];
    if (!number) Py_RETURN_NONE;
    if (r->holdings.at[number].is_wrapped) return spoil(r), Py_NewRef(Py_None);
    if (buffer->kind == SD_TEMPORARY) {
        if (!SD_APPEND(r->results, number)) return PyErr_NoMemory();
        buffer->kind = SD_RESULT;
        r->holdings.at[number].root =
            (sd_storage *)Py_NewRef((PyObject *)sd_root_of((sd_storage *)storage));
    }
    const bool is_input = buffer->kind == SD_INPUT;
    const int64_t *listed = is_input ? r->inputs.at : r->results.at;
    int64_t place = is_input ? r->inputs.count - 1 : r->results.count - 1;
    while (listed[place] != number) place--;
    return Py_BuildValue("OLK", is_input ? Py_True : Py_False, (long long)place,
                         (unsigned long long)buffer->address);
}

static PyObject *is_self_contained(PyObject *self, PyObject *unused) {
    (void)unused;
    const recording *r = (recording *)self;
    for (int64_t b = 1; b < r->holdings.count; b++) {
        const sd_holding *held = &r->holdings.at[b];
        const sd_buffer_kind kind = r->tape.buffers.at[b].kind;
        if (held->is_wrapped) continue;
        if ((kind == SD_TEMPORARY || kind == SD_INPUT) && held->mark->storages) Py_RETURN_FALSE;
        if (kind == SD_RESULT && Py_REFCNT((PyObject *)held->root) > 1) Py_RETURN_FALSE;
        if (kind == SD_CAPTURED && Py_REFCNT((PyObject *)held->root) <= held->root->captures + 1)
            Py_RETURN_FALSE; /* and as a key */
    }
    Py_RETURN_TRUE;
}

static void release_marks(recording *r) {
    for (sd_holding *held = r->holdings.at; held < r->holdings.at + r->holdings.count; held++) {
        if (held->mark && held->mark->storages) held->mark->recording = NULL;
        else sd_free(held->mark);
        held->mark = NULL;
    }
}

static PyObject *finish(PyObject *self, PyObject *unused) {
    (void)unused;
    recording *r = (recording *)self;
    PyObject *results = PyList_New(r->results.count);
    if (!results) return NULL;
    for (int64_t i = 0; i < r->results.count; i++) {
        sd_holding *held = &r->holdings.at[r->results.at[i]];
        PyList_SetItem(results, i, (PyObject *)held->root);
        held->root = NULL;
    }
    for (int64_t i = 0; i < r->captured.count; i++) {
        sd_holding *held = &r->holdings.at[r->captured.at[i]];
        held->changes = sd_root_of(held->root)->changes;
    }
    release_marks(r);
    PyDict_Clear(r->buffer_of_root);
    r->is_built = !r->is_spoiled && sd_build_tape(&r->tape);
    r->is_spoiled = !r->is_built;
    return results;
}

static PyObject *count_calls(PyObject *self, void *unused) {
    (void)unused;
    return PyLong_FromSsize_t(PyList_Size(((recording *)self)->calls));
}

static PyObject *describe_tape(PyObject *self, void *unused) {
    (void)unused;
    const sd_tape *tape = &((recording *)self)->tape;
    return Py_BuildValue("LL", (long long)tape->steps.count, (long long)tape->arena_bytes);
}

static PyObject *new_recording(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)args, (void)keywords;
    recording *r = (recording *)PyType_GenericAlloc(type, 0);
    if (!r) return NULL;
    add_buffer(r, (sd_buffer){.kind = SD_SCALARS}, (sd_holding){0});
    if (!r->is_spoiled && (r->buffer_of_root = PyDict_New()) && (r->plans = PySet_New(NULL)) &&
        (r->calls = PyList_New(0)))
        return (PyObject *)r;
    Py_DECREF(r);
    return PyErr_NoMemory();
}

static void free_recording(PyObject *self) {
    recording *r = (recording *)self;
    PyTypeObject *type = Py_TYPE(self);
    if (sd_this_threads_recording == r) sd_this_threads_recording = NULL, sd_recordings--;
    release_marks(r);
    for (int64_t b = 0; b < r->holdings.count; b++) {
        if (r->tape.buffers.at[b].kind == SD_CAPTURED) r->holdings.at[b].root->captures--;
        Py_XDECREF((PyObject *)r->holdings.at[b].root);
    }
    Py_XDECREF(r->buffer_of_root);
    Py_XDECREF(r->plans);
    Py_XDECREF(r->calls);
    sd_free_tape(&r->tape);
    sd_free(r->holdings.at), sd_free(r->scalars.at);
    sd_free(r->inputs.at), sd_free(r->results.at), sd_free(r->captured.at);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyMethodDef methods[] = {
    {"start", start, METH_NOARGS, NULL},
    {"stop", stop, METH_NOARGS, NULL},
    {"add_input", add_input, METH_VARARGS, NULL},
    {"varies", varies, METH_O, NULL},
    {"is_allocated", is_allocated, METH_O, NULL},
    {"is_input", is_input, METH_O, NULL},
    {"keep", keep, METH_O, NULL},
    {"is_self_contained", is_self_contained, METH_NOARGS, NULL},
    {"finish", finish, METH_NOARGS, NULL},
    {"replay", sd_py_replay, METH_O, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"is_spoiled", T_BOOL, offsetof(recording, is_spoiled), 0, NULL},
    {0},
};

static PyGetSetDef properties[] = {{"fallible_calls", count_calls, NULL, NULL, NULL},
                                   {"size", describe_tape, NULL, NULL, NULL},
                                   {0}};

int sd_add_recording(PyObject *module) {
    PyType_Slot slots[] = {{Py_tp_new, new_recording}, {Py_tp_dealloc, free_recording},
                           {Py_tp_methods, methods},   {Py_tp_members, members},
                           {Py_tp_getset, properties}, {0}};
    PyType_Spec spec = {"strida._native.Tape", sizeof(recording), 0, Py_TPFLAGS_DEFAULT, slots};
    return sd_add_type(module, "Tape", &spec);
}
