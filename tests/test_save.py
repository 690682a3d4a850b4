"""Saving in each format, read back by NumPy and the safetensors package."""

import errno
import gzip
import io
import os
import stat
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy

import strida as sd
from strida._interop import safetensors as safetensors_format, sink
from support.arrays import DTYPES, assert_matches, sample
from support.views import KINDS, Guarded

SUFFIXES = [".npy", ".npz", ".safetensors"]
each_format = pytest.mark.parametrize("suffix", SUFFIXES)
X = np.arange(6.0).reshape(2, 3)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_one(path, x):
    sd.save(path, x if path.lower().endswith(".npy") else {"x": x})


def peer_load(path):
    if path.lower().endswith(".safetensors"):
        return safetensors.numpy.load_file(path)
    if path.lower().endswith(".npy"):
        return {"x": np.load(path)}
    with np.load(path) as archive:
        return dict(archive)


def own_load(path, mmap=False):
    loaded = sd.load(path, mmap)
    return loaded["x"] if isinstance(loaded, dict) else loaded


def assert_saved(path, expected):
    assert_matches(sd.asarray(peer_load(path)["x"]), expected)
    for mmap in (False, True):
        assert_matches(own_load(path, mmap), expected)


@each_format
def test_every_dtype_with_empty_and_0d_tensors(rng, suffix):
    for dtype in DTYPES:
        if dtype.name != ("complex128" if suffix == ".safetensors" else "") and dtype.kind != "V":
            for number, shape in enumerate([(), (0, 3), (7,), (3, 1, 5), (1,) * 32]):
                array = sample(rng, shape, dtype)
                save_one(path := f"{dtype}{number}{suffix}", sd.asarray(array))
                assert_saved(path, array)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_dtypes_that_only_safetensors_holds(name):
    x = sd.asarray(X).astype(name)
    sd.save("a.safetensors", {"x": x.T})
    loaded = sd.load("a.safetensors")["x"]
    assert (loaded.dtype, loaded.tobytes()) == (name, x.T.tobytes())
    for suffix in (".npy", ".npz"):
        with pytest.raises(TypeError, match=rf"a{suffix}: .*hold {name}; \.safetensors can"):
            save_one("a" + suffix, x)
    assert os.listdir() == ["a.safetensors"]


@pytest.mark.reference
def test_pytorch_reads_the_narrow_floats():
    import safetensors.torch

    names = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
    sd.save("a.safetensors", {name: sd.asarray(X).astype(name) for name in names})
    for name, x in safetensors.torch.load_file("a.safetensors").items():
        assert (str(x.dtype), x.float().tolist()) == (f"torch.{name}", X.tolist())


@each_format
@pytest.mark.parametrize("piece", [8, 40, 200, 1 << 20])
def test_views_in_pieces_of_any_size(rng, monkeypatch, suffix, piece):
    monkeypatch.setattr(sink, "_PIECE_BYTES", piece)
    array = sample(rng, (3, 4, 5), "f4")
    x = sd.asarray(array)
    views = [(Guarded(array, kind).tensor, array) for kind in KINDS]
    views += [
        (sd.arange(6).reshape(2, 3).T, np.array([[0, 3], [1, 4], [2, 5]])),
        (x.permute(1, 2, 0), array.transpose(1, 2, 0)),
        (x[1:], array[1:]),
        (x.pad(2, 7), np.pad(array, 2, constant_values=7)),
        (x[:, :1].expand(2, 3, 9, 5), np.broadcast_to(array[:, :1], (2, 3, 9, 5))),
        (sd.array(array).requires_grad_()[::-1], array[::-1]),
        (sd.array(array).requires_grad_().pad(1), np.pad(array, 1)),
        (sd.array(array).requires_grad_() * 2, array * 2),
    ]
    for number, (view, expected) in enumerate(views):
        save_one(path := f"{number}{suffix}", view)
        assert_saved(path, expected)


class Counter:
    """A file that keeps nothing, and cannot seek."""

    def __init__(self, name):
        self.name, self.count = name, 0

    def write(self, data):
        self.count += len(data)


