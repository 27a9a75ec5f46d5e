"""Saving, threads, forks and Ctrl-C."""

import _thread
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from ctypes.util import find_library

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import sklearn_exprbm
from sklearn_exprbm import DBN, ExpRBM, metrics
from sklearn_exprbm._engine.cpu import memory, runtime
from sklearn_exprbm._engine.cpu.engine import CompiledTrainingEngine
from sklearn_exprbm._engine.cpu.runtime import count_threads, kernels


@pytest.mark.parametrize("algorithm", ["pcd", "fpcd", "pt"])
@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_a_saved_model_continues_exactly(digits, tmp_path, mmap_mode, algorithm):
    rbm = ExpRBM(8, hidden_units="bernoulli", algorithm=algorithm, random_state=0)
    rbm.partial_fit(digits[:300])
    rbm.sample(burn_in=1)
    joblib.dump(rbm, tmp_path / "rbm.joblib")
    loaded = joblib.load(tmp_path / "rbm.joblib", mmap_mode=mmap_mode)
    assert_array_equal(loaded.sample(burn_in=1), rbm.sample(burn_in=1))
    for model in (rbm, loaded):
        model.partial_fit(digits[300:])
    assert_array_equal(loaded.components_, rbm.components_)


def test_saved_state_is_plain_data(digits):
    rbm = ExpRBM(4, algorithm="pcd", n_iter=1).fit(digits)
    assert b"sklearn_exprbm" not in pickle.dumps(rbm.__getstate__())


@pytest.mark.parametrize("estimator", [ExpRBM, DBN])
def test_a_newer_format_is_refused(estimator, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn_exprbm._persistence.saving.FORMAT", 99)
        saved = pickle.dumps(estimator())
    with pytest.raises(ValueError, match=r"format 99.*up to 4"):
        pickle.loads(saved)


@pytest.mark.usefixtures("instruction_set")
def test_python_threads_share_a_model(digits):
    X = digits.astype(np.float32)
    rbm = ExpRBM(70, n_iter=1, n_threads=2, random_state=0).fit(X)
    limits = [pool["num_threads"] for pool in threadpool_info()]

    def work(seed):
        refitted = clone(rbm).fit(X).components_
        return refitted, rbm.transform(X), rbm.sample(9, burn_in=9, random_state=seed)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(8)))
    for seed, result in enumerate(results):
        for got, expected in zip(result, work(seed), strict=True):
            assert_array_equal(got, expected)
    assert [pool["num_threads"] for pool in threadpool_info()] == limits


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"
)
def test_fork_after_a_fit(digits):
    rbm = ExpRBM(70, n_iter=1, n_threads=2, random_state=0).fit(digits)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        child = pool.apply_async(clone(rbm).fit, [digits]).get(timeout=60)
    assert_array_equal(child.components_, rbm.components_)


FORK_AND_THEN_IMPORT = """
import ctypes, os, signal
task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
ctypes.CDLL("libgomp.so.1").GOMP_parallel(task, None, 2, 0)  # as another library would
if not os.fork():
    signal.alarm(60)
    import numpy as np
    from sklearn_exprbm import ExpRBM
    ExpRBM(70, n_iter=1, n_threads=2).fit(np.eye(100))
    os._exit(0)
assert os.wait()[1] == 0
"""


@pytest.mark.skipif(
    sys.platform != "linux" or not find_library("gomp"), reason="needs GCC's OpenMP"
)
def test_a_fork_before_the_import_does_not_hang():
    subprocess.run([sys.executable, "-c", FORK_AND_THEN_IMPORT], check=True)


