"""NumPy's own functions and operators, called on tensors."""

import collections
import gc
import inspect
import operator
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import overrides

import strida as sd
from strida._interop.numpy_dispatch import _counterpart
from support.arrays import assert_matches, bfloat16
from support.machine import run_python

pytestmark = pytest.mark.usefixtures("numpy_dispatch")

A = np.array([[0.5, -1.25, 2.0], [3.0, 0.25, -0.75], [1.5, 4.0, 2.5]])
INTS = np.array([[3, 1, 2], [7, 5, 4], [1, 1, 6]])


def assert_same(actual, expected):
    """Tensors wherever NumPy has arrays and scalars."""
    if isinstance(expected, (list, tuple)):
        assert isinstance(actual, list if isinstance(expected, list) else tuple)
        assert getattr(actual, "_fields", None) == getattr(expected, "_fields", None)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs)
    elif isinstance(expected, (np.ndarray, np.generic)):
        assert_matches(actual, expected, ulp=64, scale=1)
    else:
        assert actual == expected


def leaf(values=A):
    return sd.array(values, requires_grad=True)


@pytest.mark.parametrize(
    "ufunc", sorted(overrides.get_overridable_numpy_ufuncs(), key=str), ids=str
)
def test_every_ufunc_gives_numpys_result_as_a_tensor(ufunc):
    for values in (A, INTS, INTS > 2):
        operands = [values, values.T, values][: ufunc.nin]
        with np.errstate(all="ignore"):
            try:
                expected = ufunc(*operands)
            except (TypeError, ValueError) as error:
                with pytest.raises(type(error)):
                    ufunc(*map(sd.asarray, operands))
            else:
                assert_same(ufunc(*operands[:-1], sd.asarray(operands[-1])), expected)


OURS = [
    lambda x: np.sin(x),
    lambda x: np.add(x, 1, dtype=np.float32, casting="same_kind", order="K", subok=True),
    lambda x: np.float32(2) * x,
    lambda x: A - x,
    lambda x: A @ x,
    lambda x: 2.0 ** np.abs(x) / A,
    lambda x: np.add.reduce(x),
    lambda x: np.maximum.reduce(x, 1, keepdims=True, initial=0),
    lambda x: np.multiply.accumulate(x, axis=1),
    lambda x: np.subtract.outer(A[0], x),
    lambda x: np.concatenate([A, x], axis=1),
    lambda x: np.sum(x, keepdims=np._NoValue),
    lambda x: np.var(x, 0, ddof=1),
    lambda x: np.where(A > 1, x, 0),
    lambda x: np.clip(x, a_min=0, a_max=1),
    lambda x: np.transpose(x, (0, 1)),
    lambda x: np.transpose(x),
    lambda x: np.pad(x, (1, 2), "reflect"),
    lambda x: np.sort(x, 0),
    lambda x: np.take(x, [2, 0, 7]),
    lambda x: np.around(x, 1) + np.radians(x) + np.degrees(x),
    lambda x: np.broadcast_to(x, (2, 3, 3), subok=True),
    lambda x: np.einsum("ij,kj", x, A, optimize=True),
    lambda x: np.linalg.solve(x, A[0]),
    lambda x: np.linalg.norm(x, axis=0),
    lambda x: np.linalg.trace(np.stack([x, 2 * x])),  # not the axes of `np.trace`
    lambda x: np.fft.rfft2(x, norm="ortho"),
    lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, 1),
]


@pytest.mark.parametrize("call", OURS)
def test_what_strida_has_keeps_its_derivative(call):
    result = call(leaf())
    assert result.requires_grad
    assert_same(result.detach(), call(A))
    assert call(sd.asarray(A, device="meta")).shape == result.shape


NUMPYS = [
    lambda x: np.sinc(x),
    lambda x: np.nanmedian(x),
    lambda x: np.block([[x, A], [A, x]]),
    lambda x: np.hsplit(x, 3),
    lambda x: np.modf(x),
    lambda x: np.add.reduceat(x, [0, 2]),
    lambda x: np.add(x, 1, casting="unsafe", dtype=np.int32),
    lambda x: np.sin(x, order="F"),
    lambda x: np.pad(x, 1, "median"),
    lambda x: np.pad(x, 1, "reflect", reflect_type="odd"),
    lambda x: np.histogram(x, "stone"),
    lambda x: np.sum(a=x),
    lambda x: np.emath.sqrt(x),
    lambda x: np.linalg.multi_dot([x, A, x]),
    lambda x: np.array2string(x),
    lambda x: scipy.special.gammaln(x),
    lambda x: scipy.special.round(x),
]


