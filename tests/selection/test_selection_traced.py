"""Model selection on JAX arrays, and under transformations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from selection_support import LAMS, cubic, quiet
from support import problem, product_precisions

import gramian as gm

cross_validate = quiet(gm.cross_validate)
slow = pytest.mark.slow


@pytest.mark.slow
def test_jit_in_float32_equals_the_host():
    X, y = problem()

    def run(X, y, lams):
        return gm.cross_validate(X, y, lams, 0, folds=7)

    found, expected = jax.jit(run)(X, y, LAMS), quiet(run)(X, y, LAMS)
    assert found.mean.dtype == jnp.float32
    assert (found.best, found.one_se) == (expected.best, expected.one_se)
    assert_allclose(found.errors, expected.errors, rtol=1e-4)
    assert_allclose(found.fit.coef, expected.fit.coef, rtol=1e-4)
    assert product_precisions(run, X, y, LAMS) == {"HIGHEST"}
    broken = jax.jit(run)(X, np.r_[np.nan, y[1:]], LAMS)
    assert broken.best == -1
    assert (broken.status == gm.Status.NONFINITE_INPUT).all()


@pytest.mark.heavy
@pytest.mark.parametrize(
    "options",
    [
        {"folds": "loo"},
        pytest.param({"folds": "loo", "standardize": True}, marks=slow),
        pytest.param({"folds": 3}, marks=slow),
        pytest.param({"folds": 3, "l1_ratio": 0.5}, marks=slow),
    ],
)
@pytest.mark.slow
def test_the_gradient_equals_differences(options):
    X, y = problem()
    point, rng = (X, y, np.linspace(1, 2, 60), LAMS), np.random.default_rng(1)
    way = [rng.standard_normal(a.shape) * a for a in point]

    def error(X, y, w, lams):
        return cross_validate(X, y, lams, weights=w, **{"l1_ratio": 0} | options).mean.sum()

    with jax.enable_x64(True):
        value, gradient = jax.jit(jax.value_and_grad(error, (0, 1, 2, 3)))(*point)
    ahead, behind = (
        error(*(a + h * d for a, d in zip(point, way, strict=True))) for h in (1e-6, -1e-6)
    )
    assert_allclose(value, error(*point), rtol=1e-9)
    slope = sum(np.vdot(g, d) for g, d in zip(gradient, way, strict=True))
    assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-6)


@pytest.mark.heavy
@slow
@pytest.mark.parametrize("folds", [3, "loo"])
def test_degrees_under_vmap(folds):
    x, y = cubic(1)
    ys = np.stack([y, x + y - cubic(2)[1]])

    def run(y):
        return cross_validate(x, y, degrees=[1, 3, 4], folds=folds)

    with jax.enable_x64(True):
        found = jax.device_get(jax.jit(jax.vmap(run))(ys))
    for lane, expected in enumerate(map(run, ys)):
        assert_allclose(found.mean[lane], expected.mean)
        padded = np.pad(expected.fit.coef, (0, 4 - expected.fit.degree))
        assert_allclose(found.fit.coef[lane], padded, atol=1e-9)


@pytest.mark.heavy
@slow
@pytest.mark.parametrize(
    "run",
    [
        lambda X, y: gm.learning_curve(X, y, [10, 40], lam=0.1, folds=3).mean,
        lambda X, y: gm.bias_variance(X, y, LAMS, 0, resamples=16).error,
        lambda X, y: cross_validate(X, y, folds=3, learning_rates=[0.1, 0.2], epochs=9).mean,
        lambda X, y: cross_validate(X, y, 0, folds=3, forward=True).errors,
        lambda X, y: cross_validate(X, y, 0, folds=np.minimum(np.arange(60) // 5, 3)).errors,
        lambda X, y: cross_validate(X[:, 0], y, LAMS, 0, [1, 2], folds=3).fit.coef,
    ],
)
def test_jax_arrays_give_the_answer_of_numpy(run):
    X, y = problem()
    with jax.enable_x64(True):
        found = run(jnp.asarray(X), jnp.asarray(y))
        assert isinstance(found, jax.Array)
        assert_allclose(found, run(X, y), rtol=1e-8)


@slow
def test_gradients_under_vmap_survive_a_singular_lane():
    X, y = problem()
    singular = np.c_[X[:, :3], X[:, 0]]

    def error(X):
        return gm.cross_validate(X, y, [0.0, 0.1], 0, folds=3).mean[1]

    with jax.enable_x64(True):
        gradients = np.asarray(jax.jit(jax.vmap(jax.grad(error)))(np.stack([X, singular])))
    step = 1e-6 * np.random.default_rng(1).standard_normal(X.shape)
    for gradient, at in zip(gradients, (X, singular), strict=True):
        ahead, behind = (quiet(error)(at + way) for way in (step, -step))
        assert_allclose(np.vdot(gradient, step), (ahead - behind) / 2, rtol=1e-5)
