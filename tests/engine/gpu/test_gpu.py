"""device="cuda" through the estimators. `tests/engine` checks its arithmetic."""

import gc
import pickle
import subprocess
import sys
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
from engines import needs_torch, use_cpu_tensors, use_recorded_steps
from numpy.testing import assert_allclose, assert_array_equal
from oracle import UNITS
from scipy.sparse import csr_array
from sklearn.base import clone

from sklearn_exprbm import DBN, DBNClassifier, ExpRBM, RBMImputer, metrics, units

on_gpu = pytest.mark.usefixtures("gpu")


def rbm(n_components=16, **options):
    defaults = {"n_iter": 10, "device": "cuda", "random_state": 0}
    return ExpRBM(n_components, **defaults | options)


def test_without_torch_the_error_says_what_to_do(digits, monkeypatch):
    fitted = rbm(device="cpu").fit(digits).set_params(device="cuda")
    monkeypatch.setitem(sys.modules, "torch", None)
    for call in (rbm().fit, fitted.transform, fitted.gibbs):
        with pytest.raises(ImportError, match=r"needs torch.*device='cpu'"):
            call(digits[:1])


def test_the_extras_are_imported_only_on_use():
    code = (
        "import sys, sklearn_exprbm as s; s.ExpRBM(2, n_iter=1).fit([[1.0], [3.0]]); "
        "assert not {'torch', 'dask', 'matplotlib'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@needs_torch
def test_without_the_card_the_error_says_so(digits):
    with pytest.raises(RuntimeError, match=r"'cuda:99' cannot be used.*device='cpu'"):
        rbm(device="cuda:99").fit(digits)


@needs_torch
@on_gpu
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"algorithm": "pcd"},
        {"algorithm": "fpcd", "hidden_units": "bernoulli"},
        {"batch_size": None, "n_iter": 40},
        {"visible_units": "poisson"},
        {"visible_units": "multinomial"},
        {"n_iter_no_change": 3, "solver": "sgd", "n_iter": 40},
    ],
    ids=str,
)
def test_it_learns_as_well_as_the_cpu(digits, options):
    # The linear start would leave nothing to learn.
    options = options | {"init": "uniform"}
    X = csr_array(digits) if "visible_units" in options else digits
    gpu, cpu = (rbm(**options, device=device).fit(X) for device in ("cuda", "cpu"))
    assert gpu.score(X) == pytest.approx(cpu.score(X), rel=0.03)
    assert gpu.loss_curve_[-1] < 0.95 * gpu.loss_curve_[0]
    assert not np.array_equal(gpu.components_, cpu.components_)


@needs_torch
@on_gpu
@pytest.mark.parametrize(
    ("layers", "n_greedy", "n_tuned"), [([16, 16], 11, 0), ([16, 8], 10, 335)]
)
def test_the_model_is_plain_and_runs_on_a_cpu(digits, layers, n_greedy, n_tuned):
    dbn = DBN(layers, rbm=rbm(), random_state=0).fit(digits)
    H, saved = dbn.transform(digits), pickle.dumps(dbn)
    assert b"torch" not in saved
    assert H.dtype == np.float64
    moved = pickle.loads(saved).set_params(rbm__device="cpu")
    assert [layer.device for layer in moved.rbms_] == ["cpu", "cpu"]
    assert_allclose(moved.transform(digits), H, atol=1e-4)
    assert moved.partial_fit(digits).rbms_[0].n_iter_ == n_greedy
    assert len(moved.loss_curve_) == n_tuned


@needs_torch
@on_gpu
def test_samples_of_a_mixed_frame_with_missing_values(iris):
    frame = pd.DataFrame(iris).assign(kind=np.repeat(list("abc"), 50))
    frame.columns = frame.columns.astype(str)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)
    model = rbm(n_iter=300).fit(frame)
    rows = model.sample(400, burn_in=200)
    assert_allclose(rows.iloc[:, :4].std(), frame.iloc[:, :4].std(), rtol=0.25)
    short = model.sample(50, given={"kind": "a"}, burn_in=100, thinning=3)
    assert short["2"].mean() < 2.5
    assert model.gibbs(frame, 3).notna().all(axis=None)


@needs_torch
@on_gpu
def test_rows_move_once_if_they_fit_and_it_changes_nothing(digits, monkeypatch):
    from sklearn_exprbm._engine.gpu import TorchTrainingEngine, cuda

    kinds, train = [], TorchTrainingEngine.train
    monkeypatch.setattr(
        TorchTrainingEngine, "train", lambda *a: (kinds.append(type(a[1])), train(*a))
    )
    kept = rbm().fit(digits)
    assert np.ndarray not in kinds
    monkeypatch.setattr(cuda, "free_bytes", lambda device: 1000)
    assert_allclose(rbm().fit(digits).components_, kept.components_, atol=1e-6)
    assert kinds[-1] is np.ndarray


