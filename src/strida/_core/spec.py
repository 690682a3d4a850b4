"""Specs: all that is known of a tensor but where it is and what it holds.

A spec hashes by identity, which makes it a cheap key for plans. Specs are interned so that keys
meet, but the table is a cache: two equal specs may well be different objects.
"""

from __future__ import annotations

from _struct import pack  # the `struct` wrapper would add a millisecond to the import

from strida._core.cache import new_cache, remember
from strida._core.dtype import bool_, complex128, float64, int64
from strida._core.shapes import MAX_AXES, as_ints, dense_strides, is_dense

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.dtype import DType
    from strida._types import Order, Shape

META = 1
READONLY = 2
PADDED = 4  # the strides mean nothing; see _ops/padded.py
WEAK = 8  # a Python scalar, which has no tensor
ELEMENT_VIEW = 16  # 0-d and made by a view, so it is no scalar: `+=` writes through it

_FORMATS = [f"{2 + 2 * ndim}q" for ndim in range(MAX_AXES + 1)]
_specs: dict[tuple[DType, Shape, Shape | None, int], Spec] = new_cache()


class Spec:
    """A dtype, a shape, strides in bytes, and flags. Never changed once made."""

    __slots__ = ("dtype", "flags", "is_c", "nbytes", "ndim", "packed", "shape", "size", "strides")

    def __init__(self, name: str, dtype: DType, shape: Shape, strides: Shape | None, flags: int):
        ndim = len(shape)
        if ndim > MAX_AXES:
            raise ValueError(f"{name}: {ndim} axes are more than the limit of {MAX_AXES}")
        dense, extent = [], dtype.itemsize
        for size in shape[::-1]:
            dense.append(extent)
            extent *= size or 1
        if extent >> 63:
            raise ValueError(f"{name}: a {dtype} tensor of shape {shape} is too big to address")
        self.dtype = dtype
        self.shape = shape
        self.ndim = ndim
        self.flags = flags
        self.nbytes = 0 if 0 in shape else extent
        self.size = self.nbytes // dtype.itemsize
        self.strides = tuple(dense[::-1]) if strides is None else strides
        self.is_c = (
            strides is None or not self.size or is_dense(shape[::-1], strides[::-1], dtype.itemsize)
        )
        self.packed = pack(_FORMATS[ndim], dtype._code, ndim, *shape, *self.strides)  # for C

    @property
    def is_f(self) -> bool:
        """Whether the elements lie densely in column-major order."""
        return not self.size or is_dense(self.shape, self.strides, self.dtype.itemsize)

    @property
    def is_compact(self) -> bool:
        """Whether the elements fill a run of memory from the first on, in some order of axes."""
        if self.is_c:
            return True
        strides, shape = zip(*sorted(zip(self.strides, self.shape, strict=True)), strict=True)
        return is_dense(shape, strides, self.dtype.itemsize)

    def with_flags(self, flags: int) -> Spec:
        """The same layout under other flags."""
        return make_spec("", self.dtype, self.shape, self.strides, flags)


def make_spec(
    name: str, dtype: DType, shape: Shape, strides: Shape | None = None, flags: int = 0
) -> Spec:
    """The interned spec; without strides, a C-contiguous one. `name` is for error messages."""
    key = (dtype, shape, strides, flags)
    return _specs.get(key) or remember(_specs, key, Spec(name, dtype, shape, strides, flags))


def scalar_spec(dtype: DType) -> Spec:
    """The spec of one element."""
    return make_spec("", dtype, ())


WEAK_SPECS: dict[type, Spec] = {
    python_type: Spec("", dtype, (), None, WEAK)
    for python_type, dtype in ((bool, bool_), (int, int64), (float, float64), (complex, complex128))
}


def _order_of(ndim: int, models: Sequence[Spec]) -> list[int]:
    """Axes from fastest to slowest as the models have them; C order wins where they disagree."""
    steps = [
        [0] * (ndim - model.ndim)
        + [
            abs(stride) * (size != 1)
            for size, stride in zip(model.shape, model.strides, strict=True)
        ]
        for model in models
    ]
    order: list[int] = []
    for axis in reversed(range(ndim)):
        place = len(order)
        for earlier in reversed(range(len(order))):
            other = order[earlier]
            votes = [step[axis] < step[other] for step in steps if step[axis] and step[other]]
            if not all(votes):
                break
            if votes:
                place = earlier
        order.insert(place, axis)
    return order


def spec_like(
    name: str, dtype: DType, shape: Shape, models: Sequence[Spec], flags: int = 0
) -> Spec:
    """A dense spec whose axes lie in the order of the models', which broadcast to `shape`."""
    for model in models:
        if not model.is_c:
            strides = dense_strides(shape, dtype.itemsize, _order_of(len(shape), models))
            return make_spec(name, dtype, shape, strides, flags)
    return make_spec(name, dtype, shape, None, flags)


def spec_in_order(
    name: str,
    dtype: DType,
    shape: Shape,
    order: Order | None,
    model: Spec | None = None,
    flags: int = 0,
) -> Spec:
    """A dense spec in order "C", "F", or with the given axes from slowest to fastest.

    With a model there are also NumPy's "K" (its order) and "A" ("F" if it is so, else "C").
    """
    if model is not None and order == "A":
        order = "F" if model.is_f and not model.is_c else "C"
    if model is not None and order == "K":
        return spec_like(name, dtype, shape, [model] if model.ndim == len(shape) else [], flags)
    if order is None or order == "C":
        return make_spec(name, dtype, shape, None, flags)
    axes = list(range(len(shape)))
    if order != "F":
        listed = () if isinstance(order, str) else as_ints(name, order, "an axis")
        if isinstance(order, str) or sorted(listed) != axes:
            raise ValueError(
                f"{name}: order must be 'C', 'F' or a permutation of {axes}, not {order!r}"
            )
        axes = list(listed[::-1])
    return make_spec(name, dtype, shape, dense_strides(shape, dtype.itemsize, axes), flags)
