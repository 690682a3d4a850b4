"""Bad input raises NumPy's exception, names the operation and the values, and changes nothing."""

import itertools

import numpy as np
import pytest

import strida as sd

BAD_CALLS = [
    ("x + sd.ones(3)", ValueError, r"add: .*\(2, 4\) \(3,\)"),
    ("x.__iadd__(sd.ones((3, 2, 4)))", ValueError, r"add: out has shape \(2, 4\)"),
    ("n.__iadd__(0.5)", TypeError, "add: cannot cast float64 to int32"),
    ("n.__ipow__(sd.asarray([1, 2, -1], 'i4'))", ValueError, "pow: .*negative"),
    ("n + 2**40", OverflowError, "add: .*1099511627776.*int32"),
    ("n.__setitem__(0, 2**40)", OverflowError, "1099511627776.*int32"),
    ("x.__setitem__(0, 1j)", TypeError, "1j as float64"),
    ("x & x", TypeError, "bitwise_and: not defined for float64"),
    ("-(x > 0)", TypeError, "negative: not defined for bool"),
    ("x + 'a'", TypeError, "unsupported operand"),
    ("sd.add(x, None)", TypeError, "add: .*NoneType"),
    ("sd.add(x, x, out=[])", TypeError, "add: out must be a tensor"),
    ("sd.add(x, x, where=x > 0)", ValueError, "add: where= needs out="),
    ("x.sum(2)", sd.AxisError, "sum: axis 2 .* dimension 2"),
    ("x.sum((0, -2))", ValueError, "sum: repeated axis"),
    ("x.sum(1.0)", TypeError, "sum: an axis must be an integer"),
    ("x.flip(True)", TypeError, "flip: an axis must be an integer"),
    ("x[2]", IndexError, "2 is out of bounds for axis 0 with size 2"),
    ("x[0, 0, 0]", IndexError, "too many indices"),
    ("x[1.0]", IndexError, "float"),
    ("x[::0]", ValueError, "step cannot be zero"),
    ("x.__setitem__(0, [1, 2, 3])", ValueError, r"\(3,\) into shape \(4,\)"),
    ("x.expand(3, 2, 4).__iadd__(1)", ValueError, "add: .*read-only"),
    ("x.pad(1).fill(0)", ValueError, "read-only"),
    ("x.expand(3, 4)", ValueError, r"expand: .*\(2, 4\) to \(3, 4\)"),
    ("x.permute(0, 0)", ValueError, "permute: repeated axis"),
    ("x.transpose(0, 1)", ValueError, r"\.T, swapaxes or permute"),
    ("x.shrink([(0, 3), None])", ValueError, r"shrink: bounds \(0, 3\)"),
    ("x.reshape(3, -1)", ValueError, r"reshape: .* 8 elements .* \(3, -1\)"),
    ("x.squeeze(0)", ValueError, "squeeze: axis 0"),
    ("x.pad(-1)", ValueError, "pad: .*negative"),
    ("sd.pad(x, 1, 'median')", ValueError, "pad: mode .* 'median'"),
    ("x.T.view(sd.float32)", ValueError, "view: .*contiguous"),
    ("x.diagonal(0, 1, -1)", ValueError, "diagonal: axis1 and axis2"),
    ("sd.as_strided(x, (9,), (8,))", ValueError, "as_strided: .* outside the 64 bytes"),
    ("sd.as_strided(x, (2,), (-8,))", ValueError, "as_strided: .* outside"),
    ("sd.as_strided(x, (3,), (2**62,))", ValueError, "as_strided: .* outside"),
    ("sd.as_strided(x, (1,), (8,), offset=64)", ValueError, "as_strided: .* outside"),
    ("sd.sliding_window_view(x, 5, 1)", ValueError, r"window of \(5,\) does not fit"),
    ("sd.concat([x, x.T])", ValueError, r"concat: .*\(2, 4\) .* \(4, 2\)"),
    ("sd.concat([])", ValueError, "concat: need at least one"),
    ("sd.stack([x, x[0]])", ValueError, "stack: shapes must match"),
    ("sd.asarray([[1, 2], [3]])", ValueError, "asarray: .*ragged"),
    ("sd.asarray([1, [2]])", ValueError, "asarray: .*ragged"),
    ("sd.asarray(['a'])", TypeError, "asarray: .*str"),
    ("sd.asarray([2**64])", OverflowError, "asarray: .*too large"),
    ("sd.asarray([1], copy=False)", ValueError, "copy=False"),
    ("sd.zeros(2, 'float128')", TypeError, "'float128' is not one of"),
    ("sd.zeros(2, 3)", TypeError, "3 is not a dtype; give a shape as one tuple"),
    ("sd.randn(2, 3)", TypeError, "3 is not a dtype; give a shape as one tuple"),
    ("sd.zeros(2, device='cuda')", ValueError, "'cuda'.* 'cpu' and 'meta'"),
    ("sd.zeros(-1)", ValueError, "zeros: negative"),
    ("sd.zeros((1,) * 33)", ValueError, "zeros: 33 axes .* 32"),
    ("x[0].reshape(4, 2**62 + 1)", ValueError, "reshape: cannot reshape 4"),
    ("sd.empty((2**32, 2**32))", ValueError, "empty: .* too big"),
    ("sd.empty((0, 2**40, 2**40))", ValueError, "empty: .* too big"),
    ("x.expand(2**61, 2, 4)", ValueError, "expand: .* too big"),
    ("sd.empty(2**58)", MemoryError, r"empty: .*bytes .*\(288230376151711744,\)"),
    ("x.expand(2**55, 2, 4) + 1", MemoryError, "add: unable to allocate"),
    ("sd.arange(0, 1, 0)", ZeroDivisionError, "arange: step"),
    ("sd.arange(sd.inf)", ValueError, "arange: "),
    ("sd.frombuffer(b'abc', 'i2')", ValueError, "frombuffer: 3 bytes"),
    ("x + x.to_device('meta')", ValueError, "add: .*'cpu' and 'meta'"),
    ("x.to_device('meta').tolist()", ValueError, "tolist: a meta tensor has no values"),
    ("sd.bincount(sd.ones(2, int, device='meta'))", ValueError, "^bincount: a meta tensor"),
    ("sd.histogram(x.to_device('meta'), 'auto')", ValueError, "^histogram: a meta tensor"),
    ("sd.allclose(x.to_device('meta'), 1)", ValueError, "^allclose: a meta tensor"),
    ("sd.array_equal(*x.to_device('meta'))", ValueError, "^array_equal: a meta tensor"),
    ("sd.jit(print)(x)", RuntimeError, "^print: under jit"),
    ("sd.jit(lambda x: repr(x.pad(1)))(x)", RuntimeError, "^print: under jit"),
    ("bool(x)", ValueError, "ambiguous"),
    ("float(x)", TypeError, r"float: .*\(2, 4\)"),
    ("x.item()", ValueError, r"item: .*\(2, 4\)"),
    ("len(x.sum())", TypeError, "0-d"),
    ("hash(x)", TypeError, "unhashable"),
    ("sd.set_num_threads(0)", ValueError, "set_num_threads: .* not 0"),
    ("sd.Tensor.__new__(sd.Tensor) + 1", AttributeError, "_spec"),
    # Refused before the first write
    ("sd.divmod(x, 2, out=(x, n))", ValueError, r"divmod: out has shape \(3,\)"),
    ("sd.divmod(x.to_device('meta'), 2, out=(None, x))", ValueError, "divmod: a meta tensor"),
    ("sd.divmod(x, 2, out=(x, x.copy().requires_grad_()))", RuntimeError, "a leaf"),
    ("sd.divmod(x, 2, out=x)", TypeError, "divmod: out must be a pair"),
    # Refused before all is read or made
    ("sd.zeros(range(2**40))", ValueError, "zeros: a size .* at most 32 axes"),
    ("x.sum(sd.asarray(0).expand(2**40))", ValueError, "sum: an axis .* at most 32 axes"),
    ("sd.optim.Adam([x], betas=range(2**40))", ValueError, "Adam: betas must be two numbers"),
    ("sd.histogram(x, range=range(2**40))", ValueError, "histogram: range must be a pair"),
    ("sd.vectorize(abs, excluded=sd.empty((2**40, 0)))", TypeError, "a position must be an int"),
    ("sd.polyfit(x[0], x[1], 2**62)", ValueError, "polyfit: .* too big"),
    ("sd.polyfit(x[0], x[1], 2**50)", MemoryError, "unable to allocate"),
    ("sd.fromiter([], int, 2**64)", ValueError, "fromiter: .* too big"),
    # Arguments that are no operands
    ("sd.apply(1, x)", TypeError, "apply: expected a function"),
    ("sd.apply_along_axis(1, 0, x)", TypeError, "apply_along_axis: expected a function"),
    ("sd.apply_over_axes(1, x, ())", TypeError, "apply_over_axes: expected a function"),
    ("sd.fromfunction(1, (2,))", TypeError, "fromfunction: expected a function"),
    ("sd.vjp(1, x)", TypeError, "vjp: expected a function"),
    ("sd.jvp(1, [x], [x])", TypeError, "jvp: expected a function"),
    ("sd.fromiter(1, int)", TypeError, "fromiter: iter must be iterable"),
    ("sd.histogram(x, range=1)", TypeError, "histogram: range must be iterable"),
    ("sd.vectorize(abs, excluded=1)", TypeError, "vectorize: excluded must be iterable"),
    ("sd.vectorize(abs, signature=['()->()'])", TypeError, "vectorize: signature must be a str"),
    ("sd.nn.ModuleList(1)", TypeError, "ModuleList: modules must be iterable"),
    ("sd.hstack(x.numpy().sum())", TypeError, "hstack: expected a sequence"),
    ("sd.hstack(x.numpy()[0, 0, ...])", TypeError, "hstack: expected a sequence"),
    ("sd.fft.fftfreq(2**62, [1])", TypeError, "fftfreq: d must be a number"),
    ("sd.cov(x, ddof=(1,))", TypeError, "cov: ddof must be a real number"),
    ("x.var(ddof=float)", TypeError, "var: ddof must be a real number"),
    ("sd.interp(x, x[0], x[1], period={})", TypeError, "interp: the period must be a real"),
    ("sd.polyfit(x[0], x[1], 1, 'a')", TypeError, "polyfit: rcond must be a real number"),
    ("sd.linalg.lstsq(x, x, 1j)", TypeError, "lstsq: rcond must be a real number"),
    ("sd.linalg.matrix_norm(x, ord=2 + 0j)", ValueError, "matrix_norm: .* no order"),
    ("sd.nn.Dropout([0.5])", TypeError, "Dropout: p must be a real number"),
    ("sd.set_printoptions(threshold=int)", TypeError, "threshold must be a number"),
    ("sd.nn.functional_call(abs, {}, x)", TypeError, "functional_call: expected a Module"),
    ("sd.nn.functional_call(sd.nn.ReLU(), [], x)", TypeError, "params must be a dict"),
    ("sd.registry.devices(['add'])", TypeError, "registry: an op is given by its name"),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS, ids=[c[0] for c in BAD_CALLS])
