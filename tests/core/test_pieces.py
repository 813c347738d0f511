"""``objective``, ``gradient`` and ``step`` under the losses, penalties and bounds of descent."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import seeds

import gramian as gm

ZERO = gm.Params(np.zeros(3), np.zeros(()))


def data(seed, loss="squared"):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 3)) + 0.3
    y = X @ [1, -0.5, 0] + rng.normal(size=40)
    return X, {"binomial": 1.0 * (y + rng.logistic(size=40) > 0), "poisson": abs(y)}.get(loss, y)


@jax.jit(static_argnames=["optimizer", "count", "loss"])
def scanned(X, y, optimizer, count, loss, **options):
    def one(carry, _):
        return gm.step(*carry, X, y, optimizer, loss=loss, **options), None

    return jax.lax.scan(one, (ZERO, optimizer.init(ZERO)), length=count)[0][0]


SGD, ADAM = optax.sgd(0.1), optax.adam(0.1)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("loss", "optimizer", "factory"),
    [
        ("squared", SGD, optax.sgd),
        pytest.param("binomial", ADAM, optax.adam, marks=pytest.mark.slow),
    ],
)
@settings(max_examples=8)
@given(seed=seeds, lam=st.floats(0.01, 0.3), l1_ratio=st.floats(0, 1))
def test_a_scan_over_step_is_descend(loss, optimizer, factory, seed, lam, l1_ratio):
    X, y = data(seed, loss)
    options = {"loss": loss, "lam": lam, "l1_ratio": l1_ratio, "bounds": (-0.25, 5.0)}
    run = gm.descend(X, y, 0.1, 7, scale=False, tol=0, optimizer=factory, init=ZERO, **options)
    with jax.enable_x64(True):
        params = jax.device_get(scanned(X, y, optimizer, 7, **options))
    assert_allclose([*params.coef, params.intercept], [*run.coef, run.intercept], atol=1e-9)
    assert gm.objective(params, X, y, **options) == pytest.approx(run.loss)


@pytest.mark.parametrize(
    ("loss", "options", "exact"),
    [
        ("squared", {}, gm.ols),
        ("squared", {"lam": 0.2, "l1_ratio": 1.0}, gm.elastic_net),
        ("binomial", {"lam": 0.05}, lambda X, y, lam: gm.glm(X, y, "binomial", lam=lam, tol=1e-14)),
    ],
)
@settings(max_examples=8)
@given(seed=seeds)
def test_a_scan_over_step_reaches_the_exact_fit(loss, options, exact, seed):
    X, y = data(seed, loss)
    fit = exact(X, y, **options)
    with jax.enable_x64(True):
        params = jax.device_get(scanned(X, y, SGD, 3000, loss, **options))
    assert_allclose([*params.coef, params.intercept], [*fit.coef, fit.intercept], atol=1e-6)
    assert_array_equal(params.coef == 0, fit.coef == 0)
    assert_allclose(gm.gradient(params, X, y, loss=loss, **options).coef, 0, atol=1e-8)


def cubed(params, X, y):
    return jnp.mean(abs(X @ params.coef + params.intercept - y) ** 3)


@pytest.mark.parametrize(
    "loss", ["huber", "quantile", "poisson", pytest.param(cubed, marks=pytest.mark.slow)]
)
def test_the_gradient_is_that_of_the_objective(loss):
    (X, y), at, move = data(0, loss), np.array([0.3, -0.2, 0.1, 0.5]), np.array([1, 2, -1, 3])
    options = {"loss": loss, "lam": 0.2, "l1_ratio": 0.4, "standardize": True, "weights": y * y}

    def value(at):
        return gm.objective(gm.Params(at[:3], at[3]), X, y, **options)

    slope = np.append(*gm.gradient(gm.Params(at[:3], at[3]), X, y, **options))
    assert slope @ move == pytest.approx((value(at + 1e-6 * move) - value(at - 1e-6 * move)) / 2e-6)


def test_the_proximal_step_follows_a_schedule():
    X, y = data(0)
    optimizer = optax.sgd(lambda count: 0.1 / (1 + count))
    params, state = ZERO, optimizer.init(ZERO)
    for rate in 0.1, 0.05:
        moved = params.coef - rate * gm.mse_grad(params, X, y).coef
        params, state = gm.step(params, state, X, y, optimizer, lam=0.2, l1_ratio=1)
        assert_allclose(params.coef, moved - moved.clip(-0.4 * rate, 0.4 * rate), rtol=1e-6)


def test_a_batch_may_hold_one_class_and_bounds_wall_the_objective():
    X, y = data(0)
    assert gm.objective(ZERO, X, np.ones(40), loss="binomial") == pytest.approx(2 * np.log(2))
    assert gm.objective(ZERO, X, y, bounds=(1, 2)) == np.inf
    with pytest.raises(TypeError, match="rows themselves"):
        gm.gradient(ZERO, gm.moments(X, y), loss="huber")
