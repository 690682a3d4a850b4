"""A short tour of strida. It needs no download and no other library."""

import strida as sd

STEPS = {
    "Tensors work as NumPy's arrays do": [
        "x = sd.arange(12, dtype=sd.float32).reshape(3, 4)",
        "x",
        "sd.exp(-x / 4).sum(axis=1)",
        "sd.where(x % 2 == 0, x, -1)",
        "x @ x.T",
    ],
    "Views share memory, and compose": [
        "corner = x.flip(1)[:2, :2]",
        "corner.strides",
        "corner[...] = 0",
        "x",
        "x[0].pad((2, 1), value=-1)  # even padding allocates nothing",
    ],
    "Meta tensors have shapes but no memory": [
        "huge = sd.empty((1_000_000, 50_000), dtype=sd.bfloat16, device='meta')",
        "gram = huge.T @ huge",
        "gram.shape, gram.dtype, gram.nbytes",
    ],
    "Sums are accurate, and the same on any number of threads": [
        "tenths = sd.full(10_000_000, 0.1, dtype=sd.float32)",
        "threads, total = sd.get_num_threads(), tenths.sum()",
        "sd.set_num_threads(1)",
        "total, tenths.sum() == total",
        "sd.set_num_threads(threads)",
    ],
    "Errors name the operation and the values": [
        "try: x @ x\nexcept ValueError as error: print(error)",
    ],
}


def main() -> None:
    """Shows each line as the interactive interpreter would, and runs it."""
    print(f"strida {sd.__version__}, with {sd.info()['isa']} kernels")
    variables = {"sd": sd}
    for title, lines in STEPS.items():
        print(f"\n== {title} ==")
        for line in lines:
            print(">>>", line.replace("\n", "\n... "))
            exec(compile(line + "\n", "<tour>", "single"), variables)


if __name__ == "__main__":
    main()
