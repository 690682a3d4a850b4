"""Sorting, scans, selection by index and by mask, joining and sampling."""

from collections.abc import Iterator
from dataclasses import replace

from strida._cli.case import FLOATS, Case, Input, Source, Suite, Target, spelled

_SHAPES = {"20k": (200, 100), "1M": (1024, 1024), "3M": (10000, 300)}
_TOP = 10

# What NumPy has no single call for.
_NUMPY_HELPERS = """
def topk(a, k):
    indices = xp.argpartition(a, -k)[:, -k:]
    values = xp.take_along_axis(a, indices, 1)
    order = xp.argsort(-values)
    return xp.take_along_axis(values, order, 1), xp.take_along_axis(indices, order, 1)

def scatter_add(bins, indices, values):
    bins = bins.copy()
    xp.add.at(bins, indices, values)
    return bins
"""
_HELPERS = spelled("", numpy=_NUMPY_HELPERS)


def _cases(label: str, rows: int, cols: int, dtype: str) -> Iterator[Case]:
    def case(name: str, statement: Source, written: int, **inputs: Input) -> Case:
        traffic = written + sum(operand.nbytes for operand in inputs.values())
        return Case(f"index/{name}/{label}", statement, inputs, traffic=traffic)

    def indices(count: int, bound: int) -> Input:
        return Input((count,), "int64", 0, bound)

    size = rows * cols
    flat, table, bins = (
        Input((size,), dtype),
        Input((rows, cols), dtype),
        Input((size // 16,), dtype),
    )
    full = flat.nbytes
    item = full // size

    sort = spelled("xp.sort(a)", torch="xp.sort(a).values")
    yield case("sort", sort, full, a=flat)
    yield case("argsort-stable", "xp.argsort(a, stable=True)", 8 * size, a=flat)
    yield case("sort-rows", sort, full, a=table)
    top = spelled(f"xp.topk(a, {_TOP})", numpy=f"topk(a, {_TOP})")
    topk = case("topk", top, rows * _TOP * (item + 8), a=table)
    yield replace(topk, setup=_HELPERS, checked="result[0]")  # ties may give other indices

    # NumPy adds one element after another, and its error grows with their number.
    yield replace(case("cumsum", "a.cumsum(0)", full, a=flat), slack=100)
    yield case("cumsum-rows", "a.cumsum(1)", full, a=table)
    yield case("var", spelled("a.var()", torch="a.var(correction=0)"), item, a=flat)
    yield case(
        "var-rows", spelled("a.var(1)", torch="a.var(1, correction=0)"), rows * item, a=table
    )

    take = spelled("a.take(i, 0)", torch="a.index_select(0, i)")
    yield case("gather-rows", take, full, a=table, i=indices(rows, rows))
    yield case("gather-items", take, full, a=flat, i=indices(size, size))
    yield case("mask", "a[mask]", full // 2, a=flat, mask=Input((size,), "bool"))
    add = spelled(
        "xp.scatter(bins, 0, i, a, mode='add')",
        numpy="scatter_add(bins, i, a)",
        torch="bins.scatter_add(0, i, a)",
    )
    scatter = case("scatter-add", add, bins.nbytes, a=flat, bins=bins, i=indices(size, size // 16))
    yield replace(scatter, setup=_HELPERS)

    for where, axis in (("first", 0), ("last", 1)):
        join = spelled(f"xp.concatenate((a, b), {axis})", torch=f"xp.cat((a, b), {axis})")
        yield case(f"concat-{where}", join, 2 * full, a=table, b=table)

    sample = spelled(
        f"rng.standard_normal({size}, dtype=xp.{dtype})",
        torch=f"xp.randn({size}, dtype=xp.{dtype})",
    )
    yield replace(
        case("normal", sample, full),
        setup=spelled("rng = xp.random.default_rng(0)", torch="xp.manual_seed(0)"),
        # The streams differ, so compare the first two moments, to one decimal.
        checked="xp.round(10 * xp.stack([result.mean(), (result * result).mean()]))",
    )


SUITE = Suite(
    "index",
    [
        case
        for size, shape in _SHAPES.items()
        for short, dtype in FLOATS.items()
        for case in _cases(f"{short}/{size}", *shape, dtype)
    ],
    Target(mean=2, worst=0.8),
)
