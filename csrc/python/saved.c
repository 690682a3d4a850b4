/* Saved: a tensor that a backward pass will read. The storage that owns its memory keeps it in a
 * list, which it leaves when it dies, and the next write to that memory replaces it with a copy. */
#include "python/recording.h"

typedef struct sd_saved {
    PyObject_HEAD
    PyObject *tensor;
    sd_storage *root; /* NULL once it is in no list */
    struct sd_saved *next, **link;
    const sd_recording *recording; /* that it was saved during; only ever compared */
    bool is_captured;              /* by a later recording, which will not know of a copy */
} saved;

static PyObject *new_saved(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    PyObject *tensor = PyTuple_GetItem(args, 0);
    saved *self = tensor ? PyObject_New(saved, type) : NULL;
    if (!self) return NULL;
    sd_storage *root = sd_root_of((sd_storage *)((sd_tensor *)tensor)->storage);
    self->tensor = Py_NewRef(tensor);
    self->recording = sd_recordings ? sd_this_threads_recording : NULL;
    self->is_captured = false;
    self->root = (sd_storage *)Py_NewRef((PyObject *)root);
    self->link = &root->saved, self->next = root->saved;
    if (self->next) self->next->link = &self->next;
    root->saved = self;
    return (PyObject *)self;
}

static void leave_list(saved *self) {
    if (!self->root) return;
    *self->link = self->next;
    if (self->next) self->next->link = self->link;
    Py_CLEAR(self->root);
}

static void free_saved(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    leave_list((saved *)object);
    Py_DECREF(((saved *)object)->tensor);
    PyObject_Free(object);
    Py_DECREF(type);
}

int sd_copy_out_saved(sd_storage *root, PyObject *copy_out) {
    Py_INCREF((PyObject *)root);
    bool failed = false;
    while (root->saved && !failed) {
        saved *self = (saved *)Py_NewRef((PyObject *)root->saved);
        if (self->is_captured) root->changes++, sd_spoil_recording();
        /* A graph from before a recording is none of its business: replays spare those anyway. */
        sd_recording *recording = sd_this_threads_recording;
        if (self->recording != recording) sd_this_threads_recording = NULL;
        PyObject *copy = PyObject_CallFunctionObjArgs(copy_out, self->tensor, NULL);
        sd_this_threads_recording = recording;
        if (!(failed = !copy)) {
            PyObject *original = self->tensor;
            self->tensor = copy;
            leave_list(self);
            Py_DECREF(original);
        }
        Py_DECREF((PyObject *)self);
    }
    Py_DECREF((PyObject *)root);
    return failed ? -1 : 0;
}

static PyObject *get_tensor(PyObject *object, void *unused) {
    (void)unused;
    saved *self = (saved *)object;
    if (SD_UNLIKELY(sd_recordings) && sd_this_threads_recording)
        self->is_captured |= self->recording != sd_this_threads_recording;
    return Py_NewRef(self->tensor);
}

static PyGetSetDef properties[] = {{"tensor", get_tensor, NULL, NULL, NULL}, {0}};

int sd_add_saved(PyObject *module) {
    PyType_Slot slots[] = {
        {Py_tp_new, new_saved}, {Py_tp_dealloc, free_saved}, {Py_tp_getset, properties}, {0}};
    PyType_Spec spec = {"strida._native.Saved", sizeof(saved), 0, Py_TPFLAGS_DEFAULT, slots};
    return sd_add_type(module, "Saved", &spec);
}
