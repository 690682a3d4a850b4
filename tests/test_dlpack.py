import ctypes
import gc
import threading
import weakref

import numpy as np
import pytest

import strida as sd
from support.arrays import DTYPES, assert_matches, bfloat16, sample
from support.machine import run_python
from support.views import KINDS, Guarded


class Legacy:
    """A producer from before capsules had versions."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return (1, 0)


def in_use():
    gc.collect()
    return sd.memory_stats()["in_use"]


@pytest.mark.parametrize("dtype", [d for d in DTYPES if d != bfloat16], ids=str)
def test_every_view_goes_to_numpy_and_back(dtype, rng):
    for shape in [(), (0, 3), (1, 1), (3, 4, 5)]:
        values = sample(rng, shape, dtype)
        for kind in KINDS:
            guarded = Guarded(values, kind)
            for wrap in (lambda x: x, Legacy):
                assert_matches(sd.asarray(np.from_dlpack(wrap(guarded.tensor))), values)
                assert_matches(sd.from_dlpack(wrap(guarded.array)), values)


@pytest.mark.parametrize("dtype", [sd.bfloat16, sd.float8_e4m3fn, sd.float8_e5m2], ids=str)
def test_dtypes_that_numpy_lacks_make_the_round_trip(dtype):
    back = sd.from_dlpack(sd.asarray([1.5, -2], dtype))
    assert (back.dtype, back.tolist()) == (dtype, [1.5, -2])


@pytest.mark.parametrize(("version", "start"), [(None, 0), ((1, 0), 32)])
def test_null_strides_mean_row_major_and_a_byte_offset_counts(version, start):
    capsule = sd.arange(8.0)[:6].reshape(3, 2).T.__dlpack__(max_version=version)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor_versioned" if version else b"dltensor")
    strides_and_offset = (ctypes.c_uint64 * 2).from_address(pointer + start + 32)
    strides_and_offset[:] = 0, 16
    producer = type("Producer", (), {"__dlpack__": lambda self, **_: capsule})()
    assert sd.from_dlpack(producer).tolist() == [[2, 3, 4], [5, 6, 7]]


def test_read_only_memory_refuses_writes():
    array = np.ones(2)
    array.flags.writeable = False
    for x in (sd.from_dlpack(array), sd.asarray(array), sd.frombuffer(array.tobytes())):
        with pytest.raises(ValueError, match="read-only"):
            x += 1
        assert x.tolist() == [1, 1]


def test_memory_is_shared_unless_a_copy_is_asked_for():
    x = sd.zeros((2, 3))
    np.from_dlpack(x.T)[1, 0] = 5
    np.from_dlpack(x, copy=True)[0, 0] = 7
    sd.from_dlpack(x, copy=True)[0, 0] = 7
    sd.asarray(Legacy(x))[1, 1] = 6
    assert x.tolist() == [[0, 5, 0], [0, 6, 0]]


def test_read_only_memory_stays_so():
    x = sd.frombuffer(bytes(16))
    assert not np.from_dlpack(x).flags.writeable
    assert not sd.from_dlpack(x).flags.writeable
    assert not sd.may_share_memory(sd.from_dlpack(Legacy(x)), x)


@pytest.mark.parametrize("kind", ["reversed", "misaligned", "padded"])
def test_what_needs_a_copy_is_refused_under_copy_false(kind):
    with pytest.raises(BufferError, match="needs a copy"):
        np.from_dlpack(Guarded(np.ones(4), kind).tensor, copy=False)


def test_bad_requests_name_their_cause():
    x = sd.ones(2)
    with pytest.raises(BufferError, match="meta"):
        x.to_device("meta").__dlpack__()
    with pytest.raises(BufferError, match="int4"):
        x.astype(sd.int4).__dlpack__()
    with pytest.raises(BufferError, match=r"\(2, 0\)"):
        x.__dlpack__(dl_device=(2, 0))
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=1)
    with pytest.raises(AttributeError, match="list has no __dlpack__"):
        sd.from_dlpack([1])


def test_a_capsule_is_taken_once():
    capsule = sd.ones(2).__dlpack__()
    producer = type("Producer", (), {"__dlpack__": lambda self: capsule})()
    assert sd.from_dlpack(producer).tolist() == [1, 1]
    with pytest.raises(ValueError, match="no unused DLPack capsule"):
        sd.from_dlpack(producer)


def test_an_export_outlives_its_producer_and_may_die_on_another_thread():
    before = in_use()
    held = [np.from_dlpack(sd.full(1000, 3.0))]
    sd.zeros(1000)
    assert held[0].sum() == 3000
    assert in_use() == before + 8000
    thread = threading.Thread(target=held.clear)
    thread.start()
    thread.join()
    assert in_use() == before


def test_an_import_holds_its_source_as_long_as_any_view():
    source = np.arange(5.0)
    alive = weakref.ref(source)
    view = sd.from_dlpack(source)[2:]
    del source
    assert alive() is not None
    assert view.tolist() == [2, 3, 4]
    del view
    assert alive() is None


@pytest.mark.parametrize("again", ["sd.from_dlpack(x)", "sd.from_dlpack(np.from_dlpack(x))"])
def test_a_long_chain_of_imports_is_freed_on_a_small_stack(again):
    code = f"""
        import threading, weakref
        import numpy as np, strida as sd
        def work():
            alive = weakref.ref(x := np.ones(3))
            for _ in range(10_000):
                x = {again}
            del x
            print(alive())
        threading.stack_size(256 << 10)
        threading.Thread(target=work).start()
    """
    assert run_python(code) == "None\n"


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_an_unused_capsule_frees_its_memory_and_keeps_a_pending_exception(version):
    before = in_use()
    with pytest.raises(ZeroDivisionError):
        print(sd.ones(1000).__dlpack__(max_version=version), 1 / 0)
    assert in_use() == before


@pytest.mark.reference
def test_pytorch_both_ways():
    import torch

    x = sd.arange(6.0).reshape(2, 3)
    assert torch.from_dlpack(x[::-1]).tolist() == [[3, 4, 5], [0, 1, 2]]
    torch.from_dlpack(x.T)[0, 1] = 9
    assert x[1, 0] == 9
    for name in ("bool", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"):
        theirs = torch.tensor([[1.0, 0.0], [1.0, 1.0]]).to(getattr(torch, name)).T
        ours = sd.asarray(theirs)
        assert (ours.dtype.name, ours.tolist()) == (name, [[1, 1], [0, 1]])
        assert torch.from_dlpack(ours).data_ptr() == theirs.data_ptr()
    assert sd.from_dlpack(torch.empty(0, 3)).shape == (0, 3)
