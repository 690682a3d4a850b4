/* The little that needs CPython's API. Everything here runs with the GIL held. */
#pragma once

#include <Python.h>

#include "runtime/base.h"

struct sd_saved;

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

/* The storage that owns the memory which writes to this one end up in. */
sd_storage *sd_root_of(sd_storage *storage);

/* Calls `copy_out` on each of a root's saved values, and forgets it. */
int sd_copy_out_saved(sd_storage *root, PyObject *copy_out);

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
PyObject *sd_py_make_dlpack(PyObject *module, PyObject *args);
PyObject *sd_py_take_dlpack(PyObject *module, PyObject *capsule);
PyObject *sd_py_literal_key(PyObject *module, PyObject *value);