def test_bad_calls(call, error, message):
    x, n = sd.arange((2, 4), dtype=float), sd.asarray([2, 3, 4], sd.int32)
    for _ in range(2):  # the second time, plans are cached
        with pytest.raises(error, match=message):
            eval(call, {"sd": sd, "x": x, "n": n})
    assert (x.tolist(), n.tolist()) == ([[0, 1, 2, 3], [4, 5, 6, 7]], [2, 3, 4])


@pytest.mark.parametrize(
    "bad",
    [
        {"posinf": "a"},
        {"neginf": [1, 2]},
        {"out": sd.empty(2)},
        {"out": sd.zeros(3, requires_grad=True)},
    ],
)
def test_nan_to_num_in_place_writes_nothing_before_a_refusal(bad):
    x = sd.asarray([sd.nan, sd.inf, 1])
    with pytest.raises((TypeError, ValueError, RuntimeError)):
        sd.nan_to_num(x, copy=False, **bad)
    assert str(x.tolist()) == "[nan, inf, 1.0]"
    assert sd.nan_to_num(x, copy=False, nan=2, posinf=3) is x
    assert x.tolist() == [2, 3, 1]


def test_long_sequences_that_do_not_go_by_axis_are_taken():
    assert len(sd.split(sd.zeros(2000), range(1, 2000))) == 2000
    first, second = (sd.random.default_rng(np.arange(n)).random() for n in (2000, 2001))
    assert first != second


