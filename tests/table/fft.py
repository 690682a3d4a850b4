import numpy as np

from support.arrays import HALVES, sample
from table import Case, Row

SINGLE = (*HALVES, np.dtype("f4"), np.dtype("c8"))


def in_long_double(name):
    """NumPy's transform with extra digits, rounded to the dtype that ours has."""

    def reference(x, *args, **kwargs):
        wide = x.astype("G") if x.dtype.kind == "c" else x.astype("d").astype("g")
        result = getattr(np.fft, name)(wide, *args, **kwargs)
        single, double = ("c8", "c16") if result.dtype.kind == "c" else ("f4", "f8")
        return result.astype(single if x.dtype in SINGLE else double)

    return reference


def transform_row(name, cases, large=()):
    is_real = name.startswith(("rfft", "ihfft"))
    dtypes = ("f4", "f8") if is_real else ("c8", "c16")
    others = ("?", "i2", *HALVES, *(() if is_real else ("f4", "f8")))
    reference = in_long_double(name)

    def small_cases(rng):
        for number, (shape, *args) in enumerate(cases):
            for dtype in (dtypes[number % 2], others[number % len(others)]):
                yield Case(sample(rng, shape, dtype), *args)

    def large_cases(rng):
        for number, (shape, *args) in enumerate(large):
            yield Case(sample(rng, shape, dtypes[number % 2]), *args)

    def scale(*args):
        return np.abs(reference(*args)).max(initial=0)

    return Row(f"fft.{name}", reference, small_cases, large_cases, 6, scale, takes_out=True)


# A shape, then n, axis and norm.
ONE_AXIS = [
    ((8,),),
    ((3, 7), 7, -1, "ortho"),
    ((6, 19), 9, 0, "forward"),
    ((2, 11, 3), 4, 1, "backward"),
    ((5,), 1),
    ((2, 3), 2),
    ((0, 4),),
    ((18, 5), 22),
    ((300,), 512),
    ((140,), 131),
    ((150,), 262, 0, "ortho"),
    ((260,), 225),
]
LARGE = [
    ((33, 96), 192),
    ((140, 40), 139, 0),
    ((20000,), 36000),
    ((3, 2100), 2053),
    ((3, 3465), 3465),
]
# A shape, then s, axes and norm.
TWO_AXES = [((4, 6),), ((3, 5, 4), (4, 7), (0, 2), "ortho"), ((5, 6), (-1, 3), (1, 0), "forward")]
ANY_AXES = [
    *TWO_AXES,
    ((3, 4, 5),),
    ((4, 3), (5,), (0,)),
    ((4, 6), None, (1, 0, 1)),
    ((0, 3), None, (1,)),
]


def frequency_cases(rng):
    return (Case(*args) for args in ((1,), (2,), (7,), (8, 0.1), (9, -3)))


def shift_cases(rng):
    for shape, axes in (
        ((7,), None),
        ((4, 5), None),
        ((3, 4, 5), (0, -1)),
        ((5, 2), 0),
        ((0, 3), 1),
    ):
        for dtype in ("i2", "f4", "c16"):
            yield Case(sample(rng, shape, dtype), axes=axes)


ROWS = [
    *(transform_row(name, ONE_AXIS, LARGE) for name in ("fft", "ifft", "rfft", "irfft")),
    *(transform_row(name, ONE_AXIS[:4]) for name in ("hfft", "ihfft")),
    *(transform_row(f"{name}2", TWO_AXES) for name in ("fft", "ifft", "rfft", "irfft")),
    *(transform_row(f"{name}n", ANY_AXES) for name in ("fft", "ifft", "rfft", "irfft")),
    Row("fft.fftfreq", np.fft.fftfreq, frequency_cases),
    Row("fft.rfftfreq", np.fft.rfftfreq, frequency_cases),
    Row("fft.fftshift", np.fft.fftshift, shift_cases),
    Row("fft.ifftshift", np.fft.ifftshift, shift_cases),
]
