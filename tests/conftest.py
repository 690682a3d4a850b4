import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from strida._interop import numpy_dispatch as dispatch
from support.machine import ISAS, using_isa
from support.oracle import refusing_tests

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=300, **_COMMON)
settings.register_profile("thorough", max_examples=20_000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_runtest_setup(item):
    marker, sanitizer = item.get_closest_marker("unsanitized"), os.environ.get("STRIDA_SANITIZER")
    if marker and sanitizer and marker.kwargs.get("by", sanitizer) == sanitizer:
        pytest.skip(f"{item.originalname}: {marker.kwargs['reason']}")


@pytest.fixture(autouse=True)
def _numpy_stays_a_reference(request):
    with pytest.MonkeyPatch.context() as patch:
        if "numpy_dispatch" not in request.fixturenames:
            patch.setattr(dispatch, "_counterpart", refusing_tests(dispatch._counterpart))
        yield


@pytest.fixture
def numpy_dispatch():
    """Lets the test pass tensors to NumPy's functions and operators."""


@pytest.fixture(params=ISAS)
def isa(request):
    """Runs the test once under each instruction set that this CPU has."""
    with using_isa(request.param):
        yield request.param


@pytest.fixture
def rng():
    return np.random.default_rng(20261225)
