"""The tensor: a spec, a storage and an address. Its operations are listed in `strida._methods`."""

from __future__ import annotations

from strida._core.device import CPU, META_DEVICE
from strida._core.layout import Flags, Layout
from strida._core.shapes import as_ints
from strida._core.spec import META, PADDED, READONLY
from strida._native import TensorSlots, allocate, foreign_storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from strida._core.device import Device
    from strida._core.dtype import DType
    from strida._core.spec import Spec
    from strida._methods import TensorMethods
    from strida._native import Storage
    from strida._types import DTypeLike, Shape, ShapeLike, TensorLike
else:
    TensorMethods = object  # its members are copied in, so that imports point one way


class Tensor(TensorSlots, TensorMethods):
    """An n-dimensional array: a dtype, a shape and strides over memory that views can share.

    `data` is a number, nested sequences (of tensors too), a buffer, or an array of another library.
    Memory is shared where it can be; `strida.array` copies.

    Tensors have NumPy's operators, iteration and indexing. Integers, slices, `None` and `...` give
    a view, while integer and boolean tensors or lists give a copy. A single element is a 0-d copy,
    which acts like a scalar.
    """

    __module__ = "strida"
    __slots__ = ("__weakref__", "_name")

    _name: str | None  # unset on most tensors, since each slot that is filled costs time

    if TYPE_CHECKING:  # checkers understand these only as definitions

        def __init__(
            self,
            data: TensorLike,
            dtype: DTypeLike | None = None,
            device: str | None = None,
            name: str | None = None,
            requires_grad: bool = False,
        ) -> None: ...
        def __eq__(self, other: object) -> Tensor: ...  # type: ignore[override]
        def __ne__(self, other: object) -> Tensor: ...  # type: ignore[override]
        def __hash__(self) -> int: ...

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._spec.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._spec.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._spec.size

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._spec.dtype

    @property
    def device(self) -> Device:
        """Where the tensor lives: "cpu" or "meta"."""
        return META_DEVICE if self._spec.flags & META else CPU

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self._spec.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes that a dense copy would take."""
        return self._spec.nbytes

    @property
    def name(self) -> str | None:
        """A label for people to read. Results and views do not inherit it."""
        return getattr(self, "_name", None)

    @name.setter
    def name(self, name: str | None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name: a tensor's name must be a string or None, not {name!r}")
        self._name = name

    @property
    def flags(self) -> Flags:
        """A record of three booleans: `c_contiguous`, `f_contiguous` and `writeable`."""
        spec = self._spec
        strided = not spec.flags & PADDED
        return Flags(strided and spec.is_c, strided and spec.is_f, not spec.flags & READONLY)

    @property
    def storage(self) -> Storage:
        """The memory that the tensor shares with its views."""
        return self._storage._root

    @property
    def strides(self) -> Shape:
        """The step along each axis, in bytes."""
        return self._strided_spec("strides").strides

    @property
    def layout(self) -> Layout:
        """The dtype, the shape and the strides in elements."""
        spec = self._strided_spec("layout")
        return Layout(spec.dtype, spec.shape, [self._elements("layout", s) for s in spec.strides])

    @property
    def offset(self) -> int:
        """Where the first element lies in the storage, in elements."""
        self._strided_spec("offset")
        return self._elements("offset", self.byte_offset())

    def byte_offset(self, index: ShapeLike | None = None) -> int:
        """Where the element at `index` (the first by default) lies in the storage, in bytes."""
        spec = self._strided_spec("byte_offset")
        offset = self._address - self.storage._address
        if index is None:
            return offset
        position = as_ints("byte_offset", index, "an index")
        if len(position) != spec.ndim or not all(
            -n <= i < n for i, n in zip(position, spec.shape, strict=True)
        ):
            raise IndexError(f"byte_offset: index {position} is not in shape {spec.shape}")
        return offset + sum(
            i % n * s for i, n, s in zip(position, spec.shape, spec.strides, strict=True)
        )

    def __len__(self) -> int:
        if not self._spec.ndim:
            raise TypeError("len: a 0-d tensor has no length")
        return self._spec.shape[0]

    def _strided_spec(self, what: str) -> Spec:
        if self._spec.flags & PADDED:
            raise ValueError(
                f"{what}: a padded view's margins are not in memory; call contiguous()"
            )
        return self._spec

    def _elements(self, what: str, nbytes: int) -> int:
        count, rest = divmod(nbytes, self.itemsize)
        if rest:
            raise ValueError(
                f"{what}: {nbytes} bytes are no whole number of {self.dtype} elements; "
                "use strides and byte_offset(), which count bytes"
            )
        return count


blank_tensor: Callable[[type[Tensor]], Tensor] = object.__new__


def tensor_at(spec: Spec, storage: Storage, address: int) -> Tensor:
    """A tensor over existing memory."""
    tensor = blank_tensor(Tensor)
    tensor._spec = spec
    tensor._storage = storage
    tensor._address = address
    return tensor


def new_tensor(name: str, spec: Spec) -> Tensor:
    """An uninitialised tensor with a dense spec."""
    try:
        storage = (
            foreign_storage(0, spec.nbytes, False, None)
            if spec.flags & META
            else allocate(spec.nbytes)
        )
    except MemoryError:
        raise MemoryError(
            f"{name}: unable to allocate {spec.nbytes:,} bytes "
            f"for a {spec.dtype} tensor of shape {spec.shape}"
        ) from None
    return tensor_at(spec, storage, storage._address)


def dense(tensor: Tensor) -> Tensor:
    """The gate for padded views: a tensor whose elements are all in memory."""
    return tensor._padding.materialize() if tensor._spec.flags & PADDED else tensor
