"""Loading safetensors files, against the format's own package."""

import gc
import gzip
import io
import json
import os
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import strida as sd
from support.arrays import DTYPES, assert_matches, sample

either_way = pytest.mark.parametrize("mmap", [False, True])
ARRAYS = {"a": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.arange(5, dtype=np.int8)}
CONTENT = safetensors.numpy.save(ARRAYS, metadata={"format": "np"})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.bin"


def entry(dtype="U8", shape=(2,), offsets=(0, 2)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def framed(header, data=b"\1\2"):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def written(save, *args):
    file = io.BytesIO()
    save(file, *args)
    return file.getvalue()


def zipped(file, member):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(member, b"")


def assert_holds(tensors, arrays):
    assert tensors.keys() == arrays.keys()
    for name, array in arrays.items():
        assert_matches(tensors[name], array, note=name)


@either_way
def test_every_dtype_with_empty_and_0d_tensors(rng, path, mmap):
    arrays = {
        f"{dtype} {shape} \N{SNOWMAN}": sample(rng, shape, dtype)
        for dtype in DTYPES
        if dtype != np.complex128
        for shape in [(), (0, 3), (7,), (3, 1, 5)]
    }
    safetensors.numpy.save_file(arrays, path)
    assert_holds(sd.load(path, mmap), arrays)


@pytest.mark.parametrize(
    ("code", "name"), [("F8_E4M3", "float8_e4m3fn"), ("F8_E5M2", "float8_e5m2")]
)
def test_float8(code, name):
    patterns = bytes(range(256))
    x = sd.load(io.BytesIO(framed({"x": entry(code, [256], [0, 256])}, patterns)))["x"]
    assert x.dtype == name
    expected = np.frombuffer(patterns, getattr(ml_dtypes, name)).astype(np.float32)
    assert_matches(x.astype(sd.float32), expected)


@either_way
def test_files_without_data(path, mmap):
    for arrays in ({}, {"nothing": np.zeros((0, 3))}):
        safetensors.numpy.save_file(arrays, path)
        assert_holds(sd.load(path, mmap), arrays)


@either_way
@pytest.mark.parametrize("misalignment", range(4))
def test_misaligned_data(path, mmap, misalignment):
    header = json.dumps({"x": entry("F32", [40], [0, 160])}).encode().ljust(120 + misalignment)
    path.write_bytes(framed(header, np.arange(40, dtype=np.float32).tobytes()))
    x = sd.load(path, mmap)["x"]
    assert x.sum() == 780
    x += 1
    assert x.sum() == 820


@pytest.mark.reference
@either_way
@pytest.mark.parametrize("model", ["openai-community/gpt2", "timm/resnet18.a1_in1k"])
def test_published_files(model, mmap):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(model, "model.safetensors")
    tensors = sd.load(path, mmap)
    with safetensors.safe_open(path, "np") as file:
        assert sorted(tensors) == sorted(file.keys())
        for name, x in tensors.items():
            expected = file.get_tensor(name)
            assert_matches(x, expected, note=name)
            assert x.max() == expected.max()


@either_way
def test_offsets_beyond_32_bits(path, mmap):
    size = 2**32 + 3
    header = {"big": entry("U8", [size], [0, size]), "x": entry(offsets=[size, size + 2])}
    with path.open("wb") as file:
        file.write(framed(header, b""))
        file.seek(size, os.SEEK_CUR)  # a hole, which takes no space
        file.write(b"\1\2" if mmap else b"\1")
    if mmap:
        assert sd.load(path, mmap)["x"].tolist() == [1, 2]
    else:
        sd.reset_peak_memory()
        with pytest.raises(ValueError, match="truncated"):
            sd.load(path)
        assert sd.memory_stats()["peak"] == sd.memory_stats()["in_use"]


def test_a_tensor_larger_than_one_read(rng):
    arrays = {"x": rng.integers(0, 2**63, 2**21 + 5)}
    assert_holds(sd.load(io.BytesIO(safetensors.numpy.save(arrays))), arrays)


def test_keys_keep_the_order_of_the_header():
    tensors = sd.load(io.BytesIO(framed({"z": entry(offsets=[2, 4]), "a": entry()}, b"\1\2\3\4")))
    assert [(name, x.tolist()) for name, x in tensors.items()] == [("z", [3, 4]), ("a", [1, 2])]


@pytest.mark.parametrize("opening", [b"\x80\x02", b"\x1f\x8b", b'{"', b"<\x01"])
def test_a_header_length_that_spells_another_format(opening):
    header = json.dumps({"x": entry()}).encode().ljust(int.from_bytes(opening, "little"))
    assert sd.load(io.BytesIO(framed(header)))["x"].tolist() == [1, 2]


@either_way
def test_tensors_are_writable_and_outlive_the_file(path, mmap):
    path.write_bytes(CONTENT)
    row = sd.load(path, mmap)["a"][1]
    row *= 2
    assert path.read_bytes() == CONTENT
    assert_holds(sd.load(path, mmap), ARRAYS)
    path.unlink()
    gc.collect()
    assert row.tolist() == [6, 8, 10]


def test_mapping_allocates_nothing_and_ends_with_its_tensors(path):
    path.write_bytes(CONTENT)
    gc.collect()
    before = sd.memory_stats()["in_use"], len(os.listdir("/dev/fd"))
    tensors = sd.load(path, mmap=True)
    assert sd.memory_stats()["in_use"] == before[0]
    del tensors
    assert len(os.listdir("/dev/fd")) == before[1]


@either_way
def test_paths_and_open_files(path, mmap):
    path.write_bytes(CONTENT)
    for spelling in (path, str(path), bytes(path)):
        assert_holds(sd.load(spelling, mmap), ARRAYS)
    with path.open("w+b") as file:
        file.write(b"abc" + CONTENT)
        file.seek(3)
        tensors = sd.load(file, mmap)
        assert not file.closed
    assert_holds(tensors, ARRAYS)


def test_files_that_cannot_be_mapped(path):
    path.write_bytes(gzip.compress(CONTENT))
    for file in (io.BytesIO(CONTENT), gzip.open(path)):  # noqa: SIM115
        with file:
            with pytest.raises(ValueError, match="mmap=True needs a path"):
                sd.load(file, mmap=True)
            assert_holds(sd.load(file), ARRAYS)


def test_short_reads_and_a_file_that_shrinks():
    class Trickle(io.BytesIO):
        def read(self, count):
            return super().read(min(count, 3))

        def readinto(self, target):
            return super().readinto(target[:3])

    class Shrinking(io.BytesIO):
        def read(self, count):
            self.truncate(len(CONTENT) - 1)
            return super().read(count)

    assert_holds(sd.load(Trickle(CONTENT)), ARRAYS)
    with pytest.raises(ValueError, match="truncated while"):
        sd.load(Shrinking(CONTENT))


def test_bad_arguments(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        sd.load(path)
    path.write_bytes(CONTENT)
    with path.open() as text, pytest.raises(TypeError, match="mode 'rb'"):
        sd.load(text)
    with pytest.raises(TypeError, match="load: mmap must be True or False, not 2"):
        sd.load(path, 2)
    with pytest.raises(ValueError, match="load: mmap_mode must be 'r' or 'c', not 'r\\+'"):
        sd.load(path, "r+")
    with pytest.raises(ValueError, match="load: mmap_mode must be 'r' or 'c', not 'r\\+'"):
        sd.load(path, mmap_mode="r+")
    with pytest.raises(TypeError, match="neither a path nor"):
        sd.load(3)
    with pytest.raises(TypeError, match="BytesIO"):
        sd.load(CONTENT)
    reader, writer = os.pipe()
    os.close(writer)
    with open(reader, "rb") as pipe, pytest.raises(ValueError, match="not a pipe"):
        sd.load(pipe, mmap=True)


BAD_FILES = [
    (b"", "is empty"),
    (b"\x10\0\0", "only 3 bytes"),
    (b"Entry not found", "starts with b'Entry not found'"),
    (b"\n<!DOCTYPE html>\n<html>", "an HTML page"),
    (b"<html><head>", "an HTML page"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:53aa", "Git LFS pointer"),
    (b'{\n  "metadata": {}}', "JSON text"),
    (pickle.dumps(ARRAYS, 2), "a pickle"),
    (pickle.dumps(ARRAYS, 5), "a pickle"),
    (written(zipped, "model/data.pkl"), "PyTorch checkpoint"),
    (written(zipped, "notes.txt"), "a zip archive"),
    (gzip.compress(CONTENT), "gzip"),
    ((2**63).to_bytes(8, "little") + b"{}", "over the limit of 100,000,000"),
    ((10**8).to_bytes(8, "little") + b"{}", "truncated"),
    (CONTENT[:-1], "truncated"),
    (CONTENT + b"\0", "goes on after its last tensor"),
    (bytes(8) + b"{}", "not valid JSON"),
    (framed(b"{,}"), "not valid JSON"),
    (framed(b'{"\xff": 1}'), "not valid JSON"),
    (framed(b'{"x":' + b"[" * 100_000), "not valid JSON"),
    (framed(b'{"x": 1, "x": 2}'), "'x' appears twice"),
    (framed(rb'{"\ud800": 1}'), "not valid JSON: .* surrogates"),
    (framed({"__metadata__": {"epoch": 3}}), "strings to strings"),
    (framed({"x": 1}), "'x': 1 lacks"),
    (framed({"x": {"dtype": "U8"}}), "lacks"),
    (framed({"x": entry("F4")}), "'x': dtype 'F4' is not one of BOOL"),
    (framed({"x": entry(["U8"])}), "is not one of"),
    (framed({"x": entry(shape=[-1, -2])}), "not a list of sizes"),
    (framed({"x": entry(shape=[2.0])}), "not a list of sizes"),
    (framed({"x": entry(shape=[True, 2])}), "not a list of sizes"),
    (framed({"x": entry(shape=[1] * 32 + [2])}), "33 axes"),
    (framed({"x": entry(shape=[2, 2**63 + 1])}), "too big"),
    (framed({"x": entry(shape=[0, 2**62, 4], offsets=[0, 0])}), "too big"),
    (framed({"x": entry(shape=[3])}), "takes 3 bytes"),
    (framed({"x": entry(offsets=[2, 0])}), "takes 2 bytes"),
    (framed({"x": entry(offsets=[-2, 0])}), "not a start and an end"),
    (framed({"x": entry(offsets=[0])}), "not a start and an end"),
    (framed({"x": entry(offsets=[1, 3])}, b"123"), "'x' follows a gap"),
    (framed({"x": entry(), "y": entry()}), "'y' overlaps"),
    (framed({"x": entry(shape=[2**50], offsets=[0, 2**50])}), "truncated"),
]


@either_way
@pytest.mark.parametrize(("content", "cause"), BAD_FILES, ids=[cause for _, cause in BAD_FILES])
def test_errors_give_the_path_and_the_cause(path, mmap, content, cause):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=cause) as caught:
        sd.load(path, mmap)
    assert str(caught.value).startswith(f"load: {path}: ")


@pytest.mark.reference
@pytest.mark.parametrize("as_zip", [True, False])
def test_pytorch_checkpoints_are_named(path, as_zip):
    import torch

    torch.save({"x": torch.ones(2)}, path, _use_new_zipfile_serialization=as_zip)
    with pytest.raises(ValueError, match="PyTorch checkpoint"):
        sd.load(path)


def test_every_truncation_is_noticed():
    for length in range(1, len(CONTENT)):
        with pytest.raises(ValueError, match="truncated"):
            sd.load(io.BytesIO(CONTENT[:length]))


@pytest.mark.parametrize("byte", b'\0\xff 0129-.e,:"[]{}IU')
def test_a_changed_byte_is_judged_as_the_formats_own_reader_does(byte):
    for position in range(len(CONTENT)):
        content = CONTENT[:position] + bytes([byte]) + CONTENT[position + 1 :]
        try:
            expected = safetensors.numpy.load(content)
        except safetensors.SafetensorError:
            with pytest.raises(ValueError, match=r"^load: <BytesIO>: "):
                sd.load(io.BytesIO(content))
        else:
            assert_holds(sd.load(io.BytesIO(content)), expected)
