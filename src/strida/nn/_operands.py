"""The dtypes that network operations take, give and work in."""

from __future__ import annotations

from strida._core.dtype import float32
from strida._core.promotion import check_computable, get_default_dtype, promote

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from strida._core.dtype import DType
    from strida._core.spec import Spec
    from strida._core.tensor import Tensor


def real_result(name: str, specs: Sequence[Spec]) -> DType:
    """The promoted dtype of these tensors, or the default one if none is floating."""
    check_computable(name, specs)
    dtype = specs[0].dtype
    for spec in specs[1:]:
        dtype = promote(dtype, spec.dtype)
    if dtype.kind == "c":
        raise TypeError(f"{name}: not defined for {dtype}")
    return dtype if dtype.kind == "f" else get_default_dtype()


def work_dtype(dtype: DType) -> DType:
    """What a result of this floating dtype is computed in, before it is rounded once."""
    return float32 if dtype.itemsize == 2 else dtype


def widened(operands: Sequence[Tensor]) -> tuple[list[Tensor], DType]:
    """For a definition in plain operations: the tensors in the work's dtype, and the result's."""
    dtype = real_result("", [x._spec for x in operands])
    return [x.astype(work_dtype(dtype), copy=False) for x in operands], dtype
