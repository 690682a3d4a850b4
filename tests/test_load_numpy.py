"""Loading .npy and .npz files, against NumPy."""

import gzip
import io
import warnings
import zipfile
from contextlib import contextmanager
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import strida as sd
from support.arrays import DTYPES, assert_matches, sample

either_way = pytest.mark.parametrize("mmap", [False, True])
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.bin"


def written(save, *args, **kwargs):
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()


def piped(content):
    """A file that can only be read, and gives less than is asked."""
    file = io.BytesIO(content)
    return SimpleNamespace(read=lambda count: file.read(count // 2 + 1))


def framed(text=None, data=b"", **fields):
    text = text or repr({"descr": "<f4", "fortran_order": False, "shape": (2, 3)} | fields)
    return b"\x93NUMPY\2\0" + len(text).to_bytes(4, "little") + text.encode() + data


def zipped(*members, method=zipfile.ZIP_STORED, **claims):
    """An archive whose directory makes these claims of the first member."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive, warnings.catch_warnings(action="ignore"):
        for name, content in members:
            archive.writestr(name, content)
        for field, value in claims.items():
            setattr(archive.filelist[0], field, value)
    return file.getvalue()


@contextmanager
def allocating_little():
    sd.reset_peak_memory()
    before = sd.memory_stats()["in_use"]
    yield
    assert sd.memory_stats()["peak"] - before < 1 << 20


def ordinary_arrays(rng):
    for dtype in DTYPES:
        if dtype.kind != "V":
            for shape in [(), (0, 3), (7,), (3, 2, 5)]:
                for order in "CF":
                    for byte_order in "<>":
                        array = sample(rng, shape, dtype)
                        yield array.astype(dtype.newbyteorder(byte_order), order)
    yield np.arange(100_002).reshape(3, -1).astype(">c8", "F")


def assert_loaded(x, array):
    assert_matches(x, array.astype(array.dtype.newbyteorder("=")))
    assert (x.flags.c_contiguous, x.flags.f_contiguous) == (array.flags["C"], array.flags["F"])


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("kind", ["read", "mapped", "pipe", "gzip"])
def test_a_stream_of_ordinary_arrays(rng, path, version, kind):
    arrays = list(ordinary_arrays(rng))
    content = b"".join(written(np.lib.format.write_array, array, version) for array in arrays)
    path.write_bytes(gzip.compress(content, 1) if kind == "gzip" else content)
    with (gzip.open if kind == "gzip" else open)(path, "rb") as opened:
        file = piped(content) if kind == "pipe" else opened
        for array in arrays:
            assert_loaded(sd.load(file, mmap=kind == "mapped"), array)
        with pytest.raises(EOFError):
            sd.load(file)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archives(rng, path, save):
    arrays = {f"\N{SNOWMAN}/{n}": array for n, array in enumerate(ordinary_arrays(rng))}
    content = written(save, **arrays)
    path.write_bytes(b"abc" + content)
    with path.open("rb") as file:
        file.seek(3)
        mapped = sd.load(file, mmap=True)
    for tensors in (mapped, sd.load(io.BytesIO(content)), sd.load(piped(content))):
        assert list(tensors) == list(arrays)
        for key, array in arrays.items():
            assert_loaded(tensors[key], array)


def test_what_other_writers_make():
    for text in [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }\n",
        '{"shape":(2,3,),"fortran_order":False,"descr":"=f4"}',
        "{'descr': 'f4', 'fortran_order': False, 'shape': (2, 3)}".ljust(10_000),
    ]:
        assert_matches(sd.load(io.BytesIO(framed(text, X.tobytes()))), X)
    assert list(sd.load(io.BytesIO(zipped(("a/", b""), ("a/x.npy", NPY))))) == ["a/x"]
    with pytest.raises(ValueError, match="dtype '<f4L' is not"):  # only sizes were ever long
        sd.load(io.BytesIO(framed(data=X.tobytes(), descr="<f4L")))


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_mapping_is_copy_on_write_or_read_only(path, save):
    def load(**options):
        loaded = sd.load(path, **options)
        return loaded["arr_0"] if save is np.savez else loaded

    path.write_bytes(content := written(save, np.ones(300_000)))
    with allocating_little():
        for x in (load(mmap=True), load(mmap_mode="c")):
            x += 1
            assert x[-1] == 2
        assert not load(mmap_mode="r").flags.writeable
    assert path.read_bytes() == content


@either_way
def test_data_beyond_32_bits(path, mmap):
    size = 2**32 + 3
    with path.open("wb") as file:
        file.write(framed(descr="|u1", shape=(size,)))
        file.seek(size - 2, io.SEEK_CUR)  # a hole, which takes no space
        file.write(b"\1\2" if mmap else b"\1")
    with allocating_little():
        if mmap:
            assert sd.load(path, mmap)[-3:].tolist() == [0, 1, 2]
        else:
            with pytest.raises(ValueError, match="truncated"):
                sd.load(path)


NPY = written(np.save, X)
NOISE = np.random.default_rng(0).bytes(100_000)
LARGE = framed(descr="|u1", shape=(10**8,))
CLAIMED = len(LARGE) + 10**8
BAD_FILES = [
    (NPY[:-1], "truncated"),
    (LARGE + NOISE, "truncated"),
    (NPY[:6] + b"\4\0" + NPY[8:], "version 4.0"),
    (framed(" " * 10_001), "over the limit of 10,000"),
    (NPY[:6] + b"\2\0\xff\xff\xff\xff", "over the limit of 10,000"),
    (framed("{'descr': '<f4'}"), "not a dict of descr"),
    (framed("[1, 2]"), "not a dict of descr"),
    (framed("dict(descr='<f4')"), "not a dict of descr"),
    (framed("(" * 9000), "not a dict of descr"),
    (framed("-" * 9000 + "1"), "not a dict of descr"),
    (framed("{[]: 1}"), "not a dict of descr"),
    (framed(shape=(-1,)), "not a tuple of sizes"),
    (framed(shape=(True,)), "not a tuple of sizes"),
    (framed(shape=[2]), "not a tuple of sizes"),
    (framed(shape=(1,) * 33), "33 axes"),
    (framed(shape=(2**40, 2**40)), "too big"),
    (framed(fortran_order=1), "neither True nor False"),
    (framed(descr="<f16"), "'<f16' is not one of"),
    (written(np.save, np.array([None])), "an object array"),
    (written(np.save, np.zeros(2, "f4,i4")), "a structured array"),
    (written(np.save, np.array(["a"])), "strings"),
    (written(np.save, np.zeros(2, "M8[s]")), "dates"),
    (written(np.save, X.astype(ml_dtypes.bfloat16)), "as NumPy saves bfloat16"),
    (written(np.savez, np.zeros(200_000), y=[None]), "member 'y.npy': .* an object array"),
    (written(np.savez, X)[:-30], "truncated or damaged"),
    (written(np.savez, X) * 2, "directory is of another"),
    (zipped(("x.npy", NPY), ("x.npy", NPY)), "'x' appears twice"),
    (zipped(("x.npy", NPY), ("notes.txt", b"")), "'notes.txt' is not a .npy file"),
    (zipped(("x.npy", b"some other text")), "not a .npy file"),
    (zipped(("x.npy", NPY + b"\0")), "has 153 bytes, but its header describes 152"),
    (zipped(("x.npy", LARGE)), "its header describes 100,000"),
    (zipped(("x.npy", NPY), flag_bits=1), "encrypted"),
    (zipped(("x.npy", NPY), compress_type=zipfile.ZIP_BZIP2), "compression method 12"),
    (zipped(("x.npy", LARGE), file_size=CLAIMED), "cannot give"),
    (zipped(("x.npy", LARGE), file_size=CLAIMED, compress_size=CLAIMED), "has room for"),
    (zipped(("x.npy", NPY), ("y.npy", NPY), header_offset=35 + len(NPY)), "has room for"),
    (zipped(("x.npy", LARGE), method=zipfile.ZIP_DEFLATED, file_size=CLAIMED), "cannot give"),
    (
        zipped(("x.npy", LARGE + NOISE), method=zipfile.ZIP_DEFLATED, file_size=CLAIMED),
        "ends after",
    ),
    (zipped(("x.npy", NPY + NOISE), method=zipfile.ZIP_DEFLATED, file_size=len(NPY)), "Bad CRC"),
]


@pytest.mark.parametrize(("content", "cause"), BAD_FILES, ids=[cause for _, cause in BAD_FILES])
def test_errors_give_the_path_and_the_cause_before_any_large_allocation(path, content, cause):
    path.write_bytes(content)
    for file, mmap in ((path, False), (path, True), (piped(content), False)):
        with allocating_little(), pytest.raises(ValueError, match=cause) as caught:
            sd.load(file, mmap, allow_pickle=True)
        assert str(caught.value).startswith(f"load: {path}: " if file is path else "load: <")


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_every_truncation_is_noticed(save):
    content = written(save, X)
    for length in range(1, len(content)):
        for opener in (io.BytesIO, piped):
            with pytest.raises(ValueError, match="truncated"):
                sd.load(opener(content[:length]))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_changed_byte_in_an_archive_is_noticed_or_harmless(path, save):
    content = written(save, x=X, y=X)
    with path.open("w+b") as file:
        for position in range(len(content)):
            for flipped in (1, 0x80, 0xFF):
                file.seek(0)
                file.write(content)
                file.seek(position)
                file.write(bytes([content[position] ^ flipped]))
                file.seek(0)
                try:
                    outcome = {key: x.tolist() for key, x in sd.load(file).items()}
                except ValueError as error:
                    outcome = str(error).startswith(f"load: {path}: ")
                assert outcome in (True, {"x": X.tolist(), "y": X.tolist()}), (position, flipped)


def test_the_second_argument_may_be_numpys(path):
    sd.save(path := path.with_suffix(".npy"), sd.ones(3))
    found = [sd.load(path, mode).flags.writeable for mode in (None, "c", "r")]
    assert found == [True, True, False]
