"""The extension module. `ffi` and `lib` come from csrc/strida.h, the rest from csrc/python/."""

from collections.abc import Callable, Sequence
from typing import Any, final

from strida._core.spec import Spec
from strida._core.tensor import Tensor
from strida._ops.padded import Padding

ffi: Any
lib: Any

@final
class Storage:
    """The memory behind a tensor and its views."""

    # None unless a transform tracks the storage; see strida/_core/trace.py.
    _trace: Any
    _base: Any
    _state: Any
    _changes: int  # on a root: raising it voids the recordings that have captured it

    @property
    def nbytes(self) -> int: ...
    @property
    def _address(self) -> int: ...
    @property
    def _readonly(self) -> bool: ...
    @property
    def _root(self) -> Storage:
        """The storage that owns the memory which writes to this one end up in."""
    @property
    def _former(self) -> Storage | None:
        """What the storage was before it was sunk."""
    @property
    def _has_detached(self) -> bool:
        """Whether an alias of its memory that was made untracked is alive."""
    @property
    def _writes(self) -> int:
        """On a root, a number that grows with each write."""
    def __buffer__(self, flags: int, /) -> memoryview: ...

class TensorSlots:
    """The fields of a tensor that `run_cached` reads."""

    _spec: Spec
    _storage: Storage
    _address: int  # of the first element; on the meta device, its offset
    _padding: Padding  # set on padded views alone

@final
class Saved:
    """A tensor for later, which is replaced with a copy before its memory is next written."""

    def __init__(self, tensor: Tensor, /) -> None: ...
    @property
    def tensor(self) -> Tensor: ...

@final
class Tape:
    """The launches that a thread makes between `start` and `stop`; see csrc/python/recording.h."""

    is_spoiled: bool  # by something that a replay could not do

    @property
    def fallible_calls(self) -> int:
        """How many calls so far could have refused a value."""
    @property
    def size(self) -> tuple[int, int]:
        """The number of launches, and the bytes of the arena."""
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def add_input(self, alias: Storage, address: int, is_leaf: bool, /) -> None:
        """Makes a storage over just the span of a tensor at `address` the next input."""
    def varies(self, storage: Storage, /) -> bool:
        """Whether its values may depend on inputs or on captured memory."""
    def is_allocated(self, storage: Storage, /) -> bool:
        """Whether its memory was allocated while recording."""
    def is_input(self, storage: Storage, /) -> bool:
        """Whether it is a stand-in for an input, or an alias of one."""
    def keep(self, storage: Storage, /) -> tuple[bool, int, int] | None:
        """Makes memory outlast a replay. Gives whether it is an input or else a result, its number
        among those, and its address; None if it is captured."""
    def is_self_contained(self) -> bool:
        """Whether stand-ins and allocations are free, and something holds what is captured."""
    def finish(self) -> list[Storage]:
        """Builds the tape unless it is spoiled, and hands over the results."""
    def replay(self, inputs: list[Tensor], /) -> list[Storage] | tuple[Any, ...] | bool | None:
        """New results, and last the arena. If a kernel refuses a value: those, the number of the
        call, its plan and its operands' specs, and their addresses. Nothing has run if it gives
        None, as the inputs overlap in another way, or False, as it is void."""

def record_launches(plan: object, program: bytes, tensors: tuple[Tensor, ...], /) -> None:
    """Tells the tapes of a plan that has run on a result and its operands."""

def mark_literal(storage: Storage, /) -> None:
    """Tells a tape that new memory has been filled, but not by a launch."""

def set_up_dispatch(
    tensor: type[Tensor], scalars: tuple[Spec, ...], copy_out: Callable[[Tensor], Tensor], /
) -> None:
    """Gives `run_cached` the class of its results, the specs of Python's float, int, bool and
    complex, and the way to copy a saved tensor."""

def run_cached(
    plans: dict[Any, Any], operands: Sequence[object], params: object, out: object, /
) -> Tensor | None:
    """A primitive's result from a trace or a cached plan's shortcut, or None if it takes more."""

def prepare(kernel: int, specs: Sequence[Spec], params: tuple[int, ...], /) -> tuple[bytes, int]:
    """The memory of a kernel's plan, and its address, which is 0 if the kernel refuses."""

def allocate(nbytes: int, /) -> Storage:
    """Uninitialised memory from the pool."""

def foreign_storage(address: int, nbytes: int, readonly: bool, owner: object, /) -> Storage:
    """Memory that lives as long as `owner` does. Address 0 stands for the meta device."""

def buffer_storage(exporter: object, low: int, high: int, /) -> Storage:
    """Bytes [low, high) from the first element of a buffer. The caller checks the range."""

def alias_storage(of: Storage, address: int, nbytes: int, /, *tracking: object) -> Storage:
    """Another storage for some of the same bytes; with a trace, a base and a state if given."""

def track(base: Tensor, nbytes: int, trace: object, state: object, /) -> Tensor:
    """A compact tensor again, on an alias of its bytes that has it as its base."""

def sink_storage(storage: Storage, /) -> Storage:
    """Moves a storage's memory and tracking to a new one, its `_former`."""

def raise_storage(storage: Storage, /) -> None:
    """Gives a storage the tracking of its `_former` back."""

def spare_saved(storage: Storage, /) -> None:
    """Replaces the saved values in a storage's memory with copies, as a write does."""

def store_scalar(value: complex, dtype_code: int, /) -> Storage:
    """One element. An integer out of range, or a complex number for a real dtype, raises."""

def survey_lists(nested: object, /) -> tuple[tuple[int, ...], int]:
    """The shape of nested lists and tuples, and a bit for each kind of leaf."""

def store_lists(address: int, packed_layout: bytes, nested: object, /) -> None:
    """Writes nested lists of numbers to memory."""

def load_lists(address: int, packed_layout: bytes, /) -> Any:
    """Reads memory as nested lists, or as one number."""

def open_lapack(path: bytes, /) -> str | None:
    """Loads OpenBLAS unless that has been done. If it cannot, it gives the reason."""

def refused_matrix() -> int:
    """The position in its batch of the matrix that this thread's last factorization refused."""

def make_dlpack(
    owner: object, address: int, packed_layout: bytes, code: int, versioned: bool, flags: int, /
) -> object:
    """A DLPack capsule that keeps `owner` alive."""

def take_dlpack(
    capsule: object, /
) -> tuple[object, int, int, tuple[int, int, int], tuple[int, ...], tuple[int, ...] | None, int]:
    """Uses a capsule up: owner, address, device, (code, bits, lanes), shape, strides, flags."""

def strided_buffer(
    storage: Storage, address: int, packed_layout: bytes, format: bytes, readonly: bool, /
) -> memoryview:
    """A memoryview that keeps `storage` alive."""

def literal_key(value: object, /) -> bytes | None:
    """A cache key for integers, booleans, None, `...` and slices, tuples and lists of them.

    Anything else, or anything long, gives None.
    """

def refuse_allocations(granted: int, refused: int, /) -> int:
    """For tests: makes some of the allocations to come fail; see csrc/runtime/heap.h."""

def count_heap_blocks() -> int:
    """For tests: how many blocks for bookkeeping and tables are alive."""
