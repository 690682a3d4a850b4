"""Calls as NumPy's users write them, and what must hold across the families of operations."""

import numpy as np
import pytest

import strida as sd
from support.arrays import bits
from table import all_rows

AS_IN_NUMPY = {
    "arange from 0.0": lambda xp: xp.arange(0.0, 5),
    "arange from a 0-d zero": lambda xp: xp.arange(xp.zeros(()), 5, 2),
    "mgrid from 0.0": lambda xp: xp.mgrid[0.0:3],
    "copy without order": lambda xp: xp.copy(xp.eye(2), order=None),
    "copy method without order": lambda xp: xp.eye(2).T.copy(None),
    "reshape without order": lambda xp: xp.eye(2, 3).T.reshape(6, order=None),
    "ravel K": lambda xp: xp.arange(24).reshape(2, 3, 4).transpose((2, 0, 1))[::-1].ravel("K"),
    "flatten K": lambda xp: xp.arange(6).reshape(2, 3).T.flatten("K"),
    "ravel K of 0-d": lambda xp: xp.ones(()).ravel("K"),
    "isclose with lists": lambda xp: xp.isclose(xp.arange(2.0), 3, rtol=[0, 1], atol=[1, 0]),
    "searchsorted v": lambda xp: xp.searchsorted([1, 3], v=[2, 4]),
    "isin test_elements": lambda xp: xp.isin([1, 2], test_elements=[2]),
    "digitize x": lambda xp: xp.digitize(x=[1, 4], bins=[2, 3]),
    "lexsort keys": lambda xp: xp.lexsort(keys=([2, 1], [0, 0])),
    "full": lambda xp: xp.full(shape=2, fill_value=True),
    "reshape shape": lambda xp: xp.reshape(xp.arange(4), shape=(2, 2)),
    "linspace": lambda xp: xp.linspace(start=0, stop=1, num=3),
}


@pytest.mark.parametrize("call", AS_IN_NUMPY.values(), ids=AS_IN_NUMPY)
def test_as_in_numpy(call):
    np.testing.assert_array_equal(np.asarray(call(sd)), call(np), strict=True)


def test_ravel_in_memory_order_is_a_view():
    x = sd.zeros((2, 3)).T
    assert sd.may_share_memory(x.ravel("K"), x)
    assert not sd.may_share_memory(x.flatten("K"), x)


@pytest.mark.parametrize(
    ("function", "keyword"), [(sd.isin, "test_elements"), (sd.searchsorted, "v")]
)
def test_an_operand_with_two_names_is_passed_once(function, keyword):
    with pytest.raises(TypeError, match=keyword):
        function([1])
    with pytest.raises(TypeError, match=keyword):
        function([1], [1], **{keyword: [1]})


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **out: sd.isclose(x, 2, **out),
        lambda x, **out: sd.nan_to_num(x / 0, **out),
        lambda x, **out: sd.angle(x - 2, True, **out),
        lambda x, **out: sd.average(x, 0, **out),
        lambda x, **out: sd.average(x, 0, [1, 3], **out),
        lambda x, **out: sd.logsumexp(x, 1, **out),
        lambda x, **out: sd.count_nonzero(x, 1, **out),
        lambda x, **out: sd.count_nonzero(x, **out),
    ],
)
def test_composed_functions_take_out(call):
    x = sd.arange((2, 3), dtype=float)
    expected = call(x)
    out = sd.empty_like(expected)
    assert call(x, out=out) is out
    assert bits(out) == bits(expected)
    with pytest.raises(ValueError, match="shape"):
        call(x, out=sd.empty(7, expected.dtype))


def _written_at(x):
    sd.add.at(x, [0], 0.1)
    return x


