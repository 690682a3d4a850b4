"""The tensors that network operations take: their dtypes, and their layouts."""

from __future__ import annotations

from strida._core.conversion import as_tensors
from strida._core.dtype import work_dtype
from strida._core.promotion import check_computable, get_default_dtype, promote
from strida._core.tensor import Tensor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from strida._core.dtype import DType
    from strida._core.spec import Spec


def tensors_of(name: str, operands: Sequence[Any]) -> Sequence[Tensor]:
    """`as_tensors`, but quick if they are tensors already."""
    for x in operands:
        if not isinstance(x, Tensor):
            return as_tensors(name, *operands)
    return operands


def real_result(name: str, specs: Sequence[Spec]) -> DType:
    """The promoted dtype of these tensors, or the default one if none is floating."""
    check_computable(name, specs)
    dtype = specs[0].dtype
    for spec in specs[1:]:
        dtype = promote(dtype, spec.dtype)
    if dtype.kind == "c":
        raise TypeError(f"{name}: not defined for {dtype}")
    return dtype if dtype.kind == "f" else get_default_dtype()


def widened(operands: Sequence[Tensor]) -> tuple[list[Tensor], DType]:
    """For a definition in plain operations: the tensors in the work's dtype, and the result's."""
    dtype = real_result("", [x._spec for x in operands])
    return [x.astype(work_dtype(dtype), copy=False) for x in operands], dtype


def has_channels_last(x: Spec, rank: int) -> bool:
    """Whether, unlike in C order, the channels lie closer together than any spatial neighbours."""
    step = abs(x.strides[-rank - 1])
    if x.is_c or x.shape[-rank - 1] == 1 or not step:
        return False
    spatial = zip(x.shape[x.ndim - rank :], x.strides[x.ndim - rank :], strict=True)
    return all(size == 1 or step < abs(stride) for size, stride in spatial)
