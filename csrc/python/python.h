/* The little that needs CPython's API. Everything here runs with the GIL held. */
#pragma once

#include <Python.h>

#include "runtime/base.h"

struct sd_saved;
struct sd_mark;

/* strida/_native.pyi describes the fields that Python sees. */
typedef struct {
    PyObject_HEAD
    char *data;
    Py_ssize_t nbytes;
    char readonly, pooled, is_detached;
    PyObject *owner; /* of foreign memory, or the root that this one is an alias of */
    PyObject *trace, *base, *state, *former; /* None or NULL unless a transform tracks it */
    Py_ssize_t writes;                       /* on a root */
    Py_ssize_t detached;    /* the live aliases that have this owner and were made untracked */
    struct sd_saved *saved; /* on a root: the values to copy before a write */
    struct sd_mark *mark;   /* see recording.h */
    Py_ssize_t changes; /* on a root: a number that grows to void the recordings that captured it */
    Py_ssize_t captures; /* how many of its references are those of recordings */
} sd_storage;

typedef struct {
    PyObject_HEAD
    PyObject *spec, *storage, *address, *padding;
} sd_tensor;

extern PyTypeObject *sd_storage_type;

SD_INLINE bool sd_is_set(const PyObject *field) { return field && field != Py_None; }

/* Each adds one type to the module. */
int sd_add_storage(PyObject *module);
int sd_add_tensor_slots(PyObject *module);
int sd_add_saved(PyObject *module);
int sd_add_recording(PyObject *module);
int sd_add_type(PyObject *module, const char *name, PyType_Spec *spec);

int sd_add_lapack(PyObject *module); /* its functions */

/* The storage that owns the memory which writes to this one end up in. */
sd_storage *sd_root_of(sd_storage *storage);

/* Calls `copy_out` on each of a root's saved values, and forgets it. */
int sd_copy_out_saved(sd_storage *root, PyObject *copy_out);

/* Counts a write that is about to be made to this storage, and spares its saved values. */
int sd_announce_write(sd_storage *storage);

/* The result and the operands of a call. Bit i of `scalars` says that value i is a Python number.
 */
typedef struct {
    Py_ssize_t count;
    PyObject *const *values;
    const uintptr_t *addresses;
    unsigned scalars;
} sd_operands;

SD_INLINE const sd_tensor *sd_tensor_among(const sd_operands *operands, Py_ssize_t i) {
    return i < 32 && operands->scalars >> i & 1 ? NULL : (const sd_tensor *)operands->values[i];
}

/* What eager code tells recordings, as long as any thread is making one. */
extern int sd_recordings;
void sd_record_launches(PyObject *plan, const char *program, const sd_operands *operands);
void sd_spoil_recording(void);
void sd_mark_new(sd_storage *storage);
void sd_mark_literal(sd_storage *storage); /* it has been filled, but not by a launch */
void sd_share_mark(sd_storage *to, const sd_storage *from);
void sd_drop_mark(sd_storage *storage);

/* A `bf_getbuffer` that calls `__buffer__`, which Python does by itself from 3.12 on. */
int sd_call_buffer_method(PyObject *object, Py_buffer *view, int flags);

/* Stores a Python number, or raises and returns -1. */
int sd_store_number(char *to, int dtype, PyObject *number);

/* A new Storage of pooled memory, whose address goes to `data`. */
PyObject *sd_new_storage(size_t bytes, char **data);

PyObject *sd_py_allocate(PyObject *module, PyObject *nbytes);
PyObject *sd_py_foreign_storage(PyObject *module, PyObject *args);
PyObject *sd_py_buffer_storage(PyObject *module, PyObject *args);
PyObject *sd_py_alias_storage(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *sd_py_sink_storage(PyObject *module, PyObject *storage);
PyObject *sd_py_raise_storage(PyObject *module, PyObject *storage);
PyObject *sd_py_spare_saved(PyObject *module, PyObject *storage);
PyObject *sd_py_store_scalar(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *sd_py_survey_lists(PyObject *module, PyObject *nested);
PyObject *sd_py_store_lists(PyObject *module, PyObject *args);
PyObject *sd_py_load_lists(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *sd_py_set_up_dispatch(PyObject *module, PyObject *args);
PyObject *sd_py_track(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *sd_py_run_cached(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *sd_py_prepare(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *sd_py_record_launches(PyObject *module, PyObject *args);
PyObject *sd_py_mark_literal(PyObject *module, PyObject *storage);
PyObject *sd_py_make_dlpack(PyObject *module, PyObject *args);
PyObject *sd_py_take_dlpack(PyObject *module, PyObject *capsule);
PyObject *sd_py_strided_buffer(PyObject *module, PyObject *args);
PyObject *sd_py_literal_key(PyObject *module, PyObject *value);
