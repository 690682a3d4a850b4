"""The same values under every kind of layout, with guard bytes all around them."""

import numpy as np

import strida as sd
from strida._core.spec import PADDED, READONLY, make_spec
from strida._core.tensor import tensor_at
from strida._ops.padded import Padding

GUARD = 0xA5
MARGIN = 256

WRITABLE = ("dense", "fortran", "rolled", "reversed", "stepped", "windowed", "misaligned")
KINDS = (*WRITABLE, "padded")


class Guarded:
    """`values` in memory of its own as `array` and `tensor`, laid out as `kind` says."""

    def __init__(self, values, kind):
        order = list(range(values.ndim))
        if kind == "fortran":
            order.reverse()
        if kind == "rolled":
            order = order[1:] + order[:1]
        sizes = [values.shape[axis] for axis in order]
        index = [slice(None, None, -1 if kind == "reversed" else 1)] * values.ndim
        if kind == "stepped" and sizes:
            sizes[-1], index[-1] = 2 * sizes[-1], slice(1, None, 2)
        if kind == "windowed":
            for axis in range(max(len(sizes) - 2, 0), len(sizes)):
                sizes[axis], index[axis] = sizes[axis] + 3, slice(1, -2)
        nbytes = int(np.prod(sizes)) * values.itemsize
        start = MARGIN + (kind == "misaligned")
        self.memory = np.full(nbytes + 2 * MARGIN, GUARD, np.uint8)
        whole = self.memory[start : start + nbytes].view(values.dtype).reshape(sizes)
        self.array = whole[(*index, ...)].transpose(np.argsort(order))
        self.array[...] = values
        self.tensor = sd.asarray(self.array)
        if kind == "padded" and values.ndim and values.size:
            self.tensor = _padded(self.tensor)

    def assert_guards_intact(self):
        raw = self.array.view(f"V{self.array.itemsize}")
        kept = raw.copy()
        raw[...] = bytes([GUARD]) * raw.itemsize
        intact = (self.memory == GUARD).all()
        raw[...] = kept
        assert intact, "bytes outside the view were written"


def _padded(tensor):
    """A padded view with the same values, which no public call makes: its margins are all empty."""
    spec = make_spec("pad", tensor.dtype, tensor.shape, None, PADDED | READONLY)
    view = tensor_at(spec, tensor.storage, 0)  # whatever reads it without the gate crashes
    view._padding = Padding(tensor, [(0, 0)] * tensor.ndim, 0)
    return view
