import re
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parent.parent / "examples" / "fit_simulation.py"


def test_the_example_recovers_the_rates_and_draws_them(tmp_path):
    picture = tmp_path / "fit.png"
    printed = subprocess.check_output([sys.executable, SCRIPT, "--out", picture], text=True)
    rates = re.findall(r"([\d.]+)  \(true ([\d.]+)\)", printed)
    assert len(rates) == 4
    assert all(abs(float(found) / float(true) - 1) < 0.1 for found, true in rates)
    assert picture.read_bytes().startswith(b"\x89PNG")
