import re

from support.programs import run_example


def test_the_example_finds_the_noise_and_predicts_the_curve():
    done = run_example("gaussian_process.py")
    assert done.returncode == 0, done.stderr
    assert 0.08 < float(re.search(r"noise ([\d.]+)", done.stdout)[1]) < 0.12
    predictions = re.findall(r"= +(\S+) \+- (\S+)  \(true +(\S+)\)", done.stdout)
    assert len(predictions) == 6
    for mean, spread, true in (map(float, row) for row in predictions):
        assert abs(mean - true) < 3 * spread < 0.2
