"""What docs/random.md says that a seed gives, written again in NumPy."""

import hashlib

import numpy as np

U64 = np.uint64


def threefry(key, counter):
    key, counter = np.broadcast_arrays(np.asarray(key, "u4"), np.asarray(counter, "u4"))
    keys = [key[..., :1], key[..., 1:], key[..., :1] ^ key[..., 1:] ^ 0x1BD11BDA]
    x, y = counter[..., :1] + keys[0], counter[..., 1:] + keys[1]
    for group in range(1, 6):
        for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            x = x + y
            y = (y << turn | y >> 32 - turn) ^ x
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + group
    return np.ascontiguousarray(np.concatenate([x, y], -1))


def blocks(key, counters):
    pairs = np.array(counters, U64).reshape(-1, 1).view("u4")
    return threefry(np.array([key], U64).view("u4"), pairs).view(U64).ravel()


def seed_key(seed):
    text = ",".join(map(hex, seed if isinstance(seed, (list, tuple)) else [seed]))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def draw_key(seed, draw=0):
    return int(blocks(seed_key(seed), draw)[0])


def substream(key, number):
    return int(blocks(key, 2**63 + number)[0]) if number else key


def words(key, count, itemsize):
    return blocks(key, np.arange(-(-count * itemsize // 8))).view(f"u{itemsize}")[:count]


def work_dtype(dtype):
    return np.dtype("f8" if np.dtype(dtype).itemsize == 8 else "f4")


def unit_uniform(key, count, dtype="f8"):
    work = work_dtype(dtype)
    digits = np.finfo(work).nmant + 1
    top = words(key, count, work.itemsize) >> 8 * work.itemsize - digits
    return top.astype(work) * 2.0**-digits


def uniform(key, shape, dtype, low, high):
    work = work_dtype(dtype)
    low, high = np.asarray(low).astype(dtype), np.asarray(high).astype(dtype)
    last = np.maximum(np.nextafter(high, np.array(-np.inf, dtype)), low).astype(work)
    low, high = low.astype(work), high.astype(work)
    unit = unit_uniform(key, int(np.prod(shape)), dtype).reshape(shape)
    return np.minimum(low + (high - low) * unit, last).astype(dtype)


def minus_log(k, bits):
    """-log((k + 1/2) / 2**bits)"""
    rest = U64(2**bits - 1) - k
    with np.errstate(divide="ignore"):
        return np.where(
            k > rest, -np.log1p(-(rest + 0.5) / 2.0**bits), -np.log((k + 0.5) / 2.0**bits)
        )


def standard_normal(key, count, dtype):
    """The exact numbers, as nearly as float64 has them."""
    size = work_dtype(dtype).itemsize
    first, second = words(key, count + count % 2, size).astype(U64).reshape(-1, 2).T
    k, bits = (first, 64) if size == 8 else (first << 8 | second & 0xFF, 40)
    radius, digits = np.sqrt(2 * minus_log(k, bits)), 51 if size == 8 else 22
    quarter, rest = np.divmod(second >> 8 * size - digits - 2, U64(2**digits))
    angle = ((rest + 0.5) / 2.0**digits - 0.5) * (np.pi / 2)
    points = radius * np.exp(1j * angle) * np.array([1, 1j, -1, -1j])[quarter]
    return points.view("f8")[:count]


def bounded(key, spans):
    """A Python integer below each of `spans`."""
    spans = np.array([int(span) for span in spans], object)
    upper, lower = (words(substream(key, s), len(spans), 4).astype(object) for s in (0, 1))
    products, stream = (upper << 32 | lower) * spans, 2
    while len(again := np.flatnonzero(products % 2**64 < 2**64 % spans)):
        products[again] = blocks(substream(key, stream), again).astype(object) * spans[again]
        stream += 1
    return products >> 64


def permutation(key, population, count):
    moved = {}
    for i, step in enumerate(bounded(key, range(population, population - count, -1))):
        moved[i], moved[i + step] = moved.get(i + step, i + step), moved.get(i, i)
    return np.array([moved[i] for i in range(count)], "i8")


def weighted(key, p, count, replace):
    p, units = np.array(p, "f8"), unit_uniform(key, count)
    if replace:
        return np.searchsorted(np.cumsum(p), units * p.sum(), "right")
    chosen = []
    for unit in units:
        chosen.append(np.searchsorted(np.cumsum(p), unit * p.sum(), "right"))
        p[chosen[-1]] = 0
    return np.array(chosen, "i8")
