"""Devices."""

from __future__ import annotations

from strida._core.spec import META

NAMES = ("cpu", "meta")


class Device(str):
    """Where a tensor lives: "cpu", or "meta" for a layout with no memory. It equals its name."""

    __module__ = "strida"
    __slots__ = ()

    def __new__(cls, name: str) -> Device:
        """The device of this name."""
        if not isinstance(name, str) or name not in NAMES:
            raise ValueError(f"unknown device {name!r}: the devices are 'cpu' and 'meta'")
        return super().__new__(cls, name)

    @property
    def name(self) -> str:
        """The device as a plain string."""
        return str(self)

    def __reduce__(self) -> tuple[type[Device], tuple[str]]:
        return Device, (self.name,)

    def __repr__(self) -> str:
        return f"Device({self.name!r})"


CPU, META_DEVICE = map(Device, NAMES)


def device_flags(device: str | None, default: int = 0) -> int:
    """The spec flags for a `device` argument."""
    if device is None:
        return default & META
    return META if Device(device) == "meta" else 0
