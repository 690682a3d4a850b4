/* Cache keys for raw arguments such as shapes, axes and indices. The arguments themselves will not
 * do: slices and lists have no hash, and 1, 1.0 and True are equal but mean different things. */
#include "python/python.h"

enum { KEY_BYTES = 1024 };

typedef struct {
    int length;
    char bytes[KEY_BYTES];
} key;

static bool append(key *to, char tag, int64_t value) {
    if (to->length + 1 + (int)sizeof value > KEY_BYTES) return false;
    bool small = value == (int8_t)value;
    to->bytes[to->length++] = small ? tag : (char)~tag;
    memcpy(to->bytes + to->length, &value, sizeof value);
    to->length += small ? 1 : sizeof value;
    return true;
}

static PyObject *slice_fields[3];

static bool encode(key *to, PyObject *value) {
    if (PyLong_CheckExact(value)) {
        int overflow;
        int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
        return !overflow && append(to, 'i', number);
    }
    if (value == Py_None || value == Py_Ellipsis) return append(to, 'n', value == Py_None);
    if (PyBool_Check(value)) return append(to, 'b', value == Py_True);
    bool is_tuple = PyTuple_CheckExact(value);
    if (is_tuple || PyList_CheckExact(value)) {
        Py_ssize_t length = is_tuple ? PyTuple_Size(value) : PyList_Size(value);
        bool fine = append(to, is_tuple ? 't' : 'l', length);
        for (Py_ssize_t i = 0; fine && i < length; i++)
            fine = encode(to, is_tuple ? PyTuple_GetItem(value, i) : PyList_GetItem(value, i));
        return fine;
    }
    bool fine = PySlice_Check(value) && append(to, 's', 0);
    for (int i = 0; fine && i < 3; i++) {
        static const char *const names[] = {"start", "stop", "step"};
        if (!slice_fields[i]) slice_fields[i] = PyUnicode_InternFromString(names[i]);
        PyObject *field = slice_fields[i] ? PyObject_GetAttr(value, slice_fields[i]) : NULL;
        fine = field && encode(to, field);
        Py_XDECREF(field);
    }
    return fine;
}

PyObject *sd_py_literal_key(PyObject *module, PyObject *value) {
    (void)module;
    key encoded;
    encoded.length = 0;
    if (encode(&encoded, value)) return PyBytes_FromStringAndSize(encoded.bytes, encoded.length);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}
