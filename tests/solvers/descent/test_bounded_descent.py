"""Descent within bounds reaches the bounded minimum, and says OK only there."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from sklearn.datasets import load_diabetes

import gramian as gm
from gramian._core import limits

X, y = load_diabetes(return_X_y=True, scaled=False)
LOWER = np.array([0.5, -np.inf, 0, 1, -0.2, -np.inf, -3, 2, -np.inf, -1])
UPPER = np.array([np.inf, -25, 4, 1, 0.2, np.inf, 0, 9, 30, np.inf])
BOUNDS = LOWER, UPPER


def test_a_sweep_reaches_the_exact_fits_and_never_leaves_the_bounds():
    runs = gm.sweep(X, y, "auto", lam=[0, 2], l1_ratio=0.5, bounds=BOUNDS, record_path=True)
    exact = gm.path(X, y, [0, 2], 0.5, bounds=BOUNDS, tol=0).coef
    assert (runs.status == gm.Status.OK).all()
    assert_allclose(runs.coef, exact, atol=1e-4)
    for side in BOUNDS:
        assert_array_equal(runs.coef == side, exact == side)
    assert_array_equal(runs.path.coef.clip(*BOUNDS), runs.path.coef)


def test_quantile_loss_is_certified_against_the_linear_program():
    n, run = len(y), gm.descend(X, y, loss="quantile", bounds=BOUNDS)
    least = linprog(
        np.r_[np.zeros(11), np.full(2 * n, 0.5 / n)],
        A_eq=np.c_[X, np.ones(n), np.eye(n), -np.eye(n)],
        b_eq=y,
        bounds=[*zip(*BOUNDS, strict=True), (None, None), *[(0, None)] * (2 * n)],
    ).fun
    assert run.status is gm.Status.OK
    assert run.loss - run.excess <= least <= run.loss <= least * 1.001


def test_mini_batches_and_your_own_loss():
    def own(params, X, y):
        return jnp.mean((X @ params.coef + params.intercept - y) ** 2)

    least = gm.mse(gm.ols(X, y, bounds=BOUNDS), X, y)
    for options in ({"batch_size": 32}, {"loss": own, "learning_rate": 0.1}):
        run = gm.descend(X, y, bounds=BOUNDS, **options)
        assert run.status is gm.Status.OK
        assert least - 1e-9 <= run.loss <= 1.005 * least
    with pytest.raises(ValueError, match="bounds apply to"):
        gm.descend(X, y, 0.1, loss=own, init={"a": 1.0}, bounds=(0, 1))


def test_twin_columns_are_unique_only_if_pressed_against_a_bound():
    assert gm.descend(np.c_[X, X[:, 6]], y, bounds=(0, None)).status is gm.Status.OK
    with pytest.warns(gm.FitWarning, match="not unique"):
        gm.descend(np.c_[X, X[:, 2]], y, bounds=(0, None))


def test_the_bound_for_many_features_counts_finite_bounds(monkeypatch):
    monkeypatch.setattr(limits, "PENALIZED_BOUND", 1)
    run = gm.descend(X, y, bounds=(-1, 5))
    assert run.status is gm.Status.OK
    assert run.loss - run.excess <= gm.mse(gm.ols(X, y, bounds=(-1, 5)), X, y) + 1e-9


def test_cross_validation_of_descent_equals_that_of_the_exact_fit():
    descended = gm.cross_validate(X, y, folds=3, learning_rates="auto", bounds=BOUNDS)
    assert_allclose(
        descended.errors, gm.cross_validate(X, y, 0, folds=3, bounds=BOUNDS).errors, 1e-6
    )
