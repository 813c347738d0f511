"""Learning curves, and the split into bias, variance and noise."""

import numpy as np
import pytest
from numpy.polynomial import Polynomial
from numpy.polynomial.polynomial import polyvander
from numpy.testing import assert_allclose
from selection_support import LAMS, cubic, quiet, true_cubic
from support import compilations, problem, ridge_oracle, some_weights

import gramian as gm

IDS = np.arange(60) // 20


@pytest.mark.parametrize(("n", "p", "lam"), [(60, 4, 0.0), (60, 4, 0.1), (24, 40, 0.1)])
def test_a_learning_curve_equals_refits(n, p, lam):
    X, y = problem(n=n, p=p)
    w, ids, sizes = 1 + some_weights(n=n), np.arange(n) * 3 // n, [3, 8, 2 * n // 3]
    curve = gm.learning_curve(X, y, sizes, lam=lam, folds=ids, weights=w, seed=5)
    order, errors = np.random.default_rng(5).permutation(n), np.zeros((2, 3, 3))
    for fold, place in np.ndindex(3, 3):
        train = order[ids[order] != fold][: sizes[place]]
        coef, intercept = ridge_oracle(X[train], y[train], lam, w[train])
        squares = (X @ coef + intercept - y) ** 2
        errors[:, fold, place] = [np.average(squares[i], 0, w[i]) for i in (ids == fold, train)]
    assert_allclose(curve.errors, errors[0], rtol=1e-8)
    assert_allclose(curve.train, np.average(errors[1], 0, np.bincount(ids, w)), 1e-8, 1e-20)
    assert list(curve.to_frame()["size"]) == sizes


def test_a_forward_curve_trains_on_the_latest_rows():
    x, y = cubic()
    curve = gm.learning_curve(x, y, [10, 30], degree=3, folds=3, forward=True)
    fit = Polynomial.fit(x[80:90], y[80:90], 3)
    assert_allclose(curve.errors[2, 0], np.mean((fit(x[90:]) - y[90:]) ** 2), rtol=1e-7)


def test_a_curve_ends_at_the_cross_validated_error():
    X, y = problem()
    curve = gm.learning_curve(X, y, lam=0.1, l1_ratio=1)
    assert curve.sizes[-1] == 54
    assert_allclose(curve.mean[-1], quiet(gm.cross_validate)(X, y, LAMS).mean[2])


def test_new_sizes_compile_nothing():
    gm.learning_curve(*problem(), [20], lam=0.1)
    with compilations() as names:
        gm.learning_curve(*problem(n=300), [11, 50, 123, 200], lam=0.2, folds=4)
    assert names == []


@pytest.mark.parametrize(
    ("sizes", "message"),
    [([], "not empty"), ([9, 5], "must rise"), ([55], "only 54 rows"), ([0.5], "plain integer")],
)
def test_bad_sizes(sizes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gm.learning_curve(*problem(), sizes)


def test_bias_variance_and_noise_add_up_to_the_simulated_test_error():
    x, y = cubic()
    degrees, f = [1, 3, 8], true_cubic(x)
    split = gm.bias_variance(x, y, degrees=degrees, truth=true_cubic, noise_std=0.5, resamples=960)
    total = split.bias_squared + split.variance + split.noise
    assert_allclose(total, split.error, rtol=0.015)
    train, test = f + np.random.default_rng(0).normal(0, 0.5, (2, 2000, len(x)))
    for place, degree in enumerate(degrees):
        hat = polyvander(x, degree) @ np.linalg.pinv(polyvander(x, degree))
        assert_allclose(total[place], np.mean((train @ hat - test) ** 2), rtol=0.015)
        assert_allclose(split.bias_squared[place], np.mean((hat @ f - f) ** 2), atol=1e-3)
        assert_allclose(split.variance[place], 0.25 * (degree + 1) / len(x), rtol=0.1)
    assert split.degrees[split.error.argmin()] == 3
    assert split.note is None
    estimated = gm.bias_variance(x, y, degrees=degrees, truth=f, resamples=960)
    assert_allclose(estimated.to_frame()["noise"], np.mean((y - f) ** 2))


@pytest.mark.slow
def test_without_the_truth_bias_and_noise_are_one_sum():
    X, y = problem()
    w = some_weights() > 0
    split = gm.bias_variance(X, np.where(w, y, 1e9), LAMS, 0, weights=w, resamples=960)
    assert split.bias_squared is split.noise is None
    assert "cannot be told apart" in repr(split)
    assert_allclose(split.bias_squared_plus_noise + split.variance, split.error)

    X, y, rng = X[w], y[w], np.random.default_rng(0)
    draws = rng.multinomial(len(y), np.ones(len(y)) / len(y), 1000)
    for place, lam in enumerate(LAMS):
        fits = (ridge_oracle(X, y, lam, times) for times in draws)
        missed = np.ma.array([X @ coef + intercept for coef, intercept in fits], mask=draws > 0)
        assert_allclose(split.variance[place], missed.var(0).mean(), rtol=0.12)
        assert_allclose(split.error[place], ((missed - y) ** 2).mean(0).mean(), rtol=0.04)


@pytest.mark.slow
def test_a_lasso_trades_variance_for_bias():
    X, _ = problem()
    f = X @ [1.0, 0, 0, -2]
    split = gm.bias_variance(X, f, [1e3, 1, 1e-3], truth=f, noise_std=1)
    assert (np.diff(split.bias_squared) < 0).all()
    assert (np.diff(split.variance) > 0).all()
    assert_allclose(split.bias_squared[0], f.var(), rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": np.zeros(59)}, "shape of y"),
        ({"truth": np.full(60, np.nan)}, "truth must be"),
        ({"noise_std": 1}, "give truth with it"),
        ({"resamples": 1}, "at least 2"),
        ({"lams": []}, "grid is empty"),
    ],
)
def test_bad_bias_variance(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gm.bias_variance(*problem(), **options)


@pytest.mark.parametrize("options", [{"standardize": True}, {"fit_intercept": False}])
def test_resamples_that_are_solved_together_equal_those_solved_alone(options, monkeypatch):
    X, y = problem(k=2)
    X[:, 3] = np.arange(60) == 5  # which many resamples lack

    def split():
        return gm.bias_variance(
            X, y, [0, 0.3], 0, resamples=12, weights=np.arange(60) % 3, **options
        )

    together = split()
    monkeypatch.setattr("gramian._core.limits.FEW_FEATURES", 0)
    alone = split()
    assert_allclose([together.error, together.variance], [alone.error, alone.variance], rtol=1e-9)
    assert together.status.tolist() == alone.status.tolist() == [gm.Status.RANK_DEFICIENT, 0]
