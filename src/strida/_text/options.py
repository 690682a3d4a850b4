"""The print options in force."""

from __future__ import annotations

from contextlib import contextmanager
from contextvars import ContextVar

from strida._core.shapes import as_int
from strida._ops.settings import is_real

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    Options = dict[str, Any]

# Per kind of dtype, the keys of the `formatter` option that apply, the most specific first.
FORMATTER_KEYS = {
    "b": ("bool", "all"),
    "i": ("int", "int_kind", "all"),
    "u": ("int", "int_kind", "all"),
    "f": ("float", "float_kind", "all"),
    "c": ("complexfloat", "complex_kind", "all"),
}
_CHOICES = {
    "sign": ("-", "+", " "),
    "floatmode": ("fixed", "unique", "maxprec", "maxprec_equal"),
    "legacy": (False,),
}
_process_wide: Options = {
    "precision": 8,
    "threshold": 1000,
    "edgeitems": 3,
    "linewidth": 75,
    "suppress": False,
    "nanstr": "nan",
    "infstr": "inf",
    "formatter": None,
    "sign": "-",
    "floatmode": "maxprec",
    "legacy": False,
    "override_repr": None,
}
# A `with printoptions()` block works on a copy that other threads and tasks do not see.
current: ContextVar[Options] = ContextVar("printoptions", default=_process_wide)


def _checked_formatter(name: str, formatter: Any) -> dict[str, Any]:
    if not isinstance(formatter, dict):
        raise TypeError(f"{name}: formatter must be a dict of callables, not {formatter!r}")
    known = sorted({key for keys in FORMATTER_KEYS.values() for key in keys})
    for key, function in formatter.items():
        if key not in known:
            raise ValueError(f"{name}: formatter key {key!r} is not one of {known}")
        if function is not None and not callable(function):
            raise TypeError(f"{name}: formatter[{key!r}] must be callable, not {function!r}")
    return dict(formatter)


def _checked(name: str, option: str, value: Any) -> Any:
    if option in ("threshold", "linewidth"):  # scripts pass infinity for "no limit"
        if not is_real(value):
            raise TypeError(f"{name}: {option} must be a number, not {value!r}")
        if value != value:
            raise ValueError(f"{name}: {option} cannot be NaN; pass inf for no limit")
        return as_int(name, value, option) if isinstance(value, int) else float(value)
    if option in ("precision", "edgeitems"):
        value = as_int(name, value, option)
        if value < 0:
            raise ValueError(f"{name}: {option} cannot be negative: {value}")
    elif option in _CHOICES and value not in _CHOICES[option]:
        raise ValueError(f"{name}: {option} must be one of {list(_CHOICES[option])}, not {value!r}")
    elif option in ("nanstr", "infstr") and not isinstance(value, str):
        raise TypeError(f"{name}: {option} must be a string, not {value!r}")
    elif option == "override_repr" and not callable(value):
        raise TypeError(f"{name}: {option} must be callable, not {value!r}")
    elif option == "formatter":
        return _checked_formatter(name, value)
    return bool(value) if option == "suppress" else value


def changes(name: str, args: tuple[Any, ...], keywords: Options) -> Options:
    """What the arguments of `set_printoptions` change. As in NumPy, each call resets callables."""
    positional = list(_process_wide)[:-2]
    if len(args) > len(positional):
        raise TypeError(f"{name}: {len(args)} positional options are more than {len(positional)}")
    given = dict(zip(positional, args, strict=False))
    for option in keywords:
        if option in given:
            raise TypeError(f"{name}: {option} is given twice")
        if option not in _process_wide:
            raise TypeError(f"{name}: {option!r} is not one of {', '.join(_process_wide)}")
    return {"formatter": None, "override_repr": None} | {
        option: _checked(name, option, value)
        for option, value in (given | keywords).items()
        if value is not None
    }


@contextmanager
def applied(changed: Options) -> Iterator[Options]:
    """Applies checked changes for the length of a `with` block."""
    token = current.set(current.get() | changed)
    try:
        yield dict(current.get())
    finally:
        current.reset(token)
