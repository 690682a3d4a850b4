/* The little that needs CPython's API. Everything here runs with the GIL held. */
#pragma once

#include <Python.h>

#include "runtime/base.h"

int sd_add_storage(PyObject *module);
int sd_add_tensor_slots(PyObject *module);

/* Stores a Python number, or raises and returns -1. */
int sd_store_number(char *to, int dtype, PyObject *number);

/* A new Storage of pooled memory, whose address goes to `data`. */
PyObject *sd_new_storage(size_t bytes, char **data);

PyObject *sd_py_allocate(PyObject *module, PyObject *nbytes);
PyObject *sd_py_foreign_storage(PyObject *module, PyObject *args);
PyObject *sd_py_buffer_storage(PyObject *module, PyObject *args);
PyObject *sd_py_store_scalar(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *sd_py_survey_lists(PyObject *module, PyObject *nested);
PyObject *sd_py_store_lists(PyObject *module, PyObject *args);
PyObject *sd_py_load_lists(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *sd_py_set_operand_types(PyObject *module, PyObject *args);
PyObject *sd_py_run_cached(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *sd_py_prepare(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *sd_py_make_dlpack(PyObject *module, PyObject *args);
PyObject *sd_py_take_dlpack(PyObject *module, PyObject *capsule);
PyObject *sd_py_literal_key(PyObject *module, PyObject *value);
