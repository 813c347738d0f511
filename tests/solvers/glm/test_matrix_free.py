"""Steps that form no Hessian reach what Newton's own do."""

import warnings
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

import gramian as gm
from gramian._core import limits
from gramian._solvers.glm import objective, step

JOINT = "multinomial"


def embeddings(n, p, classes, seed=0):
    rng = np.random.default_rng(seed)
    y, means = rng.integers(classes, size=n), rng.standard_normal((classes, p))
    Z = (rng.standard_normal((n, p)) + 2 / p**0.5 * means[y]) / np.arange(1, p + 1) ** 0.7
    return 3 * Z @ np.linalg.qr(rng.standard_normal((p, p)))[0] + 0.3, y


X, Y = embeddings(400, 8, 5)
COUNTS = np.random.default_rng(1).poisson(np.exp(X[:, 0] / 2))
RARE = 1.0 * (np.arange(400) == np.argmax(Y == 1))


@pytest.fixture
def both(monkeypatch):
    """A call's result with Hessians, and with products alone."""

    def call(function):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gm.FitWarning)
            formed = function()
            for name in ("UNFORMED_FEATURES", "UNFORMED_COEFFICIENTS", "UNFORMED_PRODUCTS"):
                monkeypatch.setattr(limits, name, 0)
            monkeypatch.setattr(step, "_formable", lambda unknowns: False)
            monkeypatch.setattr(objective, "block_sums", None)
            return formed, function()

    return call


FITS = {
    "plain": lambda: gm.glm(X, Y, JOINT),
    "ridge": lambda: gm.glm(X, Y, JOINT, lam=1e-3, standardize=True, weights=COUNTS),
    "no intercept": lambda: gm.glm(X, Y, JOINT, fit_intercept=False),
    "free": lambda: gm.glm(X, Y, JOINT, lam=0.01, penalty_factor=np.arange(8) // 2),
    "lasso": lambda: gm.glm(X, Y, JOINT, lam=0.02, l1_ratio=1),
    "faint lasso": lambda: gm.glm(X, Y, JOINT, lam=1e-4, l1_ratio=1),
    "elastic net": lambda: gm.glm(X, Y, JOINT, lam=0.05, l1_ratio=0.3),
    "bounds": lambda: gm.glm(X, Y, JOINT, lam=1e-3, bounds=(-0.2, 0.4)),
    "absent class": lambda: gm.glm(X, Y, JOINT, lam=1e-3, weights=1.0 * (Y != 0)),
    "units": lambda: gm.glm((X + 50) * np.logspace(0, 8, 8), Y, JOINT, lam=1e-3),
    "dependent": lambda: gm.glm(np.c_[X, X[:, 0] + 2 * X[:, 1], np.ones(400)], Y, JOINT),
    "far row": lambda: gm.glm(X + 1e10 * np.outer(RARE, np.eye(8)[2]), Y, JOINT, lam=1e-3),
    "proportions": lambda: gm.glm(X, softmax(X[:, :3] ** 2, 1), JOINT, lam=1e-3),
    "batches": lambda: gm.glm([(X[:150], Y[:150]), (X[150:], Y[150:])], family=JOINT, lam=1e-3),
    "sparse": lambda: gm.glm(sparse.random(400, 70, 0.05, random_state=0), Y, JOINT, lam=1e-2),
    "wide": lambda: gm.glm(X[:7], Y[:7], JOINT, lam=0.01),
    "offset": lambda: gm.glm(X, COUNTS, "poisson", offset=X[:, 1]),
    "counts' lasso": lambda: gm.glm(X, COUNTS, "poisson", lam=0.02, l1_ratio=1),
}


@pytest.mark.parametrize("name", FITS)
def test_the_fit_is_newtons(both, name):
    formed, free = both(FITS[name])
    assert free.status == formed.status == (name == "dependent")
    np.testing.assert_allclose(free.coef, formed.coef, atol=2e-6)
    np.testing.assert_allclose(free.intercept, formed.intercept, rtol=1e-6, atol=2e-6)
    assert np.array_equal(free.coef == 0, formed.coef == 0)


@pytest.mark.parametrize(
    ("features", "y", "family"),
    [
        (X, X[:, :3].argmax(1), JOINT),
        (np.c_[X, RARE], Y, JOINT),
        (np.c_[X, X[:, 0] + RARE], Y, JOINT),
        (np.c_[X, X[:, 0] + RARE], Y == 1, "binomial"),
        (np.c_[X, RARE], COUNTS * (1 - RARE), "poisson"),
    ],
)
def test_separation_is_found(both, features, y, family):
    formed, free = both(lambda: gm.glm(features, y, family))
    assert free.status == formed.status == gm.Status.DIVERGED


def test_the_default_path_starts_where_a_feature_enters(both):
    formed, free = both(lambda: gm.path(X[:99, :2], Y[:99] % 3, family=JOINT, tol=1e-10))
    np.testing.assert_allclose(free.lams, formed.lams, rtol=1e-6)
    np.testing.assert_allclose(free.coef, formed.coef, atol=1e-5)


def test_folds_that_share_and_start_warm_equal_separate_fits(both):
    # The last class and the last column are in the first fold alone.
    features, ids, lams = np.c_[X, Y == 4], np.where(Y == 4, 0, np.arange(400) % 3), [1e-4, 1, 0.01]
    results = both(
        lambda: gm.cross_validate(features, Y, lams, 0.0, folds=ids, family=JOINT, tol=1e-12)
    )
    for fold, place in np.ndindex(3, 3):
        fit = gm.glm(features, Y, JOINT, lam=lams[place], weights=1.0 * (ids != fold))
        held = (ids == fold) & (4 + fold > Y)
        deviance = -2 * np.log(gm.predict(fit, features)[held, Y[held]]).mean()
        assert [cv.errors[fold, place] for cv in results] == pytest.approx([deviance] * 2, 1e-6)


def test_more_coefficients_than_a_hessian_could_hold():
    features = sparse.random(300, 6000, 0.01, "csr", random_state=0)
    y = np.arange(300) % 4
    fit = gm.glm(features, y, JOINT, lam=1e-3)
    slope = features.T @ (gm.predict(fit, features) - np.eye(4)[y]) / 300 + 1e-3 * fit.coef
    assert fit.status == gm.Status.OK
    assert abs(slope).max() < 1e-9


def test_slow_products_give_way_to_the_hessian(monkeypatch):
    features, y = embeddings(600, 40, 12)
    expected = gm.glm(features, y, JOINT, lam=1e-2)
    monkeypatch.setattr(limits, "MAX_PRODUCTS", 1)
    monkeypatch.setattr(step, "approximate_step", tried := Mock(wraps=step.approximate_step))
    fit = gm.glm(features, y, JOINT, lam=1e-2)
    assert tried.called
    assert fit.status == gm.Status.OK
    np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-7)


@pytest.mark.heavy
@pytest.mark.slow
def test_derivatives_are_the_minimisers():
    features, y = embeddings(600, 40, 12)
    direction = np.random.default_rng(2).standard_normal(features.shape)

    def outcome(t, xp):
        fit = gm.glm(xp.asarray(features) + t * direction, y, JOINT, lam=0.01 + t, l1_ratio=0.2)
        return (fit.coef**3).sum() + fit.intercept[1]

    with jax.enable_x64(True):
        value, slope = jax.value_and_grad(outcome)(0.0, jnp)
    assert float(value) == pytest.approx(outcome(0.0, np), 1e-6)
    assert float(slope) == pytest.approx((outcome(1e-6, np) - outcome(-1e-6, np)) / 2e-6, 1e-3)
