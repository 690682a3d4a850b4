import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from support.machine import ISAS, using_isa

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=300, **_COMMON)
settings.register_profile("thorough", max_examples=20_000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_runtest_setup(item):
    marker = item.get_closest_marker("unsanitized")
    if marker and os.environ.get("STRIDA_SANITIZER"):
        pytest.skip(f"{item.originalname}: {marker.kwargs['reason']}")


@pytest.fixture(params=ISAS)
def isa(request):
    """Runs the test once under each instruction set that this CPU has."""
    with using_isa(request.param):
        yield request.param


@pytest.fixture
def rng():
    return np.random.default_rng(20261225)
