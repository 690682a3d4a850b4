/* Storage: a run of bytes and whatever keeps it alive. */
#include "python/python.h"

#include <structmember.h>

#include "runtime/buffers.h"

typedef sd_storage storage;

PyTypeObject *sd_storage_type;

static PyObject *make_storage(char *data, Py_ssize_t nbytes, bool readonly, PyObject *owner) {
    storage *self = PyObject_New(storage, sd_storage_type);
    if (!self) return NULL;
    self->data = data;
    self->nbytes = nbytes;
    self->readonly = readonly;
    self->pooled = owner == NULL;
    self->owner = Py_XNewRef(owner);
    self->trace = Py_NewRef(Py_None); /* never NULL, which makes it quick to read from Python */
    self->base = self->state = self->former = NULL;
    self->saved = NULL, self->writes = self->detached = 0, self->is_detached = false;
    self->mark = NULL, self->changes = self->captures = 0;
    return (PyObject *)self;
}

/* One that no other storage has the memory of. */
static PyObject *make_root(char *data, Py_ssize_t nbytes, bool readonly, PyObject *owner) {
    PyObject *self = make_storage(data, nbytes, readonly, owner);
    if (SD_UNLIKELY(sd_recordings) && self) sd_mark_new((storage *)self);
    return self;
}

static void destroy(storage *self) {
    if (SD_UNLIKELY(self->mark)) sd_drop_mark(self);
    if (self->pooled) sd_release(self->data, (size_t)self->nbytes);
    if (self->is_detached) ((storage *)self->owner)->detached--;
    Py_XDECREF(self->owner);
    Py_XDECREF(self->trace);
    Py_XDECREF(self->base);
    Py_XDECREF(self->state);
    Py_XDECREF(self->former);
    PyObject_Free(self);
    Py_DECREF(sd_storage_type);
}

static bool is_alias(const storage *self) {
    return self->owner && Py_IS_TYPE(self->owner, sd_storage_type);
}

/* Imports can own one another without end, as `x = from_dlpack(x)` in a loop makes them. Beyond a
 * few levels they wait in a list, linked through `data`, until the stack has unwound. */
static void destroy_import(storage *self) {
    enum { MOST_NESTED = 16 };
    static _Thread_local int depth; /* an owner may let go of the GIL as it dies */
    static _Thread_local storage *waiting;
    if (depth == MOST_NESTED) {
        self->data = (char *)waiting, waiting = self;
        return;
    }
    depth++;
    destroy(self);
    while (depth == 1 && waiting) {
        self = waiting, waiting = (storage *)self->data;
        destroy(self);
    }
    depth--;
}

static void free_storage(PyObject *object) {
    storage *self = (storage *)object;
    if (self->pooled || is_alias(self)) destroy(self);
    else destroy_import(self);
}

PyObject *sd_new_storage(size_t bytes, char **data) {
    if (!(*data = sd_allocate(bytes)))
        return PyErr_Format(PyExc_MemoryError, "cannot allocate %zu bytes", bytes);
    PyObject *self = make_root(*data, (Py_ssize_t)bytes, false, NULL);
    if (!self) sd_release(*data, bytes);
    return self;
}

PyObject *sd_py_allocate(PyObject *module, PyObject *nbytes) {
    (void)module;
    char *data;
    size_t bytes = PyLong_AsSize_t(nbytes);
    return bytes == (size_t)-1 && PyErr_Occurred() ? NULL : sd_new_storage(bytes, &data);
}

PyObject *sd_py_foreign_storage(PyObject *module, PyObject *args) {
    (void)module;
    unsigned long long address;
    Py_ssize_t nbytes;
    int readonly;
    PyObject *owner;
    if (!PyArg_ParseTuple(args, "KnpO", &address, &nbytes, &readonly, &owner)) return NULL;
    return make_root((char *)(uintptr_t)address, nbytes, readonly, owner);
}

PyObject *sd_py_buffer_storage(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *exporter;
    Py_ssize_t low, high;
    if (!PyArg_ParseTuple(args, "Onn", &exporter, &low, &high)) return NULL;
    /* A memoryview of our own pins the memory: nobody else can release it. */
    PyObject *pin = PyMemoryView_FromObject(exporter), *self = NULL;
    Py_buffer view;
    if (pin && PyObject_GetBuffer(pin, &view, PyBUF_STRIDED_RO) == 0) {
        self = make_root((char *)view.buf + low, high - low, view.readonly, pin);
        PyBuffer_Release(&view);
    }
    Py_XDECREF(pin);
    return self;
}

/* Aliases hold the root itself, so that no chain of them can grow. */
PyObject *sd_py_alias_storage(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module;
    storage *root = sd_root_of((storage *)args[0]);
    storage *alias = (storage *)make_storage(PyLong_AsVoidPtr(args[1]), PyLong_AsSsize_t(args[2]),
                                             root->readonly, (PyObject *)root);
    if (!alias) return NULL;
    if (SD_UNLIKELY(((storage *)args[0])->mark)) sd_share_mark(alias, (storage *)args[0]);
    if ((alias->is_detached = count == 3)) {
        root->detached++;
    } else {
        Py_DECREF(alias->trace);
        alias->trace = Py_NewRef(args[3]);
        alias->base = Py_NewRef(args[4]);
        alias->state = Py_NewRef(args[5]);
    }
    return (PyObject *)alias;
}

