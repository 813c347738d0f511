"""Least squares on JAX arrays: float32, ``vmap`` and derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exact import conditioned, digits, exact_fit, values
from numpy.testing import assert_allclose, assert_array_equal
from support import problem, product_precisions, some_weights

import gramian as gm


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


def by_normal_equation(X, y, w):
    """The intercept and the slopes, for JAX to differentiate step by step."""
    A = jnp.c_[jnp.ones(len(y)), X]
    return jnp.linalg.solve((A.T * w) @ A, A.T @ (w * y))


def stacked(fit):
    return jnp.append(fit.intercept, fit.coef)


def assert_trees_close(a, b, atol=1e-10):
    for ours, theirs in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True):
        assert_allclose(ours, theirs, atol=atol, equal_nan=False)


@pytest.mark.slow
def test_float32_at_a_million_rows():
    X = np.tile(np.float32([[1, 0.01], [1, -0.01], [-1, 0.01], [-1, -0.01]]), (250_000, 1))
    fit = gm.ols(jnp.asarray(X), jnp.asarray(X[:, 0] + 100 * X[:, 1]))
    assert (fit.status, fit.rank, fit.coef.dtype) == (gm.Status.OK, 2, jnp.float32)
    assert_allclose(fit.coef, [1, 100], rtol=2e-6)

    for condition in (30, 3000):
        X, y = (np.float32(a) for a in conditioned(0, condition, 1, 1_000_000, 2))
        fit = gm.ols(jnp.asarray(X), jnp.asarray(y))
        assert fit.status == gm.Status.OK
        assert digits(values(fit), values(gm.ols(X, y, method="normal"))) >= 6


@pytest.mark.slow
def test_vmap_gives_each_of_ten_thousand_problems_its_own_status():
    rng = np.random.default_rng(0)
    X, y = np.float32(rng.normal(size=(10_000, 12, 3))), np.float32(rng.normal(size=(10_000, 12)))
    w = np.ones_like(y)
    X[1, :, 2], X[2, 0, 0], y[3, 5], w[4, 1], w[5] = X[1, :, 0], np.nan, np.inf, -1, 0
    fits = jax.jit(jax.vmap(lambda X, y, w: gm.ols(X, y, weights=w)))(X, y, w)
    expected = np.zeros(10_000)
    expected[1], expected[2:6] = gm.Status.RANK_DEFICIENT, gm.Status.NONFINITE_INPUT
    assert_array_equal(fits.status, expected)
    good = expected < gm.Status.NONFINITE_INPUT
    A = np.float64(X[good])
    exact = np.linalg.pinv(A - A.mean(1, keepdims=True), 1e-10) @ y[good, :, None]
    assert_allclose(fits.coef[good], exact[..., 0], atol=1e-6)


@pytest.mark.slow
def test_jit_keeps_the_last_digits(x64):
    X, y = conditioned(0, 1e9, 1)
    assert digits(values(jax.jit(gm.ols)(X, y)), exact_fit(X, y)[0]) >= 13


def test_gradient_at_repeated_singular_values():
    def total(X):
        return gm.ols(X, jnp.arange(3.0), fit_intercept=False).coef.sum()

    assert_allclose(jax.jit(jax.grad(total))(jnp.eye(3)), [[0, -1, -2]] * 3, atol=1e-6)


@pytest.mark.parametrize("through", ["rows", pytest.param("moments", marks=pytest.mark.slow)])
def test_derivatives_in_both_modes(x64, through):
    def ours(X, y, w):
        fit = gm.ols(X, y, weights=w) if through == "rows" else gm.ols(gm.moments(X, y, weights=w))
        return stacked(fit)

    def both(function):
        return [mode(function, (0, 1, 2))(*data) for mode in (jax.jacfwd, jax.jacrev)]

    data = (*problem(n=12), some_weights(n=12))
    assert_trees_close(*jax.jit(lambda: [both(ours), both(by_normal_equation)])())


@pytest.mark.slow
def test_second_derivatives(x64):
    X, y = problem(n=12)
    ours = jax.hessian(lambda X: stacked(gm.ols(X, y, method="normal")).sum())
    theirs = jax.hessian(lambda X: by_normal_equation(X, y, 1).sum())
    assert_trees_close(*jax.jit(lambda X: [ours(X), theirs(X)])(X))


def test_derivative_of_the_shortest_solution(x64):
    X, y = problem(n=3)

    def ours(X):
        return gm.ols(X, y, method="svd", fit_intercept=False).coef

    def theirs(X):
        return X.T @ jnp.linalg.solve(X @ X.T, y)

    assert_trees_close(*jax.jit(lambda X: [jax.jacrev(f)(X) for f in (ours, theirs)])(X))


@pytest.mark.slow
def test_polynomial_fits_and_their_gradients(x64):
    x, y = problem(n=12, p=1)

    def ours(x):
        return stacked(gm.polyfit(x, y, 3, method="normal")).sum()

    def theirs(x):
        return by_normal_equation(gm.polynomial_features(x, 3), y, 1).sum()

    assert_trees_close(*jax.jit(lambda x: [jax.value_and_grad(f)(x) for f in (ours, theirs)])(x))


def test_standard_errors_and_their_derivatives(x64):
    X, y = problem(n=12)

    def ours(X, y):
        m = gm.moments(X, y)
        return gm.infer(gm.ols(m), m).stderr

    def theirs(X, y):
        A = jnp.c_[jnp.ones(12), X]
        rss = ((A @ by_normal_equation(X, y, 1) - y) ** 2).sum()
        return jnp.sqrt(rss / 7 * jnp.diag(jnp.linalg.inv(A.T @ A)))[1:]

    change = problem(1, n=12)
    assert_trees_close(*jax.jit(lambda *at: [jax.jvp(f, at, change) for f in (ours, theirs)])(X, y))


@pytest.mark.slow
def test_every_product_asks_for_full_precision():
    def everything(X, y):
        fit = gm.polyfit(X, y, 2)
        inference = gm.infer(fit, X, y, cov_type="HC3")
        return gm.predictive(inference, X).upper.sum() + gm.gaussian_nll(fit, X, y)

    X, y = map(jnp.float32, problem(n=9000))
    assert product_precisions(jax.grad(everything), X, y) == {"HIGHEST"}


def hard_stack():
    """Sound, collinear, far from zero, dependent, with a constant, of vast range, and with NaN."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(7, 30, 3))
    X[1, :, 2], X[2], X[4, :, 1] = X[1, :, 0] + 1e-3 * X[1, :, 2], X[2] + 1e4, 0.3
    X[3, :, 2], X[5] = 2 * X[3, :, 0], 1e25 * X[5]
    y = X.sum(2) / np.abs(X).max((1, 2))[:, None] + rng.normal(size=(7, 30))
    X[6, 0, 0] = np.nan
    return np.float32(X), np.float32(y)


