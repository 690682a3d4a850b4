"""Reading einsum's subscripts, and choosing the order of its contractions.

A label is an integer: a letter's place in `LETTERS`, or a negative number for an axis under the
ellipsis, counted from the ellipsis's end.
"""

from __future__ import annotations

from strida._core.shapes import as_int
from strida._ops.products import size_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from strida._types import Shape

    Labels = tuple[int, ...]
    # As NumPy's paths have it: the two leave the list of operands, and their product goes last.
    Pair = tuple[int, int]

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


def spell_sublist(sublist: object) -> str:
    """One list of the interleaved form, as subscripts."""
    if not hasattr(sublist, "__iter__") or isinstance(sublist, str):
        raise TypeError(f"einsum: expected a list of subscripts, not {type(sublist).__name__}")
    spelled = ""
    for item in sublist:
        if item is ...:
            spelled += "..."
        elif 0 <= (label := as_int("einsum", item, "a subscript")) < len(LETTERS):
            spelled += LETTERS[label]
        else:
            raise ValueError(f"einsum: subscript {label} is not in the range [0, {len(LETTERS)})")
    return spelled


def _read_term(term: str) -> tuple[Labels, bool, Labels]:
    """The labels before the ellipsis, whether there is one, and the labels after it."""
    before, dots, after = term.partition("...")
    before, after = before.replace(" ", ""), after.replace(" ", "")
    if stray := (before + after).strip(LETTERS):
        raise ValueError(
            f"einsum: {stray[0]!r} in {term[:80]!r} is neither a letter nor part of a first '...'"
        )
    return tuple(map(LETTERS.index, before)), bool(dots), tuple(map(LETTERS.index, after))


def _label_operand(term: str, number: int, shape: Shape) -> Labels:
    before, has_dots, after = _read_term(term)
    unnamed = len(shape) - len(before) - len(after)
    if unnamed < 0 or (unnamed and not has_dots):
        raise ValueError(
            f"einsum: subscripts {term[:80]!r} do not fit operand {number}, of shape {shape}"
        )
    return (*before, *range(-unnamed, 0), *after)


def _label_output(term: str | None, used: Sequence[int]) -> Labels:
    unnamed = tuple(range(min([0, *used]), 0))
    if term is None:
        return (*unnamed, *sorted(label for label in used if label >= 0 and used.count(label) == 1))
    before, has_dots, after = _read_term(term)
    if unnamed and not has_dots:
        raise ValueError(f"einsum: the output {term[:80]!r} needs '...', as the operands have")
    seen = set()
    for label in before + after:
        if label in seen or label not in used:
            fault = "more than once" if label in seen else "though no operand does"
            raise ValueError(f"einsum: the output has subscript {LETTERS[label]!r} {fault}")
        seen.add(label)
    return before + unnamed + after


def _measure(inputs: Sequence[Labels], shapes: Sequence[Shape]) -> dict[int, int]:
    """Size 1 broadcasts between operands, but not along a diagonal."""
    sizes: dict[int, int] = {}
    for number, (labels, shape) in enumerate(zip(inputs, shapes, strict=True)):
        for label, size in zip(labels, shape, strict=True):
            other = shape[labels.index(label)]
            if other == size and size != 1 and sizes.get(label, 1) != 1:
                other = sizes[label]
            if other != size:
                which = f"subscript {LETTERS[label]!r}" if label >= 0 else "an axis under '...'"
                raise ValueError(
                    f"einsum: {which} has size {other}, but size {size} in operand {number}, "
                    f"of shape {shape}"
                )
            if sizes.get(label, 1) == 1:
                sizes[label] = size
    return sizes


def parse(subscripts: str, shapes: Sequence[Shape]) -> tuple[list[Labels], Labels, dict[int, int]]:
    """The labels of each operand's axes, those of the result's, and the size of each label."""
    left, arrow, right = subscripts.partition("->")
    if (count := left.count(",") + 1) != len(shapes):
        raise ValueError(
            f"einsum: subscripts {left[:80]!r} are for {count} operands, not {len(shapes)}"
        )
    inputs = [_label_operand(term, i, shapes[i]) for i, term in enumerate(left.split(","))]
    output = _label_output(right if arrow else None, [label for own in inputs for label in own])
    return inputs, output, _measure(inputs, shapes)


def _volume(labels: Iterable[int], sizes: Mapping[int, int]) -> int:
    return size_of([sizes[label] for label in labels])


def cheapest_order(
    terms: Sequence[set[int]], output: set[int], sizes: Mapping[int, int]
) -> list[Pair]:
    """The order with the fewest multiplications. Finding it takes 3 ** len(terms) steps."""
    everything = (1 << len(terms)) - 1  # a group of terms is a mask
    labels: list[set[int]] = [set()]
    for term in terms:
        labels += [others | term for others in labels]
    kept = [own & (output | labels[everything ^ group]) for group, own in enumerate(labels)]
    best: list[tuple[int, int]] = []  # for each group, its cost and one half of its last product
    for group in range(everything + 1):
        choices, half = [], group
        while (half := (half - 1) & group) > group ^ half:
            cost = _volume(kept[half] | kept[group ^ half], sizes)
            choices.append((best[half][0] + best[group ^ half][0] + cost, half))
        best.append(min(choices, default=(0, 0)))

    order: list[Pair] = []
    waiting = [1 << number for number in range(len(terms))]

    def form(group: int) -> None:
        if half := best[group][1]:
            form(group ^ half)
            form(half)
            order.append((waiting.index(group ^ half), waiting.index(half)))
            waiting[:] = [*(other for other in waiting if not other & group), group]

    form(everything)
    return order


def greedy_order(
    terms: Sequence[set[int]], output: set[int], sizes: Mapping[int, int]
) -> list[Pair]:
    """Always takes the pair that costs the least work and memory, and outer products last."""
    terms, order = list(terms), []
    while len(terms) > 1:
        uses = dict.fromkeys(sizes, 0)
        for term in (*terms, output):
            for label in term:
                uses[label] += 1
        volumes, choices = [_volume(term, sizes) for term in terms], []
        for j, second in enumerate(terms):
            for i, first in enumerate(terms[:j]):
                kept = {x for x in first | second if uses[x] > (x in first) + (x in second)}
                growth = _volume(kept, sizes) - volumes[i] - volumes[j]
                cost = _volume(first | second, sizes) + growth
                choices.append((first.isdisjoint(second), cost, i, j, kept))
        *_, i, j, kept = min(choices)
        order.append((i, j))
        del terms[j], terms[i]
        terms.append(kept)
    return order


def read_path(path: Sequence[Sequence[int]], count: int) -> list[Pair]:
    """A path of NumPy's for `count` operands, in which a step may take any number, as pairs."""
    order: list[Pair] = []
    listed, waiting = list(range(count)), list(range(count))  # as the path and the pairs see them
    for step in path:
        if not step or len(set(step)) < len(step) or not all(0 <= i < len(listed) for i in step):
            raise ValueError(
                f"einsum: {step} is no step of a path with {len(listed)} operands left"
            )
        first, *others = taken = [listed[i] for i in step]
        for other in others:
            order.append((waiting.index(first), waiting.index(other)))
            waiting = [*(x for x in waiting if x not in (first, other)), first]
        listed = [*(x for x in listed if x not in taken), first]
    if len(listed) > 1:
        raise ValueError(f"einsum: the path {list(path)} leaves {len(listed)} operands")
    return order
