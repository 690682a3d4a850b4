"""Tensors as text. The work is done in `strida._text`, which loads on first use."""

from __future__ import annotations

from strida._ops.values import readable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from contextlib import AbstractContextManager
    from typing import Any, Literal

    from strida._core.tensor import Tensor

__all__ = ["get_printoptions", "printoptions", "set_printoptions"]


def to_repr(self: Tensor, /) -> str:
    """`repr(x)`, such as `tensor([1., 2.], dtype=float32)`."""
    from strida._text.brackets import as_repr

    return as_repr(self)


def to_str(self: Tensor, /) -> str:
    """`str(x)`: the elements alone, such as `[1. 2.]`."""
    from strida._text.brackets import as_str

    return as_str(self)


def to_format(self: Tensor, spec: str, /) -> str:
    """`format(x, spec)`: a 0-d tensor formats as its Python number does."""
    if not spec and (self.ndim or self.device == "meta"):
        return to_str(self)
    if self.ndim:
        raise TypeError(
            f"format: {spec!r} suits a 0-d tensor, not one of shape {self.shape}; "
            "see printoptions()"
        )
    return format(readable("format", self).item(), spec)


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: float | None = None,
    suppress: bool | None = None,
    nanstr: str | None = None,
    infstr: str | None = None,
    formatter: dict[str, Callable[[Any], str] | None] | None = None,
    sign: Literal["-", "+", " "] | None = None,
    floatmode: Literal["fixed", "unique", "maxprec", "maxprec_equal"] | None = None,
    *,
    legacy: Literal[False] | None = None,
    override_repr: Callable[[Tensor], str] | None = None,
) -> None:
    """Sets how tensors print, with NumPy's options. None leaves an option as it is.

    Floats show up to `precision` digits after the point, and `suppress` keeps small ones out of
    scientific notation. A tensor of more than `threshold` elements shows `edgeitems` entries at
    each end of each axis. Lines wrap at `linewidth`. `formatter` maps "bool", "int", "float",
    "complexfloat" or "all" to a function of a Python number; it and `override_repr` last until
    the next call.
    """
    given = dict(locals())
    from strida._text import options

    options.current.get().update(options.changes("set_printoptions", (), given))


def get_printoptions() -> dict[str, Any]:
    """The options in force, as keywords for `set_printoptions`."""
    from strida._text import options

    return dict(options.current.get())


def printoptions(*args: Any, **kwargs: Any) -> AbstractContextManager[dict[str, Any]]:
    """`set_printoptions` for one `with` block, in this thread or task alone."""
    from strida._text import options

    return options.applied(options.changes("printoptions", args, kwargs))