@each_format
def test_a_view_is_not_copied_whole(suffix):
    row = sd.ones(3000, requires_grad=True)
    for view in (row.expand(2000, 3000), row.pad(3_000_000), row.expand(1, 2000, 3000).mT):
        file = Counter("a" + suffix)
        sd.reset_peak_memory()
        before = sd.memory_stats()["in_use"]
        sd.save(file, view if suffix == ".npy" else {"x": view})
        assert sd.memory_stats()["peak"] - before < 13 << 20
        assert 0 < file.count - view.nbytes < 1000


def test_an_archive_over_4_gb(monkeypatch):
    """Runs of zeros become holes, and the slow checksum is left out on both sides."""

    class Sparse(io.FileIO):
        def write(self, data):
            if len(data) < 1 << 20:
                return super().write(data)
            self.seek(len(data), os.SEEK_CUR)
            return len(data)

    monkeypatch.setattr(zipfile, "crc32", lambda data, value=0: 0)
    size = 2**32 + 3
    with open("zeros", "w+b") as file:
        file.write(b"\x93NUMPY\1\0F\0")
        file.write(f"{{'descr':'|u1','fortran_order':False,'shape':({size},)}}".ljust(70).encode())
        file.truncate(80 + size)
    big = sd.load("zeros", mmap=True)
    with Sparse("a.npz", "w") as file:
        sd.savez(file, big=big, x=X)
    with np.load("a.npz") as archive:
        assert archive["x"].tolist() == X.tolist()
    loaded = sd.load("a.npz", mmap=True)
    assert (loaded["big"].shape, loaded["big"][-1]) == ((size,), 0)
    assert_matches(loaded["x"], X)


def test_suffixes():
    for path, content, made in [
        ("a", X, "a.npy"),
        ("b.v2", X, "b.v2.npy"),
        ("c", {"x": X}, "c.npz"),
        ("d.NPY", X, "d.NPY"),
        ("e.Npz", {"x": X}, "e.Npz"),
        ("f.SAFETENSORS", {"x": X}, "f.SAFETENSORS"),
        ("g" * 251 + ".npy", X, "g" * 251 + ".npy"),
        (b"h\xff", X, os.fsdecode(b"h\xff.npy")),
    ]:
        sd.save(path, content)
        assert os.listdir() == [made]
        assert_saved(made, X)
        os.remove(made)
    sd.save("a.npz", X)
    assert list(peer_load("a.npz")) == ["arr_0"]


@pytest.mark.parametrize("name", ["savez", "savez_compressed"])
def test_savez_is_numpys(name):
    for library in (sd, np):
        getattr(library, name)(f"{library.__name__}.1", X, [1, 2], z=np.zeros(999), a=True)
    ours, theirs = peer_load("strida.1.npz"), peer_load("numpy.1.npz")
    assert list(ours) == list(theirs) == list(sd.load("strida.1.npz"))
    for key, array in theirs.items():
        assert_matches(sd.asarray(ours[key]), array)
    assert (os.path.getsize("strida.1.npz") < 2000) == (name == "savez_compressed")
    with pytest.raises(ValueError, match=rf"^{name}: a\.npz: the keyword arr_0"):
        getattr(sd, name)("a", X, arr_0=X)
    getattr(sd, name)("empty.npz", allow_pickle=False)
    assert sd.load("empty.npz") == peer_load("empty.npz") == {}


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_keys_keep_their_spelling_and_order_and_data_are_aligned(suffix):
    keys = ["z", "", "a/b", "../c", "/d/", "e\\f", 'g"\n', "\N{SNOWMAN}\U0001f600", "h.npy", "file"]
    dtypes = ["u1", "f8", "i2", "f4", "c8"] * 2
    arrays = {key: np.arange(3).astype(dtype) for key, dtype in zip(keys, dtypes, strict=True)}
    sd.save(path := "a" + suffix, arrays)
    theirs, ours = peer_load(path), sd.load(path, mmap=True)
    assert list(ours) == keys
    for key, array in arrays.items():
        assert_matches(ours[key], array)
        assert_matches(sd.asarray(theirs[key]), array)
        assert ours[key].numpy().ctypes.data % (64 if suffix == ".npz" else array.itemsize) == 0


