"""Making each allocation of a piece of work fail in turn."""

import gc

import strida as sd
from strida._native import count_heap_blocks, refuse_allocations
from support.arrays import bits

EVERY_LATER_ONE = 1 << 60


def held():
    """The bytes of tensors and the blocks of bookkeeping that no cache accounts for."""
    sd.empty_cache()
    return sd.memory_stats()["in_use"], count_heap_blocks()


def assert_holds_no_more(before, note):
    def has_grown():
        return any(now > then for now, then in zip(held(), before, strict=True))

    if has_grown():
        gc.collect()
        assert not has_grown(), f"{note}: {held()} are held, and were {before}"


def digest(value):
    if isinstance(value, (tuple, list)):
        return [digest(item) for item in value]
    if isinstance(value, dict):
        return digest(list(value.items()))
    return (value.shape, value.dtype, bits(value)) if isinstance(value, sd.Tensor) else value


def refusing(granted, refused, call):
    """The outcome of a call, and whether it ran into the refusal."""
    refuse_allocations(granted, refused)
    try:
        outcome = call()
    except MemoryError:
        outcome = MemoryError
    finally:
        was_refused = refuse_allocations(0, 0)
    return digest(outcome), was_refused


def places(every):
    """Each of the first allocations, then ever fewer: later ones are mostly those of a loop."""
    place = 0
    while True:
        yield place
        place += 1 if place < every else place // 2


def assert_survives(prepare, note="", every=12):
    """`prepare(variant)` gives the call to try, on one of two sets of values.

    The call must raise MemoryError or be right, and leak nothing, whether one allocation fails or
    all from there on. In between the other variant must be right. That also leaves wrong values in
    the buffers, where a kernel that gave up in silence would otherwise find the right ones.
    """
    expected = [digest(prepare(variant)()) for variant in (0, 1)]
    before = held()
    for refused in (1, EVERY_LATER_ONE):
        for granted in places(every):
            where = f"{note} with {refused} refused after {granted}"
            outcome, was_refused = refusing(granted, refused, prepare(0))
            is_right = outcome == expected[0] or (was_refused and outcome is MemoryError)
            assert is_right, where
            if not was_refused:
                break
            assert_holds_no_more(before, where)
            is_right = digest(prepare(1)()) == expected[1]
            assert is_right, f"the call after {where}"
            sd.empty_cache()  # so that cached tables are built again
    return granted
