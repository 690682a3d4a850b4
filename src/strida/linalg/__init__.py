"""Linear algebra on matrices in the last two axes. The factorizations call LAPACK."""

from strida._interop.naming import adopt as _adopt
from strida._ops.matmul import matmul
from strida._ops.products import tensordot, vecdot
from strida._ops.views import matrix_transpose
from strida.linalg._determinants import det, slogdet
from strida.linalg._lapack import LinAlgError
from strida.linalg._least_squares import lstsq, matrix_rank, pinv
from strida.linalg._norms import matrix_norm, norm, vector_norm
from strida.linalg._products import cross, diagonal, matrix_power, outer, trace
from strida.linalg._spectral import eig, eigh, eigvals, eigvalsh, svd, svdvals
from strida.linalg._systems import inv, solve
from strida.linalg._triangular import cholesky, qr

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
_adopt(globals())
