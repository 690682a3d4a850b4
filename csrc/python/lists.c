/* Python numbers and nested lists, in and out. Reading them runs no Python code, so a list cannot
 * change during one walk; it can between two, so each walk checks the lengths again. */
#include "python/python.h"

#include "runtime/convert.h"
#include "runtime/plan.h"

SD_NOINLINE void convert(char *to, int dtype, const void *from, int from_dtype) {
    sd_convert(to, dtype, from, from_dtype);
}

static const char *dtype_name(int dtype) {
#define X(name, bytes) [SD_##name] = #name,
    static const char *const names[] = {SD_DTYPES(X)};
#undef X
    return names[dtype];
}

static bool fits(int64_t value, int dtype) {
    if (dtype == SD_int64 || !sd_is_integer(dtype)) return true;
    if (dtype == SD_uint64) return value >= 0;
    return (double)value >= sd_lowest(dtype) && (double)value <= sd_highest(dtype);
}

static int store_integer(char *to, int dtype, PyObject *number) {
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (!overflow && fits(value, dtype)) {
        sd_store_int64(to, dtype, value);
        return 0;
    }
    if (dtype == SD_boolean) return *to = 1, 0;
    if (!sd_is_integer(dtype)) {
        double rounded = PyLong_AsDouble(number);
        if (rounded == -1 && PyErr_Occurred()) return -1;
        convert(to, dtype, &rounded, SD_float64);
        return 0;
    }
    if (overflow > 0 && dtype == SD_uint64) {
        uint64_t large = PyLong_AsUnsignedLongLong(number);
        if (!PyErr_Occurred()) return *(sd_uint64 *)to = large, 0;
        PyErr_Clear();
    }
    PyErr_Format(PyExc_OverflowError, "Python integer %S out of bounds for %s", number,
                 dtype_name(dtype));
    return -1;
}

int sd_store_number(char *to, int dtype, PyObject *number) {
    if (PyLong_Check(number)) return store_integer(to, dtype, number);
    if (PyFloat_Check(number)) {
        sd_store_double(to, dtype, PyFloat_AsDouble(number));
        return 0;
    }
    if (PyComplex_Check(number) && (sd_is_complex(dtype) || dtype == SD_boolean)) {
        double parts[] = {PyComplex_RealAsDouble(number), PyComplex_ImagAsDouble(number)};
        convert(to, dtype, parts, SD_complex128);
        return 0;
    }
    PyErr_Format(PyExc_TypeError, "cannot store %R as %s", number, dtype_name(dtype));
    return -1;
}

PyObject *sd_py_store_scalar(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module, (void)count;
    char *data;
    int dtype = (int)PyLong_AsLong(args[1]);
    PyObject *storage = sd_new_storage((size_t)sd_item_size(dtype), &data);
    if (storage && sd_store_number(data, dtype, args[0]) < 0) Py_CLEAR(storage);
    if (storage) sd_mark_literal((sd_storage *)storage);
    return storage;
}

/* -1 for anything but a list or a tuple. */
static Py_ssize_t length_of(PyObject *object) {
    if (PyFloat_CheckExact(object) || PyLong_CheckExact(object)) return -1;
    return PyList_Check(object)    ? PyList_Size(object)
           : PyTuple_Check(object) ? PyTuple_Size(object)
                                   : -1;
}

static PyObject *item_of(PyObject *sequence, Py_ssize_t index) {
    return PyList_Check(sequence) ? PyList_GetItem(sequence, index)
                                  : PyTuple_GetItem(sequence, index);
}

/* What a nest of lists holds; strida/_core/conversion.py has the same bits. */
enum {
    HAS_BOOL = 1,
    HAS_INT = 2,
    HAS_UINT = 4,
    HAS_HUGE = 8,
    HAS_FLOAT = 16,
    HAS_COMPLEX = 32,
    HAS_OTHER = 64
};

static int kind_of(PyObject *object) {
    if (PyFloat_CheckExact(object)) return HAS_FLOAT;
    if (PyBool_Check(object)) return HAS_BOOL;
    if (!PyLong_Check(object))
        return PyFloat_Check(object)     ? HAS_FLOAT
               : PyComplex_Check(object) ? HAS_COMPLEX
                                         : HAS_OTHER;
    int overflow;
    PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) return HAS_INT;
    PyLong_AsUnsignedLongLong(object);
    if (!PyErr_Occurred()) return HAS_UINT;
    PyErr_Clear();
    return HAS_HUGE;
}

