import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from support import D, problem, product_precisions, ridge_oracle, seeds, some_weights

import gramian as gm

TALL, WIDE = {"n": 60, "p": 4}, {"n": 12, "p": 30}
shapes = pytest.mark.parametrize("shape", [TALL, WIDE], ids=["tall", "wide"])


def exact(X, y, lam, factor=1.0):
    """Coefficients and degrees of freedom in 80 digits."""
    with mpmath.workdps(80):
        n, p = X.shape
        centre = mpmath.eye(n) - mpmath.ones(n) / n
        A = centre * mpmath.matrix(X.tolist())
        penalty = mpmath.diag((n * lam * factor * np.ones(p)).tolist())
        solve = (A.T * A + penalty) ** -1 * A.T
        coef, hat = solve * mpmath.matrix(y.tolist()), solve * A
        return np.array(coef.tolist(), float)[:, 0], float(sum(hat[j, j] for j in range(p)))


def test_penalty_is_on_the_mean_squared_error():
    fit = gm.ridge(*D, 1.25)
    assert (fit.intercept, fit.coef[0], fit.df) == pytest.approx((1.95, 0.7, 0.5), rel=1e-14)
    assert fit.status is gm.Status.OK


@shapes
@given(seed=seeds, lam=st.floats(1e-4, 1e4))
def test_equals_the_stacked_system(shape, seed, lam):
    X, y = problem(seed, **shape)
    weights = some_weights(seed, len(y)) + np.eye(len(y))[0]
    for fit_intercept in (True, False):
        fit = gm.ridge(X, y, lam, weights=weights, fit_intercept=fit_intercept)
        coef, intercept = ridge_oracle(X, y, lam, weights, fit_intercept)
        np.testing.assert_allclose(fit.coef, coef, rtol=1e-8, atol=1e-11)
        np.testing.assert_allclose(fit.intercept, intercept, rtol=1e-8, atol=1e-11)


def test_several_responses_and_standardize_match_scikit_learn():
    X, y = problem(k=2)
    peer = Ridge(alpha=60 * 0.3).fit(X / X.std(0), y)
    fit = gm.ridge(X, y, 0.3, standardize=True)
    np.testing.assert_allclose(fit.coef, (peer.coef_ / X.std(0)).T, rtol=1e-11)
    np.testing.assert_allclose(fit.intercept, peer.intercept_, rtol=1e-11)


@shapes
def test_path_keeps_its_digits_on_badly_scaled_and_free_columns(shape):
    X, y = problem(**shape)
    p = shape["p"]
    X = X * np.random.default_rng(0).permutation(np.logspace(-5, 5, p))
    lams, factor = np.array([1e9, 1.0, 1e-9]), np.arange(p) / 2
    path = gm.path(X, y, lams, l1_ratio=0, penalty_factor=factor)
    assert (path.status == gm.Status.OK).all()
    for index, lam in enumerate(lams):
        coef, df = exact(X, y, lam, factor)
        np.testing.assert_allclose(path.coef[index] * X.std(0), coef * X.std(0), atol=1e-10)
        assert path.df[index] == pytest.approx(df, rel=1e-6)


def test_default_grid_runs_from_no_fit_to_least_squares():
    X, y = problem()
    path = gm.path(X, y, l1_ratio=0)
    assert (np.diff(path.lams) < 0).all()
    assert path.df[0] < 0.01
    assert path.df[-1] > 3.99
    np.testing.assert_allclose(path.coef[50], ridge_oracle(X, y, path.lams[50])[0], rtol=1e-12)


def test_summaries_and_batches_stand_in_for_rows():
    X, y = problem()
    batches = [(X[:25], y[:25]), (X[25:], y[25:])]
    for data in (gm.moments(X, y), gm.qr_factor(X, y), iter(batches)):
        np.testing.assert_allclose(gm.ridge(data, 0.1).coef, ridge_oracle(X, y, 0.1)[0], rtol=1e-12)


def test_ill_conditioned_columns_use_the_rows_or_say_so():
    X, y = problem()
    X[:, 3] = X[:, 0] + 1e-6 * X[:, 3]
    for data in ((X, y), (gm.qr_factor(X, y),)):
        np.testing.assert_allclose(gm.ridge(*data, 1e-14).coef, exact(X, y, 1e-14)[0], rtol=1e-8)
    with pytest.warns(gm.FitWarning, match="ill-conditioned.*qr_factor"):
        assert gm.ridge(gm.moments(X, y), 1e-14).status is gm.Status.ILL_CONDITIONED


def test_dependent_columns_need_a_penalty():
    X, y = problem()
    X[:, 2], X[:, 3] = 3 * X[:, 0], 7.0
    np.testing.assert_allclose(gm.ridge(X, y, 1e-10).coef, exact(X, y, 1e-10)[0], atol=1e-5)
    for data in ((X, y), (gm.moments(X, y),)):
        with pytest.warns(gm.FitWarning, match="dependent"):
            fit = gm.ridge(*data, 0.0)
        assert fit.status is gm.Status.RANK_DEFICIENT
        np.testing.assert_allclose(fit.coef, ridge_oracle(X, y)[0], atol=1e-10)


def test_wide_data_without_a_penalty_give_the_shortest_interpolant():
    X, y = problem(**WIDE)
    with pytest.warns(gm.FitWarning, match="shortest"):
        fit = gm.ridge(X, y, 0.0)
    np.testing.assert_allclose(fit.coef, ridge_oracle(X, y)[0], atol=1e-12)
    assert fit.df == pytest.approx(11)


