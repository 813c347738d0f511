"""A model is scored by its own loss, or by a metric that knows its direction."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from selection_support import quiet
from sklearn import metrics
from support import brier_of_classes, problem, some_weights

import gramian as gm

cross_validate = quiet(gm.cross_validate)
i = np.arange(200)
X, Y = problem(noise=4)
YES, CODES, W = np.quantile(Y, 0.6) < Y, Y.argsort().argsort() // 20, some_weights() + 1
IDS = np.arange(60) % 3


@pytest.mark.parametrize("metric", [metrics.r2_score, "r2", metrics.explained_variance_score])
def test_a_score_is_maximised(metric):
    x = np.sin(i)
    cv = cross_validate(x, x + np.cos(7 * i) / 10, [10, 0.001], metric=metric)
    assert (cv.best, cv.one_se, cv[:].best) == (1, 1, 1)
    assert cv.fit.coef == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("family", "y", "metric", "maximised"),
    [
        ("binomial", YES, metrics.roc_auc_score, True),
        ("binomial", YES, metrics.average_precision_score, True),
        ("binomial", YES, lambda y, p: metrics.f1_score(y, p > 0.5), True),
        ("binomial", YES, metrics.log_loss, False),
        ("multinomial", CODES, metrics.log_loss, False),
        ("multinomial", CODES, lambda y, p: (y == p.argmax(1)).mean(), True),
        ("poisson", CODES, metrics.mean_poisson_deviance, False),
        ("gaussian", Y, lambda y, mean: np.corrcoef(y, mean)[0, 1], True),
        ("gaussian", Y, metrics.median_absolute_error, False),
    ],
)
def test_the_direction_of_a_function_is_found(family, y, metric, maximised):
    cv = cross_validate(X, y, [3, 0.3, 0.03], 0, folds=3, family=family, metric=metric)
    assert np.ptp(cv.mean) > 0
    assert cv.best == (cv.mean.argmax() if maximised else cv.mean.argmin())


@pytest.mark.parametrize(
    ("name", "peer", "family", "y"),
    [
        ("mae", metrics.mean_absolute_error, "gaussian", Y),
        ("r2", metrics.r2_score, "gaussian", Y),
        ("pinball", metrics.mean_pinball_loss, "gaussian", Y),
        ("deviance", metrics.mean_poisson_deviance, "poisson", CODES),
        ("brier", metrics.brier_score_loss, "binomial", YES),
        ("brier", brier_of_classes, "multinomial", CODES),
        ("auc", metrics.roc_auc_score, "probit", YES),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_name_is_scikit_learns_function(name, peer, family, y, stream):
    rows = ([(X[:25], y[:25], W[:25]), (X[25:], y[25:], W[25:])], None) if stream else (X, y)
    options = {"lams": [1.0, 0.1], "l1_ratio": 0, "folds": IDS, "family": family, "tol": 1e-12}
    cv = cross_validate(*rows, weights=None if stream else W, metric=name, **options)
    test = IDS == 1
    fit = gm.glm(X[~test], y[~test], family, lam=0.1, weights=W[~test])
    expected = peer(y[test], gm.predict(fit, X[test]), sample_weight=W[test])
    assert cv.errors[1, 1] == pytest.approx(expected, rel=1e-6)


@pytest.mark.slow
def test_the_area_under_the_curve_is_traced():
    def mean(X):
        return gm.cross_validate(X, YES, 0.1, 0, folds=IDS, family="binomial", metric="auc").mean

    assert jax.jit(mean)(jnp.asarray(X)) == pytest.approx(mean(X), rel=1e-5)


def test_naming_the_squared_error_changes_nothing():
    plain = cross_validate(iter([(X, Y)]), l1_ratio=0, degrees=[1, 2])
    named = cross_validate(iter([(X, Y)]), l1_ratio=0, degrees=[1, 2], metric="mse")
    assert_array_equal(named.errors, plain.errors)


def test_degrees_and_single_rows_take_any_metric():
    x = X[:20, 0]
    squared = cross_validate(x, Y[:20], degrees=[1, 2], folds="loo")
    absolute = cross_validate(x, Y[:20], degrees=[1, 2], folds="loo", metric="mae")
    assert_allclose(absolute.errors**2, squared.errors)
    with pytest.raises(ValueError, match="no value on any fold"):
        gm.cross_validate(x, Y[:20], 0, folds="loo", metric="r2")


def test_a_fold_of_one_class_has_no_area_and_does_not_count():
    ids = np.where(YES, IDS % 2, IDS)
    cv = gm.cross_validate(X, YES, 0.1, 0, folds=ids, family="binomial", metric="auc")
    assert np.isnan(cv.errors[2])
    assert cv.mean == pytest.approx(np.average(cv.errors[:2], weights=np.bincount(ids)[:2]))


def test_a_quantile_is_chosen_by_its_pinball_loss():
    x = 1.0 + i % 10
    y, ids, lams = x * np.cos(7 * i), i // 100, [10.0, 0.001]
    options = {"loss": "quantile", "quantile": 0.9, "epochs": 300}
    cv = cross_validate(x, y, lams, folds=ids, **options)
    runs = gm.sweep(x[100:], y[100:], "auto", lam=lams, l1_ratio=1, **options)
    expected = [metrics.mean_pinball_loss(y[:100], p, alpha=0.9) for p in gm.predict(runs, x[:100])]
    assert_allclose(cv.errors[0], expected, rtol=1e-6)
    assert cv.best == np.argmin(expected)


@pytest.mark.parametrize("weightless", [False, True])
def test_a_class_that_a_fold_lacks_leaves_a_choice(weightless):
    y = np.repeat([0, 1, 2], [20, 20, 5 if weightless else 1])
    x, w = y + np.cos(np.arange(len(y))), (y < 2) if weightless else None
    cv = cross_validate(x, y, [10, 0.01], 0, folds=4, family="multinomial", weights=w)
    assert (cv.best, cv.status.max()) == (1, gm.Status.OK)
    assert cv.mean[1] < 1.2


@pytest.mark.parametrize("source", [lambda *rows: rows, lambda *rows: (iter([rows]),)])
@pytest.mark.parametrize("ratio", [1.0, [0.5, 1.0]])
def test_the_automatic_grid_grows_past_a_column_in_large_units(source, ratio):
    X = np.c_[1e5 * np.sin(i), i % 2]
    y = X @ [1e-5, 1] + np.cos(7 * i) / 10
    X, y = X[:, :1] * [1, 0] + X * [0, 1], y + 3e-5 * X[:, 0]
    short = cross_validate(X, y, l1_ratio=ratio, extend=False)
    cv = gm.cross_validate(*source(X, y), l1_ratio=ratio)
    assert (short.lams.shape[-1], short.fit.coef[1], bool(short.at_edge)) == (100, 0, True)
    assert cv.fit.coef[1] == pytest.approx(1, abs=0.02)
    assert not cv.at_edge
    assert (np.diff(cv.lams) < 0).all()
    assert_allclose(cv.errors[..., :100], short.errors, rtol=1e-6)
    last = cv[..., -1] if np.ndim(ratio) == 0 else cv[0, -1]
    assert_allclose(last.coef, gm.elastic_net(X, y, last.lam, last.l1_ratio).coef, rtol=1e-5)
