"""Operations that pass once over their operands: elementwise work, copies and reductions."""

from collections.abc import Iterator

from strida._cli.case import FLOATS, Case, Input, Source, Suite, Target, spelled

_SHAPES = {"32k": (128, 256), "300k": (601, 499), "1M": (1024, 1024), "16M": (4096, 4096)}


def _cast(dtype: str) -> Source:
    return spelled(f"a.astype(xp.{dtype})", torch=f"a.to(xp.{dtype})")


def _max(axis: int) -> Source:
    return spelled(f"a.max({axis})", torch=f"a.amax({axis})")


def _cases(label: str, rows: int, cols: int, dtype: str) -> Iterator[Case]:
    def case(name: str, statement: Source, written: int, slack: int = 1, **inputs: Input) -> Case:
        traffic = written + sum(operand.nbytes for operand in inputs.values())
        return Case(f"stream/{name}/{label}", statement, inputs, traffic=traffic, slack=slack)

    def short_rows(width: int) -> Input:
        return Input((size // width, width), dtype)

    size = rows * cols
    x, positive = Input((rows, cols), dtype), Input((rows, cols), dtype, 0.1, 10)
    turned, mask = Input((cols, rows), dtype), Input((rows, cols), "bool")
    full = x.nbytes
    item = full // size

    yield case("add", "a + b", full, a=x, b=x)
    yield case("scalar-multiply", "a * 2.5", full, a=x)
    yield case("divide", "b / a", full, a=positive, b=x)
    yield case("broadcast", "a + row", full, a=x, row=Input((cols,), dtype))
    yield case("where", "xp.where(mask, a, b)", full, mask=mask, a=x, b=x)
    yield case("exp", "xp.exp(a)", full, a=x)
    for name in ("log", "sin"):
        yield case(name, f"xp.{name}(a)", full, a=positive)
    yield case("tanh", "xp.tanh(a)", full, a=x)
    yield case("pow", "a ** b", full, a=positive, b=x)
    other = "float64" if dtype == "float32" else "float32"
    yield case("cast-float", _cast(other), Input(x.shape, other).nbytes, a=x)
    yield case("cast-int", _cast("int32"), 4 * size, a=positive)

    yield case("copy", spelled("a.copy()", torch="a.clone()"), full, a=x)
    dense = spelled("a.T.contiguous()", numpy="xp.ascontiguousarray(a.T)")
    yield case("transposed-copy", dense, full, a=x)
    yield case("transposed-add", "a + b.T", full, a=x, b=turned)

    yield case("rows2-sum", "a.sum(1)", full // 2, a=short_rows(2))
    yield case("rows3-add", "a + row", full, a=short_rows(3), row=Input((3,), dtype))
    yield case("rows4-scale", "a * b", full, a=short_rows(4), b=Input((size // 4, 1), dtype))
    # NumPy adds the rows one after another, and its error grows with their number.
    yield case("rows5-sum-first", "a.sum(0)", 5 * item, slack=100, a=short_rows(5))
    yield case("rows8-max", _max(1), full // 8, a=short_rows(8))

    yield case("sum-all", "a.sum()", item, a=positive)
    yield case("max-all", "a.max()", item, a=x)
    yield case("argmax-all", "a.argmax()", 8, a=x)
    for where, axis, left in (("first", 0, cols), ("last", 1, rows)):
        yield case(f"sum-{where}", f"a.sum({axis})", left * item, a=positive)
        yield case(f"max-{where}", _max(axis), left * item, a=x)
        yield case(f"argmax-{where}", f"a.argmax({axis})", left * 8, a=x)


SUITE = Suite(
    "stream",
    [
        case
        for size, shape in _SHAPES.items()
        for short, dtype in FLOATS.items()
        for case in _cases(f"{short}/{size}", *shape, dtype)
    ],
    Target(mean=2, worst=0.9),
)