@pytest.mark.heavy
@shapes
@pytest.mark.slow
def test_derivatives_equal_those_of_the_normal_equation(shape):
    def ours(X, y, lam, weights):
        fit = gm.ridge(X, y, lam, weights=weights, standardize=True)
        return jnp.sin(fit.coef).sum() + fit.intercept + fit.df

    def plain(X, y, lam, weights):
        share = weights / weights.sum()
        A = X - share @ X
        gram = (A.T * share) @ A
        inverse = jnp.linalg.inv(gram + lam * jnp.diag(jnp.diag(gram)))
        coef = inverse @ ((A.T * share) @ y)
        return jnp.sin(coef).sum() + share @ (y - X @ coef) + jnp.trace(inverse @ gram)

    with jax.enable_x64(True):
        # Wide data drop a row of weight zero, so that weight has no derivative there.
        args = (*problem(**shape), 0.3, some_weights(n=shape["n"]) + (shape is WIDE))
        got, expected = (jax.jit(jax.grad(f, (0, 1, 2, 3)))(*args) for f in (ours, plain))
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-10)


def test_float32_under_vmap_and_grad_with_a_constant_column_and_bad_penalties():
    X, y = problem()
    X[:, 1] = 2

    def total(X, lam):
        fit = gm.ridge(X, y, lam)
        return fit.coef.sum(), fit

    each = jax.vmap(jax.grad(total, has_aux=True), (None, 0))
    slopes, fits = jax.jit(each)(X, jnp.array([0.1, -1, jnp.nan]))
    assert np.isfinite(slopes[0]).all()
    assert fits.coef.dtype == jnp.float32
    np.testing.assert_allclose(fits.coef[0], ridge_oracle(X, y, 0.1)[0], rtol=1e-5, atol=1e-12)
    assert fits.status.tolist() == [gm.Status.OK, *2 * [gm.Status.NONFINITE_INPUT]]


@shapes
def test_products_keep_full_precision(shape):
    def loss(X, y, lam):
        fit = gm.ridge(X, y, lam)
        return fit.coef.sum() + fit.df

    X, y = map(jnp.asarray, problem(**shape))
    assert product_precisions(jax.grad(loss, (0, 2)), X, y, 0.1) == {"HIGHEST"}


def test_the_normal_equation_reports_what_the_default_does_or_says_that_it_cannot():
    X, y = problem(k=2)
    options = {"standardize": True, "penalty_factor": [0, 1, 2, 3]}
    quick, default = (gm.ridge(X, y, 0.2, **options, method=m) for m in ("normal", "auto"))
    assert_allclose(quick.coef, default.coef, rtol=1e-12)
    assert_allclose(quick.df, default.df, rtol=1e-12)
    assert quick.gap < 1e-25
    for distance in (1e-7, 0):
        X[:, 1] = X[:, 0] + distance * X[:, 2] ** 2
        with pytest.warns(gm.FitWarning, match='method="auto"'):
            assert gm.ridge(X, y, 0, method="normal").status == gm.Status.ILL_CONDITIONED


@pytest.mark.filterwarnings("ignore::gramian.FitWarning")
def test_wide_columns_twenty_decades_apart_are_right_or_not_ok():
    verdicts = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        scale = np.where(np.arange(14) < rng.integers(1, 8), 1e10, 1e-10)
        scale = scale if seed % 2 else 10 ** rng.uniform(-10, 10, 14)
        X = rng.standard_normal((8, 14)) * scale
        y = X[:, scale.argmax()] / scale.max() + rng.choice([1, 1e-3, 1e-6]) * rng.normal(size=8)
        X[:, 1] = X[:, 0] if seed % 3 == 0 else X[:, 1]
        lam = rng.choice(scale) ** 2 * 10 ** rng.uniform(-6, 3)
        fit, coef = gm.path(X, y, [lam], 0), exact(X, y, lam)[0]
        verdicts.append(fit.status[0] == gm.Status.OK)
        for units in (1, X.std(0)) if verdicts[-1] else ():
            error = np.linalg.norm(units * (fit.coef[0] - coef))
            assert error <= 1e-6 * np.linalg.norm(units * coef), seed
    assert sum(verdicts) >= 30


def test_a_path_warns_once_as_its_worst_fit_would():
    X, y = problem(0)
    with pytest.warns(gm.FitWarning, match="2 of the path's 3. At lam=0: X has constant") as caught:
        path = gm.path(np.c_[X, X[:, 0]], y, [1.0, 0.0, 0.0], 0)
    assert len(caught) == 1
    assert list(path.status) == [gm.Status.OK] + 2 * [gm.Status.RANK_DEFICIENT]


@pytest.mark.parametrize("fit", [gm.ridge, gm.lasso])
def test_a_column_too_small_to_standardize_is_not_taken_for_a_constant(fit):
    X, y = problem(0)
    tiny = X * [1e-170, 1, 1, 1]
    with pytest.warns(gm.FitWarning, match="too small for float64"):
        assert fit(tiny, y, 0.1, standardize=True).status == gm.Status.NONFINITE_INPUT
    assert_allclose(fit(tiny, y, 0.1).coef[1:], fit(X[:, 1:], y, 0.1).coef, rtol=1e-6)
