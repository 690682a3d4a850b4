"""Factorizations and Fourier transforms. Sizes in names are those of the matrices, batch first."""

from collections.abc import Iterator

from strida._cli.case import FLOATS, Case, Input, Suite, Target
from strida._cli.suites import fft

_SQUARE = ((30, 30), (200, 200), (700, 700), (2000, 4, 4), (100, 24, 24))
_TALL = (*_SQUARE, (5000, 60))
_DEFINITE = "a = a @ a.mT / a.shape[-1] + xp.eye(a.shape[-1], dtype=a.dtype)"

# Name, statement, setup, shapes, and what is checked, which is free of arbitrary signs.
_FACTORIZATIONS = (
    ("solve", "xp.linalg.solve(a, b)", _DEFINITE, _SQUARE, "result"),
    ("cholesky", "xp.linalg.cholesky(a)", _DEFINITE, _SQUARE, "result"),
    ("qr", "xp.linalg.qr(a)", "", _TALL, "result[0] @ result[1]"),
    (
        "eigh",
        "xp.linalg.eigh(a)",
        _DEFINITE,
        _SQUARE,
        "result[1] * result[0][..., None, :] @ result[1].mT",
    ),
    (
        "svd",
        "xp.linalg.svd(a, full_matrices=False)",
        "",
        _TALL,
        "result[0] @ (result[1][..., None] * result[2])",
    ),
)


def _cases(short: str, dtype: str) -> Iterator[Case]:
    for kind, statement, setup, shapes, checked in _FACTORIZATIONS:
        for shape in shapes:
            inputs = {"a": Input(shape, dtype)}
            if kind == "solve":
                inputs["b"] = Input((*shape[:-1], 3), dtype)
            name = f"linalg/{kind}/{short}/{'x'.join(map(str, shape))}"
            yield Case(name, statement, inputs, setup, dtype=dtype, checked=checked, slack=4)


SUITE = Suite(
    "linalg",
    [*(case for short, dtype in FLOATS.items() for case in _cases(short, dtype)), *fft.CASES],
    Target(mean=1.0, worst=0.7),
)
