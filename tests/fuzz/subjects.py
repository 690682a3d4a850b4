"""Every public function, class and method, with its references and its sound calls."""

import functools
import inspect
import operator
from dataclasses import dataclass

import numpy as np

import strida as sd
from fuzz import scenarios
from fuzz.arguments import Array
from table import all_rows

_SPACES = ("", "Tensor.", "linalg.", "fft.", "nn.", "optim.", "random.", "registry.")
# These would change all later cases, or start a compiler. scenarios.py has the other settings.
_LEFT_OUT = {"registry.register", "kernel"}
_WRITERS = {"copyto", "fill_diagonal", "put_along_axis", "fill", "shuffle", "at", "batch_norm"}
_UNREPEATABLE = {"empty", "empty_like", "memory_stats", "as_strided"}
# NumPy's of these names mean something else, or take other arguments.
_UNLIKE_NUMPY = {
    *("Tensor.flatten", "Tensor.sort", "dtype", "info", "get_printoptions", "unique_values"),
    "pow.reduce",  # which NumPy's vector loop gets wrong
}

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_WRITING_OPERATORS = ["setitem", *(f"i{name}" for name in _ARITHMETIC.split())]
_OPERATORS = f"{_ARITHMETIC} eq lt ge neg abs invert contains index getitem"


@dataclass
class Subject:
    name: str  # as spelled after `sd.`
    function: object
    numpys: object = None  # the same function there
    rows: tuple = ()
    writes: bool = False  # to its operands

    @functools.cached_property
    def references(self):
        is_method = self.name.startswith("Tensor.")
        own = [_on_array(row.reference) if is_method else row.reference for row in self.rows]
        return list(dict.fromkeys([self.numpys, *own] if self.numpys else own))

    @functools.cached_property
    def cases(self):
        return [case for row in self.rows for case in row.cases(row.rng())]

    @functools.cached_property
    def _outlines(self):
        return {_outline(self.named(case.args, case.kwargs)) for case in self.cases}

    def is_like_its_rows(self, named):
        """Whether the arguments differ from those of a case only in sizes, values and layouts."""
        return _outline(named) in self._outlines

    @property
    def is_repeatable(self):
        return self.name not in _UNREPEATABLE

    @property
    def is_pure(self):
        """Whether the result depends on the arguments alone."""
        is_random = self.name.startswith("random.") or any(row.is_random for row in self.rows)
        return self.is_repeatable and not is_random

    @property
    def observed(self):
        """What a row calls in place of a function whose result alone cannot be compared."""
        others = [row.function for row in self.rows if row.function != self.function]
        return others[0] if others else None

    @functools.cached_property
    def parameters(self):
        try:
            return list(inspect.signature(self.function).parameters.values())
        except ValueError:
            return []

    def has_odd_flag(self, named):
        """Whether a flag is no boolean. NumPy may then compare it, where strida asks its truth."""
        flags = [p.name for p in self.parameters if p.annotation == "bool" and p.name in named]
        return any(type(named[name]) is not bool for name in flags)

    def named(self, args, kwargs):
        """The arguments by name, and by position where they have none."""
        names = [p.name for p in self.parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        return dict(zip([*names, *range(len(args))], args, strict=False)) | kwargs


def _outline(value):
    if isinstance(value, Array):
        return None if value.form == "list" else _outline(value.values)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.size > 0, bool(np.isfinite(value).all())
    if isinstance(value, dict):
        return frozenset((key, _outline(item)) for key, item in value.items())
    if isinstance(value, (tuple, list)):
        return tuple(map(_outline, value))
    if type(value) in (int, float):
        return type(value), value > 0, value < 0, abs(value) < 1000
    return repr(value)


def _find(root, name):
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), root)


def _names():
    for prefix in _SPACES:
        space = _find(sd, prefix[:-1]) if prefix else sd
        yield from (prefix + name for name in dir(space) if not name.startswith("_"))
    for function in ("add", "subtract", "maximum", "logical_and", "divide"):
        yield from (f"{function}.{method}" for method in ("reduce", "accumulate", "outer", "at"))


def _is_function(member):
    is_error = isinstance(member, type) and issubclass(member, Exception)
    return callable(member) and not is_error and not isinstance(member, sd.dtype)


def _on_tensor(function):
    """A method, which only a tensor can be asked for."""

    @functools.wraps(function)
    def call(self, /, *args, **kwargs):
        return function(sd.asarray(self), *args, **kwargs)

    return call


def _on_array(function):
    return lambda self, /, *args, **kwargs: function(np.asarray(self), *args, **kwargs)


def _public(name, rows):
    function, last = _find(sd, name), name.rpartition(".")[2]
    numpys = _find(np, name.replace("Tensor.", "ndarray."))
    if name.startswith("Tensor."):
        function, numpys = _on_tensor(function), numpys and _on_array(numpys)
    own = [row for row in rows if _find(sd, row.name) == _find(sd, name)]
    subject = Subject(name, function, rows=own, writes=last in _WRITERS or name == "Tensor.sort")
    if name.startswith("Tensor."):
        subject.rows = [row for row in own if row.function is _find(sd, name)]
    is_alike = name not in _UNLIKE_NUMPY and not name.startswith("random.")
    if numpys and is_alike and not subject.observed and not isinstance(function, type):
        subject.numpys = numpys
    return subject


def _operator(name):
    function = getattr(operator, f"__{name}__")

    def call(*args):
        result = function(*args)
        return args[0] if name == "setitem" else result

    names = {"getitem": ["key"], "setitem": ["key", "value"]}.get(name)
    names = names or (["other"] if len(inspect.signature(function).parameters) > 1 else [])
    call.__signature__ = inspect.Signature(
        inspect.Parameter(each, inspect.Parameter.POSITIONAL_ONLY, annotation="Any")
        for each in ("self", *names)
    )
    writes = name in _WRITING_OPERATORS
    return Subject(f"Tensor.__{name}__", _on_tensor(call), _on_array(call), writes=writes)


def all_subjects():
    rows, subjects, seen = all_rows(), {}, set()
    for name in dict.fromkeys([*(row.name for row in rows), *_names()]):
        member = _find(sd, name)
        key = member, name.startswith("Tensor.")
        if _is_function(member) and key not in seen and name not in _LEFT_OUT:
            seen.add(key)
            subjects[name] = _public(name, rows)
    for subject in map(_operator, [*_OPERATORS.split(), *_WRITING_OPERATORS]):
        subjects[subject.name] = subject
    for name, function in scenarios.FUNCTIONS.items():
        subjects[name] = Subject(name, function, writes=True)
    for name, subject in subjects.items():
        if name.startswith("random.Generator."):  # the rows make a generator of their own
            subject.function = scenarios.on_generator(name.rpartition(".")[2])
    return list(subjects.values())
