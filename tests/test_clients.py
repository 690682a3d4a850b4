"""Libraries that take tensors, through the Array API standard or as arrays."""

import io

import einops.array_api
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

import strida as sd
from support.arrays import assert_matches
from support.machine import run_python

# SciPy reads SCIPY_ARRAY_API as it is imported, and scikit-learn insists on it.
ARRAY_API_CLIENTS = """
    import pickle, warnings
    import numpy as np, sklearn, strida as sd
    from scipy import special, stats
    from sklearn import linear_model, naive_bayes, preprocessing

    def fitted(estimator, *methods):
        def run(x, y):
            model = pickle.loads(pickle.dumps(sklearn.clone(estimator).fit(x, y)))
            return [getattr(model, method)(x) for method in methods]
        return run

    scaling, guessing = ("transform", "inverse_transform"), ("predict", "predict_proba")
    binary = fitted(linear_model.LogisticRegression(), *guessing)
    cases = {
        "StandardScaler": fitted(preprocessing.StandardScaler(), *scaling),
        "MinMaxScaler": fitted(preprocessing.MinMaxScaler(), *scaling),
        "MaxAbsScaler": fitted(preprocessing.MaxAbsScaler(), *scaling),
        "Normalizer": fitted(preprocessing.Normalizer(), "transform"),
        "GaussianNB": fitted(naive_bayes.GaussianNB(), *guessing),
        "LogisticRegression": binary,
        "binary LogisticRegression": lambda x, y: binary(x, y % 2),
        "zscore": lambda x, y: [stats.zscore(x), stats.zscore(x, axis=None, ddof=1)],
        "logsumexp": lambda x, y: [
            special.logsumexp(x),
            *special.logsumexp(x, axis=1, b=x, keepdims=True, return_sign=True),
        ],
    }
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=60)
    points = rng.normal(size=(60, 4)) + labels[:, None] * [1, -1, 0.5, 0]
    warnings.simplefilter("error")
    for name, case in cases.items():
        for dtype, tolerance in (("f8", 1e-9), ("f4", 2e-3 if "Logistic" in name else 2e-5)):
            expected = case(points.astype(dtype), labels)
            with sklearn.config_context(array_api_dispatch=True):
                actual = case(sd.array(points, dtype), sd.array(labels))
            for ours, theirs in zip(actual, expected, strict=True):
                assert type(ours) is sd.Tensor and ours.dtype == theirs.dtype, (name, ours)
                np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=name)
"""


def test_scikit_learn_and_scipy_give_numpys_results_as_tensors():
    run_python(ARRAY_API_CLIENTS, SCIPY_ARRAY_API="1")


@pytest.mark.parametrize(
    "call",
    [
        lambda x: einops.array_api.rearrange(x, "b c (h w) -> (b w) h c", h=2),
        lambda x: einops.array_api.rearrange([x, x], "n b c w -> b (n c) w"),
        lambda x: einops.array_api.reduce(x, "b c (w 2) -> c w", "max"),
        lambda x: einops.array_api.reduce(x, "b ... -> b 1", "mean"),
        lambda x: einops.array_api.repeat(x, "b c w -> b (c 2) w n", n=3),
        lambda x: einops.array_api.pack([x, x[:, 0]], "b * w")[0],
        lambda x: einops.array_api.unpack(x, [[2], []], "b * w")[1],
    ],
)
def test_einops(call):
    values = np.arange(24.0).reshape(2, 3, 4)
    result = call(sd.array(values, requires_grad=True))
    assert result.requires_grad
    assert_matches(result.detach(), call(values))


def test_matplotlib_draws_the_same_picture(numpy_dispatch):
    def picture(wrap):
        x, grid = wrap(np.linspace(0, 3, 20)), wrap(np.arange(12.0).reshape(3, 4))
        figure = Figure(figsize=(4, 3), dpi=40)
        axes = figure.subplots(2, 3).ravel()
        axes[0].plot(x, np.sin(x), x, x[::-1])
        axes[0].axhline(x.mean())
        axes[0].set_xlim(x.min(), x.max())
        axes[1].scatter(x, x * x, c=x, s=x + 1)
        axes[1].errorbar(x, x, x / 4)
        axes[2].imshow(grid.T, vmax=grid.max() / 2)
        axes[3].hist(x, bins=x[::4])
        axes[4].contourf(grid)
        axes[5].bar(x[:3], grid[:, 0])
        axes[5].fill_between(x, x, 2 * x, where=x > 1)
        figure.savefig(file := io.BytesIO(), format="rgba")
        return file.getvalue()

    assert picture(sd.asarray) == picture(np.asarray)


def test_pandas_both_ways():
    values = np.arange(6.0).reshape(3, 2)
    x = sd.asarray(values)
    frame = pd.DataFrame(x, columns=["a", "b"])
    pd.testing.assert_frame_equal(frame, pd.DataFrame(values, columns=["a", "b"]))
    pd.testing.assert_series_equal(pd.Series(x[:, 1], name="b"), frame["b"])
    pd.testing.assert_frame_equal(pd.DataFrame({"a": x[:, 0], "b": x[:, 1]}), frame)
    pd.testing.assert_series_equal(frame["a"] + x[:, 1], frame["a"] + values[:, 1])
    pd.testing.assert_series_equal(frame["a"] > x.mean(), frame["a"] > values.mean())
    pd.testing.assert_frame_equal(frame.assign(c=x[:, 0]), frame.assign(c=values[:, 0]))
    assert_matches(sd.asarray(frame), values)
    assert_matches(sd.asarray(frame["b"]), values[:, 1])


@pytest.mark.parametrize(
    ("dtype", "shape"), [("u1", (4, 5)), ("u1", (4, 5, 3)), ("u1", (4, 5, 4)), ("f4", (4, 5))]
)
def test_pillow_both_ways(dtype, shape):
    values = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    x = sd.asarray(values)
    for view, expected in [(x, values), (x.swapaxes(0, 1)[::-1], values.swapaxes(0, 1)[::-1])]:
        image = Image.fromarray(view)
        assert image == Image.fromarray(expected)
        assert_matches(sd.asarray(image), expected)
