/* The short way from a call to a kernel: find the cached plan, allocate the result and launch, in
 * one step. Whatever is out of the ordinary gives None, and strida/_core/primitive.py takes over;
 * so checks and error messages live there alone. Every call of a primitive starts here, so this is
 * also where a tracked operand sends the call to its trace, and where a write spares saved values.
 */
#include "python/python.h"

#include <structmember.h>

enum { MOST_OPERANDS = 16, WEAK_TYPES = 4 };

typedef sd_tensor tensor;

static PyTypeObject *tensor_type;
static PyObject *weak_specs[WEAK_TYPES], *copy_out;

#define NAMES(X) X(shortcut) X(_code) X(level) X(apply) X(primitive)
#define X(name) static PyObject *name##_name;
NAMES(X)
#undef X

static int weak_type(PyObject *value) {
    return PyFloat_CheckExact(value)     ? 0
           : PyLong_CheckExact(value)    ? 1
           : PyBool_Check(value)         ? 2
           : PyComplex_CheckExact(value) ? 3
                                         : -1;
}

static tensor *as_tensor(PyObject *object) {
    tensor *x = PyObject_TypeCheck(object, tensor_type) ? (tensor *)object : NULL;
    return x && x->spec && x->storage && x->address && !x->padding ? x : NULL;
}

/* One call of a primitive. Number 0 is `out`, or None, and the operands follow. */
typedef struct {
    Py_ssize_t count;
    PyObject *values[1 + MOST_OPERANDS], *specs[1 + MOST_OPERANDS];
    uintptr_t addresses[1 + MOST_OPERANDS];
    unsigned scalars;
    PyObject *trace; /* the highest among them */
} call;

static long level_of(PyObject *trace) {
    PyObject *level = PyObject_GetAttr(trace, level_name);
    long number = level ? PyLong_AsLong(level) : -1;
    Py_XDECREF(level);
    return number;
}

/* False unless each value is a Python scalar or a tensor that lies in memory. */
static bool read_call(call *c, PyObject *operands, PyObject *out) {
    bool is_tuple = PyTuple_CheckExact(operands);
    if (!is_tuple && !PyList_CheckExact(operands)) return false;
    c->count = 1 + Py_SIZE(operands), c->scalars = 0, c->trace = NULL;
    c->values[0] = c->specs[0] = Py_None;
    for (Py_ssize_t number = out == Py_None; number < c->count; number++) {
        const int i = (int)sd_min(number, MOST_OPERANDS); /* beyond that, only the trace counts */
        PyObject *value = c->values[i] =
            i == 0 ? out : (is_tuple ? PyTuple_GetItem : PyList_GetItem)(operands, number - 1);
        int weak = i == 0 ? -1 : weak_type(value);
        if (weak >= 0) {
            c->specs[i] = weak_specs[weak], c->scalars |= 1u << i;
            continue;
        }
        tensor *x = as_tensor(value);
        if (!x) return false;
        c->specs[i] = x->spec;
        c->addresses[i] = (uintptr_t)PyLong_AsVoidPtr(x->address);
        PyObject *trace = ((sd_storage *)x->storage)->trace;
        if (sd_is_set(trace) && trace != c->trace &&
            (!c->trace || level_of(trace) > level_of(c->trace)))
            c->trace = trace;
    }
    return true;
}

static PyObject *apply_trace(PyObject *trace, PyObject *const *args) {
    PyObject *primitive = PyObject_GetAttr(args[0], primitive_name);
    if (!primitive) return NULL;
    Py_INCREF(trace); /* which may leave its storage meanwhile */
    PyObject *result =
        PyObject_CallMethodObjArgs(trace, apply_name, primitive, args[1], args[2], args[3], NULL);
    Py_DECREF(trace);
    Py_DECREF(primitive);
    return result;
}

/* A new reference to the plan under the key (params, out's spec, *specs), or to None. */
static PyObject *find_plan(PyObject *plans, const call *c, PyObject *params) {
    PyObject *key = PyTuple_New(1 + c->count);
    if (!key) return NULL;
    PyTuple_SetItem(key, 0, Py_NewRef(params));
    for (int i = 0; i < c->count; i++) PyTuple_SetItem(key, 1 + i, Py_NewRef(c->specs[i]));
    PyObject *plan = Py_XNewRef(PyDict_GetItemWithError(plans, key));
    Py_DECREF(key);
    return plan || PyErr_Occurred() ? plan : Py_NewRef(Py_None);
}

static PyObject *new_result(PyObject *spec, size_t bytes, uintptr_t *address) {
    tensor *x = (tensor *)PyType_GenericAlloc(tensor_type, 0);
    char *data = NULL;
    if (!x) return NULL;
    x->spec = Py_NewRef(spec);
    if (!(x->storage = sd_new_storage(bytes, &data)) || !(x->address = PyLong_FromVoidPtr(data)))
        Py_CLEAR(x);
    *address = (uintptr_t)data;
    return (PyObject *)x;
}

PyObject *sd_py_track(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)count;
    tensor *base = (tensor *)args[0], *x = (tensor *)PyType_GenericAlloc(tensor_type, 0);
    if (!x) return NULL;
    x->spec = Py_NewRef(base->spec), x->address = Py_NewRef(base->address);
    PyObject *alias[] = {base->storage, base->address, args[1], args[2], args[0], args[3]};
    if (!(x->storage = sd_py_alias_storage(module, alias, SD_LENGTH(alias)))) Py_CLEAR(x);
    return (PyObject *)x;
}

