"""Random changes to bytes and text, which know no format."""

from fuzz import between, pick

_NUMBERS = (0, 1, 2, 8, 127, 128, 255, 2**15, 2**16 - 1, 2**31, 2**32 - 1, 2**40, 2**63, 2**64 - 1)


def damaged(rng, data, tokens):
    """`data` with one change. `tokens` are pieces that mean something in its format."""
    at = between(rng, 0, len(data))
    before, after = data[:at], data[at:]
    token, length = pick(rng, tokens), pick(rng, (1, 1, 2, 4, 8))
    match rng.integers(9):
        case 0:
            return before
        case 1:
            return before + after[length:]
        case 2:
            return before + token + after
        case 3:
            return before + token + after[len(token) :]
        case 4:
            return before + after[: between(rng, 1, 40)] + after
        case 5 if after:
            return before + bytes([after[0] ^ 1 << between(rng, 0, 7)]) + after[1:]
        case 6 if after:
            return before + bytes([(after[0] + pick(rng, (-1, 1))) % 256]) + after[1:]
        case 7:
            return before + pick(rng, _NUMBERS).to_bytes(8, "little")[:length] + after[length:]
    return data + token
