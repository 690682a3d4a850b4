"""What the forward and the reverse trace share."""

from __future__ import annotations

from strida._core.dtype import ALL, FOR_STORAGE, real_dtype
from strida._core.primitive import duplicate
from strida._core.shapes import span
from strida._core.tensor import tensor_at
from strida._core.trace import Trace, alias_over, flat_base, promote
from strida._native import track

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.primitive import Primitive
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._native import Storage

INEXACT = frozenset(dtype for dtype in ALL if dtype.kind in "fc") - FOR_STORAGE


def may_overlap_itself(spec: Spec) -> bool:
    """Whether two elements might share bytes."""
    if spec.is_c:
        return False
    reach = spec.dtype.itemsize
    for step, size in sorted(zip(map(abs, spec.strides), spec.shape, strict=True)):
        if size > 1 and step < reach:
            return True
        reach += step * (size - 1)
    return False


def suits_a_window(spec: Spec) -> bool:
    """Whether the elements are apart, in step, and fill at least half of the bytes they span."""
    if spec.is_c:
        return True
    low, high = span(spec.shape, spec.strides, spec.dtype.itemsize)
    part = real_dtype(spec.dtype).itemsize
    is_in_step = not any(step % part for step in spec.strides)
    return is_in_step and high - low <= 2 * spec.nbytes and not may_overlap_itself(spec)


def as_base(primitive: Primitive, result: Tensor) -> Tensor:
    """A result that is compact and has its own memory, as a registered kernel's need not."""
    return duplicate(result) if primitive.replacements else result


class DerivativeTrace(Trace):
    """A trace whose bases are compact, and whose tensors have the addresses of those below."""

    def __init__(self, name: str):
        super().__init__(name)
        self.input_storages: list[Storage] = []

    def track(self, x: Tensor, state: object) -> Tensor:
        """Tracks a compact tensor, as the whole base of a new storage."""
        return track(x, x._spec.nbytes, self, state)

    def track_input(self, x: Tensor) -> Tensor:
        """Tracks any tensor whose elements do not overlap. The caller sets the state."""
        if x._spec.is_compact:
            return self.track(tensor_at(x._spec, x._storage, x._address), None)
        storage = alias_over(x, self, None, None)
        storage._base = flat_base(x._storage, x, storage)
        return tensor_at(x._spec, storage, x._address)

    def offset_of(self, name: str, x: Tensor) -> int | None:
        """Where one of this trace's tensors starts in its base, or None if it has no derivative."""
        spec, base = x._spec, x._storage._base
        offset: int = x._address - base._address
        if spec is base._spec:
            return offset
        if spec.dtype not in INEXACT:
            return None
        part = real_dtype(base._spec.dtype)
        is_in_step = not any(step % part.itemsize for step in (offset, *spec.strides))
        if real_dtype(spec.dtype) is not part or not is_in_step:
            raise TypeError(
                f"{name}: a {spec.dtype} view that splits or reinterprets tracked {part} numbers "
                "has no derivative; call detach() before making it"
            )
        return offset

    def admit_write(self, name: str, out: Tensor) -> int:
        """Promotes the storage of `out` if need be, and gives the offset of `out` in its base."""
        storage = out._storage
        if may_overlap_itself(out._spec):
            raise ValueError(f"{name}: a write to elements that overlap has no derivative")
        if storage._trace is not self:
            if any(storage is other for other in self.input_storages):
                raise RuntimeError(
                    f"{name}: {self.name} cannot follow a write to the memory of its own argument "
                    "that does not go through that argument; pass a copy()"
                )
            storage._base = promote(name, out)
            storage._trace = self
        offset = self.offset_of(name, out)
        if offset is None:
            raise TypeError(f"{name}: a write through a {out.dtype} view has no derivative")
        return offset
