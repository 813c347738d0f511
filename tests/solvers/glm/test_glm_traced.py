import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import problem

import gramian as gm

X, _y = problem(noise=8)
CODES = _y.argsort().argsort() // 20


def test_vmap_gives_each_problem_its_own_status_in_float32():
    ys = jnp.array([CODES > 0, X[:, 0] > 0, CODES], float)
    fits = jax.jit(jax.vmap(lambda y: gm.glm(jnp.asarray(X), y)))(ys)
    assert fits.status.tolist() == [gm.Status.OK, gm.Status.DIVERGED, gm.Status.NONFINITE_INPUT]
    assert fits.coef.dtype == jnp.float32
    assert_allclose(fits.coef[0], gm.glm(X, CODES > 0).coef, atol=1e-5)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "fit",
    [
        lambda X, t: gm.glm(
            X,
            CODES,
            "poisson",
            lam=t,
            l1_ratio=0.5,
            standardize=True,
            bounds=(-t, t),
            offset=t * _y,
        ),
        pytest.param(lambda X, t: gm.glm(X, CODES, "multinomial"), marks=pytest.mark.slow),
        pytest.param(
            lambda X, t: gm.glm(X[:3], CODES[:3] + t, "gamma", lam=t), marks=pytest.mark.slow
        ),
    ],
    ids=["bounded", "multinomial", "wide"],
)
def test_derivatives_are_those_of_the_minimiser(fit):
    def total(X, t):
        found = fit(X, t)
        return (found.coef**2).sum() + found.intercept.sum() + found.mean_deviance

    along = np.cos(np.arange(X.size)).reshape(X.shape)
    ends = [total(X + h * along, 0.05 + h) for h in (1e-5, -1e-5)]
    with jax.enable_x64(True):
        by_rows, by_t = jax.grad(total, (0, 1))(X, 0.05)
        assert_allclose((by_rows * along).sum() + by_t, (ends[0] - ends[1]) / 2e-5, rtol=1e-6)


@pytest.mark.heavy
@pytest.mark.slow
def test_paths_and_folds_equal_those_of_the_host():
    ids, options = np.arange(60) % 3, {"lams": [0.3, 0.01, 1e-4], "family": "poisson", "tol": 1e-12}
    with jax.enable_x64(True):
        cv = jax.jit(lambda X: gm.cross_validate(X, CODES, folds=ids, **options))(X)
        curve = gm.learning_curve(jnp.asarray(X), CODES, [20, 40], folds=ids, family="poisson")
        best = int(cv.best)
    host = gm.learning_curve(X, CODES, [20, 40], folds=ids, family="poisson")
    assert_allclose(curve.errors, host.errors, rtol=1e-5)
    assert_allclose(cv.fit.coef, gm.path(X, CODES, **options).coef[best], rtol=1e-7)


@pytest.mark.heavy
@pytest.mark.slow
def test_grad_of_vmap_over_the_rows():
    def total(rows):
        return gm.glm(rows, CODES, "poisson").coef.sum()

    along, stack = np.cos(np.arange(X.size)).reshape(X.shape), np.stack([X, X + 200])
    gradient = jax.grad(lambda stack: jax.vmap(total)(stack).sum())(stack)
    expected = (total(X + 1e-5 * along) - total(X - 1e-5 * along)) / 2e-5
    assert_allclose((gradient * along).sum((1, 2)), expected, rtol=5e-3)


@pytest.mark.heavy
@pytest.mark.slow
def test_ten_thousand_fits_of_theta():
    """So many make jaxlib share out each factorisation, and two at once would wait for ever."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(2 + X[:, 0] / 4) * rng.gamma(1, 1, (10_000, len(X))))
    fits = jax.jit(jax.vmap(lambda y: gm.glm(X, y, "negative_binomial")))(counts * 1.0)
    assert not fits.status.any()
    host = [gm.glm(X, y, "negative_binomial").theta for y in counts[:3]]
    assert_allclose(fits.theta[:3], host, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gramian.FitWarning")
def test_each_problem_of_a_stack_in_parts_has_its_own_fit_and_status():
    stack = np.float32(X * np.ones((2501, 1, 1)))
    stack[0, :, 1], stack[1, :, 2], stack[2] = stack[0, :, 0], 0.3, X + 1000
    stack[-2, :, 3], stack[-1, :, 1] = CODES > 0, X[:, 0] + 1e-3 * X[:, 1]
    fits = jax.jit(jax.vmap(lambda X: gm.glm(X, CODES > 0)))(stack)
    for i in range(-3, 4):
        host = gm.glm(stack[i], CODES > 0)
        assert fits.status[i] == host.status
        if host.status != gm.Status.DIVERGED:
            assert_allclose(fits.coef[i], host.coef, atol=1e-3 * abs(host.coef).max())
    assert np.bincount(fits.status).tolist() == [2498, 2, 0, 0, 1]
