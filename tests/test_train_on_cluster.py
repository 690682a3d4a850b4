"""examples/train_on_cluster.py."""

import re

from support.programs import assert_fails, run_example


def test_it_learns_what_one_process_does(tmp_path):
    done = run_example("train_on_cluster.py", missing=(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"accuracy ([\d.]+)%", done.stdout)[1]) >= 97
    assert float(done.stdout.split()[-1]) < 1e-9


def test_it_says_what_is_missing():
    assert_fails(run_example("train_on_cluster.py", missing=("distributed",)), "pip install")
