/* A Recording: a tape, and the Python objects that it needs. strida/_native.pyi has its methods.
 *
 * A storage that is made while a thread records carries a mark, which its aliases share, and which
 * names its buffer; so does the stand-in for an input. Memory without a mark is captured.
 * Temporaries are not kept alive, so recording takes no more memory than the eager call. */
#pragma once

#include "python/python.h"
#include "tape/tape.h"

typedef struct sd_mark {
    struct sd_recording *recording; /* NULL once that has ended */
    int64_t buffer, storages;
} sd_mark;

/* What Python has of a buffer. */
typedef struct {
    sd_mark *mark;
    sd_storage *root;   /* of captured memory, and of a result until the recording is built */
    Py_ssize_t changes; /* of that root */
    bool is_wrapped;    /* made during the call, from memory that no launch filled */
    bool is_leaf;       /* an input that is told from captured memory even if neither is written */
} sd_holding;

typedef struct sd_recording {
    PyObject_HEAD
    sd_tape tape;
    SD_LIST(sd_holding) holdings; /* by buffer */
    SD_LIST(char) scalars;
    SD_LIST(int64_t) inputs, results, captured; /* buffers */
    PyObject *buffer_of_root;
    PyObject *plans; /* a set, which keeps the launches alive */
    PyObject *calls; /* a plan and the operands' specs, for each call that can fail */
    char is_spoiled, is_built;
} sd_recording;

extern _Thread_local sd_recording *sd_this_threads_recording;

PyObject *sd_py_replay(PyObject *recording, PyObject *inputs);
