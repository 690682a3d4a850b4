"""Network operations against PyTorch's, each alone and with its backward pass."""

from strida._cli.case import Suite, Target
from strida._cli.suites.nn import (
    activations,
    attention,
    channel_norms,
    convolution,
    depthwise,
    linear,
    pooling,
    resizing,
    rows,
)

_FAMILIES = (
    activations,
    rows,
    channel_norms,
    linear,
    convolution,
    depthwise,
    pooling,
    resizing,
    attention,
)

SUITE = Suite(
    "nn",
    [case for family in _FAMILIES for case in family.CASES],
    Target(mean=1.5, worst=0.9),
    rivals=("torch",),
)
