"""OK means that the objective is within 0.5% of the least, which exact solvers confirm."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import least_squares, linprog
from support import D, problem, seeds

import gramian as gm

TROUBLES = ["none", "collinear", "huge row", "outlier", "weights", "precise"]
quietly = pytest.mark.filterwarnings("ignore::gramian.FitWarning")


def awkward(seed, trouble):
    (X, y), w, rng = problem(seed), np.ones(60), np.random.default_rng(seed)
    size = 10 ** rng.uniform(1, 5)
    if trouble == "collinear":
        X[:, 1] = X[:, 0] + X[:, 1] / size
    elif trouble == "huge row":
        X[5, 0] = size
    elif trouble == "outlier":
        y[:3] += size
    elif trouble == "weights":
        w = size ** rng.uniform(-1, 1, 60)
    elif trouble == "precise":
        y = y + size * X[:, 0]
    return X, y, w


def least_loss(X, y, w, loss, quantile=0.9, lam=0.0):
    A, w = np.c_[X, np.ones(len(y))], w / w.sum()
    if loss == "quantile":
        # The dual programme, whose constraints the lasso's penalty loosens.
        room = np.r_[np.full(X.shape[1], 2 * lam), 0]
        limits = np.c_[(quantile - 1) * w, quantile * w]
        return -linprog(-y, np.r_[A.T, -A.T], np.r_[room, room], bounds=limits).fun
    Q = np.linalg.qr(np.sqrt(w)[:, None] * A)[0] / np.sqrt(w)[:, None]
    r = y - Q @ (Q.T @ (w * y))
    if loss == "squared":
        return w @ r**2

    def huber(z):
        root = np.sqrt(np.maximum(z, 1))
        return w * np.where(z <= 1, [z, 0 * z + 1, 0 * z], [2 * root - 1, 1 / root, -0.5 / root**3])

    exact = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 5000}
    found = least_squares(lambda t: Q @ t - r, 0 * Q[0], lambda t: Q.copy(), loss=huber, **exact)
    return 2 * found.cost


@quietly
@pytest.mark.parametrize("batch_size", [None, 1, 8])
@pytest.mark.parametrize("loss", ["squared", "huber", "quantile"])
@settings(max_examples=11)
@example(seed=0, trouble="none")
@given(seed=seeds, trouble=st.sampled_from(TROUBLES))
def test_a_fit_that_is_ok_is_at_the_least_loss(loss, batch_size, seed, trouble):
    X, y, w = awkward(seed, trouble)
    fit = gm.descend(X, y, epochs=4000, weights=w, loss=loss, quantile=0.9, batch_size=batch_size)
    least = least_loss(X, y, w, loss)
    assert fit.loss - fit.excess <= least * (1 + 1e-5)
    if fit.status is gm.Status.OK or (seed, trouble) == (0, "none"):
        assert fit.status is gm.Status.OK
        assert fit.loss <= least * (1.00501 if batch_size else 1.00101)


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize(("loss", "lam"), [("huber", 0), ("quantile", 0), ("quantile", 0.02)])
def test_the_bound_is_tight(loss, lam, trouble):
    X, y, w = awkward(1, trouble)
    options = {"weights": w, "loss": loss, "quantile": 0.9, "lam": lam, "l1_ratio": 1}
    start = gm.descend(X, y, epochs=0, tol=1e30, **options)
    assert_allclose(start.loss - start.excess, least_loss(X, y, w, loss, lam=lam), rtol=2e-5)


@pytest.mark.parametrize("batch_size", [None, 8])
@pytest.mark.parametrize("loss", ["squared", "huber", "quantile"])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_ordinary_fits_are_ok(loss, batch_size, noise):
    assert gm.descend(*problem(noise=noise), loss=loss, batch_size=batch_size).status == 0


def test_a_stop_that_proves_nothing():
    longley = sm.datasets.longley.load()
    with pytest.warns(gm.FitWarning, match="above the least"):
        fit = gm.descend(longley.exog, longley.endog, loss="quantile", quantile=0.9)
    assert fit.optimality <= 1e-6
    assert fit.status is gm.Status.NOT_CONVERGED
    assert fit.loss - fit.excess == pytest.approx(28.66, rel=2e-3)


@pytest.mark.parametrize("noise", [1, 0])
def test_one_row_does_not_hide_the_rest(noise):
    i = np.arange(200)
    X = np.c_[np.sin(i), np.cos(2 * i), np.sin(3 * i)]
    X[5, 0] = 1e5
    y = X @ [1, 2, 3] + noise * np.cos(7 * i)
    early = gm.descend(X, y, batch_size=8, epochs=0, tol=0, init=gm.Params([1.0, 0, 0], 0.0))
    assert early.optimality < 1e-3
    assert early.status is gm.Status.NOT_CONVERGED
    fit = gm.descend(X, y, batch_size=8, epochs=3000)
    assert fit.status is gm.Status.OK
    assert_allclose(fit.coef, [1, 2, 3], atol=0.05)


def test_the_warning_gives_the_bound():
    X, y = problem()
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    with pytest.warns(gm.FitWarning, match="its loss of 5.56 may be 5.3 above the least"):
        gm.descend(X, y, epochs=100, tol=1e-3)


def test_jax_input_and_streams_have_the_same_bound():
    X, y, w = awkward(1, "collinear")
    options = {"loss": "quantile", "quantile": 0.9, "epochs": 0, "tol": 1e30}
    batches = [(X[:25], y[:25]), (X[25:], y[25:])]
    for start in gm.descend(jnp.asarray(X), y, **options), gm.descend(batches, **options):
        assert_allclose(start.loss - start.excess, least_loss(X, y, w, "quantile"), rtol=5e-3)


def test_a_wide_lasso_is_bounded_by_its_tangent():
    X, y = problem(n=20, p=1100)
    fit = gm.descend(X, y, epochs=100_000, lam=30.0, l1_ratio=1)
    exact = gm.lasso(X, y, 30.0, tol=1e-12)
    assert fit.status is gm.Status.OK
    assert_allclose(fit.loss - fit.excess, gm.mse(exact, X, y) + 60 * abs(exact.coef).sum(), 1e-5)


def test_a_minimiser_that_is_not_unique_is_said_to_be():
    X, y = np.array([[1.0, 10], [-1, -10]]), np.array([2.0, -2])
    for options in {}, {"loss": gm.mse, "learning_rate": 0.1}:
        with pytest.warns(gm.FitWarning, match="not unique"):
            assert gm.descend(X, y, **options).status is gm.Status.RANK_DEFICIENT
    assert gm.descend(X, y, lam=0.1).status is gm.Status.OK
    twice = np.c_[D[0], D[0]]
    assert list(gm.sweep(twice, D[1], 0.1, lam=0.1, l1_ratio=[0.5, 1]).status) == [0, 1]


def test_your_own_loss_is_bounded_by_its_decrement():
    def faint(params, X, y):
        return 1e-12 * gm.mse(params, X, y)

    def saddle(params, X, y):
        return jnp.mean((params[0] * params[1] * X[:, 0] - y) ** 2)

    for options in {"loss": faint}, {"loss": saddle, "init": np.zeros(2)}:
        with pytest.warns(gm.FitWarning, match="no bound shows that this is a minimum"):
            gm.descend(*D, 0.1, **options)
    fit = gm.descend(*problem(), 0.1, loss=gm.mse, lam=0.4, l1_ratio=0.5)
    assert fit.status is gm.Status.OK


@pytest.mark.parametrize("reduce", [lambda s: jnp.sqrt(s.mean()), jnp.sum, jnp.median])
def test_a_loss_that_is_no_mean_over_rows_is_refused(reduce):
    def loss(params, X, y):
        return reduce((X @ params.coef + params.intercept - y) ** 2)

    with pytest.raises(ValueError, match="must be a mean over rows"):
        gm.descend(*D, 0.1, 0, loss=loss)


def test_on_jax_input_such_a_loss_has_a_status():
    def rmse(params, X, y):
        return jnp.sqrt(gm.mse(params, X, y))

    status = jax.jit(lambda x: gm.descend(x, D[1], 0.1, 0, loss=rmse).status)(D[0])
    assert status == gm.Status.NONFINITE_INPUT
