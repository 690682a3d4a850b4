"""What the table cannot say of gather, scatter, the mask functions and their kin."""

import contextlib
import threading

import numpy as np
import pytest

import strida as sd
from strida._ops.indexing import apply_at
from support.arrays import assert_matches

X = sd.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("gather", (X, 1, [[3]]), IndexError, "index 3 is out of bounds for axis 1 with size 3"),
        ("gather", (X, 2, [[0]]), sd.AxisError, "axis 2"),
        ("gather", (X, 1, [0]), ValueError, "as many axes"),
        ("gather", (X, 1, [[0]] * 3), ValueError, "may exceed"),
        ("gather", (X, 1, [[0.0]]), TypeError, "must be integers"),
        ("scatter", (X, 0, [[-3]], 1), IndexError, "index -3"),
        ("scatter", (X, 0, [[0, 0, 2]], 1, "add"), IndexError, "index 2"),
        ("scatter", (X, 0, [[0, 0, 0]], [[1, 2]]), ValueError, "could not broadcast"),
        ("scatter", (X[:0], 0, [[0, 0, 0]], 1, "add"), IndexError, "size 0"),
        ("scatter", (X, 0, [[0]], 1, "max"), ValueError, "mode"),
        ("scatter", (X.astype(sd.float8_e5m2), 0, [[0]], 1, "add"), TypeError, "storage"),
        ("index_select", (X, 0, [2]), IndexError, "index 2"),
        ("index_select", (X, 0, [True]), TypeError, "must be integers"),
        ("take", (X, [6]), IndexError, "index 6"),
        ("take", (X[:0], [0], 0, None, "wrap"), IndexError, "size 0"),
        ("take", (X, [0], 0, None, "fill"), ValueError, "mode"),
        ("take", (X, [0], 0, sd.zeros(2)), ValueError, "out has shape"),
        ("take_along_axis", (X, [[0]] * 3, 1), IndexError, "do not broadcast"),
        ("take_along_axis", (X, [[0.0]], 1), IndexError, "must be integers"),
        ("take_along_axis", (X, [0], 1), ValueError, "as many axes"),
        ("put_along_axis", (X, [[0], [3]], 9, 1), IndexError, "index 3"),
        ("put_along_axis", (X.expand(2, 3), [[0]], 9, 1), ValueError, "read-only"),
        ("put_along_axis", ([1], [0], 9, 0), TypeError, "tensor"),
        ("masked_select", (X, [1, 0, 1]), TypeError, "boolean"),
        ("masked_select", (X, [True, False]), ValueError, "broadcast"),
        ("masked_fill", (X, [True, False], 0), ValueError, "broadcast"),
        ("masked_fill", (X, X, 0), TypeError, "boolean"),
        ("nonzero", (1,), ValueError, "0-d"),
        ("nonzero", (X.to_device("meta"),), ValueError, "meta"),
        ("repeat", (X, -1), ValueError, "negative"),
        ("repeat", (X, [1, -1], 0), ValueError, "negative"),
        ("repeat", (X, [1, 2], 1), ValueError, "do not fit"),
        ("repeat", (X, 2**62), ValueError, "too big"),
        ("repeat", (X[0], [2**63 - 1, 2**63 - 1, 4]), ValueError, "too big"),
        ("repeat", (X, 1.5), TypeError, "integers"),
        ("unravel_index", ([0, 6], (2, 3)), ValueError, "index 6 is out of bounds for size 6"),
        ("unravel_index", (-1, (2, 3)), ValueError, "index -1"),
        ("unravel_index", (0, (2**40, 2**40)), ValueError, "too big"),
        ("unravel_index", (1.0, (2, 3)), TypeError, "integers"),
        ("unravel_index", (1, (2, 3), "K"), ValueError, "order"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_the_function_and_change_nothing(name, arguments, error, message):
    with pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(sd, name)(*arguments)
    assert X.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_bad_index_leaves_out_untouched():
    out = sd.zeros(5000)
    with pytest.raises(IndexError):
        sd.take(sd.ones(4999), sd.arange(5000), out=out)
    assert not out.any()


def test_flat_positions_reach_into_a_view_that_cannot_be_flattened():
    x = sd.zeros((30, 20))
    sd.put_along_axis(x.T, [1, -2], [7, 8], None)
    assert (x[1, 0], x[28, 19]) == (7, 8)
    assert sd.take(x.T, [[598], [1]]).tolist() == [[8], [7]]
    with pytest.raises(IndexError, match=r"^take: index -601"):
        sd.take(x.T, [-601])


def test_writes_to_a_view_that_overlaps_itself():
    memory = np.zeros(5)
    windows = sd.asarray(np.lib.stride_tricks.as_strided(memory, (3, 3), (8, 8)))
    windows[[1]] = [1, 2, 3]
    apply_at(sd.add, windows, [0, 2], 10)
    windows[windows == 2 + 20] = 5
    assert memory.tolist() == [10, 11, 5, 13, 10]


def test_offsets_beyond_32_bits():
    x = sd.empty(2**31 + 64, sd.uint8)  # whose pages stay untouched
    x[[2**31 + 3, 5]] = [7, 9]
    assert x[[-61, 5]].tolist() == [7, 9]
    assert x.reshape(-1, 8)[[2**28], 3].tolist() == [7]


@contextlib.contextmanager
def replaced(op):
    """Counts the calls of a registered kernel that does what the built-in one does."""
    calls, builtin = [], sd.registry.get(op, "cpu")
    sd.registry.register(op, "cpu", lambda *a, **k: calls.append(a) or builtin(*a, **k))
    try:
        yield calls
    finally:
        sd.registry.register(op, "cpu", builtin)


def assigned(x, index, value):
    x = x.copy()
    x[index] = value
    return x


@pytest.mark.parametrize(
    ("op", "compute"),
    [
        ("gather", lambda: sd.gather(X, 1, [[2, 0]])),
        ("gather", lambda: X[[[1], [0]], [2, -1]]),
        ("scatter", lambda: sd.scatter(X, 1, [[2], [2]], 9, "add")),
        ("scatter", lambda: assigned(X, (..., [2, 0]), [[[7, 8]]])),
        ("masked_fill", lambda: assigned(X, [False, True], [7, 8, 9])),
        ("masked_select", lambda: X[X > 2]),
        ("argwhere", lambda: sd.nonzero(X)[1]),
        ("flatnonzero", lambda: X[[False, True]]),
        ("count_nonzero", lambda: sd.count_nonzero(X)),
        ("repeat", lambda: sd.repeat(X, [2, 1], 0)),
        ("unravel_index", lambda: sd.unravel_index([4, 1], (2, 3))[1]),
    ],
)
def test_registered_kernels_are_called_as_their_public_functions_are(op, compute):
    expected = compute().numpy()
    with replaced(op) as calls:
        assert_matches(compute(), expected)
    assert len(calls) == 1


@pytest.mark.unsanitized(by="thread", reason="it races on purpose")
def test_operands_that_another_thread_changes_cause_no_stray_access():
    x, index, mask = sd.zeros(50_000), np.zeros(50_000, int), np.zeros(50_000, bool)
    done = threading.Event()

    def meddle():
        while not done.is_set():
            for position, mark in ((2**40, True), (1, False)):
                index[25_000:], mask[:] = position, mark

    thread = threading.Thread(target=meddle)
    thread.start()
    try:
        for _ in range(15):
            x[mask], sd.nonzero(mask)
            with contextlib.suppress(IndexError):
                x[index] = x[index]
    finally:
        done.set()
        thread.join()