@pytest.mark.parametrize("call", NUMPYS)
def test_what_strida_lacks_is_left_to_numpy_unless_a_derivative_would_be_lost(call):
    assert_same(call(sd.array(A)), call(A))
    with sd.no_grad():
        assert_same(call(leaf()), call(A))
    for transform in (lambda: call(leaf()), lambda: sd.jvp(call, (A,), (A,))):
        with pytest.raises((RuntimeError, TypeError, ValueError), match="derivative would be lost"):
            transform()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.unique(x, return_counts=True),
        lambda x: np.unique_all(np.sort(x[0])).counts,
        lambda x: np.nonzero(x > 1),
        lambda x: (np.shape(x), np.ndim(x), np.size(x), np.allclose(x, A), np.array_equal(A, x)),
        lambda x: np.ones_like(x, shape=(2, 1), dtype="f4"),
        lambda x: np.zeros_like(x, None, "K", True, (2,)),
        lambda x: [np.ones(2, like=x), np.arange(3, like=x), np.tri(2, like=x)],
        lambda x: [np.array([1], like=x), np.asarray(A, like=x), np.asanyarray(A, like=x)],
        lambda x: [x < A, x > A, x == A, divmod(A, x), np.int8(3) // x],
    ],
)
def test_results_of_all_forms(call):
    assert_same(call(sd.array(A)), call(A))


def test_a_positional_argument_means_the_same_to_both():
    """Wherever both take one with a default, they call it the same, but for these."""
    renamed = {"a_min": "min", "a_max": "max", "x": "x1", "y": "x2"}
    for theirs in overrides.get_overridable_numpy_array_functions():
        if ours := _counterpart(np, theirs):
            both = [inspect.signature(f).parameters.values() for f in (theirs, ours)]
            for a, b in zip(*both, strict=False):
                if a.default is not a.empty and max(a.kind, b.kind) <= a.POSITIONAL_OR_KEYWORD:
                    assert b.name in (a.name, renamed.get(a.name)), (theirs, a, b)


def test_an_array_that_is_written_to_stays_an_array():
    x, array = sd.asarray(A), np.zeros((3, 3))
    first = array
    array += x
    assert array is first
    assert np.multiply(array, x, out=array) is array
    np.add.at(array, sd.asarray([0, 0]), x[0])
    np.testing.assert_array_equal(array, A * A + [[2], [0], [0]] * A[0])
    assert np.cumsum(x, 0, None, array) is array
    np.testing.assert_array_equal(array, A.cumsum(0))
    np.copyto(array, x)
    for write in (operator.iadd, np.copyto):
        with pytest.raises((RuntimeError, TypeError), match="derivative would be lost"):
            write(array, leaf())
    np.testing.assert_array_equal(array, A)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, out: np.clip(x, 0, 1, out),
        lambda x, out: np.dot(x, x, out),
        lambda x, out: np.matmul(x, x, out),
        lambda x, out: np.einsum("ij->ji", x, out=out),
        lambda x, out: np.concatenate([x[:1], x[1:]], 0, out),
        lambda x, out: np.mean(x[None], 0, out=out),
        lambda x, out: np.take(x, [2, 1, 0], 0, out),
        lambda x, out: np.fft.irfft(x, 3, out=out),
    ],
)
def test_an_array_as_out_gets_the_result_but_no_derivative(call):
    out = np.zeros((3, 3))
    assert call(sd.asarray(A), out) is out
    np.testing.assert_array_equal(out, call(A, np.zeros((3, 3))))
    with pytest.raises((RuntimeError, TypeError), match="derivative would be lost"):
        call(leaf(), out)


def test_a_tensor_that_is_written_to_is_returned():
    out, rest = sd.zeros((3, 3)), sd.zeros((3, 3))
    assert np.negative(A, out, where=A > 1) is out
    assert_matches(out, np.where(A > 1, -A, 0))
    assert np.fabs(A, out=out) is out
    np.negative.at(out, 0)
    np.putmask(out, A == 4, 9)
    assert out[:, 1].tolist() == [-1.25, 0.25, 9]
    quotient, remainder = np.divmod(A, 2, out=(out, rest))
    assert quotient is out and remainder is rest
    assert_matches(rest, A % 2)


