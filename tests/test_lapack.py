"""The private copy of OpenBLAS: its loading, its threads, and its neighbours in the process."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import strida as sd
from strida._core.cache import replace_kernels
from strida.linalg import _lapack
from support.machine import run_python, using_threads

on_linux = pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="reads /proc")


@on_linux
@pytest.mark.unsanitized(by="thread", reason="it counts threads, and the sanitizer starts one too")
def test_it_loads_privately_on_first_use_and_follows_the_thread_count():
    run_python(
        """
        import ctypes, os, time, strida as sd

        def is_loaded():
            return "libstrida_lapack" in open("/proc/self/maps").read()

        def threads():
            return len(os.listdir("/proc/self/task"))

        sd.set_num_threads(1)
        a = sd.randn((150, 150), seed=0).astype("c16")  # which all goes through LAPACK
        sd.linalg.norm(a), sd.linalg.svd(a.to_device("meta"))
        assert not is_loaded()
        sd.linalg.qr(a)
        assert is_loaded() and threads() == 1
        process = ctypes.CDLL(None)
        assert not hasattr(process, "scipy_dgetrf_")
        process.getenv.restype = ctypes.c_char_p
        assert process.getenv(b"OPENBLAS_NUM_THREADS") == b"7"
        assert process.getenv(b"OPENBLAS_THREAD_TIMEOUT") is None
        sd.set_num_threads(3)
        sd.linalg.qr(a)
        assert threads() == 3
        """,
        OPENBLAS_NUM_THREADS="7",
    )


@pytest.mark.parametrize("ours_first", [True, False])
def test_numpy_and_scipy_keep_their_own_copies(ours_first):
    run_python(
        f"""
        import strida as sd

        sd.set_num_threads(3)
        a = sd.randn((150, 150), seed=0)
        if {ours_first}:
            sd.linalg.svdvals(a)
        import numpy, scipy.linalg, threadpoolctl

        before = threadpoolctl.threadpool_info()
        values = numpy.asarray(sd.linalg.svdvals(a))
        for other in (numpy.linalg, scipy.linalg):
            numpy.testing.assert_allclose(values, other.svdvals(numpy.asarray(a)), 1e-9)
        assert threadpoolctl.threadpool_info() == before
        counts = {{pool["num_threads"] for pool in before}}
        assert counts <= {{min(2, {sd.get_num_threads()}), 2}}
        """,
        OPENBLAS_NUM_THREADS="2",
    )


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.unsanitized(by="thread", reason="a forked child cannot start threads there")
def test_fork_while_another_thread_factors(dtype):
    run_python(
        f"""
        import os, threading, strida as sd

        sd.set_num_threads(2)
        a, stop = sd.randn((160, 160), seed=0).astype("{dtype}"), threading.Event()

        def is_right(a):
            q, r = sd.linalg.qr(a)
            return sd.allclose(q @ r, a)

        def work():
            while not stop.is_set():
                sd.linalg.qr(a)

        assert is_right(a)
        thread = threading.Thread(target=work)
        thread.start()
        try:
            for _ in range(4):
                if not (child := os.fork()):
                    os._exit(not (is_right(a) and is_right(a.reshape(-1, 8, 8))))
                assert os.waitpid(child, 0)[1] == 0 and is_right(a)
        finally:
            stop.set()
        """,
        timeout=120,
    )


def test_concurrent_callers_get_their_own_results_and_errors():
    def work(number):
        a = sd.randn((330, 330) if number % 8 == 0 else (60, 16, 16), seed=number)
        a = a.astype("c16") if number % 3 else a
        for _ in range(3):
            assert np.abs(np.asarray(a @ sd.linalg.solve(a, a) - a)).max() < 1e-9
        if a.ndim == 3:
            a[number] = 0
            with pytest.raises(sd.linalg.LinAlgError, match=f"index {number} "):
                sd.linalg.inv(a)

    with using_threads(2), ThreadPoolExecutor(40) as pool:
        list(pool.map(work, range(40)))


def test_without_the_library_only_factorizations_raise(monkeypatch, tmp_path):
    monkeypatch.setattr(_lapack, "LIBRARY", str(tmp_path / "missing.so"))
    replace_kernels()
    a = sd.eye(2)
    with pytest.raises(RuntimeError, match=r"solve: .* without LAPACK.* scipy-openblas32"):
        sd.linalg.solve(a, a)
    assert sd.linalg.norm(a, 1) == sd.linalg.vector_norm(sd.linalg.matrix_power(a, 3)[0]) == 1


def test_the_licence_comes_with_the_library():
    with open(os.path.join(os.path.dirname(_lapack.LIBRARY), "LICENSE.txt"), "rb") as licence:
        assert b"OpenBLAS" in licence.read()


def test_scikit_learn_gives_numpys_results_on_tensors():
    run_python(
        """
        import numpy as np, sklearn, strida as sd
        from sklearn.decomposition import PCA
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
        from sklearn.linear_model import Ridge

        rng = np.random.default_rng(0)
        labels = np.arange(90) % 3
        x = rng.normal(size=(90, 6)) * np.arange(1, 7) + labels[:, None] * rng.normal(size=6)
        for model, y, method in [
            (PCA(3, svd_solver="full"), labels, "transform"),
            (PCA(3, svd_solver="covariance_eigh"), labels, "score_samples"),
            (Ridge(solver="svd"), x @ rng.normal(size=6), "predict"),
            (LinearDiscriminantAnalysis(), labels, "predict_proba"),
        ]:
            expected = getattr(sklearn.clone(model).fit(x, y), method)(x)
            with sklearn.config_context(array_api_dispatch=True):
                found = getattr(model.fit(sd.array(x), sd.array(y)), method)(sd.array(x))
            assert isinstance(found, sd.Tensor), model
            np.testing.assert_allclose(np.asarray(found), expected, 1e-8, 1e-10)
        """,
        SCIPY_ARRAY_API="1",
    )