@pytest.mark.parametrize(
    "call",
    [
        lambda x: sd.quantile(x, 0.3),
        lambda x: sd.percentile(x, [99.9]),
        lambda x: sd.gradient(x, 0.1),
        lambda x: sd.interp(0.3, x, [0.1, 0.2, 0.3, 0.4]),
        lambda x: sd.logsumexp(x, b=0.1),
        lambda x: sd.logspace(0, 1, 4, dtype=x.dtype),
        lambda x: sd.isclose([2**30], [2**30 + 1], 0, 0),
        _written_at,
    ],
)
def test_a_narrow_default_dtype_does_not_round_the_arguments_of_float64_work(call):
    values = [0.1, 0.2, 0.7, 1.1]
    expected = call(sd.asarray(values, sd.float64))
    sd.set_default_dtype(sd.float32)
    try:
        assert bits(call(sd.asarray(values, sd.float64))) == bits(expected)
    finally:
        sd.set_default_dtype(sd.float64)


@pytest.mark.parametrize("dtype", [sd.int4, sd.float8])
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("round", lambda q: sd.round(q, -1)),
        ("clip", lambda q: sd.clip(q, -9, 9)),
        ("nan_to_num", sd.nan_to_num),
        ("isclose", lambda q: sd.isclose(1, q)),
        ("trapezoid", sd.trapezoid),
        ("sum", lambda q: sd.sum([7, 7], dtype=q.dtype)),
        ("sum", lambda q: sd.sum(q, dtype=float)),
        ("prod", lambda q: sd.prod([7, 7], out=q[0, ...])),
        ("var", lambda q: sd.var([1.0, 9.0], dtype=q.dtype)),
    ],
)
def test_storage_dtypes_are_not_computed_in(name, call, dtype):
    with pytest.raises(TypeError, match=f"^{name}: {dtype} is for storage"):
        call(sd.asarray([1, 2, 7], dtype))


def test_trapezoid_accumulates_16_bit_floats_in_float32():
    area = sd.trapezoid(sd.full(2, 40_000, sd.float16))
    assert (area.item(), area.dtype) == (40_000, sd.float16)


def test_lists_follow_meta_tensors():
    x = sd.zeros(3, device="meta")
    results = [
        sd.linspace(x, [1, 2, 3], 4),
        sd.isclose(x, 1, atol=[1, 2, 3]),
        sd.take([1, 2], x.astype(int)),
        *sd.broadcast_arrays(x, [1, 2, 3]),
    ]
    assert [result.device for result in results] == ["meta"] * 5


PARTLY_COMPOSED = (
    "repeat",
    "clip",
    "count_nonzero",
    "mean",
    "max",
    "var",
    "std",
    "nanmax",
    "nanmin",
)


@pytest.mark.parametrize(
    "row", [row for row in all_rows() if row.name in PARTLY_COMPOSED], ids=lambda row: row.name
)
def test_a_registered_kernel_gets_every_form_of_its_op(row):
    calls = []

    def kernel(*args, **kwargs):
        calls.append(args)
        return builtin(*args, **kwargs)

    cases = list(row.cases(row.rng()))
    expected = [bits(*row.run(case)) for case in cases]
    builtin = sd.registry.register(row.name, "cpu", kernel)
    try:
        for case, result in zip(cases, expected, strict=True):
            calls.clear()
            assert bits(*row.run(case)) == result, case
            assert calls, case
    finally:
        sd.registry.register(row.name, "cpu", builtin)


@pytest.mark.parametrize("name", ["logical_and", "logical_or", "logical_xor", "logical_not"])
def test_logical_functions_take_numbers_with_a_boolean_dtype(name):
    operands = [np.array([0.5, 0, 2, 0]), np.array([3, 3, 0, 0])][: getattr(np, name).nin]
    found = getattr(sd, name)(*map(sd.asarray, operands), dtype=bool)
    np.testing.assert_array_equal(found.numpy(), getattr(np, name)(*operands, dtype=bool))


def test_abs_takes_complex_numbers_with_the_dtype_of_their_parts():
    found = sd.abs(sd.asarray([3 + 4j], sd.complex64), dtype=sd.float32)
    assert (found.tolist(), found.dtype) == ([5], sd.float32)
