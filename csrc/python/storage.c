/* Storage: a run of bytes and whatever keeps it alive. */
#include "python/python.h"

#include <structmember.h>

#include "runtime/buffers.h"

typedef struct {
    PyObject_HEAD
    char *data;
    Py_ssize_t nbytes;
    char readonly, pooled;
    PyObject *owner; /* of foreign memory */
} storage;

static PyTypeObject *storage_type;

static PyObject *make_storage(char *data, Py_ssize_t nbytes, bool readonly, PyObject *owner) {
    storage *self = PyObject_New(storage, storage_type);
    if (!self) return NULL;
    self->data = data;
    self->nbytes = nbytes;
    self->readonly = readonly;
    self->pooled = owner == NULL;
    self->owner = Py_XNewRef(owner);
    return (PyObject *)self;
}

static void free_storage(PyObject *object) {
    storage *self = (storage *)object;
    if (self->pooled) sd_release(self->data, (size_t)self->nbytes);
    Py_XDECREF(self->owner);
    PyObject_Free(self);
    Py_DECREF(storage_type);
}

PyObject *sd_new_storage(size_t bytes, char **data) {
    if (!(*data = sd_allocate(bytes)))
        return PyErr_Format(PyExc_MemoryError, "cannot allocate %zu bytes", bytes);
    PyObject *self = make_storage(*data, (Py_ssize_t)bytes, false, NULL);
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
    return make_storage((char *)(uintptr_t)address, nbytes, readonly, owner);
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
        self = make_storage((char *)view.buf + low, high - low, view.readonly, pin);
        PyBuffer_Release(&view);
    }
    Py_XDECREF(pin);
    return self;
}

static int export_bytes(PyObject *object, Py_buffer *view, int flags) {
    storage *self = (storage *)object;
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
    {0},
};

int sd_add_storage(PyObject *module) {
    PyType_Slot slots[] = {
        {Py_tp_doc, "The memory behind a tensor and its views."},
        {Py_tp_dealloc, free_storage},
        {Py_tp_repr, describe},
        {Py_tp_members, members},
        {Py_bf_getbuffer, export_bytes},
        {0},
    };
    unsigned flags =
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE;
    PyType_Spec spec = {"strida.Storage", sizeof(storage), 0, flags, slots};
    if (!storage_type) storage_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return storage_type ? PyModule_AddObjectRef(module, "Storage", (PyObject *)storage_type) : -1;
}
