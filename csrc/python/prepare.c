/* Preparing a launch. In Python this took a third of the time of a call on a new shape. */
#include "python/python.h"

enum { REQUEST_WORDS = 1024 };

/* Lays out the request that strida.h describes, and gives its end. */
static int64_t *write_request(int64_t *words, PyObject *specs, PyObject *params) {
    static PyObject *packed_name;
    if (!packed_name && !(packed_name = PyUnicode_InternFromString("packed"))) return NULL;
    const int64_t *end = words + REQUEST_WORDS;
    Py_ssize_t count = *words++ = PySequence_Size(specs);
    for (Py_ssize_t i = 0; i < sd_min(count, SD_MAX_OPERANDS); i++) {
        PyObject *spec = PySequence_GetItem(specs, i);
        PyObject *packed = spec ? PyObject_GetAttr(spec, packed_name) : NULL;
        Py_XDECREF(spec);
        if (!packed) return NULL;
        memcpy(words, PyBytes_AsString(packed), (size_t)PyBytes_Size(packed));
        words += PyBytes_Size(packed) / 8;
        Py_DECREF(packed);
    }
    if (PyTuple_Size(params) > end - words) {
        PyErr_SetString(PyExc_ValueError, "a kernel was given too many parameters");
        return NULL;
    }
    for (Py_ssize_t i = 0; i < PyTuple_Size(params); i++)
        if ((words[i] = PyLong_AsLongLong(PyTuple_GetItem(params, i))) == -1 && PyErr_Occurred())
            return NULL;
    return PyErr_Occurred() ? NULL : words + PyTuple_Size(params);
}

PyObject *sd_py_prepare(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module, (void)count;
    int64_t request[REQUEST_WORDS];
    uintptr_t kernel = (uintptr_t)PyLong_AsVoidPtr(args[0]);
    const int64_t *end = write_request(request, args[1], args[2]);
    if (!end) return NULL;
    const size_t bytes = sd_plan_size(kernel),
                 request_bytes = (size_t)(end - request) * sizeof *end;
    PyObject *memory = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(bytes + request_bytes));
    if (!memory) return NULL;
    uintptr_t plan = (uintptr_t)memset(PyBytes_AsString(memory), 0, bytes);
    const char *kept = memcpy((char *)plan + bytes, request, request_bytes);
    if (sd_prepare(plan, kernel, kept) != SD_OK) plan = 0;
    return Py_BuildValue("NK", memory, (unsigned long long)plan);
}
