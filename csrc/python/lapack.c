/* Opening LAPACK, and asking which matrix it refused. */
#include "python/python.h"
/* Python.h comes first. */
#include "runtime/lapack.h"

/* The GIL keeps other libraries from loading while the environment is changed for this one. */
static PyObject *open_lapack(PyObject *module, PyObject *path) {
    (void)module;
    const char *bytes = PyBytes_AsString(path);
    if (!bytes) return NULL;
    const char *reason = NULL;
    if (sd_open_lapack(bytes, &reason) == SD_NO_MEMORY)
        return PyErr_Format(PyExc_MemoryError, "linalg: no memory to load LAPACK");
    return reason ? PyUnicode_DecodeFSDefault(reason) : Py_NewRef(Py_None);
}

static PyObject *refused_matrix(PyObject *module, PyObject *nothing) {
    (void)module, (void)nothing;
    return PyLong_FromLongLong(sd_refused_matrix);
}

int sd_add_lapack(PyObject *module) {
    static PyMethodDef functions[] = {
        {"open_lapack", open_lapack, METH_O, NULL},
        {"refused_matrix", refused_matrix, METH_NOARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
