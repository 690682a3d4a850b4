"""How clients of the Array API standard find and inspect the library."""

from __future__ import annotations

import sys

from strida._core.device import CPU, META_DEVICE, device_flags
from strida._core.dtype import ALL, float16, int64
from strida._core.promotion import default_for
from strida._core.shapes import MAX_AXES
from strida._ops.dtypes import isdtype

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from strida._core.device import Device
    from strida._core.dtype import DType
    from strida._core.tensor import Tensor

__all__ = ["__array_api_version__", "__array_namespace_info__"]

_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
__array_api_version__ = _VERSIONS[-1]


def array_namespace(self: Tensor, /, *, api_version: str | None = None) -> Any:
    """The `strida` module."""
    if api_version is not None and api_version not in _VERSIONS:
        raise ValueError(f"__array_namespace__: version {api_version!r} is not in {_VERSIONS}")
    return sys.modules["strida"]


class __array_namespace_info__:
    """The standard's inspection functions."""

    __module__ = "strida"

    def capabilities(self) -> dict[str, Any]:
        """The optional parts of the standard that the library has."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_AXES}

    def default_device(self) -> Device:
        """The CPU."""
        return CPU

    def devices(self) -> tuple[Device, ...]:
        """All devices."""
        return CPU, META_DEVICE

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        """The dtypes that numbers of each kind get."""
        device_flags(device)
        return {
            "real floating": default_for("f"),
            "complex floating": default_for("c"),
            "integral": int64,
            "indexing": int64,
        }

    def dtypes(
        self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's thirteen dtypes by name, or those of a kind that `isdtype` knows."""
        device_flags(device)
        standard = [dtype for dtype in ALL if dtype._typestr and dtype is not float16]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}