@needs_torch
@pytest.mark.parametrize(
    "options",
    [
        {"hidden_units": [(unit, 2) for unit in UNITS], "n_components": 2 * len(UNITS)},
        {"algorithm": "fpcd", "n_gibbs_steps": 2, "gradient_clip": 1, "alpha": 0.01},
        {"solver": "sgd", "sparsity_target": 0.1, "sample_fractions": True},
    ],
    ids=["units", "fpcd", "sgd"],
)
def test_steps_can_be_replayed_as_graphs(digits, monkeypatch, options):
    """A step that kept state in Python, or read from the card, would differ or fail."""
    X = np.c_[digits[:95, 18:22], digits[:95, 26:28] / 16, np.arange(95) % 3]
    X[::7, 0] = np.nan
    visible = [("bernoulli", [4, 5]), ("categorical", [6]), ("multinomial", [2, 3])]
    model = rbm(visible_units=visible, batch_size=20, n_iter=3, **options)

    def outputs():
        fitted = clone(model).fit(X)
        rows = fitted.sample(5, n_chains=5, burn_in=25, fast_rate=0.01)
        return (
            fitted.components_,
            rows,
            fitted.sample(given=X[:1], method="gibbs", burn_in=3),
        )

    use_cpu_tensors(monkeypatch)
    eager = outputs()
    use_recorded_steps(monkeypatch)
    for replayed, expected in zip(outputs(), eager, strict=True):
        assert_array_equal(replayed, expected)


@needs_torch
@on_gpu
@pytest.mark.parametrize("unit", ["relu", "poisson"])
def test_divergence_is_the_usual_error(digits, unit):
    with pytest.raises(ValueError, match="Training diverged in epoch"):
        rbm(hidden_units=unit, solver="sgd", learning_rate=1e6).fit(digits)


@needs_torch
@on_gpu
@pytest.mark.parametrize(
    "call",
    [
        lambda X: rbm(algorithm="pt").fit(X),
        lambda X: rbm(visible_units="ordinal").fit(X),
        lambda X: rbm(hidden_units=units.from_function(np.tanh)).fit(X),
        lambda X: rbm().fit(X).sample(method="exact"),
        lambda X: metrics.log_likelihood(rbm().fit(X), X),
        lambda X: DBN([4, 4], rbm=rbm(), n_fine_tune_iter=1).fit(X),
    ],
)
def test_what_the_engine_lacks_is_an_error(bits, call):
    with pytest.raises(ValueError, match=r"cannot run.*Set device='cpu'"):
        call(bits[:100])


@needs_torch
@on_gpu
def test_missing_cells_are_filled_as_on_the_cpu(bits):
    X = np.where(np.eye(100, 64), np.nan, bits[:100])
    imputer = RBMImputer(rbm()).fit(X)
    filled = imputer.transform(X)
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(
        filled, imputer.rbm_.set_params(device="cpu").impute(X)
    )


@needs_torch
def test_a_classifier_needs_the_gpu_for_pre_training_alone(digits, monkeypatch):
    use_cpu_tensors(monkeypatch)
    y = digits[:, 20] > 7
    net = DBNClassifier(DBN([8], rbm=rbm()), random_state=0).fit(digits, y)
    monkeypatch.setitem(sys.modules, "torch", None)
    X = np.where(np.arange(64) == 5, np.nan, digits)
    assert net.score(X, y) > 0.8


@needs_torch
def test_a_callers_autocast_changes_nothing(digits, monkeypatch):
    import torch

    use_cpu_tensors(monkeypatch)
    expected = rbm().fit_transform(digits)
    with torch.autocast("cpu", torch.bfloat16):
        assert_array_equal(rbm().fit_transform(digits), expected)


@needs_torch
@pytest.mark.parametrize(("version", "n_registered"), [("2.13.0", 2), ("2.14.0", 0)])
def test_captures_share_a_stream_and_collect_no_garbage(
    monkeypatch, version, n_registered
):
    import torch

    from sklearn_exprbm._engine.gpu import cuda

    card, collects = MagicMock(), []
    monkeypatch.setattr(torch, "cuda", card)
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))
    graphs = cuda.Graphs(torch.Generator())
    for size in (1, 1, 2, 2):
        graphs.run(lambda size: collects.append(gc.isenabled()), size)
    assert collects == [True, True, False] * 2  # a plain step, a warm-up, the capture
    assert gc.isenabled()
    assert card.Stream.call_count == 1
    assert card.CUDAGraph().register_generator_state.call_count == n_registered
