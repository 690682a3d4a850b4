"""Primitives that take each matrix of a batch through a factorization, and their packed results.

The params of each are the name of the public function, for errors, and how many vectors it gives.
"""

from __future__ import annotations

import os

from strida._core.conversion import as_tensor, convert
from strida._core.dtype import complex64, complex128, float32, float64, work_dtype
from strida._core.plan import Kernel, Launch, Plan
from strida._core.primitive import Primitive
from strida._core.promotion import check_computable, complex_dtype
from strida._core.shapes import broadcast
from strida._core.spec import META, make_spec, spec_in_order
from strida._native import open_lapack, refused_matrix
from strida._ops.join import concat
from strida._ops.products import size_of
from strida._ops.reducing import averaged

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from strida._core.dtype import DType
    from strida._core.rule import Rule
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor
    from strida._types import Shape, TensorLike

# As in csrc/runtime/lapack_task.h.
SOLVE, SOLVE_LOWER, SOLVE_UPPER, INVERSE, CHOLESKY, DET, SLOGDET, QR, QR_RAW, EIGH, EIG, SVD = (
    range(12)
)
NONE, THIN, FULL = range(3)

_FACTOR = Kernel("factor")
_PACKAGE = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
LIBRARY = os.path.join(_PACKAGE, "openblas.libs", "libstrida_lapack.so")
_DTYPES = (float32, float64, complex64, complex128)
_FAILURES = {
    SOLVE: "{} is singular",
    INVERSE: "{} is singular",
    CHOLESKY: "{} is not positive definite",
    EIGH: "the eigenvalues of {} did not converge, or it holds a NaN or an infinity",
    EIG: "the eigenvalues of {} did not converge, or it holds a NaN or an infinity",
    SVD: "the SVD of {} did not converge, or it holds a NaN or an infinity",
}


class LinAlgError(ValueError):
    """A matrix has the wrong shape, is singular or indefinite, or an iteration did not converge."""

    __module__ = "strida.linalg"


def check_matrices(name: str, shape: Shape, *, square: bool = False) -> None:
    """Raises unless this is the shape of a matrix, or of a batch of them."""
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        kind = "square matrices" if square else "matrices"
        raise LinAlgError(f"{name}: expected {kind} in the last two axes, not shape {shape}")


def as_inexact(name: str, x: TensorLike) -> tuple[Tensor, DType]:
    """`x` in one of LAPACK's dtypes, and the dtype that results are `rounded` to."""
    x = as_tensor(name, x)
    if (dtype := x._spec.dtype) in _DTYPES:
        return x, dtype
    check_computable(name, (x._spec,))
    dtype = averaged(dtype)
    return convert(name, x, work_dtype(dtype)), dtype


def rounded(x: Tensor, dtype: DType) -> Tensor:
    """A result in 16 bits again, if that is what its input was."""
    return x.astype(dtype) if dtype.itemsize == 2 else x


def _part_shapes(method: int, m: int, n: int, vectors: int) -> list[Shape]:
    """The parts of the result for an m by n matrix."""
    k = min(m, n)
    height, width = (m, n) if vectors == FULL else (k, k)
    if method == SVD:
        return [(k,), (m, height), (width, n)] if vectors else [(k,)]
    if method == QR:
        return [(height, n), (m, height)] if vectors else [(k, n)]
    if method == QR_RAW:
        return [(m, n), (k,)]
    if method in (EIGH, EIG):
        return [(n,), (n, n)] if vectors else [(n,)]
    return [(), ()] if method == SLOGDET else [()] if method == DET else [(n, n)]


def _longest_array(method: int, a: Spec, parts: Sequence[Shape], vectors: int) -> int:
    """The most elements that LAPACK would index in one array, its workspace included."""
    m, n = a.shape[-2:]
    k, work = min(m, n), 0
    if method == SVD and vectors:
        work = k * max(5 * k + 200, 2 * (m + n) + 1 if a.dtype.kind == "c" else 0)
    elif method == EIGH and vectors:
        work = 2 * n * n + 70 * n + 4200
    return max(m, n, m * n, work, *map(size_of, parts))


