"""Keeps NumPy an independent reference: `np.f(tensor)` is computed by strida."""

import sys
from pathlib import Path

import pytest

TESTS = str(Path(__file__).parents[1])


def refusing_tests(find_counterpart):
    """Wraps the lookup that both of NumPy's protocols make. Examples and other libraries pass."""

    def guarded(numpy, function):
        if sys._getframe(2).f_code.co_filename.startswith(TESTS):
            pytest.fail(
                f"NumPy hands {function.__name__} of a tensor to strida, so it is no reference: "
                "call .numpy() first, or use the fixture numpy_dispatch if that is the point"
            )
        return find_counterpart(numpy, function)

    return guarded