static void swap(PyObject **a, PyObject **b) {
    PyObject *first = *a;
    *a = *b, *b = first;
}

PyObject *sd_py_sink_storage(PyObject *module, PyObject *object) {
    (void)module;
    storage *outer = (storage *)object;
    storage *inner =
        (storage *)make_storage(outer->data, outer->nbytes, outer->readonly, outer->owner);
    if (!inner) return NULL;
    sd_share_mark(inner, outer);
    inner->changes = ++sd_root_of(outer)->changes;
    swap(&inner->trace, &outer->trace), swap(&inner->base, &outer->base);
    swap(&inner->state, &outer->state), swap(&inner->former, &outer->former);
    outer->former = Py_NewRef((PyObject *)inner);
    if (!is_alias(outer)) { /* the memory passes to the lower one, or it would be in a cycle */
        inner->writes = outer->writes, outer->pooled = false;
        Py_XDECREF(outer->owner);
        outer->owner = Py_NewRef((PyObject *)inner);
    }
    return (PyObject *)inner;
}

PyObject *sd_py_raise_storage(PyObject *module, PyObject *object) {
    (void)module;
    storage *outer = (storage *)object, *inner = (storage *)outer->former;
    PyObject *kept[] = {outer->trace, outer->base, outer->state, outer->former, NULL};
    outer->trace = Py_NewRef(inner->trace), outer->base = Py_XNewRef(inner->base);
    outer->state = Py_XNewRef(inner->state), outer->former = Py_XNewRef(inner->former);
    if (outer->owner == (PyObject *)inner && is_alias(inner)) { /* it has been sunk in its turn */
        kept[4] = outer->owner;
        outer->owner = Py_NewRef(inner->owner);
    }
    for (size_t i = 0; i < SD_LENGTH(kept); i++) Py_XDECREF(kept[i]);
    Py_RETURN_NONE;
}

static PyObject *has_detached(PyObject *object, void *unused) {
    (void)unused;
    const storage *self = (storage *)object;
    while (!self->detached && is_alias(self)) self = (storage *)self->owner;
    return PyBool_FromLong(self->detached > 0);
}

sd_storage *sd_root_of(sd_storage *self) {
    for (;;) {
        PyObject *next = sd_is_set(self->base) ? ((sd_tensor *)self->base)->storage : self->owner;
        if (!sd_is_set(self->base) && !is_alias(self)) return self;
        self = (storage *)next;
    }
}

static PyObject *get_root(PyObject *object, void *unused) {
    (void)unused;
    return Py_NewRef((PyObject *)sd_root_of((storage *)object));
}

static int export_bytes(PyObject *object, Py_buffer *view, int flags) {
    storage *self = (storage *)object;
    if (sd_recordings) sd_spoil_recording(); /* which cannot see what is done with them */
    if (self->data)
        return PyBuffer_FillInfo(view, object, self->data, self->nbytes, self->readonly, flags);
    view->obj = NULL;
    PyErr_SetString(PyExc_BufferError, "the storage of a meta tensor has no memory");
    return -1;
}

static PyObject *describe(PyObject *object) {
    return PyUnicode_FromFormat("<strida.Storage of %zd bytes>", ((storage *)object)->nbytes);
}

static PyMemberDef members[] = {
    {"nbytes", T_PYSSIZET, offsetof(storage, nbytes), READONLY, "The size in bytes."},
    {"_address", T_ULONGLONG, offsetof(storage, data), READONLY, NULL},
    {"_readonly", T_BOOL, offsetof(storage, readonly), READONLY, NULL},
    {"_writes", T_PYSSIZET, offsetof(storage, writes), READONLY, NULL},
    {"_changes", T_PYSSIZET, offsetof(storage, changes), 0, NULL},
    {"_trace", T_OBJECT_EX, offsetof(storage, trace), 0, NULL},
    {"_base", T_OBJECT, offsetof(storage, base), 0, NULL},
    {"_state", T_OBJECT, offsetof(storage, state), 0, NULL},
    {"_former", T_OBJECT, offsetof(storage, former), READONLY, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"_root", get_root, NULL, NULL, NULL}, {"_has_detached", has_detached, NULL, NULL, NULL}, {0}};

int sd_add_storage(PyObject *module) {
    PyType_Slot slots[] = {
        {Py_tp_doc, "The memory behind a tensor and its views."},
        {Py_tp_dealloc, free_storage},
        {Py_tp_repr, describe},
        {Py_tp_members, members},
        {Py_tp_getset, properties},
        {Py_bf_getbuffer, export_bytes},
        {0},
    };
    unsigned flags =
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE;
    PyType_Spec spec = {"strida.Storage", sizeof(storage), 0, flags, slots};
    if (!sd_storage_type) sd_storage_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return sd_storage_type ? PyModule_AddObjectRef(module, "Storage", (PyObject *)sd_storage_type)
                           : -1;
}