def test_a_missing_extra_is_a_missing_attribute(monkeypatch):
    monkeypatch.delitem(vars(sklearn_exprbm), "dask", raising=False)
    monkeypatch.delitem(sys.modules, "sklearn_exprbm.dask", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(AttributeError, match="'dask' extra"):
        _ = sklearn_exprbm.dask


@pytest.mark.skipif(not kernels().OPENMP, reason="needs OpenMP")
def test_default_threads_follow_the_openmp_limit(monkeypatch):
    monkeypatch.setattr(runtime, "_count_cpus", lambda: 2)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with threadpool_limits(8, user_api="openmp"):
        assert (count_threads(None), count_threads(5)) == (2, 5)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    for n in (1, 3):
        with threadpool_limits(n, user_api="openmp"):
            assert count_threads(None) == n
            assert count_threads(None, work=100) == 1
            assert count_threads(2, work=100) == 2


def test_an_interrupted_fit_keeps_its_last_update(bits, monkeypatch):
    rbm = ExpRBM(4, n_iter=9, learning_rate_schedule="constant", random_state=0)
    expected = clone(rbm).set_params(n_iter=2).fit(bits)
    train, calls = CompiledTrainingEngine.train, []

    def train_until_interrupted(*arguments):
        if len(calls) == 2:
            raise KeyboardInterrupt
        calls.append(train(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(CompiledTrainingEngine, "train", train_until_interrupted)
        with pytest.raises(KeyboardInterrupt):
            rbm.fit(bits)
    assert_array_equal(rbm.components_, expected.components_)
    assert rbm.set_params(warm_start=True).fit(bits).n_iter_ == 11


@pytest.mark.parametrize(
    "endless",
    [
        lambda rbm, X: rbm.set_params(n_iter=10**9).fit(X),
        lambda rbm, X: rbm.sample(burn_in=10**12),
        lambda rbm, X: rbm.sample(method="tempering", burn_in=10**12),
        lambda rbm, X: metrics.log_partition(rbm, method="ais", n_steps=10**7),
        lambda rbm, X: rbm.set_params(algorithm="pt", n_iter=10**9).fit(X),
        lambda rbm, X: rbm.gibbs(X, 10**12),
    ],
)
def test_ctrl_c_stops_endless_work(bits, endless, request):
    # A job in the background starts with the signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    rbm = ExpRBM(4, n_iter=1).fit(bits)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        endless(rbm, bits)
    assert np.isfinite(rbm.score(bits))


def test_show_versions(capsys, instruction_set):
    sklearn_exprbm.show_versions()
    report = dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines())
    assert report["instruction set"].startswith(instruction_set)
    assert report["OpenMP"].startswith("yes" if kernels().OPENMP else "no")
    assert int(report["threads"]) == count_threads(None)
    assert report["BLAS"]


def test_an_instruction_set_that_cannot_run_is_refused(monkeypatch, iris):
    monkeypatch.setenv("SKLEARN_EXPRBM_ISA", "avx1024")
    with pytest.raises(ValueError, match=r"avx1024 cannot run.*baseline"):
        ExpRBM().fit(iris)


def test_copies_of_an_unseeded_model_draw_different_samples(iris):
    saved = pickle.dumps(ExpRBM(4, n_iter=2).fit(iris))
    one, other = (pickle.loads(saved).sample(5, burn_in=5) for _ in range(2))
    assert not np.array_equal(one, other)


@pytest.mark.skipif(
    sys.platform != "linux" or runtime.count_threads(2) < 2 or joblib.cpu_count() < 2,
    reason="needs two cores and GCC's OpenMP",
)
def test_bound_threads_have_every_core():
    code = (
        "import ctypes; from sklearn_exprbm._engine.cpu import memory, runtime as r;"
        "threads = r.count_threads(None);"
        "print(threads, ctypes.CDLL(r.kernels().__file__).omp_get_num_places())"
    )
    env = {k: x for k, x in os.environ.items() if k != "OMP_NUM_THREADS"}
    env["OMP_PROC_BIND"] = "true"
    out = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert min(map(int, out.split())) > 1


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="needs the size of the memory")
@pytest.mark.parametrize(("limit", "fits"), [("10000000", False), ("max", True)])
def test_a_container_limits_the_memory(limit, fits, tmp_path, monkeypatch, iris):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    monkeypatch.setattr(memory, "_memory_limit", memory._memory_limit.__wrapped__)
    with nullcontext() if fits else pytest.raises(MemoryError, match=r"0\.0 GB"):
        ExpRBM(10_000, n_iter=1).fit(iris)
