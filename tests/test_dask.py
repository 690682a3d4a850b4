"""`dask.array` with tensors as chunks, on worker processes."""

import os

import dask.array as da
import numpy as np
import pytest
from dask.base import tokenize
from dask.sizeof import sizeof
from distributed import Client, LocalCluster, futures_of

import strida as sd
from support.arrays import assert_matches, bfloat16

pytestmark = pytest.mark.usefixtures("numpy_dispatch")

A = np.random.default_rng(0).uniform(-2, 2, (6, 8))

da.register_chunk_type(sd.Tensor)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        local_directory=tmp_path_factory.mktemp("dask"),
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def chunked(array):
    return da.from_array(sd.asarray(array), chunks=(4, 5), asarray=False)


def assert_computes(client, lazy, expected):
    """Dask falls back to NumPy in silence, so this looks at each chunk where it was made."""
    assert type(lazy._meta) is sd.Tensor
    assert lazy.dtype == expected.dtype
    held = client.persist(lazy)
    kinds = client.map(lambda chunk: (type(chunk), os.getpid()), futures_of(held), pure=False)
    for kind, process in client.gather(kinds):
        assert kind is sd.Tensor and process != os.getpid()
    assert_matches(client.compute(held).result(), expected, ulp=16, scale=1)


CASES = {
    "elementwise": lambda x: np.exp(-x * x) + 2 * np.sin(x) / (1 + abs(x[0])),
    "with an array": lambda x: A[0] - x * A,
    "with a tensor": lambda x: x + (A if isinstance(x, np.ndarray) else sd.asarray(A)),
    "where": lambda x: np.where(x > 0, x, 0).astype("f4").clip(0, 1),
    "sum": lambda x: x.sum(),
    "sum along an axis": lambda x: x.sum(axis=0),
    "mean": lambda x: x.mean(axis=1, keepdims=True),
    "mean of all": lambda x: x.mean(),
    "std": lambda x: x.std(axis=0, ddof=1),
    "var": lambda x: x.var(),
    "extremes": lambda x: x.max(axis=0) - x.min(),
    "argmax": lambda x: x.argmax(axis=1),
    "argmin of all": lambda x: x.argmin(),
    "prod": lambda x: x.prod(axis=0),
    "any": lambda x: (x > 1.5).any(axis=0),
    "nanmean": lambda x: np.nanmean(np.where(x > 1.5, np.nan, x), axis=0),
    "cumsum": lambda x: x.cumsum(axis=1),
    "matmul": lambda x: x @ x.T,
    "tensordot": lambda x: np.tensordot(x, x, (0, 0)),
    "einsum": lambda x: np.einsum("ij,kj->ik", x, x),
    "concatenate": lambda x: np.concatenate([x, 2 * x], axis=1),
    "stack": lambda x: np.stack([x, -x]),
    "slices": lambda x: x[::-2, 1:7],
    "take": lambda x: x[[5, 0, 1]],
    "reshape": lambda x: x.reshape(3, 2, 8),
}


@pytest.mark.parametrize("case", CASES)
def test_the_chunks_stay_tensors(case, client):
    assert_computes(client, CASES[case](chunked(A)), CASES[case](A))


@pytest.mark.parametrize("method", ["tasks", "p2p"])
def test_rechunk(method, client):
    with client.as_current():
        assert_computes(client, (chunked(A) + 1).rechunk((2, 8), method=method), A + 1)


@pytest.mark.parametrize(
    ("boundary", "mode"), [("reflect", "symmetric"), ("periodic", "wrap"), (0, "constant")]
)
def test_map_overlap(boundary, mode, client):
    def spread(block):
        assert type(block) is sd.Tensor
        return sd.roll(block, 1, 0) + sd.roll(block, -1, 1)

    padded = np.pad(A, 1, mode)
    lazy = chunked(A).map_overlap(spread, depth=1, boundary=boundary)
    assert_computes(client, lazy, padded[:-2, 1:-1] + padded[1:-1, 2:])


@pytest.mark.parametrize("dtype", ["i2", "f4", "c8", bfloat16], ids=str)
def test_other_dtypes(dtype, client):
    values = np.round(A * 2).astype(dtype)
    assert_computes(client, (chunked(values) + chunked(values)).rechunk(3), values + values)


def test_chunks_are_told_apart_and_weighed():
    x = sd.arange(1000.0)
    assert tokenize(x) == tokenize(x.copy()) != tokenize(x[::-1])
    assert 8000 < sizeof(x) < 8200
