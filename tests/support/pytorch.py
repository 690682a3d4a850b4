"""Comparing with PyTorch, which only the tests marked `reference` may import."""

import numpy as np

import strida as sd


def assert_agrees(ours, theirs, *arrays, tolerance=None, note=""):
    """Compares two functions of the same arrays: results, and gradients for a random cotangent.

    PyTorch works in float64, so `tolerance`, which is relative to the largest expected value, is
    for our rounding alone. Only the first of several results is differentiated.
    """
    import torch

    floating = [array.dtype.kind == "f" for array in arrays]
    xs = [sd.array(a, requires_grad=f) for a, f in zip(arrays, floating, strict=True)]
    ts = [
        torch.tensor(a.astype("f8") if f else a.copy(), requires_grad=f)
        for a, f in zip(arrays, floating, strict=True)
    ]
    found, expected = (
        list(r) if isinstance(r, (tuple, list)) else [r] for r in (ours(*xs), theirs(*ts))
    )
    tolerance = tolerance or {2: 4e-3, 4: 2e-5, 8: 1e-11}.get(found[0].itemsize, 0)
    if expected[0].requires_grad:
        g = np.random.default_rng(0).standard_normal(found[0].shape).astype(found[0].dtype.name)
        found[0].backward(sd.array(g))
        expected[0].backward(torch.tensor(g.astype("f8")))
        for x, t in zip(xs, ts, strict=True):
            if t.grad is not None:
                found.append(x.grad)
                expected.append(t.grad)
    for number, (x, t) in enumerate(zip(found, expected, strict=True)):
        x, t = x.detach().numpy(), t.detach().numpy()
        assert x.shape == t.shape, f"{note}: shape of item {number}"
        scale = max(np.abs(t[np.isfinite(t)]).max(initial=0), 1) if t.dtype.kind == "f" else 0
        np.testing.assert_allclose(x, t, 0, tolerance * scale, err_msg=f"{note}: item {number}")
