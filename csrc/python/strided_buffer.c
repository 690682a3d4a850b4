/* A memoryview with any format and strides, which Python code cannot make. */
#include "python/python.h"

#include "runtime/plan.h"

/* Only its memoryview asks this for a buffer, and that then checks what consumers ask of it. */
typedef struct {
    PyObject_HEAD
    PyObject *storage, *format;
    Py_buffer view;
    Py_ssize_t shape[SD_MAX_AXES], strides[SD_MAX_AXES];
} exporter;

static void free_exporter(PyObject *object) {
    exporter *self = (exporter *)object;
    PyTypeObject *type = Py_TYPE(object);
    Py_DECREF(self->storage);
    Py_DECREF(self->format);
    PyObject_Free(self);
    Py_DECREF(type);
}

static int export_view(PyObject *object, Py_buffer *view, int flags) {
    if (flags != PyBUF_FULL_RO) {
        view->obj = NULL;
        PyErr_SetString(PyExc_BufferError, "this buffer is only to be had through a memoryview");
        return -1;
    }
    *view = ((exporter *)object)->view;
    view->obj = Py_NewRef(object);
    return 0;
}

static exporter *new_exporter(void) {
    static PyTypeObject *type;
    PyType_Slot slots[] = {{Py_tp_dealloc, free_exporter}, {Py_bf_getbuffer, export_view}, {0}};
    unsigned flags =
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE;
    PyType_Spec spec = {"strida._native.Exporter", sizeof(exporter), 0, flags, slots};
    if (!type) type = (PyTypeObject *)PyType_FromSpec(&spec);
    return type ? PyObject_New(exporter, type) : NULL;
}

PyObject *sd_py_strided_buffer(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *storage, *packed, *format;
    unsigned long long address;
    int readonly;
    if (!PyArg_ParseTuple(args, "OKSSp", &storage, &address, &packed, &format, &readonly))
        return NULL;
    exporter *self = new_exporter();
    if (!self) return NULL;
    self->storage = Py_NewRef(storage), self->format = Py_NewRef(format);
    sd_layout layout;
    sd_read_layout(&layout, (const sd_int64 *)PyBytes_AsString(packed));
    self->view = (Py_buffer){.buf = (void *)(uintptr_t)address,
                             .len = sd_item_size(layout.dtype),
                             .itemsize = sd_item_size(layout.dtype),
                             .readonly = readonly,
                             .ndim = layout.ndim,
                             .format = PyBytes_AsString(format),
                             .shape = layout.ndim ? self->shape : NULL,
                             .strides = layout.ndim ? self->strides : NULL};
    for (int d = 0; d < layout.ndim; d++) {
        self->shape[d] = layout.shape[d], self->strides[d] = layout.strides[d];
        self->view.len *= layout.shape[d];
    }
    PyObject *view = PyMemoryView_FromObject((PyObject *)self);
    Py_DECREF(self);
    return view;
}

/* Dask needs a memoryview to rechunk between workers. Consumers that ask for no format are refused,
 * since `torch.asarray` is one, and would take any bytes for float32. */
int sd_call_buffer_method(PyObject *object, Py_buffer *view, int flags) {
    view->obj = NULL;
    if (!(flags & PyBUF_FORMAT)) {
        PyErr_SetString(PyExc_TypeError,
                        "__buffer__: before Python 3.12 a tensor is not bytes-like, but "
                        "memoryview(x) is");
        return -1;
    }
    PyObject *memory = PyObject_CallMethod(object, "__buffer__", "i", flags);
    int status = memory ? PyObject_GetBuffer(memory, view, flags) : -1;
    Py_XDECREF(memory);
    return status;
}