@pytest.mark.filterwarnings("ignore::gramian.FitWarning")
@pytest.mark.parametrize("lam", [None, pytest.param(1e-6, marks=pytest.mark.slow)])
def test_each_problem_of_a_stack_has_its_own_digits_and_status(lam):
    fit = gm.ols if lam is None else lambda X, y: gm.ridge(X, y, lam)
    X, y = hard_stack()
    fits = jax.jit(jax.vmap(fit))(X, y)
    assert fits.status[6] == gm.Status.NONFINITE_INPUT
    for i in range(6):
        exact = fit(np.float64(X[i]), np.float64(y[i]))
        assert fits.status[i] == exact.status
        assert_allclose(values(jax.tree.map(lambda a, i=i: a[i], fits)), values(exact), rtol=2e-7)
        name = "condition" if lam is None else "df"
        assert_allclose(getattr(fits, name)[i], getattr(exact, name), rtol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "p"),
    [
        (np.float32, 4),
        pytest.param(np.float32, 70, marks=pytest.mark.slow),
        pytest.param(np.float64, 4, marks=pytest.mark.slow),
    ],
)
def test_a_stack_has_the_last_digit_of_each_small_coefficient(dtype, p):
    X = np.random.default_rng(0).normal(size=(3, 300, p))
    X[..., 0] = X[..., 1] + np.array([[1], [1e-2], [1e-4]]) * X[..., 0]
    X = X.astype(dtype)
    y = (X @ np.logspace(0, -5, p)).astype(dtype)
    with jax.enable_x64(dtype == np.float64):
        fits = jax.jit(jax.vmap(gm.ols))(X, y)
    assert not fits.status.any()
    exact = [gm.ols(*problem, method="qr").coef for problem in zip(X, y, strict=True)]
    assert_allclose(fits.coef, exact, rtol=2 * np.finfo(dtype).eps)


@pytest.mark.slow
def test_a_stack_in_parts_that_shares_its_dependent_columns():
    rng = np.random.default_rng(0)
    X, ys = np.float32(rng.normal(size=(2, 500, 3))), np.float32(rng.normal(size=(2201, 500)))
    X[1, :, 2] = X[1, :, 0]
    fits = jax.vmap(jax.jit(jax.vmap(gm.ols, (None, 0))), (0, None))(X, ys)
    assert_array_equal(fits.status, [[gm.Status.OK] * 2201, [gm.Status.RANK_DEFICIENT] * 2201])
    centred = X - X.mean(1, keepdims=True, dtype=float)
    assert_allclose(fits.coef, ys @ np.linalg.pinv(centred, 1e-10).mT, rtol=2e-7)
