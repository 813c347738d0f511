import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import D, problem, seeds, some_weights

import gramian as gm

both = pytest.mark.parametrize("summarise", [gm.moments, gm.qr_factor])
slow = pytest.mark.slow


def assert_same(a, b):
    a, b = gm.moments(a), gm.moments(b)
    for name in ("weight", "x_mean", "y_mean", "xx", "xy", "yy"):
        assert_allclose(getattr(a, name), getattr(b, name), rtol=1e-11, atol=1e-11)


@both
@pytest.mark.parametrize("n", [60, 5000])
def test_products_match_numpy(summarise, n):
    (X, y), w = problem(n=n, k=2), some_weights(n=n)
    m = gm.moments(summarise(X, y, weights=w))
    cov = np.cov(np.c_[X, y].T, aweights=w, ddof=0) * w.sum()
    assert m.count == np.count_nonzero(w)
    assert_allclose(m.x_mean, np.average(X, 0, w))
    assert_allclose(m.xx, cov[:4, :4], rtol=1e-11)
    assert_allclose(m.xy, cov[:4, 4:], rtol=1e-11)
    assert_allclose(m.yy, np.diag(cov)[4:], rtol=1e-11)


@both
@given(seed=seeds, cut=st.integers(1, 59), offset=st.sampled_from([0, 1e6, 1e12]))
def test_merged_summaries_equal_whole_ones(summarise, seed, cut, offset):
    X, y = problem(seed)
    X = X + offset
    assert_same(gm.merge(summarise(X[:cut], y[:cut]), summarise(X[cut:], y[cut:])), summarise(X, y))


@both
@given(seed=seeds)
def test_integer_weights_equal_repeated_rows(summarise, seed):
    (X, y), w = problem(seed), some_weights(seed)
    repeated = np.repeat(np.arange(60), w.astype(int))
    assert_same(summarise(X, y, weights=w), summarise(X[repeated], y[repeated]))


def test_a_large_offset_costs_no_digits():
    m = gm.moments(D[0] + 1e14, D[1] + 1e14)
    assert (m.xx, m.xy, m.yy) == (5, 7, 14)


def test_a_constant_column_has_exactly_no_spread():
    X, y = problem(n=5000)
    X[:, 1] = 0.1
    assert not gm.moments(X, y, weights=some_weights(n=5000)).xx[1].any()


def test_float32_stays_right_over_many_rows():
    X, y = (jnp.asarray(a + 100, jnp.float32) for a in problem(n=1_000_003))
    m, exact = gm.moments(X, y), gm.moments(np.asarray(X), np.asarray(y))
    assert m.xx.dtype == jnp.float32
    assert m.count == 1_000_003
    assert_allclose(np.diag(m.xx), np.diag(exact.xx), rtol=2e-6)


def test_weight_gradient_is_right_at_a_zero_weight():
    x, y = map(jnp.asarray, D)
    w = jnp.array([1.0, 2, 0, 3])
    gradient = jax.grad(lambda w: gm.moments(x, y, weights=w).xx[0, 0])(w)
    assert_allclose(gradient, (x - jnp.average(x, weights=w)) ** 2, rtol=1e-5)


def test_merge_refuses_unlike_summaries():
    with pytest.raises(TypeError, match="all Moments or all Factors"):
        gm.merge(gm.moments(*D), gm.qr_factor(*D))
    with pytest.raises(ValueError, match="cannot merge"):
        gm.merge(gm.moments(*D), gm.moments(*problem()))


def test_too_many_features_are_refused():
    with pytest.raises(ValueError, match=r"10,001 features.*descend"):
        gm.moments(np.zeros((2, 10_001)), [0, 1])


@pytest.mark.parametrize(
    ("p", "fit"),
    [
        (12, lambda X, y, w: gm.ridge(X, y, 0.1, weights=w, standardize=True)),
        pytest.param(12, lambda X, y, w: gm.lasso(X, y, 0.1, weights=w, tol=1e-14), marks=slow),
        pytest.param(3, lambda X, y, w: gm.ols(gm.qr_factor(X, y, weights=w)), marks=slow),
    ],
)
def test_a_weight_of_zero_has_its_derivative_through_a_root(p, fit):
    (X, y), w, way = problem(n=8, p=p), 1.0 * (np.arange(8) != 2), 1 + np.eye(8)[2]
    with jax.enable_x64(True):
        slope = jax.jit(jax.grad(lambda w: fit(X, y, w).coef @ X[2]))(w) @ way
    assert_allclose(slope, (fit(X, y, w + 1e-7 * way).coef - fit(X, y, w).coef) @ X[2] / 1e-7, 1e-4)
