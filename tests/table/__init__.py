"""The table of operations: each module here lists the `ROWS` of one family.

test_table.py checks every property on every row, so a new operation needs a row and nothing else.
"""

import importlib
import pkgutil
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

import strida as sd
from support.arrays import sample


class Case:
    """The arguments of one call. NumPy arrays among them, also inside lists, become tensors."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs

    def arguments(self, convert):
        def walk(value):
            if isinstance(value, np.ndarray):
                return convert(value)
            return type(value)(map(walk, value)) if type(value) in (list, tuple) else value

        return walk(self.args), {key: walk(value) for key, value in self.kwargs.items()}

    def arrays(self):
        found = []
        self.arguments(found.append)
        return found

    def __repr__(self):
        args, kwargs = self.arguments(lambda array: f"<{array.dtype}{list(array.shape)}>")
        return f"Case{args}{kwargs or ''}"


@dataclass
class Row:
    """One public function against an independent reference that takes the same arguments."""

    name: str  # as spelled after `sd.`, such as "sum", "nn.unfold" or "Tensor.shrink"
    reference: Callable
    cases: Callable[[np.random.Generator], Iterable[Case]]
    # A few cases that are big enough for threads, and for every blocking in the kernel.
    large: Callable[[np.random.Generator], Iterable[Case]] = lambda rng: ()
    ulp: float = 0
    scale: Callable | None = None  # of the arguments: the size that errors are relative to
    signed_zeros: bool = False
    takes_out: bool = False
    on_meta: bool = True  # false if the result's shape depends on values
    has_derivative: bool = True  # false if it refuses tracked input
    shuffles: bool = True  # false if its integer arrays are not valid in another order
    is_random: bool = False  # if each example of a vmap draws numbers of its own
    function: Callable | None = field(default=None, repr=False)  # if not simply the named one

    def __post_init__(self):
        if self.function is None:
            self.function = sd
            for part in self.name.split("."):
                self.function = getattr(self.function, part)

    def rng(self):
        return np.random.default_rng(zlib.crc32(self.name.encode()))

    def run(self, case, convert=sd.asarray, **extra):
        """The function's results, always as a tuple."""
        args, kwargs = case.arguments(convert)
        return several(self.function(*args, **kwargs, **extra))


def several(result):
    return tuple(result) if isinstance(result, (tuple, list)) else (result,)


def listed(calls):
    """Cases from tuples of arguments."""
    return lambda rng: (Case(*args) for args in calls)


def on_shape(shape, *calls):
    """Cases with a tensor of this shape, and then each of these tuples of arguments."""
    dtypes = ("float32", "int16", "complex128")
    return lambda rng: (Case(sample(rng, shape, d), *args) for d in dtypes for args in calls)


def all_rows():
    modules = (importlib.import_module(f"table.{m.name}") for m in pkgutil.iter_modules(__path__))
    return [row for module in modules for row in module.ROWS]
