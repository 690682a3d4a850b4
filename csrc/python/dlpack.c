/* DLPack 1.1 capsules, legacy and versioned. The structures follow dlpack.h field for field. */
#include "python/python.h"

#include "runtime/heap.h"
#include "runtime/plan.h"

enum { DL_MAJOR = 1, DL_MINOR = 1, DL_CPU = 1 };

typedef struct {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* strides count elements; NULL means row-major */
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_legacy {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_legacy *self);
} dl_legacy;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

typedef struct {
    union {
        dl_legacy legacy;
        dl_versioned versioned;
    };
    PyObject *owner;
    int64_t shape[SD_MAX_AXES], strides[SD_MAX_AXES];
} exported;

static const char LEGACY[] = "dltensor", VERSIONED[] = "dltensor_versioned";

/* A consumer may call this on any thread, and even after Python has shut down. */
static void release(exported *self) {
    if (Py_IsInitialized()) {
        PyGILState_STATE gil = PyGILState_Ensure();
        Py_DECREF(self->owner);
        PyGILState_Release(gil);
    }
    sd_free(self);
}

static void release_legacy(dl_legacy *self) { release(self->context); }
static void release_versioned(dl_versioned *self) { release(self->context); }

/* Lets the producer know, unless a consumer has renamed the capsule and so taken that duty on. */
static void drop_capsule(PyObject *capsule) {
    PyObject *type, *value, *traceback; /* a deleter may run Python code */
    PyErr_Fetch(&type, &value, &traceback);
    if (PyCapsule_IsValid(capsule, LEGACY)) {
        dl_legacy *managed = PyCapsule_GetPointer(capsule, LEGACY);
        if (managed->deleter) managed->deleter(managed);
    } else if (PyCapsule_IsValid(capsule, VERSIONED)) {
        dl_versioned *managed = PyCapsule_GetPointer(capsule, VERSIONED);
        if (managed->deleter) managed->deleter(managed);
    }
    PyErr_Restore(type, value, traceback);
}

PyObject *sd_py_make_dlpack(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *owner, *packed;
    unsigned long long address, flags;
    int code, versioned;
    if (!PyArg_ParseTuple(args, "OKSipK", &owner, &address, &packed, &code, &versioned, &flags))
        return NULL;
    exported *self = sd_malloc(sizeof *self);
    if (!self) return PyErr_NoMemory();
    sd_layout layout;
    sd_read_layout(&layout, (const sd_int64 *)PyBytes_AsString(packed));
    const int item = sd_item_size(layout.dtype);
    for (int d = 0; d < layout.ndim; d++) {
        self->shape[d] = layout.shape[d];
        self->strides[d] = sd_abs(layout.strides[d]) / item; /* negative only where unused */
    }
    dl_tensor tensor = {.data = (void *)(uintptr_t)address,
                        .device_type = DL_CPU,
                        .ndim = layout.ndim,
                        .code = (uint8_t)code,
                        .bits = (uint8_t)(8 * item),
                        .lanes = 1,
                        .shape = self->shape,
                        .strides = self->strides};
    if (versioned)
        self->versioned =
            (dl_versioned){DL_MAJOR, DL_MINOR, self, release_versioned, flags, tensor};
    else self->legacy = (dl_legacy){tensor, self, release_legacy};
    self->owner = Py_NewRef(owner);
    PyObject *capsule = PyCapsule_New(self, versioned ? VERSIONED : LEGACY, drop_capsule);
    if (!capsule) release(self);
    return capsule;
}

static PyObject *tuple_of(const int64_t *numbers, int count) {
    if (!numbers && count) Py_RETURN_NONE;
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (!number || PyTuple_SetItem(tuple, i, number) < 0) Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *sd_py_take_dlpack(PyObject *module, PyObject *capsule) {
    (void)module;
    const bool versioned = PyCapsule_IsValid(capsule, VERSIONED);
    if (!versioned && !PyCapsule_IsValid(capsule, LEGACY))
        return PyErr_Format(PyExc_ValueError, "from_dlpack: %R is no unused DLPack capsule",
                            capsule);
    const char *name = versioned ? VERSIONED : LEGACY;
    void *managed = PyCapsule_GetPointer(capsule, name);
    const dl_versioned *header = managed;
    if (versioned && header->major > DL_MAJOR)
        return PyErr_Format(PyExc_BufferError, "from_dlpack: DLPack version %u is newer than %d",
                            header->major, DL_MAJOR);
    const dl_tensor *x = versioned ? &header->tensor : &((dl_legacy *)managed)->tensor;
    if (x->ndim < 0 || x->ndim > SD_MAX_AXES)
        return PyErr_Format(PyExc_ValueError, "from_dlpack: %d axes are more than the limit of %d",
                            x->ndim, SD_MAX_AXES);
    PyObject *owner = PyCapsule_New(managed, name, drop_capsule);
    if (!owner) return NULL;
    PyCapsule_SetName(capsule, versioned ? "used_dltensor_versioned" : "used_dltensor");
    unsigned long long address = x->data ? (uintptr_t)x->data + x->byte_offset : 0;
    return Py_BuildValue("NKi(iii)NNK", owner, address, x->device_type, x->code, x->bits, x->lanes,
                         tuple_of(x->shape, x->ndim), tuple_of(x->strides, x->ndim),
                         (unsigned long long)(versioned ? header->flags : 0));
}