def test_read_only_memory():
    data, array = bytes(16), np.zeros(2)
    array.flags.writeable = False
    for x in (sd.frombuffer(data), sd.asarray(array), sd.asarray(array)[::-1]):
        with pytest.raises(ValueError, match="read-only"):
            x += 1
        assert not x.numpy().flags.writeable
    assert (data, array.tolist()) == (bytes(16), [0, 0])


def test_lists_that_hold_themselves_or_are_vast_are_refused_quickly():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="nested"):
        sd.asarray(endless)
    vast = 0
    for _ in range(7):
        vast = [vast] * 1000
    with pytest.raises(ValueError, match="too big"):
        sd.asarray(vast)


def test_a_buffer_cannot_be_resized_under_a_tensor():
    memory = bytearray(16)
    x = sd.frombuffer(memory)
    with pytest.raises(BufferError):
        memory.clear()
    del x
    memory.clear()


def test_wrong_arguments_raise_and_never_crash():
    """Every public function, on pairs of awkward values."""
    values = [None, -1, 3, 2.5, "a", (), (0, 1), [[1], 2], 2**70, sd.float32, sd.ones(())]
    values += [sd.ones((2, 3)), sd.ones((0, 2), "i1"), sd.ones(3, "?"), sd.ones(2, "int4")]
    values += [sd.ones((2, 2), device="meta"), sd.asarray([1, 0]), sd.ones(2, "c8").pad(1)]
    expected = (TypeError, ValueError, IndexError, OverflowError, MemoryError, ZeroDivisionError)
    settings = ("set_", "load", "save", "printoptions", "from_dlpack")
    surprises = {}
    for name in dir(sd):
        if name.startswith(("_", *settings)) or not callable(function := getattr(sd, name)):
            continue
        for args in itertools.chain(zip(values), itertools.product(values, repeat=2)):
            try:
                function(*args)
            except expected:
                pass
            except Exception as error:
                surprises.setdefault(name, (args, error))
    assert not surprises
