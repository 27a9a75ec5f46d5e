"""Metadata routing."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline

from sklearn_exprbm import DBN, DBNClassifier, DBNRegressor, ExpRBM, RBMImputer, metrics

RBM = ExpRBM(4, n_iter=3, random_state=0)
NET = DBN([4, 3], rbm=RBM, n_fine_tune_iter=2, random_state=0)
WEIGHTS, Y = np.arange(150) % 3, np.arange(150) // 50
SPLIT = [(np.arange(0, 150, 2), np.arange(1, 150, 2))]


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize(
    "estimator",
    [
        RBM,
        NET,
        RBMImputer(RBM),
        *(
            kind(NET, n_iter=2, random_state=0)
            for kind in (DBNClassifier, DBNRegressor)
        ),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_pipeline_routes_weights_under_an_alias(iris, estimator):
    X = np.where(np.eye(150, 4), np.nan, iris)
    method = "predict" if hasattr(estimator, "predict") else "transform"
    with pytest.raises(UnsetMetadataPassedError):
        make_pipeline(clone(estimator)).fit(X, Y, sample_weight=WEIGHTS)
    asking = clone(estimator).set_fit_request(sample_weight="importance")
    routed = clone(make_pipeline(asking)).fit(X, Y, importance=WEIGHTS)
    direct = clone(estimator).fit(X, Y, sample_weight=WEIGHTS)
    assert_array_equal(getattr(routed, method)(X), getattr(direct, method)(X))


def weighted_score(iris):
    ((train, test),) = SPLIT
    rbm = clone(RBM).fit(iris[train], sample_weight=WEIGHTS[train])
    return rbm.score(iris[test], sample_weight=WEIGHTS[test])


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("own_scorer", [False, True])
def test_a_search_routes_weights_to_the_score(iris, own_scorer):
    rbm = (
        clone(RBM)
        .set_fit_request(sample_weight=True)
        .set_score_request(sample_weight=True)
    )
    scoring = (
        metrics.scorer().set_score_request(sample_weight=True) if own_scorer else None
    )
    search = GridSearchCV(rbm, {"alpha": [0.0]}, scoring=scoring, cv=SPLIT)
    assert search.fit(iris, sample_weight=WEIGHTS).best_score_ == weighted_score(iris)


@pytest.mark.usefixtures("routing")
def test_a_scorer_must_say_whether_it_wants_weights(iris):
    rbm = clone(RBM).set_fit_request(sample_weight=True)
    options = {"cv": SPLIT, "params": {"sample_weight": WEIGHTS}}
    with pytest.raises(UnsetMetadataPassedError):
        cross_validate(rbm, iris, scoring=metrics.scorer(), **options)
    scoring = {
        str(w): metrics.scorer().set_score_request(sample_weight=w)
        for w in (True, False)
    }
    scores = cross_validate(rbm, iris, scoring=scoring, **options)
    assert scores["test_True"] == weighted_score(iris) != scores["test_False"]


@pytest.mark.usefixtures("routing")
def test_the_total_is_metadata_and_the_hidden_values_are_not(digits):
    rbm = clone(RBM).set_params(visible_units="multinomial")
    with pytest.raises(TypeError, match="'H'"):
        rbm.set_inverse_transform_request(H=True)
    pipeline = make_pipeline(rbm.set_inverse_transform_request(total=True)).fit(digits)
    rows = pipeline.inverse_transform(pipeline.transform(digits[:2]), total=7)
    assert_allclose(rows.sum(axis=1), 7)


def test_a_request_needs_routing():
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        metrics.scorer().set_score_request(sample_weight=True)


def test_several_scorers_take_weights_without_routing(iris):
    search = GridSearchCV(
        RBM, {}, scoring={"a": metrics.scorer()}, refit=False, cv=SPLIT
    )
    scores = search.fit(iris, sample_weight=WEIGHTS).cv_results_["mean_test_a"]
    single = search.set_params(scoring=metrics.scorer())
    assert (
        scores == single.fit(iris, sample_weight=WEIGHTS).cv_results_["mean_test_score"]
    )
