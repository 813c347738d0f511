import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from support import D, problem, product_precisions, seeds, some_weights

import gramian as gm


def some_params(seed=0, k=None):
    rng, shape = np.random.default_rng(seed + 2), () if k is None else (k,)
    return gm.Params(rng.standard_normal((4, *shape)), rng.standard_normal(shape))


@pytest.mark.parametrize("k", [None, 2])
@given(seed=seeds)
def test_mse_grad_equals_jax_grad(k, seed):
    (X, y), w, params = problem(seed, k=k), some_weights(seed), some_params(seed, k)
    with jax.enable_x64(True):
        expected = jax.device_get(jax.grad(gm.mse)(params, X, y, weights=w))
    on_rows = gm.mse_grad(params, X, y, weights=w)
    on_moments = gm.mse_grad(params, gm.moments(X, y, weights=w))
    for gradient in (on_rows, on_moments):
        assert_allclose(gradient.coef, expected.coef, atol=1e-11)
        assert_allclose(gradient.intercept, expected.intercept, atol=1e-11)


@pytest.mark.parametrize("n", [60, 5000])
def test_predict_and_mse_follow_their_formulas(n):
    (X, y), w, params = problem(n=n), some_weights(n=n), some_params()
    fitted = X @ params.coef + params.intercept
    expected = np.average((fitted - y) ** 2, weights=w)
    assert_allclose(gm.predict(params, X), fitted, atol=1e-13)
    assert_allclose(gm.mse(params, X, y, weights=w), expected, rtol=1e-13)
    assert_allclose(gm.mse(params, gm.moments(X, y, weights=w)), expected, rtol=1e-12)
    assert_allclose(gm.mse(params, gm.qr_factor(X, y, weights=w)), expected, rtol=1e-12)
    assert_allclose(gm.mse(params, jnp.asarray(X), y, weights=w), expected, rtol=1e-5)


def test_a_column_y_does_not_broadcast_against_a_vector_model():
    params = gm.Params([1.0], 1.0)
    assert gm.mse(params, D[0], D[1][:, None]) == gm.mse(params, *D)


def test_step_composes_with_jit_and_vmap():
    # Whole numbers and powers of two, so that no order of summation rounds.
    X, y = map(jnp.round, problem(n=64))
    start = gm.Params(jnp.zeros(4), 0.0)

    def one_step(rate):
        optimizer = optax.sgd(rate)
        return gm.step(start, optimizer.init(start), X, y, optimizer)[0]

    rates = jnp.array([1 / 128, 1 / 8])
    moved = jax.jit(jax.vmap(one_step))(rates)
    assert moved.coef.tolist() == (rates[:, None] * (2 * X.T @ y / 64)).tolist()
    assert product_precisions(one_step, 0.1) == {"HIGHEST"}


def test_step_on_numpy_data_is_float64():
    optimizer, params = optax.adam(0.1), gm.Params(np.zeros(1), 0.0)
    state = optimizer.init(params)
    for _ in range(400):
        params, state = gm.step(params, state, *D, optimizer)
    assert params.coef.dtype == np.float64
    assert_allclose([*params.coef, params.intercept], [1.4, 0.9], atol=1e-6)


def test_a_model_of_the_wrong_width_is_refused():
    with pytest.raises(ValueError, match=r"1 features but the model takes 4.*X\[None\]"):
        gm.predict(some_params(), np.zeros(4))
    with pytest.raises(ValueError, match="2 responses but the model has 1"):
        gm.mse(some_params(), *problem(k=2))
