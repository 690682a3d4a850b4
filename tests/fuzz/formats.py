"""Writers of .npy, .npz and safetensors files that are sound, or that lie in their headers."""

import io
import json
import re
import zipfile

import numpy as np

from fuzz import between, pick
from fuzz.damage import damaged
from support.arrays import DTYPES, STORED, bfloat16, sample

SAFETENSORS_CODES = {
    **{f"{kind.upper()}{8 * n}": np.dtype(f"{kind}{n}") for kind in "iu" for n in (1, 2, 4, 8)},
    **{f"F{8 * n}": np.dtype(f"f{n}") for n in (2, 4, 8)},
    "BOOL": np.dtype(bool),
    "BF16": bfloat16,
    "F8_E4M3": STORED[0],
    "F8_E5M2": STORED[1],
    "C64": np.dtype("c8"),
}
TOKENS = [
    *b"""( ) [ ] { } , : ' " \\ - . # 0 1 9 L e9 1j _ True None null NaN \\u0000 \\ud800""".split(),
    *(b" ", b"\n", b"\0", b"\xff", b"PK\1\2", b"PK\3\4", b"PK\5\6", b"PK\6\6", b"\x93NUMPY"),
    *(b"(" * 300, b"[" * 3000, b"-" * 3000, b"9" * 5000),
]
_KEYS = ("a", "b.weight", "", "a/b", "a.npy", "é", "arr_0", "../a")
_SIZES = (0, 1, 2, 3, -1, True, 2.0, 2**31, 2**40, 2**61, 2**63, 2**64, "2", None)
_ANYTHING = (None, True, 0, 1.5, "", "F", [], {}, [[]], [0], [0, 0, 0], [1] * 33, {"a": 1})
_DESCRIPTIONS = (
    *("<f4", ">f4", "=f4", "|f4", "f4", "<f8", ">c8", ">i2", "<f16", "|O", "|S4", "<U1", "|V2"),
    *("<M8[s]", "float32", "?", "b", "|b1", ">b1", "<i3", "2f4"),
    [("a", "<f4")],
    ("<f4", (2,)),
)


def _array(rng, dtype):
    shape = [pick(rng, (0, 1, 1, 2, 2, 3, 3, 5)) for _ in range(between(rng, 0, 3))]
    return sample(rng, shape, dtype, -99, 99)


def _keys(rng):
    return dict.fromkeys(pick(rng, _KEYS) for _ in range(between(rng, 0, 3)))


def _other_sizes(rng, sizes):
    sizes = list(sizes)
    at = between(rng, 0, len(sizes))
    sizes[at : at + between(rng, 0, 1)] = [pick(rng, _SIZES) for _ in range(between(rng, 0, 2))]
    return sizes


def _misstate(rng, fields, near_misses):
    key = pick(rng, list(near_misses))
    match rng.integers(6):
        case 0:
            del fields[key]
        case 1:
            fields[pick(rng, (key, key, "other"))] = pick(rng, _ANYTHING)
        case _:
            fields[key] = near_misses[key]


def npy(rng, lies):
    """A file's bytes, and what it would hold without the lies."""
    array = _array(rng, pick(rng, [dtype for dtype in DTYPES if dtype != bfloat16]))
    stored = array.astype(array.dtype.newbyteorder(pick(rng, "<<>")))
    order, version = pick(rng, "CF"), between(rng, 1, 3)
    fields = {"descr": stored.dtype.str, "fortran_order": order == "F", "shape": array.shape}
    in_text = lies and rng.random() < 0.4
    if lies and not in_text:
        shape = tuple(_other_sizes(rng, array.shape))
        wrong = {"descr": pick(rng, _DESCRIPTIONS), "fortran_order": order != "F", "shape": shape}
        _misstate(rng, fields, wrong)
    text = repr(fields).encode() + b" " * between(rng, 0, 9) + b"\n"
    text = damaged(rng, text, TOKENS) if in_text else text
    length = len(text).to_bytes(2 if version == 1 else 4, "little")
    return b"\x93NUMPY" + bytes([version, 0]) + length + text + stored.tobytes(order), array


def npz(rng, lies):
    file, arrays = io.BytesIO(), {}
    in_records = lies and rng.random() < 0.7
    with zipfile.ZipFile(file, "w") as archive:
        for key in _keys(rng):
            data, arrays[key] = npy(rng, lies and not in_records and rng.random() < 0.5)
            member = zipfile.ZipInfo(key + ".npy")
            member.compress_type = pick(rng, (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED))
            with archive.open(member, "w", force_zip64=rng.random() < 0.3) as stream:
                stream.write(data)
    data = file.getvalue()
    if in_records:  # one field changes, and nothing moves
        start = pick(rng, [found.end() for found in re.finditer(b"PK(\1\2|\3\4|\5\6)", data)])
        at = min(start + 2 * between(rng, 0, 22), len(data) - 2)
        old = int.from_bytes(data[at : at + 2], "little")
        new = pick(rng, (0, 1, 8, 12, 0x800, 0x8000, 0xFFFF, old - 1, old + 1, old + 8)) % 2**16
        data = data[:at] + new.to_bytes(2, "little") + data[at + 2 :]
    return data, arrays


def safetensors(rng, lies):
    header, arrays, data = {}, {}, b""
    for key in _keys(rng):
        code = pick(rng, list(SAFETENSORS_CODES))
        array = arrays[key] = _array(rng, SAFETENSORS_CODES[code])
        offsets = [len(data), len(data) + array.nbytes]
        header[key] = {"dtype": code, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    in_text = lies and (not header or rng.random() < 0.3)
    if lies and not in_text:
        entry, shift = header[pick(rng, list(header))], between(rng, -8, 8)
        moved = [offset + shift for offset in entry["data_offsets"]]
        wrong = {
            "dtype": pick(rng, [*SAFETENSORS_CODES, "F4", "F8_E8M0", "f32", "C128"]),
            "shape": _other_sizes(rng, entry["shape"]),
            "data_offsets": pick(rng, (moved, moved[::-1], _other_sizes(rng, moved))),
        }
        _misstate(rng, entry, wrong)
    if rng.random() < 0.3:
        header["__metadata__"] = pick(rng, _ANYTHING) if lies else {"format": "pt"}
    items = [list(header.items())[i] for i in rng.permutation(len(header))]
    text = json.dumps(dict(items)).encode() + b" " * between(rng, 0, 9)
    text = damaged(rng, text, TOKENS) if in_text else text
    return len(text).to_bytes(8, "little") + text + data, arrays
