"""The steps of an elementwise derivative do not overflow where the derivative itself does not."""

import pytest

import strida as sd

# A function, a point, the slope there, and a factor that makes the derivative a normal float16.
IN_FLOAT16 = {
    "atan": (sd.atan, 256, 1 / (1 + 256**2), 1024),
    "atan2 by x1": (lambda x: sd.atan2(x, 49152), 49152, 0.5 / 49152, 1024),
    "atan2 by x2": (lambda x: sd.atan2(49152, x), 49152, -0.5 / 49152, 1024),
    "divide": (lambda x: 1 / x, 2**-10, -(2**20), 2**-10),
    "remainder": (lambda x: 49152 % x, -32768, 2, 1),
    "root": (lambda x: x**0.125, 2**-20, 0.125 * 2**17.5, 1),
    "root by a tensor": (lambda x: x ** sd.float16(0.125), 2**-20, 0.125 * 2**17.5, 1),
}


@pytest.mark.parametrize("name", IN_FLOAT16)
def test_in_float16(name):
    f, point, slope, factor = IN_FLOAT16[name]
    x, seed = sd.float16(point), sd.float16(factor)
    for found in (sd.vjp(f, x)[1](seed)[0], sd.jvp(f, (x,), (seed,))[1]):
        assert found.dtype == sd.float16
        assert found.item() == pytest.approx(slope * factor, rel=2**-10)


@pytest.mark.parametrize("dtype", [sd.float16, sd.float32, sd.float64, sd.complex64])
def test_an_exponent_of_zero_has_no_slope_at_any_base(dtype):
    tiny = sd.finfo(dtype).smallest_normal / 64
    x = sd.asarray([0, tiny, -tiny, 2], dtype)
    found = sd.grad(lambda x: (x ** sd.zeros_like(x)).real.sum())(x)
    assert found.tolist() == [0] * 4


def test_that_slope_still_changes_with_the_exponent():
    assert sd.grad(sd.grad(sd.pow), 1)(4.0, 0.0).item() == 0.25
