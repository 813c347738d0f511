"""The logistic and Poisson estimators against scikit-learn's, on its own data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets, linear_model
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

from gramian import sklearn as ours


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_logistic_regression_is_scikit_learns(load, class_weight):
    data = load()
    X, y = scale(data.data), data.target_names[data.target]
    options = {"C": 0.3, "class_weight": class_weight}
    mine = ours.LogisticRegression(**options).fit(X, y)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-11, **options).fit(X, y)
    assert_allclose(mine.coef_, peer.coef_, atol=1e-7)
    assert_allclose(mine.predict_proba(X), peer.predict_proba(X), atol=1e-7)
    assert_array_equal(mine.predict(X), peer.predict(X))


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc"])
def test_each_score_is_that_of_a_fit_to_the_fold(scoring):
    X, y = datasets.load_breast_cancer(return_X_y=True, as_frame=True)
    X, Cs = X / X.std(), [0.01, 0.3, 30]
    mine = ours.LogisticRegressionCV(Cs=Cs, l1_ratios=[0, 1], cv=3, scoring=scoring).fit(X, y)
    alone = ours.LogisticRegression(C=0.3, l1_ratio=1)
    assert_allclose(
        mine.scores_[:, 1, 1], cross_val_score(alone, X, y, cv=3, scoring=scoring), 1e-4
    )
    best = ours.LogisticRegression(C=mine.C_, l1_ratio=mine.l1_ratio_).fit(X, y)
    assert (
        mine.scores_.mean(0).max() == mine.scores_[:, int(mine.l1_ratio_), Cs.index(mine.C_)].mean()
    )
    assert_array_equal(mine.coef_, best.coef_)


def test_poisson_regression_is_scikit_learns():
    X, y = datasets.load_diabetes(return_X_y=True)
    w = 1 + np.arange(len(y)) % 3
    mine = ours.PoissonRegressor(alpha=0.1).fit(X, y, w)
    peer = linear_model.PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12)
    assert_allclose(mine.predict(X), peer.fit(X, y, w).predict(X), 1e-9)
    assert mine.score(X, y, w) == pytest.approx(peer.score(X, y, w))
