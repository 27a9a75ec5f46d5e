import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from sklearn_exprbm import (
    DBN,
    DBNClassifier,
    DBNRegressor,
    ExpRBM,
    PatchRBM,
    RBMImputer,
    TabularRBM,
)

ESTIMATORS = [
    ExpRBM(5, n_iter=3),
    TabularRBM(5, n_iter=3),
    DBN([5, 5], rbm=ExpRBM(n_iter=3)),
    DBN([5, 3], rbm=ExpRBM(n_iter=3), fine_tuning="autoencoder", n_fine_tune_iter=2),
    RBMImputer(ExpRBM(5, n_iter=3, random_state=0)),
    PatchRBM(ExpRBM(5, n_iter=3), patch_size=2),
]
SUPERVISED = [
    kind(DBN([20], rbm=ExpRBM(n_iter=3)), n_iter=20, learning_rate=0.05)
    for kind in (DBNClassifier, DBNRegressor)
]
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning"  # the checks' data is mostly noise
)
REASON = "A weighted row and a repeated one meet different random numbers."
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": REASON,
    "check_sample_weight_equivalence_on_sparse_data": REASON,
}


@pytest.mark.filterwarnings("ignore:visible_units='auto' has to choose")
@pytest.mark.filterwarnings("ignore:Most values of the columns")  # after a few rows
@estimator_checks.parametrize_with_checks(
    ESTIMATORS + SUPERVISED,
    expected_failed_checks=lambda e: (
        {} if isinstance(e, RBMImputer | PatchRBM) else EXPECTED_FAILURES
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "estimator", ESTIMATORS + SUPERVISED, ids=lambda e: type(e).__name__
)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_feature_name_checks(estimator, check):
    check(type(estimator).__name__, estimator)


def test_names(iris):
    frame = pd.DataFrame(iris, columns=list("abcd"), index=np.arange(150) + 7)
    rbm = ExpRBM(2, n_iter=2).set_output(transform="pandas").fit(frame)
    assert list(rbm.transform(frame).columns) == ["exprbm0", "exprbm1"]
    assert list(rbm.visible_names_) == list("abcd")
    assert list(rbm.fit(iris).visible_names_) == ["x0", "x1", "x2", "x3"]


def test_features_beat_raw_pixels():
    X, y = load_digits(return_X_y=True)
    raw = make_pipeline(StandardScaler(), RidgeClassifier())
    learned = make_pipeline(ExpRBM(random_state=0), StandardScaler(), RidgeClassifier())
    raw_score, score = (
        pipeline.fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for pipeline in (raw, learned)
    )
    assert score > raw_score + 0.03


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_grid_search_needs_no_scoring_and_is_the_same_in_parallel(digits):
    # The linear start is good even at the lowest rate, which would leave no order.
    rbm = ExpRBM(16, n_iter=10, init="uniform", random_state=0)
    grid = {"learning_rate": [1e-6, 1e3, 1e-2]}
    serial, parallel = (
        GridSearchCV(rbm, grid, cv=2, n_jobs=n).fit(digits).cv_results_ for n in (1, 2)
    )
    assert list(serial["rank_test_score"]) == [2, 3, 1]
    np.testing.assert_allclose(serial["mean_test_score"], parallel["mean_test_score"])
