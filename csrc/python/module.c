/* Hands this folder's functions to Python. strida/_native.pyi describes each. */
#include "python/python.h"

#include "runtime/heap.h"

static PyObject *refuse_allocations(PyObject *module, PyObject *args) {
    (void)module;
    long long granted, refused;
    if (!PyArg_ParseTuple(args, "LL", &granted, &refused)) return NULL;
    return PyLong_FromLongLong(sd_refuse_allocations(granted, refused));
}

static PyObject *count_heap_blocks(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyLong_FromLongLong(sd_count_heap_blocks());
}

#define FASTCALL(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL

static PyMethodDef functions[] = {
    {"allocate", sd_py_allocate, METH_O, NULL},
    {"foreign_storage", sd_py_foreign_storage, METH_VARARGS, NULL},
    {"buffer_storage", sd_py_buffer_storage, METH_VARARGS, NULL},
    {"alias_storage", FASTCALL(sd_py_alias_storage), NULL},
    {"sink_storage", sd_py_sink_storage, METH_O, NULL},
    {"raise_storage", sd_py_raise_storage, METH_O, NULL},
    {"spare_saved", sd_py_spare_saved, METH_O, NULL},
    {"store_scalar", FASTCALL(sd_py_store_scalar), NULL},
    {"survey_lists", sd_py_survey_lists, METH_O, NULL},
    {"store_lists", sd_py_store_lists, METH_VARARGS, NULL},
    {"load_lists", FASTCALL(sd_py_load_lists), NULL},
    {"set_up_dispatch", sd_py_set_up_dispatch, METH_VARARGS, NULL},
    {"track", FASTCALL(sd_py_track), NULL},
    {"run_cached", FASTCALL(sd_py_run_cached), NULL},
    {"prepare", FASTCALL(sd_py_prepare), NULL},
    {"record_launches", sd_py_record_launches, METH_VARARGS, NULL},
    {"mark_literal", sd_py_mark_literal, METH_O, NULL},
    {"make_dlpack", sd_py_make_dlpack, METH_VARARGS, NULL},
    {"take_dlpack", sd_py_take_dlpack, METH_O, NULL},
    {"strided_buffer", sd_py_strided_buffer, METH_VARARGS, NULL},
    {"literal_key", sd_py_literal_key, METH_O, NULL},
    {"refuse_allocations", refuse_allocations, METH_VARARGS, NULL},
    {"count_heap_blocks", count_heap_blocks, METH_NOARGS, NULL},
    {0},
};

int sd_add_type(PyObject *module, const char *name, PyType_Spec *spec) {
    PyObject *type = PyType_FromSpec(spec);
    int status = type ? PyModule_AddObjectRef(module, name, type) : -1;
    Py_XDECREF(type);
    return status;
}

/* cffi calls this one, and has let go of the GIL. */
int sd_export_to_python(uintptr_t address) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *module = (PyObject *)address;
    bool failed = PyModule_AddFunctions(module, functions) < 0 || sd_add_storage(module) < 0 ||
                  sd_add_tensor_slots(module) < 0 || sd_add_saved(module) < 0 ||
                  sd_add_recording(module) < 0 || sd_add_lapack(module) < 0;
    PyErr_Clear();
    PyGILState_Release(gil);
    return failed ? SD_NO_MEMORY : SD_OK;
}
