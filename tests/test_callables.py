"""Functions that take Python callables: what the callable sees, and errors."""

import itertools

import pytest

import strida as sd

X = sd.arange((2, 3))
META = sd.empty((2, 3), device="meta")

MISTAKES = [
    ("apply", TypeError, lambda: sd.apply(abs)),
    ("apply", ValueError, lambda: sd.apply(max, X, X.T)),
    ("apply", ValueError, lambda: sd.apply(abs, META)),
    ("apply", ValueError, lambda: sd.apply(lambda a: [a, a], X)),
    ("apply", ValueError, lambda: sd.apply(lambda a: (a,) * (a + 2), X)),
    ("apply", TypeError, lambda: sd.apply(str, X)),
    ("vectorize", TypeError, lambda: sd.vectorize(3)),
    ("vectorize", ValueError, lambda: sd.vectorize(abs, float)),
    ("vectorize", ValueError, lambda: sd.vectorize(abs)([])),
    ("vectorize", ValueError, lambda: sd.vectorize(abs)(META)),
    ("vectorize", ValueError, lambda: sd.vectorize(abs, "ff")(X)),
    ("vectorize", ValueError, lambda: sd.vectorize(lambda a: [a, a])(X)),
    ("vectorize", OverflowError, lambda: sd.vectorize(lambda a: 100 * a, "B")(X)),
    ("vectorize", ValueError, lambda: sd.vectorize(abs, signature="(n)")),
    ("vectorize", ValueError, lambda: sd.vectorize(abs, signature="(n,)->n")),
    ("vectorize", ValueError, lambda: sd.vectorize(abs, signature="(n,n)->()")(X)),
    ("vectorize", ValueError, lambda: sd.vectorize(abs, signature="(a,b,c)->()")(X)),
    ("vectorize", ValueError, lambda: sd.vectorize(abs, signature="(n)->()")(X)),
    ("vectorize", ValueError, lambda: sd.vectorize(abs, "f", signature="(n)->(k)")(X[:0])),
    ("vectorize", TypeError, lambda: sd.vectorize(abs, signature="(n)->(n)")(X, X)),
    ("apply_along_axis", sd.AxisError, lambda: sd.apply_along_axis(sum, 2, X)),
    ("apply_along_axis", ValueError, lambda: sd.apply_along_axis(sum, 1, X[:0])),
    ("apply_along_axis", ValueError, lambda: sd.apply_along_axis(lambda v: v[v > 0], 1, X)),
    ("apply_over_axes", ValueError, lambda: sd.apply_over_axes(lambda a, _: a.sum(), X, 0)),
    ("fromiter", ValueError, lambda: sd.fromiter(range(3), int, 4)),
    ("fromiter", ValueError, lambda: sd.fromiter([(1, 2)], int)),
    ("fromiter", OverflowError, lambda: sd.fromiter([300], sd.uint8)),
]


@pytest.mark.parametrize(("name", "error", "mistake"), MISTAKES, ids=[m[0] for m in MISTAKES])
def test_bad_arguments(name, error, mistake):
    with pytest.raises(error, match=f"^{name}: "):
        mistake()


@pytest.mark.parametrize("call", [sd.apply, lambda f, *xs: sd.vectorize(f)(*xs)])
def test_the_function_sees_python_numbers_once_in_row_major_order(call):
    seen = []
    call(lambda a, b: seen.append((a, b)) or 0, X.T, 0.5)
    assert seen == [(a, 0.5) for a in (0, 3, 1, 4, 2, 5)]
    assert {(type(a), type(b)) for a, b in seen} == {(int, float)}


@pytest.mark.parametrize("call", [sd.apply, lambda f, *xs: sd.vectorize(f, "l")(*xs)])
def test_stop_iteration_in_the_function_is_no_end_of_the_work(call):
    numbers = iter(range(2))
    with pytest.raises(StopIteration):
        call(lambda _: next(numbers), X)


def test_apply_gives_a_tensor_for_each_item_of_a_tuple():
    whole, rest = sd.apply(divmod, [7, 9], 4)
    assert (whole.tolist(), rest.tolist()) == ([1, 2], [3, 1])


def test_storage_dtypes_are_read_as_numbers():
    x = sd.asarray([1.5, -2], sd.float8)
    assert sd.apply(abs, x).tolist() == sd.vectorize(abs)(x).tolist() == [1.5, 2]


def test_vectorize_decorates_functions_and_methods():
    class Scale:
        factor = 3

        @sd.vectorize(otypes=[sd.float32], excluded={0})
        def of(self, value):
            """Scales."""
            return self.factor * value

    result = Scale().of([1, 2])
    assert (result.tolist(), result.dtype) == ([3, 6], sd.float32)
    assert (Scale.of.__name__, Scale.of.__doc__) == ("of", "Scales.")
    assert sd.vectorize(abs, doc="Size.").__doc__ == "Size."
    assert sd.fromfunc is sd.vectorize


def test_vectorize_with_otypes_takes_meta_tensors():
    result = sd.vectorize(max, otypes="f")(META, [[[1]], [[2]]])
    assert (result.shape, result.dtype, result.device) == ((2, 2, 3), sd.float32, "meta")


def test_apply_along_axis_hands_over_views():
    x = sd.zeros((2, 3))
    sd.apply_along_axis(lambda v: v.fill(1) or 0, 0, x)
    assert x.all()


def test_fromiter_takes_no_more_than_it_is_asked_for():
    numbers = itertools.count()
    assert sd.fromiter(numbers, int, 3).tolist() == [0, 1, 2]
    assert next(numbers) == 3


@pytest.mark.parametrize("transform", [sd.grad, sd.jacfwd, sd.vmap])
def test_tracked_tensors_do_not_become_python_numbers(transform):
    with pytest.raises(RuntimeError, match=r"^apply: "):
        transform(lambda x: sd.apply(abs, x).sum())(sd.ones(2))
    with pytest.raises(RuntimeError, match=r"^vectorize: "):
        transform(lambda x: sd.vectorize(abs)(x).sum())(sd.ones(2))


@pytest.mark.parametrize(
    "scaled",
    [
        lambda w: sd.apply(lambda a: a * w, [1.0, 2.0]),
        lambda w: sd.vectorize(lambda a: a * w)([1.0, 2.0]),
        lambda w: sd.vectorize(lambda a: a, signature="()->()")(w * sd.array([1, 2])),
        lambda w: sd.apply_along_axis(sd.sum, 1, w * sd.array([[1, 0], [1, 1]])),
        lambda w: sd.fromiter((a * w for a in (1, 2)), float),
    ],
)
def test_results_that_are_tensors_keep_their_derivatives_and_batches(scaled):
    w = sd.array(5.0)
    assert sd.jacrev(scaled)(w).tolist() == sd.jacfwd(scaled)(w).tolist() == [1, 2]
    assert sd.vmap(scaled)(sd.array([1.0, 3.0])).tolist() == [[1, 2], [3, 6]]
