"""The buffer protocol, `bytes` and `sys.getsizeof`."""

import gc
import hashlib
import io
import sys

import numpy as np
import pytest

import strida as sd
from support.arrays import DTYPES, assert_matches, bfloat16, sample
from support.views import KINDS, Guarded


@pytest.mark.parametrize("dtype", [d for d in DTYPES if d != bfloat16], ids=str)
def test_every_view_has_numpys_buffer(dtype, rng):
    for shape in [(), (0, 3), (1, 1), (3, 4, 5)]:
        values = sample(rng, shape, dtype)
        for kind in KINDS:
            x = Guarded(values, kind).tensor
            view = memoryview(x)
            assert (view.format, view.shape) == (memoryview(values).format, shape)
            assert (view.nbytes, view.readonly) == (x.nbytes, not x.flags.writeable)
            assert view.tobytes() == values.tobytes()
            assert kind == "padded" or view.strides == x.strides
            assert np.asarray(view).dtype.type is np.asarray(x).dtype.type is dtype.type
            assert_matches(sd.asarray(view), values)


def test_it_shares_the_memory_and_keeps_it_alive():
    gc.collect()
    before = sd.memory_stats()["in_use"]
    x = sd.zeros((2, 500))
    view, padded = memoryview(x.T[::-1]), memoryview(sd.ones(1).pad(1))
    view[0, 1] = 7
    assert x[1, -1] == 7
    del x
    sd.full((2, 500), 1.0), sd.full(3, 5.0)
    assert (view[0, 1], view[0, 0], padded.tolist()) == (7, 0, [0, 1, 0])
    del view, padded
    assert sd.memory_stats()["in_use"] == before


def test_consumers_get_only_what_they_can_handle():
    x = sd.arange(4, dtype=sd.uint8)
    assert hashlib.sha256(memoryview(x)).digest() == hashlib.sha256(bytes(range(4))).digest()
    for strided in (memoryview(x[::-1]), x[::-1].__buffer__(0).obj):
        with pytest.raises(BufferError):
            hashlib.sha256(strided)
    with pytest.raises(TypeError):
        io.BytesIO(b"1234").readinto(memoryview(x.expand(4)))


def test_a_tensor_is_bytes_like_where_python_has_the_protocol():
    x = sd.arange(2, dtype=sd.int16)
    if sys.version_info >= (3, 12):
        assert b"".join([x]) == bytes(x)
    else:
        with pytest.raises(TypeError, match=r"memoryview\(x\)"):
            io.BytesIO().write(x)


def test_what_has_no_buffer_says_why():
    with pytest.raises(BufferError, match="meta"):
        memoryview(sd.ones(1, device="meta"))
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(sd.ones(1, sd.bfloat16))
    for export in (memoryview, np.asarray):
        with pytest.raises(RuntimeError, match="derivative would be lost"):
            export(sd.ones(1, requires_grad=True))
    with pytest.raises(RuntimeError, match="__buffer__: under jit"):
        sd.jit(lambda x: memoryview(sd.ones(1)))(sd.ones(1))
    assert np.asarray(sd.ones(1, sd.bfloat16)).dtype == bfloat16


@pytest.mark.parametrize("array", [np.arange(6).reshape(2, 3).T, np.array(3), np.array(1.5)])
def test_bytes_are_numpys(array):
    assert bytes(sd.asarray(array)) == bytes(array)


def test_the_size_counts_the_elements_that_are_in_memory():
    x = sd.zeros((100, 100))
    empty = sys.getsizeof(x[:0])
    views = [x, x.T, x[::-2], x[0, 0], x.expand(9, 100, 100), x.pad(50), x.to_device("meta")]
    sizes = [sys.getsizeof(view) - empty for view in views]
    assert sizes == [80_000, 80_000, 40_000, 8, 80_000, 80_000, 0]
    assert sys.getsizeof(sd.sliding_window_view(x[0], 50)) - empty == 800
