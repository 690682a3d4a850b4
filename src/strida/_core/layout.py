"""The public descriptions of how a tensor lies in memory."""

from __future__ import annotations

from strida._core.dtype import DType
from strida._core.shapes import as_ints, as_shape, dense_strides, is_dense

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._types import DTypeLike, Shape, ShapeLike


class Layout:
    """A dtype, a shape and strides in elements (C order if left out). Immutable; equal by value."""

    __module__ = "strida"
    __slots__ = ("_fields",)

    def __init__(self, dtype: DTypeLike, shape: ShapeLike, strides: ShapeLike | None = None):
        sizes = as_shape("Layout", shape)
        if strides is None:
            strides = dense_strides(sizes, 1, reversed(range(len(sizes))))
        steps = as_ints("Layout", strides, "a stride")
        if len(steps) != len(sizes):
            raise ValueError(f"Layout: strides {steps} do not match shape {sizes}")
        self._fields = (DType(dtype), sizes, steps)

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._fields[0]

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._fields[1]

    @property
    def strides(self) -> Shape:
        """The step along each axis, in elements."""
        return self._fields[2]

    @property
    def is_c(self) -> bool:
        """Whether the elements lie densely in row-major order."""
        return 0 in self.shape or is_dense(self.shape[::-1], self.strides[::-1], 1)

    @property
    def is_f(self) -> bool:
        """Whether the elements lie densely in column-major order."""
        return 0 in self.shape or is_dense(self.shape, self.strides, 1)

    @property
    def is_broadcast(self) -> bool:
        """Whether some axis repeats one element."""
        return any(
            size > 1 and step == 0 for size, step in zip(self.shape, self.strides, strict=True)
        )

    @property
    def is_blas_target(self) -> bool:
        """Whether the last two axes form a column-major matrix, with any leading dimension."""
        if len(self.shape) < 2:
            return False
        (rows, columns), (down, across) = self.shape[-2:], self.strides[-2:]
        return (rows <= 1 or down == 1) and (columns <= 1 or across >= max(rows, 1))

    def __eq__(self, other: object) -> bool:
        return self._fields == other._fields if isinstance(other, Layout) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._fields)

    def __reduce__(self) -> tuple[type[Layout], tuple[DType, Shape, Shape]]:
        return Layout, self._fields

    def __repr__(self) -> str:
        return f"Layout(dtype={self.dtype}, shape={self.shape}, strides={self.strides})"


class Flags:
    """What `Tensor.flags` gives. As in NumPy, `flags["C_CONTIGUOUS"]` works too."""

    __slots__ = ("_values",)
    _KEYS = ("C_CONTIGUOUS", "F_CONTIGUOUS", "WRITEABLE")

    def __init__(self, c_contiguous: bool, f_contiguous: bool, writeable: bool):
        self._values = dict(zip(self._KEYS, (c_contiguous, f_contiguous, writeable), strict=True))

    @property
    def c_contiguous(self) -> bool:
        """Whether the elements lie densely in row-major order."""
        return self["C_CONTIGUOUS"]

    @property
    def f_contiguous(self) -> bool:
        """Whether the elements lie densely in column-major order."""
        return self["F_CONTIGUOUS"]

    @property
    def writeable(self) -> bool:
        """Whether the elements can be set."""
        return self["WRITEABLE"]

    def __getitem__(self, key: str) -> bool:
        return self._values[key]

    def __repr__(self) -> str:
        return "\n".join(f"  {key} : {value}" for key, value in self._values.items())