def test_metadata():
    metadata = {"epoch": "3", "\N{SNOWMAN}": "\0"}
    sd.save("a.safetensors", {"x": X}, metadata)
    with safetensors.safe_open("a.safetensors", "np") as file:
        assert file.metadata() == metadata
    assert list(sd.load("a.safetensors")) == ["x"]


REFUSED = [
    ("a.npy", {"x": X}, None, TypeError, "holds one tensor"),
    ("a.safetensors", X, None, TypeError, "pass a dict"),
    ("a.pt", {"x": X}, None, ValueError, r"needs the suffix \.safetensors or \.npz, not \.pt"),
    ("a.npy", X, {"a": "b"}, ValueError, r"cannot hold metadata; \.safetensors can"),
    ("a.npz", {"x": X}, {"a": "b"}, ValueError, "cannot hold metadata"),
    ("a.safetensors", {}, {"epoch": 3}, TypeError, "metadata 'epoch' must be a string, not 3"),
    ("a.safetensors", {}, {3: "epoch"}, TypeError, "key of metadata must be a string"),
    ("a.safetensors", {}, True, TypeError, "metadata must be a dict"),
    ("a.safetensors", {"x": X + 0j}, None, TypeError, r"'x': .*complex128; \.npy or \.npz can"),
    ("a.safetensors", {"x": sd.ones(2, "int4")}, None, TypeError, r"int4; .*astype\(int8\)"),
    ("a.safetensors", {"__metadata__": X}, None, ValueError, "reserves the key"),
    ("a.safetensors", {"\ud800": X}, None, ValueError, "valid Unicode"),
    ("a.npz", {0: X}, None, TypeError, "a key must be a string, not 0"),
    ("a.npz", {"a\0b": X}, None, ValueError, "null character"),
    ("a.npz", {"a" * 65532: X}, None, ValueError, "more than 65,531 bytes"),
    ("a.npz", {"x": X, "inner": {"x": X}}, None, TypeError, "'inner': cannot make a tensor"),
    ("a.npz", {"x": sd.ones((2, 0), device="meta")}, None, ValueError, "'x': a meta tensor"),
    ("a.npy", np.array([None]), None, TypeError, "no dtype holds"),
]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[-1])
def test_what_is_refused_writes_nothing(case):
    path, content, metadata, error, cause = case
    with pytest.raises(error, match=cause) as caught:
        sd.save(path, content, metadata)
    assert str(caught.value).startswith(f"save: {path}: ")
    assert not os.listdir()


def test_a_header_that_could_not_be_loaded_is_refused(monkeypatch):
    monkeypatch.setattr(safetensors_format, "MAX_HEADER_BYTES", 1000)
    with pytest.raises(ValueError, match="over the limit"):
        sd.save("a.safetensors", {}, {"notes": "a" * 1000})
    assert not os.listdir()


def test_bad_targets():
    with pytest.raises(TypeError, match="save: a Tensor is neither a path nor"):
        sd.save(sd.ones(2), "a.npy")
    with open("a.npy", "w") as text, pytest.raises(TypeError, match="mode 'wb'"):
        sd.save(text, X)
    with pytest.raises(FileNotFoundError, match=r"'missing/a\.npy'"):
        sd.save("missing/a.npy", X)
    os.mkdir("b.npy")
    with pytest.raises(IsADirectoryError):
        sd.save("b.npy", X)
    with pytest.raises(Exception, match=r"save: c\.npy: .*vmap"):
        sd.vmap(lambda row: sd.save("c.npy", row))(sd.ones((2, 3)))


@each_format
def test_saving_over_a_mapped_source(rng, suffix):
    array = sample(rng, (300, 50), "f8")
    save_one(path := "a" + suffix, array)
    mapped = own_load(path, mmap=True)
    save_one(path, mapped[::-2])
    assert_matches(mapped, array)
    assert_saved(path, array[::-2])


