"""Bounded fits, against SciPy, scikit-learn and the conditions for a minimum."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear, nnls
from sklearn.datasets import load_diabetes
from sklearn.linear_model import ElasticNet, lasso_path
from support import compilations

import gramian as gm
from gramian._core.backend import NUMPY, using
from gramian._core.penalty import Bounds, PenaltyOptions
from gramian._data.parse import parse_data
from gramian._solvers.penalized.gap import assess
from gramian._solvers.penalized.problem import moments_problem

X, y = load_diabetes(return_X_y=True, scaled=False)
LOWER = np.array([0.5, -np.inf, 0, 1, -0.2, -np.inf, -3, 2, -np.inf, -1])
UPPER = np.array([np.inf, -25, 4, 1, 0.2, np.inf, 0, 9, 30, np.inf])


def centred(a):
    return a - a.mean(0)


def collinear(rng, n, p):
    X = rng.standard_normal((n, p)) + 3 * rng.standard_normal((n, 1))
    return X, X[:, :4] @ rng.standard_normal(4) + rng.standard_normal(n)


def objective(X, y, coef, lam, ratio):
    penalty = 2 * ratio * np.abs(coef).sum() + (1 - ratio) * coef @ coef
    return np.mean(centred(y - X @ coef) ** 2) + lam * penalty


def test_non_negative_least_squares_equals_scipys():
    with compilations() as compiled:
        fit = gm.ols(X, y, bounds=(0, None), fit_intercept=False)
    assert fit.status is gm.Status.OK
    assert_allclose(fit.coef, nnls(X, y)[0], rtol=1e-10)
    assert compiled == []


@pytest.mark.parametrize(
    "source",
    [
        lambda: (X, y),
        lambda: (gm.moments(X, y),),
        lambda: (gm.qr_factor(X, y),),
        lambda: (((X[i : i + 100], y[i : i + 100]) for i in range(0, len(X), 100)),),
    ],
    ids=["rows", "moments", "factor", "iterator"],
)
def test_every_kind_of_bound_equals_lsq_linear_and_is_met_exactly(source):
    fit, open_ = gm.ols(*source(), bounds=(LOWER, UPPER)), LOWER < UPPER
    bounds = LOWER[open_], UPPER[open_]
    oracle = lsq_linear(centred(X)[:, open_], centred(y - X[:, 3]), bounds, "bvls", 1e-14)
    assert_allclose(fit.coef[open_], oracle.x, rtol=1e-9)
    assert_allclose(fit.intercept, (y - X @ fit.coef).mean())
    assert_array_equal(
        (fit.coef == UPPER)[open_] * 1 - (fit.coef == LOWER)[open_], oracle.active_mask
    )
    assert fit.coef[3] == 1


@pytest.mark.parametrize("ratio", [0.3, 1])
def test_a_positive_elastic_net_equals_scikit_learns(ratio):
    peer = ElasticNet(2.0, l1_ratio=ratio, positive=True, tol=1e-13, max_iter=10**5).fit(X, y)
    assert_allclose(gm.elastic_net(X, y, 2.0, ratio, bounds=(0, None)).coef, peer.coef_, rtol=1e-7)


@pytest.mark.parametrize("shape", [(90, 40), (30, 300)])
def test_a_positive_path_equals_scikit_learns(shape):
    X, y = collinear(np.random.default_rng(3), *shape)
    y = y * np.sign(centred(y) @ X[:, 0])
    path = gm.path(X, y, bounds=(0, None), tol=1e-12)
    peer = lasso_path(
        centred(X), centred(y), alphas=path.lams, positive=True, tol=1e-12, max_iter=10**5
    )
    assert (path.status == gm.Status.OK).all()
    assert_allclose(path.coef, peer[1].T, atol=1e-7)


@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(30, 6), (70, 40), (12, 20), (20, 270)]),
    ratio=st.sampled_from([0, 0.5, 1]),
    lams=st.sampled_from([[0], [0.05], [1, 0.1, 0.001]]),
)
def test_a_fit_is_optimal_within_any_bounds(seed, shape, ratio, lams):
    rng, (n, p) = np.random.default_rng(seed), shape
    X, y = collinear(rng, n, p)
    Y, units = np.c_[y, rng.standard_normal(n)], 10 ** rng.uniform(-1, 1, (p, 1))
    lower, upper = np.sort(rng.standard_normal((2, p, 1)), 0) / units / 2
    upper = np.where(rng.random((p, 1)) < 0.1, lower, upper)
    lower[rng.random(p) < 0.3], upper[rng.random(p) < 0.3] = -np.inf, np.inf
    X = centred(X * units.T)
    path = gm.path(X, Y, lams, ratio, bounds=(lower[:, 0], upper[:, 0]), tol=0)
    assert (path.status <= gm.Status.RANK_DEFICIENT).all()
    for lam, w in zip(lams, path.coef, strict=True):
        force, l1 = X.T @ centred(Y - X @ w) / n - lam * (1 - ratio) * w, lam * ratio
        assert ((lower <= w) & (w <= upper)).all()
        assert ((w == upper) | (force <= np.where(w < 0, -l1, l1) + 1e-9)).all()
        assert ((w == lower) | (force >= np.where(w > 0, l1, -l1) - 1e-9)).all()


@pytest.mark.parametrize("bounds", [(0, np.inf), (0.01, 0.2), (-1e9, -0.01), (-0.1, 0.1)])
@pytest.mark.parametrize("ratio", [0, 0.5, 1])
def test_the_gap_bounds_the_excess_anywhere_within_the_bounds(bounds, ratio):
    rng = np.random.default_rng(0)
    X, y = collinear(rng, 40, 8)
    best = gm.elastic_net(X, y, 0.2, ratio, bounds=bounds, tol=0).coef
    points = np.clip(
        best + rng.standard_normal((200, 8)) * np.geomspace(1e-5, 1, 200)[:, None], *bounds
    )
    excess = [objective(X, y, w, 0.2, ratio) - objective(X, y, best, 0.2, ratio) for w in points]
    with using(NUMPY):
        options = PenaltyOptions(ratio, False, None, Bounds(*np.outer(bounds, np.ones(8))))
        moments = parse_data(X, y).rows.moments()
        problem = moments_problem(moments, options, True)
        gap = assess(problem, np.full(200, 0.2), points.T * problem.scale).gap * y.var()
    assert (excess <= gap + 1e-12).all()
    assert gap[0] < 1e-2 * y.var()


@pytest.mark.parametrize("bounds", [(None, 0), (LOWER, UPPER)])
@pytest.mark.parametrize("factor", [None, [1] * 8 + [0, 0]])
def test_the_default_grid_starts_where_a_feature_first_moves(bounds, factor):
    path = gm.path(X, y, l1_ratio=0.5, bounds=bounds, penalty_factor=factor, tol=0)
    penalised = slice(8 if factor else 10)
    origin = np.clip(np.zeros(10), *bounds)[penalised]
    assert_allclose(path.coef[0, penalised], origin, atol=1e-10)
    assert np.abs(path.coef[1, penalised] - origin).max() > 1e-5


def test_nearly_dependent_columns_keep_the_digits_of_a_qr_factor():
    x, noise = np.linspace(0, 1, 200), np.random.default_rng(0).standard_normal(200)
    decays = np.exp(-np.outer(5 * x, np.geomspace(0.1, 20, 60)))
    y = decays[:, [3, 30, -4]] @ [1, 2, 1] + 1e-5 * noise
    fit = gm.ols(decays, y, bounds=(0, None), fit_intercept=False)
    assert fit.status is gm.Status.OK
    assert_allclose(fit.coef, nnls(decays, y, maxiter=10**4)[0], atol=1e-8)

    y, powers = np.sin(6 * x) + 0.01 * noise, x[:, None] ** np.arange(1, 10)
    steep = gm.polyfit(x, y, 9, bounds=({"x0": 8}, None))
    assert steep.status is gm.Status.OK
    assert_allclose(steep.coef, [8, *gm.ols(powers[:, 1:], y - 8 * x).coef], rtol=1e-8)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_units_of_y_do_not_matter(unit):
    fit = gm.lasso(X, unit * y, unit, bounds=(0, None))
    assert_allclose(fit.coef / unit, gm.lasso(X, y, 1, bounds=(0, None)).coef, rtol=1e-9)


def test_only_a_minimiser_that_is_not_unique_is_rank_deficient():
    with pytest.warns(gm.FitWarning, match="one choice"):
        twice = gm.ols(np.c_[X, X[:, 2]], y, bounds=(0, None))
    assert twice.status is gm.Status.RANK_DEFICIENT
    # Both copies of this column are pressed against zero.
    assert gm.ols(np.c_[X, X[:, 6]], y, bounds=(0, None)).status is gm.Status.OK

    A, truth = np.random.default_rng(0).standard_normal((30, 40)), np.zeros(40)
    truth[:4] = 1, 2, 3, 4
    sparse = gm.ols(A, A @ truth, bounds=(0, None))
    assert sparse.status is gm.Status.OK
    assert_allclose(sparse.coef, truth, atol=1e-10)
    with pytest.warns(gm.FitWarning, match="one choice"):
        gm.ols(A, A.sum(1), bounds=(0, None))


@pytest.mark.parametrize("shape", [(30, 6), (5, 6)])
def test_derivatives_equal_differences_also_for_the_bounds(shape):
    rng = np.random.default_rng(1)
    X = rng.standard_normal(shape)
    y, probe = X @ [2, -2, 1, 0.3, -0.5, 1], rng.standard_normal(6)
    lower, upper = np.array([-1, -1, 0.5, 0.5, -np.inf, -3]), np.array([1, np.inf, 0.5, 2, 1, 3])

    def total(y, lam, shift):
        fit = gm.elastic_net(X, y, lam, 0.5, bounds=(lower + shift, upper + shift), tol=0)
        return fit.coef @ probe + fit.intercept

    at = y, np.array(0.05), np.zeros(6)
    with jax.enable_x64():
        slopes = jax.jit(jax.grad(total, (0, 1, 2)))(*at)
    assert np.count_nonzero(slopes[2]) >= 2
    for i, slope in enumerate(slopes):
        step = 1e-6 * rng.standard_normal(at[i].shape)
        ahead, behind = (total(*at[:i], at[i] + s, *at[i + 1 :]) for s in (step, -step))
        assert_allclose(np.vdot(slope, step), (ahead - behind) / 2, rtol=1e-6)


@pytest.mark.slow
def test_traced_bounds_in_float32_and_their_status():
    def run(lower):
        fit = gm.ols(jnp.asarray(X), y, bounds=(lower, 100))
        return fit, gm.infer(fit, jnp.asarray(X), y).status

    fit, inferred = jax.jit(jax.vmap(run))(jnp.array([-100, 0.1, 200]))
    assert fit.status.tolist() == [gm.Status.OK, gm.Status.OK, gm.Status.NONFINITE_INPUT]
    assert inferred[:2].tolist() == [gm.Status.OK, gm.Status.NOT_CONVERGED]
    assert_allclose(fit.coef[1], gm.ols(X, y, bounds=(0.1, 100)).coef, rtol=1e-4)
    assert fit.coef[1].min() == np.float32(0.1)


def test_inference_needs_a_fit_that_no_bound_holds(tmp_path):
    loose = gm.ols(X, y, bounds=(-100, 100))
    assert_array_equal(gm.infer(loose, X, y).stderr, gm.infer(gm.ols(X, y), X, y).stderr)
    gm.save(gm.ols(X, y, bounds=(0, None)), tmp_path / "fit")
    for refuses in (gm.infer, gm.influence):
        with pytest.raises(ValueError, match="on a bound"):
            refuses(gm.load(tmp_path / "fit"), X, y)


def test_bounds_go_by_name_and_hold_a_polynomials_monomials():
    frame = pd.DataFrame(X[:, :3], columns=["age", "sex", "bmi"])
    named = gm.lasso(frame, y, 0.1, bounds=({"sex": 0}, pd.Series({"bmi": 5, "sex": 9, "age": 9})))
    assert_array_equal(
        named.coef, gm.lasso(frame, y, 0.1, bounds=([None, 0, None], [9, 9, 5])).coef
    )
    assert named.coef[1:].tolist() == [0, 5]
    concave = gm.polyfit(frame[["age"]], y, 2, bounds=(None, {"age^2": 0}))
    assert_allclose(
        concave.coef, gm.ols(np.c_[X[:, 0], X[:, 0] ** 2], y, bounds=(None, [None, 0])).coef
    )
    assert gm.map_estimate(X, y, noise_std=50, prior_scale=9, bounds=(0, 3)).coef.max() == 3


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        (0, "pair"),
        ([(0, 1)] * 10, "10 items"),
        ((1, 0), "no value for column 0"),
        ((np.inf, None), "no value for column 0"),
        ((None, [1] * 9 + [np.nan]), "no value for column 9"),
        (([0, 0], None), "each of the 10 features"),
        (("low", None), "lower bound has the text"),
    ],
)
def test_bad_bounds_are_named(bounds, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gm.ols(X, y, bounds=bounds)


@pytest.mark.parametrize("folds", [np.arange(40) % 4, "loo"])
@pytest.mark.parametrize(("lam", "ratio"), [(0, 0), (0.5, 0), (0.5, 1)])
def test_cross_validation_refits_within_the_bounds(folds, lam, ratio):
    A, b, bounds = X[:40], y[:40], (LOWER, UPPER)
    cv = gm.cross_validate(A, b, lam, ratio, folds=folds, bounds=bounds)
    held = cv.fold_ids == 2
    fit = gm.elastic_net(A[~held], b[~held], lam, ratio, bounds=bounds)
    assert_allclose(cv.errors[2], gm.mse(fit, A[held], b[held]))
    assert_allclose(cv.fit.coef, gm.elastic_net(A, b, lam, ratio, bounds=bounds).coef)


@pytest.mark.filterwarnings("ignore:The best degree")
def test_degrees_and_curves_keep_the_bounds():
    x = np.linspace(-2, 2, 40)
    y, held = x**3 - x + np.random.default_rng(0).normal(0, 0.3, 40), np.arange(40) % 4 == 0
    cv = gm.cross_validate(x, y, degrees=[1, 3, 5], folds=np.arange(40) % 4, bounds=(0.01, None))
    for degree, error in zip([1, 3, 5], cv.errors[0], strict=True):
        fit = gm.polyfit(x[~held], y[~held], degree, bounds=(0.01, None))
        assert_allclose(error, gm.mse(fit, x[held], y[held]))
    assert cv.fit.coef.min() == 0.01
    # With its slope fixed, a line through the origin learns nothing.
    fixed = {"bounds": (2, 2), "fit_intercept": False}
    assert_allclose(gm.learning_curve(x, y, [5, 20], **fixed).mean, np.mean((y - 2 * x) ** 2))
    assert gm.bias_variance(x, y, 0, resamples=4, **fixed).variance < 1e-20
