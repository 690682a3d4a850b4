"""Tries the strida that is installed here: its command, its LAPACK and the README's code."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import strida as sd

README = Path(__file__).resolve().parents[1] / "README.md"


def main() -> None:
    """Raises at the first fault."""
    package = Path(sd.__file__).resolve().parent
    assert package.is_relative_to(Path(sys.prefix).resolve()), f"{package} is not installed"
    for name in ("py.typed", "_native.pyi", "_native.abi3.so", "openblas.libs/LICENSE.txt"):
        assert (package / name).exists(), f"{name} is missing"

    command = Path(sysconfig.get_path("scripts"), "strida")
    subprocess.run([command, "bench", "small/add"], check=True)

    matrix = sd.randn((100, 100), seed=0)
    u, s, vh = sd.linalg.svd(matrix)
    assert sd.allclose(u * s @ vh, matrix)
    assert "<img" in matrix._repr_html_()

    blocks = re.findall(r"^```python\n(.*?)^```", README.read_text("utf-8"), re.DOTALL | re.M)
    assert blocks, "the README has no code"
    subprocess.run([sys.executable, "-W", "error", "-c", "\n".join(blocks)], check=True)


if __name__ == "__main__":
    main()