/* A ragged nest counts as HAS_OTHER, and the slower path in Python says what is wrong. */
static int survey(PyObject *object, const Py_ssize_t *shape, int ndim) {
    if (ndim == 0) return kind_of(object);
    if (length_of(object) != shape[0]) return HAS_OTHER;
    int kinds = 0;
    PyObject *previous = NULL;
    for (Py_ssize_t i = 0; i < shape[0] && !(kinds & HAS_OTHER); i++) {
        PyObject *item = item_of(object, i);
        /* [[0] * n] * n is small in memory, and must be quick to refuse. */
        if (item != previous) kinds |= survey(previous = item, shape + 1, ndim - 1);
    }
    return kinds;
}

PyObject *sd_py_survey_lists(PyObject *module, PyObject *nested) {
    (void)module;
    Py_ssize_t shape[SD_MAX_AXES] = {0}, length;
    int ndim = 0;
    for (PyObject *first = nested; (length = length_of(first)) >= 0; first = item_of(first, 0)) {
        if (ndim == SD_MAX_AXES)
            return PyErr_Format(PyExc_ValueError, "asarray: lists are nested more than %d deep",
                                SD_MAX_AXES);
        if ((shape[ndim++] = length) == 0) break;
    }
    int kinds = survey(nested, shape, ndim);
    PyObject *sizes = PyTuple_New(ndim);
    for (int d = 0; sizes && d < ndim; d++) {
        PyObject *size = PyLong_FromSsize_t(shape[d]);
        if (!size || PyTuple_SetItem(sizes, d, size) < 0) Py_CLEAR(sizes);
    }
    return sizes ? Py_BuildValue("Ni", sizes, kinds) : NULL;
}

static int store_nested(char *to, const sd_layout *layout, int axis, PyObject *object) {
    if (axis == layout->ndim) return sd_store_number(to, layout->dtype, object);
    if (length_of(object) != layout->shape[axis]) {
        PyErr_SetString(PyExc_RuntimeError, "asarray: a list changed size while it was read");
        return -1;
    }
    for (Py_ssize_t i = 0; i < layout->shape[axis]; i++)
        if (store_nested(to + i * layout->strides[axis], layout, axis + 1, item_of(object, i)) < 0)
            return -1;
    return 0;
}

PyObject *sd_py_store_lists(PyObject *module, PyObject *args) {
    (void)module;
    unsigned long long address;
    PyObject *packed, *nested;
    if (!PyArg_ParseTuple(args, "KSO", &address, &packed, &nested)) return NULL;
    sd_layout layout;
    sd_read_layout(&layout, (const sd_int64 *)PyBytes_AsString(packed));
    if (store_nested((char *)(uintptr_t)address, &layout, 0, nested) < 0) return NULL;
    Py_RETURN_NONE;
}

static PyObject *load_number(const char *from, int dtype) {
    if (dtype == SD_boolean) return PyBool_FromLong(*from);
    if (dtype == SD_uint64) return PyLong_FromUnsignedLongLong(*(const sd_uint64 *)from);
    if (sd_is_integer(dtype) || dtype == SD_int4) {
        int64_t whole;
        sd_convert((char *)&whole, SD_int64, from, dtype);
        return PyLong_FromLongLong(whole);
    }
    double parts[2] = {0};
    sd_convert((char *)parts, SD_complex128, from, dtype);
    return sd_is_complex(dtype) ? PyComplex_FromDoubles(parts[0], parts[1])
                                : PyFloat_FromDouble(parts[0]);
}

static PyObject *load_nested(const char *from, const sd_layout *layout, int axis) {
    if (axis == layout->ndim) return load_number(from, layout->dtype);
    PyObject *list = PyList_New(layout->shape[axis]);
    for (Py_ssize_t i = 0; list && i < layout->shape[axis]; i++) {
        PyObject *item = load_nested(from + i * layout->strides[axis], layout, axis + 1);
        if (!item || PyList_SetItem(list, i, item) < 0) Py_CLEAR(list);
    }
    return list;
}

PyObject *sd_py_load_lists(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    (void)module, (void)count;
    sd_layout layout;
    sd_read_layout(&layout, (const sd_int64 *)PyBytes_AsString(args[1]));
    return load_nested(PyLong_AsVoidPtr(args[0]), &layout, 0);
}