@each_format
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()], ids=repr)
def test_a_save_that_fails_leaves_the_old_file_alone(monkeypatch, suffix, error):
    def write(self, data, write=sink.Sink.write):
        if len(data) > 1000:
            raise error
        return write(self, data)

    save_one(path := "a" + suffix, X)
    monkeypatch.setattr(sink.Sink, "write", write)
    for target in (path, "new" + suffix):
        with pytest.raises(type(error)):
            save_one(target, sd.ones(1000))
    assert os.listdir() == [path]
    assert_saved(path, X)


def test_a_write_that_the_system_refuses():
    sd.save("a.npy", X)
    code = """if True:
        import resource, strida as sd
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        sd.save("a.npy", sd.ones(200))
    """
    paths = {"PYTHONPATH": os.path.dirname(os.path.dirname(sd.__file__))}
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], env=os.environ | paths, capture_output=True, text=True
    )
    assert done.stderr.endswith("File too large: 'a.npy'\n")
    assert os.listdir() == ["a.npy"]
    assert_saved("a.npy", X)


def test_permissions(monkeypatch):
    umask = os.umask(0o027)
    try:
        sd.save("a.npy", X)
        assert stat.S_IMODE(os.stat("a.npy").st_mode) == 0o640
        for mode in (0o600, 0o666):
            os.chmod("a.npy", mode)
            sd.save("a.npy", X)
            assert stat.S_IMODE(os.stat("a.npy").st_mode) == mode
    finally:
        os.umask(umask)
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # as root could write any file
    with pytest.raises(PermissionError, match=r"a\.npy"):
        sd.save("a.npy", -X)
    assert_saved("a.npy", X)


def test_links_are_followed():
    os.mkdir("store")
    os.symlink("store/blob", "a.npy")
    for array in (X, -X):  # at first the link dangles
        sd.save("a.npy", array)
        assert os.path.islink("a.npy")
        assert os.listdir("store") == ["blob"]
        assert_saved("a.npy", array)


@each_format
def test_a_named_pipe_is_written_in_place(rng, suffix):
    array = sample(rng, (300_000,), "f8")
    os.mkfifo(path := "a" + suffix)
    with ThreadPoolExecutor(1) as pool:
        loaded = pool.submit(own_load, path)
        save_one(path, array)
        assert_matches(loaded.result(), array)
    assert stat.S_ISFIFO(os.stat(path).st_mode)


def test_an_open_file_without_a_suffix():
    sd.save(file := io.BytesIO(), X)
    sd.save(file, -X.T)
    file.seek(0)
    assert [np.load(file).tolist() for _ in range(2)] == [X.tolist(), (-X.T).tolist()]
    sd.save(file := io.BytesIO(), {"x": X})
    assert safetensors.numpy.load(file.getvalue())["x"].tolist() == X.tolist()


@each_format
@pytest.mark.parametrize(("opener", "mode"), [(open, "wb"), (open, "ab"), (gzip.open, "wb")])
def test_open_files_go_by_their_names(suffix, opener, mode):
    with opener(path := "a" + suffix, mode) as file:
        sd.save(file, X if suffix == ".npy" else {"x": X})
        assert not file.closed
    with opener(path, "rb") as file, open("copy" + suffix, "wb") as copy:
        assert_matches(own_load(file), X)
        file.seek(0)
        copy.write(file.read())
    assert_saved("copy" + suffix, X)


def test_a_descriptor_that_appends_whatever_its_mode_says():
    """As standard output does after a shell's `>>`."""
    with open(os.open("a.npz", os.O_WRONLY | os.O_CREAT | os.O_APPEND), "wb") as file:
        sd.savez(file, x=X)
    assert_saved("a.npz", X)


def test_files_that_take_a_little_at_a_time_or_keep_what_they_get(monkeypatch):
    class Trickle(io.RawIOBase):
        def write(self, data):
            return whole.write(data[:5])

    monkeypatch.setattr(sink, "_PIECE_BYTES", 8)
    whole, kept = io.BytesIO(), []
    for file in (Trickle(), SimpleNamespace(write=kept.append)):
        sd.savez(file, x=sd.asarray(X)[::-1])
    assert b"".join(kept) == whole.getvalue()
    assert np.load(io.BytesIO(whole.getvalue()))["x"].tolist() == X[::-1].tolist()