static PyObject *give_up(void) {
    PyErr_Clear();
    Py_RETURN_NONE;
}

/* A shortcut holds the program, the result's spec and bytes, and the operands' dtypes as scalars.
 */
static PyObject *run_shortcut(PyObject *plan, PyObject *shortcut, call *c) {
    _Alignas(SD_MAX_ITEM) char scalars[1 + MOST_OPERANDS][SD_MAX_ITEM];
    for (int i = 1; c->scalars >> i; i++) {
        if (!(c->scalars >> i & 1)) continue;
        PyObject *dtype = PyTuple_GetItem(PyTuple_GetItem(shortcut, 3), i - 1);
        PyObject *code = dtype ? PyObject_GetAttr(dtype, _code_name) : NULL;
        bool stored = code && !sd_store_number(scalars[i], (int)PyLong_AsLong(code), c->values[i]);
        Py_XDECREF(code);
        if (!stored) return give_up();
        c->addresses[i] = (uintptr_t)scalars[i];
    }
    PyObject *result =
        c->values[0] != Py_None
            ? Py_NewRef(c->values[0])
            : new_result(PyTuple_GetItem(shortcut, 1),
                         PyLong_AsSize_t(PyTuple_GetItem(shortcut, 2)), c->addresses);
    if (!result) return give_up();
    const char *program = PyBytes_AsString(PyTuple_GetItem(shortcut, 0));
    PyThreadState *waiting = sd_is_brief(program) ? NULL : PyEval_SaveThread();
    int status = sd_run_program(program, c->addresses);
    if (waiting) PyEval_RestoreThread(waiting);
    if (status == SD_OK) {
        c->values[0] = result;
        if (SD_UNLIKELY(sd_recordings))
            sd_record_launches(plan, program,
                               &(sd_operands){c->count, c->values, c->addresses, c->scalars});
        return result;
    }
    Py_DECREF(result);
    /* Some of `out` may have been written, so this failure alone allows no second try. */
    if (status == SD_NO_MEMORY && c->values[0] != Py_None) return PyErr_NoMemory();
    Py_RETURN_NONE;
}

PyObject *sd_py_run_cached(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    call c;
    if (!read_call(&c, args[1], args[3])) Py_RETURN_NONE;
    if (c.trace) return apply_trace(c.trace, args);
    if (args[3] != Py_None) {
        sd_storage *root = sd_root_of((sd_storage *)((tensor *)args[3])->storage);
        root->writes++;
        if (root->saved) { /* copying runs Python, after which nothing that was read is sure */
            if (sd_copy_out_saved(root, copy_out) < 0) return NULL;
            return sd_py_run_cached(module, args, count);
        }
    }
    if (c.count > 1 + MOST_OPERANDS) Py_RETURN_NONE;
    PyObject *plan = find_plan(args[0], &c, args[2]);
    if (!plan || plan == Py_None) return plan;
    PyObject *shortcut = PyObject_GetAttr(plan, shortcut_name), *result = shortcut;
    if (shortcut && shortcut != Py_None) {
        result = run_shortcut(plan, shortcut, &c);
        Py_DECREF(shortcut);
    }
    Py_DECREF(plan); /* which owns the launches, and may have left the cache meanwhile */
    return result;
}

int sd_announce_write(sd_storage *storage) {
    sd_storage *root = sd_root_of(storage);
    root->writes++;
    return root->saved ? sd_copy_out_saved(root, copy_out) : 0;
}

PyObject *sd_py_spare_saved(PyObject *module, PyObject *storage) {
    (void)module;
    if (sd_copy_out_saved(sd_root_of((sd_storage *)storage), copy_out) < 0) return NULL;
    Py_RETURN_NONE;
}

PyObject *sd_py_set_up_dispatch(PyObject *module, PyObject *args) {
    (void)module;
    PyObject **weak = weak_specs;
    if (!PyArg_ParseTuple(args, "O!(OOOO)O", &PyType_Type, &tensor_type, weak, weak + 1, weak + 2,
                          weak + 3, &copy_out))
        return NULL;
    Py_INCREF(args); /* keeps them all for good */
#define X(name) if (!(name##_name = PyUnicode_InternFromString(#name))) return NULL;
    NAMES(X)
#undef X
    Py_RETURN_NONE;
}

static void free_tensor(PyObject *object) {
    tensor *x = (tensor *)object;
    PyTypeObject *type = Py_TYPE(object);
    Py_XDECREF(x->spec);
    Py_XDECREF(x->storage);
    Py_XDECREF(x->address);
    Py_XDECREF(x->padding);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

static PyMemberDef members[] = {
    {"_spec", T_OBJECT_EX, offsetof(tensor, spec), 0, NULL},
    {"_storage", T_OBJECT_EX, offsetof(tensor, storage), 0, NULL},
    {"_address", T_OBJECT_EX, offsetof(tensor, address), 0, NULL},
    {"_padding", T_OBJECT_EX, offsetof(tensor, padding), 0, NULL},
    {0},
};

int sd_add_tensor_slots(PyObject *module) {
    PyType_Slot slots[] = {{Py_tp_dealloc, free_tensor},
                           {Py_tp_members, members},
                           {Py_Version < 0x030C0000 ? Py_bf_getbuffer : 0, sd_call_buffer_method},
                           {0}};
    PyType_Spec spec = {"strida._native.TensorSlots", sizeof(tensor), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return sd_add_type(module, "TensorSlots", &spec);
}
