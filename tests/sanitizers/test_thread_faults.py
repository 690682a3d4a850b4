"""A fault planted in the `thread` variant, which shows that its silence means something."""

import pytest

from support.machine import ISAS, run_python


@pytest.mark.parametrize("isa", ISAS)
def test_workers_that_write_to_the_same_place_are_reported(isa):
    code = """
        import types
        import strida as sd
        x, row = sd.ones((64, 1 << 16), "f4"), sd.ones((1 << 16) + 64, "f4")
        interface = row.__array_interface__ | {"shape": x.shape, "strides": (4, 4)}
        overlapping = sd.asarray(types.SimpleNamespace(__array_interface__=interface))
        for _ in range(100):
            sd.exp(x, out=overlapping)
    """
    with pytest.raises(AssertionError, match=r"(?s)ThreadSanitizer: data race.*csrc/kernels/"):
        run_python(code, STRIDA_ISA=isa, STRIDA_NUM_THREADS="4")
