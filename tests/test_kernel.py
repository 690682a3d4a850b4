"""`sd.kernel`: C expressions as elementwise functions, and their cache."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import strida as sd
from support.arrays import assert_matches, bits
from support.machine import run_python, using_threads
from support.views import KINDS, WRITABLE, Guarded


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STRIDA_CACHE_DIR", str(folder := tmp_path / "a cache; $(of) 'its' own"))
    return folder / "kernels"


@pytest.fixture
def f():
    return sd.kernel("a * b + sqrtf(c)  // a comment", inputs=("a", "b", "c"), dtype=sd.float32)


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (63,), (5, 65), (300, 401)])
def test_views_threads_and_out(f, rng, shape):
    a, b, c = (np.asarray(rng.random(size), "f4") for size in (shape, shape[-1:], shape))
    for number, kind in enumerate(KINDS):
        out = Guarded(np.ones_like(a), WRITABLE[number % len(WRITABLE)])
        with using_threads(1 + number % 3):
            result = f(Guarded(a, kind).tensor, b, Guarded(c, kind).tensor, out=out.tensor)
        assert result is out.tensor
        assert_matches(result, np.asarray(a * b + np.sqrt(c)))
        out.assert_guards_intact()


def test_scalars_casts_and_overlap(f):
    x = sd.arange(200.0)
    assert f(x, 2, 9.0).dtype == sd.float32 and f(x, 2, 9.0).tolist() == (2 * x + 3).tolist()
    y = x.astype(sd.float32)
    f(y[:-1], y[1:], 0, out=y[1:])
    assert y[1:].tolist() == (x[:-1] * x[1:]).tolist()
    assert f(x.to_device("meta"), 1, 1).shape == (200,)
    with pytest.raises(TypeError, match="complex128"):
        f(x, 1j * x, 1)
    with pytest.raises(TypeError, match=r"takes \('a', 'b', 'c'\), not 2 operands"):
        f(x, x)


@pytest.mark.parametrize(
    ("expression", "dtype", "a", "b", "expected"),
    [
        ("a / b", sd.int32, [7, -9, 4], [2, 3, 5], [3, -3, 0]),
        ("a + 2 * b", sd.bool, [False, False, True], [False, True, True], [False, True, True]),
        ("conj(a) * b * I", sd.complex128, [1 + 2j], [3], [6 + 3j]),
        ("a + b - a", sd.float16, [2048], [1], [1]),
    ],
)
def test_other_dtypes(expression, dtype, a, b, expected):
    result = sd.kernel(expression, ("a", "b"), dtype)(sd.asarray(a, dtype), sd.asarray(b, dtype))
    assert (result.dtype, result.tolist()) == (dtype, expected)
    assert bits(result) == bits(sd.asarray(expected, dtype))


def test_transforms(f):
    x = sd.rand((3, 500), sd.float32, seed=0)
    assert bits(sd.vmap(f, (0, None, 0))(x, x[0], x)) == bits(f(x, x[0], x))
    jitted = sd.jit(lambda x: f(x + 1, 2, x) * x)
    for y in (x, x * 2):
        assert bits(jitted(y)) == bits(f(y + 1, 2, y) * y)
    assert jitted.cache_info() == (1, 1, 0)
    with pytest.raises(NotImplementedError, match="custom_vjp"):
        sd.grad(lambda x: f(x, x, 0).sum())(x)
    square = sd.custom_vjp(
        lambda x: f(x, x, 0), lambda x: (f(x, x, 0), x), lambda x, g: (f(2 * x, g, 0),)
    )
    assert bits(sd.grad(lambda x: square(x).sum())(x)) == bits(2 * x)


def test_it_joins_the_registry_and_pickles(f):
    assert f.__name__ in sd.registry.ops() and pickle.loads(pickle.dumps(f)) is f
    builtin = sd.registry.register(f.__name__, "cpu", lambda a, b, c: -builtin(a, b, c))
    try:
        assert f(sd.ones(1), 2, 4).item() == -4
    finally:
        sd.registry.register(f.__name__, "cpu", builtin)
    assert f(sd.ones(1), 2, 4).item() == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a + q", ["a"]), r"expression:1:.*q"),
        (("sine(a)", ["a"]), "sine"),
        (("`touch x`; $(touch x)", ["a"]), "refused the expression"),
        (("a", ["a", "a"]), "'a' is named twice"),
        (("a", ["a){"]), "not a name in C"),
        (("a", list("abcdefgh")), "1 to 7 inputs, not 8"),
        (("a", ["a"], sd.int4), "int4 is for storage"),
        ((3, ["a"]), "must be a string"),
    ],
)
def test_bad_definitions(arguments, message, cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ValueError, TypeError), match=message):
        sd.kernel(*arguments)
    assert not (tmp_path / "x").exists() and not list(cache.glob("*"))


def test_no_compiler_or_a_cache_of_others(cache, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(RuntimeError, match=r"needs a C compiler.*no-such-compiler"):
        sd.kernel("a + 17", ["a"])
    cache.chmod(0o777)
    with pytest.raises(OSError, match="other users can write"):
        sd.kernel("a + 17", ["a"])


def test_processes_share_the_cache_and_mend_it(cache):
    code = "import strida as sd; print(sd.kernel('a * 3', ['a'])(2).item())"
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run_python, [code] * 3)) == ["6.0\n"] * 3
    (compiled,) = cache.iterdir()
    assert run_python(code, CC="no-such-compiler") == "6.0\n"
    compiled.write_bytes(compiled.read_bytes()[:5000])
    assert run_python(code) == "6.0\n"


def test_abs_does_not_truncate_a_float_in_silence():
    with pytest.raises(ValueError, match="absolute-value"):
        sd.kernel("abs(a)", "a")
    assert sd.kernel("abs(a)", "a", sd.int32)(sd.int32(-2)) == 2
