"""Index grids and triangles."""

__all__: list[str] = []
