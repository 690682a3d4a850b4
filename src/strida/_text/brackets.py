"""A tensor's elements in nested brackets, abridged and wrapped as NumPy does it."""

from __future__ import annotations

from math import prod

from strida._core.dtype import bool_, complex128, float64, int64
from strida._core.promotion import default_for
from strida._core.recording import refuse_to_freeze
from strida._core.spec import PADDED
from strida._core.tensor import dense
from strida._core.trace import trace_of
from strida._ops.padded import Padding
from strida._text.numbers import aligned_words, lone_word
from strida._text.options import current

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from strida._core.tensor import Tensor
    from strida._text.options import Options
    from strida._types import Shape

    # For each axis, how many entries are shown before and after a gap; None if it has no gap.
    Gaps = list[tuple[int, int] | None]

_OPENING = "tensor("
_MOST_ABRIDGED_ELEMENTS = 10_000


def _choose_gaps(shape: Shape, options: Options) -> Gaps:
    if prod(shape) <= options["threshold"]:
        return [None] * len(shape)
    edge = options["edgeitems"]
    gaps: Gaps = [(edge, edge) if size > 2 * edge else None for size in shape]
    # The edges of many axes multiply up to billions, so outer axes then keep their first entry.
    shown = [min(size, 2 * edge) for size in shape]
    limit = max(_MOST_ABRIDGED_ELEMENTS, options["threshold"], (2 * edge) ** 4)
    for axis, size in enumerate(shape):
        if size > 1 and prod(shown[axis:]) > limit:
            gaps[axis] = (1, 0)
    return gaps


def _shown_values(x: Tensor, gaps: Gaps) -> list[Any]:
    """The elements outside the gaps, in row-major order. No others are read."""
    if not any(gaps):
        values = [x.tolist()]
        for _ in gaps:
            values = [item for row in values for item in row]
        return values
    head, tail = gaps[0] or (len(x), 0)
    if not any(gaps[1:]):
        whole: Gaps = [None] * len(gaps)
        return _shown_values(x[:head], whole) + _shown_values(x[len(x) - tail :], whole)
    rows = [*range(head), *range(-tail, 0)]
    return [value for row in rows for value in _shown_values(x[row], gaps[1:])]


def _wrapped(words: list[str], comma: str, indent: int, width: float) -> str:
    """Words on lines that start at column `indent`, and keep a column free for punctuation."""
    lines, line = [], ""
    for word in words:
        if line and indent + len(line) + len(word) >= width:
            lines.append(line.rstrip())
            line = ""
        line += f"{word}{comma} "
    return ("\n" + " " * indent).join([*lines, line.removesuffix(f"{comma} ")])


def _nested(
    words: Iterator[str], shape: Shape, gaps: Gaps, comma: str, column: int, width: float
) -> str:
    """The next block of words, with its opening bracket in `column`."""
    count = sum(gaps[0]) if gaps[0] else shape[0]
    if len(shape) == 1:
        items = [next(words) for _ in range(count)]
    else:
        items = [
            _nested(words, shape[1:], gaps[1:], comma, column + 1, width - 1) for _ in range(count)
        ]
    if gaps[0]:
        items.insert(gaps[0][0], "...")
    if len(shape) == 1:
        return f"[{_wrapped(items, comma, column + 1, width)}]"
    between = comma + "\n" * (len(shape) - 1) + " " * (column + 1)
    return f"[{between.join(items)}]"


def _elements(x: Tensor, options: Options, comma: str, column: int, width: float) -> str:
    if not x.size:
        return "[]"
    gaps = _choose_gaps(x.shape, options)
    words = aligned_words(_shown_values(x, gaps), x.dtype, options)
    if not x.ndim:
        return words[0].lstrip() if x.dtype is bool_ else words[0]
    return _nested(iter(words), x.shape, gaps, comma, column, width)


def _describe_meta(x: Tensor) -> str:
    return f"{_OPENING}..., shape={x.shape}, dtype={x.dtype}, device='meta')"


def below_traces(x: Tensor) -> Tensor:
    """The values below all transforms. Under `vmap` those are all examples, along leading axes."""
    if x._spec.flags & PADDED and not x.batch_dims:  # it may be far too large to copy
        padding = x._padding
        return Padding(below_traces(padding.core), padding.margins, padding.value).tensor("print")
    while (trace := trace_of("print", x)) is not None:
        x = trace.unwrap(dense(x))
    if x.size:
        refuse_to_freeze("print", x)
    return x


def as_repr(x: Tensor) -> str:
    """The elements, and whatever they leave open of the shape and the dtype."""
    options = current.get()
    if options["override_repr"] is not None:
        return str(options["override_repr"](x))
    if x.device == "meta":
        return _describe_meta(x)
    width, tracked, x = options["linewidth"], x, below_traces(x)
    text = _OPENING + _elements(x, options, ",", len(_OPENING), width - 1)
    facts = []
    if x.size > options["threshold"] or (not x.size and x.ndim > 1):
        facts.append(f"shape={x.shape}")
    implied = x.dtype in (bool_, int64) or (
        x.dtype in (float64, complex128) and x.dtype is default_for(x.dtype.kind)
    )
    if not implied or not x.size:
        facts.append(f"dtype={x.dtype}")
    if tracked.requires_grad:
        facts.append("requires_grad=True")
    if tracked.batch_dims:
        facts.append(f"batch_dims={tracked.batch_dims}")
    if not facts:
        return text + ")"
    ending = ", ".join(facts) + ")"
    fits = len(text.rpartition("\n")[2]) + len(", ") + len(ending) <= width
    return text + (", " if fits else ",\n" + " " * len(_OPENING)) + ending


def as_str(x: Tensor) -> str:
    """The elements alone."""
    if x.device == "meta":
        return _describe_meta(x)
    x = below_traces(x)
    if not x.ndim:
        return lone_word(x.item(), x.dtype)
    options = current.get()
    return _elements(x, options, "", 0, options["linewidth"])
