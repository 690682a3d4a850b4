"""The arguments of sliding windows: size, stride, dilation and padding."""

from __future__ import annotations

from strida._core.cache import new_cache, remember
from strida._core.shapes import as_ints
from strida._native import literal_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, SupportsIndex

    from strida._types import Shape, ShapeLike

    PaddingLike = SupportsIndex | Sequence[ShapeLike]
    # For each spatial axis: size, stride, dilation, and the padding before and after.
    Window = tuple[tuple[int, int, int, int, int], ...]

_LIMIT = 2**60  # sums of a few such numbers still fit the kernels' 64 bits

_windows: dict[bytes, Window] = new_cache()


def listed_axes(argument: Any) -> int | None:
    """How many axes an argument has entries for, or None if it is one value for all."""
    is_listed = isinstance(argument, (tuple, list, range)) or getattr(argument, "ndim", 0) > 0
    return len(argument) if is_listed else None


def for_all_axes(argument: Any) -> Any:
    """As in PyTorch, a list of one entry stands for that entry on every axis."""
    is_lone = listed_axes(argument) == 1 and listed_axes(argument[0]) is None
    return argument[0] if is_lone else argument


def _spread(name: str, argument: Any, rank: int, what: str) -> Sequence[Any]:
    count = listed_axes(argument)
    if count is not None and count != rank:
        raise ValueError(
            f"{name}: {what} must be one integer or have an entry for each of {rank} spatial axes, "
            f"not {argument!r}"
        )
    return [argument] * rank if count is None else list(argument)


def _bounded(name: str, values: Any, what: str, least: int) -> Shape:
    numbers = as_ints(name, values, what)
    if not all(least <= number <= _LIMIT for number in numbers):
        raise ValueError(f"{name}: {what} must be from {least} to 2**60, not {numbers}")
    return numbers


def per_axis(name: str, argument: ShapeLike, rank: int, what: str, least: int = 1) -> Shape:
    """One integer or one for each of `rank` axes, as a tuple."""
    return _bounded(name, _spread(name, argument, rank, what), what, least)


def _margins(name: str, entry: Any) -> Shape:
    if listed_axes(entry) not in (None, 2):
        raise ValueError(
            f"{name}: an axis's padding must be an integer or a (before, after) pair, not {entry!r}"
        )
    return per_axis(name, entry, 2, "padding", 0)


def as_window(
    name: str,
    rank: int,
    size: ShapeLike,
    stride: ShapeLike,
    dilation: ShapeLike,
    padding: PaddingLike,
) -> Window:
    """Checked window arguments for `rank` spatial axes."""
    key = literal_key((rank, size, stride, dilation, padding))
    if key in _windows:
        return _windows[key]
    if rank < 1:
        raise ValueError(f"{name}: there must be a spatial axis, but kernel_size is {size!r}")
    margins = [_margins(name, entry) for entry in _spread(name, padding, rank, "padding")]
    window = tuple(
        zip(
            per_axis(name, size, rank, "kernel_size"),
            per_axis(name, stride, rank, "stride"),
            per_axis(name, dilation, rank, "dilation"),
            [margin[0] for margin in margins],
            [margin[1] for margin in margins],
            strict=True,
        )
    )
    return window if key is None else remember(_windows, key, window)


def window_keywords(window: Window) -> dict[str, Any]:
    """The public arguments that give this window."""
    size, stride, dilation, before, after = zip(*window, strict=True)
    padding = tuple(zip(before, after, strict=True))
    return {"kernel_size": size, "stride": stride, "dilation": dilation, "padding": padding}


def window_counts(name: str, window: Window, lengths: Shape) -> Shape:
    """How many windows fit along each axis. At least one must."""
    counts = []
    for length, (size, stride, dilation, before, after) in zip(lengths, window, strict=True):
        padded, reach = before + length + after, (size - 1) * dilation + 1
        if padded < reach:
            raise ValueError(
                f"{name}: a window that spans {reach} does not fit an axis of {padded}, "
                f"padding included, in spatial shape {lengths}"
            )
        if length > _LIMIT:
            raise ValueError(f"{name}: spatial shape {lengths} is too big to address")
        counts.append((padded - reach) // stride + 1)
    return tuple(counts)