def _require_lapack(name: str) -> None:
    if not os.path.exists(LIBRARY):
        raise RuntimeError(
            f"{name}: strida was built without LAPACK, which it takes from the package "
            "scipy-openblas32 on Linux and macOS, for x86-64 and ARM64; rebuild it with that"
        )
    if reason := open_lapack(os.fsencode(LIBRARY)):
        raise RuntimeError(f"{name}: cannot load LAPACK: {reason}")


def _refusal(name: str, method: int, batch: Shape) -> LinAlgError:
    position, index = refused_matrix(), []
    for size in batch[::-1]:
        position, rest = divmod(position, size)
        index.append(rest)
    where = f" at batch index {index[0] if len(index) == 1 else tuple(index[::-1])}"
    return LinAlgError(f"{name}: " + _FAILURES[method].format("the matrix" + where * bool(batch)))


class Factorization(Primitive):
    """One of the C side's methods. Unless it `refuses`, a matrix that fails gives NaN.

    A result that is packed has a line for each matrix. `spell` is as in `Primitive`; without it
    the primitive is not listed.
    """

    def __init__(
        self,
        name: str,
        method: int,
        rule: Rule,
        spell: Callable[..., Tensor] | None = None,
        *,
        refuses: bool = True,
    ):
        super().__init__(name, self._plan_method, (), spell, listed=bool(spell), rule=rule)
        self.method = method
        self.refuses = refuses

    def _plan_method(
        self, _: str, specs: Sequence[Spec], out: Spec | None, name: str, vectors: int
    ) -> Plan:
        method, a, b = self.method, specs[0], specs[-1]
        check_matrices(name, a.shape, square=method not in (QR, QR_RAW, SVD))
        batch = broadcast(name, [spec.shape[:-2] for spec in specs])
        m, n = a.shape[-2:]
        parts = [b.shape[-2:]] if len(specs) > 1 else _part_shapes(method, m, n, vectors)
        if (longest := _longest_array(method, a, parts, vectors)) >> 31:
            raise ValueError(
                f"{name}: shape {' and '.join(str(spec.shape) for spec in specs)} needs an array "
                f"of {longest} elements, which is beyond LAPACK's 32-bit integers"
            )
        dtype = complex_dtype(a.dtype) if method == EIG else a.dtype
        lines = result = make_spec(name, dtype, (*batch, sum(map(size_of, parts))))
        if method == CHOLESKY:
            axes = (*range(len(batch)), a.ndim - 1, a.ndim - 2)
            result = spec_in_order(name, dtype, a.shape, axes)
        elif method <= DET:
            result = make_spec(name, dtype, (*batch, *parts[0]))
        if not any(spec.flags & META for spec in specs):
            _require_lapack(name)
        launch = Launch(name, _FACTOR, (lines, *specs), method, vectors, self.refuses)
        return Plan(result, launch, (), lambda operands: _refusal(name, method, batch))

    def unpack(self, packed: Tensor, shape: Shape, vectors: int) -> list[Tensor]:
        """Views of the parts of a result or of its cotangent, for an operand of this shape."""
        parts, start, batch = [], 0, shape[:-2]
        for own in _part_shapes(self.method, shape[-2], shape[-1], vectors):
            size = size_of(own)
            part = packed[..., start : start + size] if own else packed[..., start]
            parts.append(part.reshape((*batch, own[1], own[0])).mT if len(own) == 2 else part)
            start += size
        return parts

    def parts(self, name: str, a: Tensor, vectors: int = THIN) -> list[Tensor]:
        """The parts of the result for `a`."""
        return self.unpack(self.unary(a, (name, vectors)), a.shape, vectors)


def pack(batch: Shape, *parts: Tensor) -> Tensor:
    """The inverse of `unpack`."""
    lines = [
        (part.mT if part.ndim == len(batch) + 2 else part).reshape(
            (*batch, size_of(part.shape[len(batch) :]))
        )
        for part in parts
    ]
    return concat(lines, -1)
