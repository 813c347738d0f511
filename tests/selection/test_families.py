"""Paths, folds and learning curves of generalised linear models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss, log_loss, zero_one_loss
from support import compilations, problem, some_weights

import gramian as gm

pytestmark = pytest.mark.filterwarnings("ignore:The best:gramian.FitWarning")

X, _y = problem(noise=4)
YES, CODES, W = _y > np.quantile(_y, 0.75), _y.argsort().argsort() // 20, some_weights() + 1
LAMS, IDS = [0.2, 0.002, 0.02], np.arange(60) % 3


@pytest.mark.parametrize(
    ("family", "y", "shape"),
    [("binomial", YES, X.shape), ("multinomial", CODES, X.shape), ("poisson", CODES, (12, 20))],
)
def test_the_default_path_starts_where_the_first_feature_is_about_to_enter(family, y, shape):
    columns, y = X.reshape(shape), y[: shape[0]]
    options = {"family": family, "penalty_factor": np.arange(shape[1]) > 0, "tol": 1e-12}
    options |= {"offset": np.cos(np.arange(len(y)))} if family != "multinomial" else {}
    path = gm.path(columns, y, **options)
    assert (path.status == gm.Status.OK).all()
    assert np.abs(path.coef[0, 1:]).max() < 1e-7 < np.abs(path.coef[1, 1:]).max()
    single = gm.glm(columns, y, lam=path.lams[40], l1_ratio=1, **options)
    assert_allclose(path.coef[40], single.coef, atol=1e-6)


@pytest.mark.parametrize(
    ("metric", "peer"),
    [
        (None, lambda *given, **w: 2 * log_loss(*given, **w)),
        ("mse", brier_score_loss),
        (brier_score_loss, brier_score_loss),
        ("misclassification", lambda y, mean, **w: zero_one_loss(y, mean > 0.5, **w)),
    ],
)
def test_each_fold_is_a_fit_of_its_own(metric, peer):
    options = {"weights": W, "family": "binomial", "standardize": True, "tol": 1e-12}
    with compilations() as compiled:
        cv = gm.cross_validate(X, YES, LAMS, [0, 1], folds=IDS, metric=metric, **options)
    held, options = IDS == 1, options | {"weights": W[IDS != 1]}
    fit = gm.glm(X[~held], YES[~held], lam=0.02, l1_ratio=1, **options)
    expected = peer(YES[held], gm.predict(fit, X[held]), sample_weight=W[held])
    assert (cv.errors[1, 1, 2], compiled) == (pytest.approx(expected), [])
    best = {"lam": cv.lams[cv.best], "l1_ratio": cv.l1_ratio[cv.best], "weights": W}
    assert_allclose(cv.fit.coef, gm.glm(X, YES, **options | best).coef, atol=1e-7)
    assert (cv.fit.lam, cv.fit.l1_ratio) == (best["lam"], best["l1_ratio"])


def test_folds_share_out_each_class():
    cv = gm.cross_validate(X, np.array(list("abc"))[CODES], LAMS, folds=5, family="multinomial")
    assert (np.bincount(cv.fold_ids * 3 + CODES) == 4).all()
    assert cv.fit.classes == ("a", "b", "c")


def test_a_stream_is_cut_as_an_array_is():
    stream = [(X[:25], CODES[:25], W[:25]), (X[25:], CODES[25:], W[25:])]
    whole = gm.cross_validate(X, CODES, LAMS, folds=3, weights=W, family="poisson", tol=1e-12)
    found = gm.cross_validate(stream, LAMS, folds=3, family="poisson", tol=1e-12)
    assert_allclose(found.errors, whole.errors, rtol=1e-8)


def test_a_separated_candidate_never_wins():
    cv = gm.cross_validate(X, X[:, 0] > 0, [0.1, 0], 0, folds=3, family="binomial")
    assert (cv.status[1], cv.best) == (gm.Status.DIVERGED, 0)


def test_a_learning_curve_ends_at_the_cross_validation():
    options = {"family": "probit", "folds": 3, "tol": 1e-12}
    curve = gm.learning_curve(X, YES, [20, 40], lam=0.02, **options)
    assert_allclose(curve.mean[-1], gm.cross_validate(X, YES, 0.02, 0, **options).mean, rtol=1e-8)


def test_least_squares_takes_a_metric_too():
    plain = gm.cross_validate(X, _y, LAMS, 0, folds=3)
    assert_allclose(gm.cross_validate(X, _y, LAMS, 0, folds=3, metric="mse").errors, plain.errors)
