"""Dtypes, layouts, the tensor and the way to a kernel. Nothing here imports from above."""

from strida import _native

if _native.lib.sd_export_to_python(id(_native)) != _native.lib.SD_OK:
    raise MemoryError("strida: no memory to set up the extension module")
