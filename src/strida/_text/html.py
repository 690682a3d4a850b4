"""A tensor in a notebook: its facts, a heat map, and its elements as text.

This module loads with the other late methods, so it imports the rest only when it is used.
"""

from __future__ import annotations

from strida._core.spec import PADDED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from strida._core.tensor import Tensor

_MOST_OPEN_LINES = 12


def _facts(x: Tensor) -> list[str]:
    facts = [f"shape {x.shape}", str(x.dtype)]
    facts.append("padded" if x._spec.flags & PADDED else f"strides {x.strides}")
    if x.device != "cpu":
        facts.append(str(x.device))
    if not x.flags.writeable:
        facts.append("read-only")
    return facts


def _tracking(x: Tensor) -> list[str]:
    facts = ["requires_grad"] if x.requires_grad else []
    return [*facts, f"batch_dims {x.batch_dims}"] if x.batch_dims else facts


def _values(x: Tensor) -> str:
    from html import escape

    from strida._text.heat_map import heat_map

    text = f"<pre>{escape(str(x))}</pre>"
    if text.count("\n") >= _MOST_OPEN_LINES:
        text = f"<details><summary>elements</summary>{text}</details>"
    return heat_map(x) + text if x.size > 1 else text


def to_html(self: Tensor, /) -> str:
    """What a notebook shows. The text takes the page's colours."""
    from html import escape

    facts, body = _facts(self), ""
    try:
        facts += _tracking(self)
        if self.size and self.device != "meta":
            body = _values(self)
    except RuntimeError as error:  # jit is recording, or the tensor has escaped from a transform
        body = f"<div>{escape(str(error))}</div>"
    return (
        '<div style="font-family:monospace;line-height:1.7">'
        f"<div><b>{escape(self.name or 'tensor')}</b> {' &middot; '.join(facts)}</div>{body}</div>"
    )
