import numpy as np
from numpy.lib import stride_tricks

import strida as sd
from support.arrays import DTYPES, STORED, sample
from table import Case, Row, on_shape


def swap_or_permute(x, *axes):
    return np.swapaxes(x, *axes) if len(axes) == 2 else np.transpose(x, *axes)


def flatten(x, start=0, end=-1):
    return x.reshape(*x.shape[:start], -1, *x.shape[end % x.ndim + 1 :])


def expand(x, *shape):
    kept = zip(shape[::-1], (*x.shape[::-1], *shape), strict=False)
    return np.broadcast_to(x, [own if size == -1 else size for size, own in kept][::-1])


def shrink(x, bounds):
    return x[tuple(slice(*bound or [None]) for bound in bounds)]


def parts(rng):
    return (Case(sample(rng, shape, dtype)) for dtype in DTYPES for shape in [(), (3, 4)])


def several(rng):
    yield Case(sample(rng, (3, 1), "f4"), sample(rng, 4, "i1"), sample(rng, (2, 1, 1), "c8"))
    yield Case(sample(rng, (), "f8"))


def copies(rng):
    for dtype in DTYPES + STORED:
        for shape in [(), (0, 2), (70, 3), (2, 37, 19), (3, 2, 4, 5)]:
            yield Case(sample(rng, shape, dtype))


def large_copies(rng):
    for dtype in ("u1", "i2", "f4", "f8", "c16"):
        yield from (Case(sample(rng, shape, dtype)) for shape in [(301, 259), (30000, 3)])


def casts(rng):
    for source, target in rng.choice(["?", "u1", "i2", "i8", "f2", "f4", "f8"], (30, 2)):
        yield Case(sample(rng, (2, 37, 19), source, 0, 99), str(target))


def large_casts(rng):
    for source, target in [("f4", "f8"), ("f8", "f2"), ("f4", "i4"), ("u1", "f4")]:
        yield Case(sample(rng, (301, 259), source, 0, 99), target)


def copyto(target, source, **options):
    target = target.copy()
    (sd if isinstance(target, sd.Tensor) else np).copyto(target, source, **options)
    return target


def copyto_cases(rng):
    target = sample(rng, (4, 5), "f4")
    yield from (Case(target, 3), Case(target, sample(rng, 5, "i1")))
    yield Case(target, sample(rng, (4, 1), "f8"), where=sample(rng, 5, bool))
    yield Case(sample(rng, 5, "i4"), target[0], casting="unsafe")


def as_strided(x, shape, strides):
    tricks = sd if isinstance(x, sd.Tensor) else stride_tricks
    return tricks.as_strided(x.copy(), shape, [stride * x.itemsize for stride in strides])


DIAGONALS = on_shape((3, 4, 5), (), (1,), (-2,), (9,), (0, 2, 0), (-1, -1, 1))

ROWS = [
    Row("reshape", np.reshape, on_shape((2, 3, 4), (-1,), ((4, 6),), ((6, 1, -1), "F"), ([3, 8],))),
    Row("ravel", np.ravel, on_shape((2, 3, 4), (), ("F",))),
    Row("flatten", flatten, on_shape((2, 3, 4), (), (1,), (0, 1), (-1, -1))),
    Row("permute", np.transpose, on_shape((2, 3, 4), ((2, 0, 1),), ([-1, 1, 0],))),
    Row("permute_dims", np.permute_dims, on_shape((2, 3, 4), ((1, 2, 0),), ())),
    Row("transpose", swap_or_permute, on_shape((2, 3, 4), (), ((1, 0, 2),), (0, -1))),
    Row("swapaxes", np.swapaxes, on_shape((2, 3, 4), (0, 2), (-1, 1), (1, 1))),
    Row("matrix_transpose", np.matrix_transpose, on_shape((2, 3, 4), ())),
    Row("moveaxis", np.moveaxis, on_shape((2, 3, 4), (0, -1), ((0, 1), (2, 0)))),
    Row("broadcast_to", np.broadcast_to, on_shape((3, 1), ((2, 3, 4),), ((3, 0),), ((3, 1),))),
    Row("broadcast_arrays", np.broadcast_arrays, several),
    Row("flip", np.flip, on_shape((2, 3, 4), (), (1,), ((0, -1),), ((),))),
    Row("squeeze", np.squeeze, on_shape((1, 3, 1), (), (0,), ((0, -1),))),
    Row("expand_dims", np.expand_dims, on_shape((2, 3), (0,), (-1,), ((0, 3),))),
    Row("Tensor.expand", expand, on_shape((3, 1), (2, -1, 4), (3, 5))),
    Row("Tensor.shrink", shrink, on_shape((3, 4), ([(1, 3), None],), ([(2, 2), (0, 1)],))),
    Row(
        "Tensor.pad",
        lambda x, width, value=0: np.pad(x, width, constant_values=value),
        on_shape((3, 4), (1,), (((0, 2), (3, 1)), 7), (0,)),
    ),
    Row("real", np.real, parts),
    Row("imag", np.imag, parts),
    Row("diagonal", np.diagonal, DIAGONALS),
    Row("trace", np.trace, DIAGONALS, ulp=2, scale=lambda *_: 8, takes_out=True),
    Row(
        "sliding_window_view",
        stride_tricks.sliding_window_view,
        on_shape((5, 6), ((2, 3),), (3, -1), ((2, 2), (0, 0)), (6, 1), (0, 0)),
    ),
    Row(
        "as_strided",
        as_strided,
        on_shape((4, 5), ((3, 3), (1, 1)), ((2, 4), (0, 6)), ((), ())),
        function=as_strided,
    ),
    Row("copy", np.copy, copies, large_copies),
    Row("ascontiguousarray", np.ascontiguousarray, copies, large_copies),
    Row("asfortranarray", np.asfortranarray, copies, large_copies),
    Row("array", np.array, copies),
    Row("asarray", np.asarray, casts),
    Row("astype", np.astype, casts, large_casts),
    Row("cast", np.astype, casts),
    Row("copyto", copyto, copyto_cases, function=copyto),
    Row("from_dlpack", np.from_dlpack, on_shape((3, 4), ()), on_meta=False, has_derivative=False),
]
