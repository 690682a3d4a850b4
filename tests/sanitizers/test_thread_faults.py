"""A fault planted in the `thread` variant, which shows that its silence means something."""

import pytest

from support.machine import ISAS, run_python


@pytest.mark.parametrize("isa", ISAS)
def test_kernels_that_write_to_the_same_place_are_reported(isa):
    code = """
        import threading
        import strida as sd
        x, out = sd.ones(1 << 18, "f4"), sd.ones(1 << 18, "f4")
        def write():
            for _ in range(50):
                sd.exp(x, out=out)
        threading.Thread(target=write).start()
        write()
    """
    with pytest.raises(AssertionError, match=r"(?s)ThreadSanitizer: data race.*csrc/kernels/"):
        run_python(code, STRIDA_ISA=isa, STRIDA_NUM_THREADS="1")