def test_numpy_shares_the_memory_and_respects_it():
    x = sd.array(A)
    assert sd.may_share_memory(np.fliplr(x), x) and x[1:].base is x.base is x.storage
    for frozen in (x.expand(2, 3, 3), x.pad(1)):
        with pytest.raises(ValueError, match="read-only"):
            np.put(frozen, 0, 1)
    loss = ((w := leaf()) * x).sum()
    np.put(x, 0, 9)
    loss.backward()
    assert_matches(w.grad, A)


def test_a_callback_runs_once():
    calls = []

    def fail(row):
        calls.append(row)
        raise ValueError("mine")

    with pytest.raises(ValueError, match="mine"):
        np.apply_along_axis(fail, 0, sd.asarray(A))
    assert len(calls) == 1


def test_files_are_written_as_numpy_does(tmp_path):
    np.save(tmp_path / "x.safetensors", sd.asarray(A), False)
    np.savez(tmp_path / "x", x=sd.asarray(A))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["x.npz", "x.safetensors.npy"]
    np.testing.assert_array_equal(np.load(tmp_path / "x.safetensors.npy"), A)


def test_errors_are_numpys_or_say_why_it_cannot_help():
    with pytest.raises(np.exceptions.AxisError):
        np.sum(sd.ones(2), axis=3)
    with pytest.raises(np.linalg.LinAlgError):
        np.linalg.inv(sd.zeros((2, 2)))
    with pytest.raises(sd.AxisError):
        np.sum(leaf(), axis=3)
    with pytest.raises(ValueError, match="sinc: a meta tensor has no values"):
        np.sinc(sd.ones(2, device="meta"))
    with pytest.raises(RuntimeError, match="sinc: under vmap"):
        sd.vmap(np.sinc)(sd.ones(2))


def test_what_no_tensor_holds_stays_numpys():
    x = sd.asarray([1, 2])
    assert np.add(np.datetime64("2020-01-01"), x).dtype == "M8[D]"
    assert np.where(x > 1, "yes", "no").tolist() == ["no", "yes"]
    assert np.frompyfunc(str, 1, 1)(x).tolist() == ["1", "2"]
    assert np.astype(x, ">f4").dtype == ">f4"


def test_arrays_with_ways_of_their_own_keep_them():
    x, masked = sd.asarray([1.0, 2]), np.ma.array([1.0, 5], mask=[True, False])
    assert np.add(x, masked).tolist() == [None, 7]
    for operands in [(x, pd.Series([1, 2], ["a", "b"])), (pd.Series([1, 2], ["a", "b"]), x)]:
        assert np.add(*operands).to_dict() == {"a": 2, "b": 4}


def test_tensors_in_another_container_do_not_recurse():
    parts = collections.deque([sd.ones(1), sd.zeros(1)])
    assert np.concatenate(parts, dtype=np.longdouble).tolist() == [1, 0]


def test_a_refusal_leaves_no_cycle():
    gc.disable()
    try:
        alive = weakref.ref(x := sd.array(A))
        np.pad(x, 1, "median")
        del x
        assert alive() is None
    finally:
        gc.enable()


def test_numpy_understands_the_dtypes():
    assert np.dtype(sd.float32) is np.dtype("f4") is sd.float32.dtype
    assert (sd.int64.type, sd.bool.type, sd.int8.hasobject) == (np.int64, np.bool_, False)
    assert np.zeros(1, sd.bfloat16).dtype == bfloat16
    x = sd.ones(2, sd.complex64, requires_grad=True)
    assert np.result_type(x, 1.0) is np.dtype("c8")
    assert np.iscomplexobj(x) and not np.can_cast(x, "f8")
    assert_matches(np.flipud(sd.asarray([1, 2], sd.bfloat16)), np.array([2, 1], bfloat16))


def test_a_dtype_does_not_load_numpy():
    run_python("""
        import sys, strida as sd
        assert not hasattr(sd.float32, "dtype") and not hasattr(sd.bfloat16, "type")
        assert not sd.float32.hasobject and "numpy" not in sys.modules
    """)


def test_numpys_assertions_take_tensors():
    x = sd.asarray(A)
    for check in ("allclose", "array_equal", "array_almost_equal", "almost_equal", "equal"):
        getattr(np.testing, f"assert_{check}")(x, A)
        with pytest.raises(AssertionError):
            getattr(np.testing, f"assert_{check}")(A, x + 1)
    np.testing.assert_array_less(x, x + 1)
