"""Agreement with statsmodels and scikit-learn on their own data, and optimality."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from support import compilations, problem, seeds, some_weights

import gramian as gm

F = sm.families
PEERS = {
    "binomial": ("spector", F.Binomial(), {}),
    "probit": ("spector", F.Binomial(F.links.Probit()), {}),
    "poisson": ("cpunish", F.Poisson(), {}),
    "negative_binomial": ("randhie", F.NegativeBinomial(alpha=0.5), {"theta": 2}),
    "gamma": ("scotland", F.Gamma(F.links.Log()), {}),
    "tweedie": ("randhie", F.Tweedie(var_power=1.3), {"power": 1.3}),
    "gaussian": ("scotland", F.Gaussian(), {}),
}


def bundled(name):
    data = getattr(sm.datasets, name).load()
    return np.asarray(data.exog, float), np.asarray(data.endog, float)


def classes(seed=0, n=60, p=4):
    X, y = problem(seed, n, p, noise=8)
    return X, (y > np.median(y)) * 1.0


@pytest.mark.parametrize("family", PEERS)
def test_each_family_equals_statsmodels_with_weights_and_an_offset(family):
    name, peer, options = PEERS[family]
    X, y = bundled(name)
    offset, w = np.sin(np.arange(len(y))) / 4, 1.0 + np.arange(len(y)) % 3
    with compilations() as compiled:
        fit = gm.glm(X, y, family, offset=offset, weights=w, **options)
    theirs = sm.GLM(y, sm.add_constant(X), peer, offset, var_weights=w).fit(tol=1e-14)
    assert (fit.status, fit.family, compiled) == (gm.Status.OK, family, [])
    assert_allclose([fit.intercept, *fit.coef], theirs.params, rtol=1e-6)
    assert_allclose(fit.mean_deviance * w.sum(), theirs.deviance, rtol=1e-11)
    assert_allclose(gm.predict(fit, X, offset=offset), theirs.mu, rtol=1e-6)


def test_proportions_with_their_trials_as_weights():
    X, counts = bundled("star98")
    fit = gm.glm(X, counts[:, 0] / counts.sum(1), weights=counts.sum(1))
    theirs = sm.GLM(counts, sm.add_constant(X), F.Binomial()).fit(tol=1e-14)
    assert_allclose([fit.intercept, *fit.coef], theirs.params, rtol=1e-9)


def test_theta_by_maximum_likelihood():
    X, y = (a[::10] for a in bundled("randhie"))
    fit = gm.glm(X, y, "negative_binomial")
    theirs = sm.NegativeBinomial(y, sm.add_constant(X)).fit(method="newton", disp=False)
    assert_allclose([fit.intercept, *fit.coef, 1 / fit.theta], theirs.params, rtol=1e-7)
    with pytest.warns(gm.FitWarning, match="poisson"):
        assert gm.glm(X, 5 + y % 2, "negative_binomial").status == gm.Status.NOT_CONVERGED


def test_a_multinomial_has_a_reference_class_unless_it_is_penalised():
    X, y = bundled("anes96")
    fit, theirs = gm.glm(X, y, "multinomial"), sm.MNLogit(y, sm.add_constant(X)).fit(disp=False)
    assert_allclose(np.vstack([fit.intercept, fit.coef]), np.c_[np.zeros(6), theirs.params], 1e-8)
    assert_allclose(gm.glm(X, np.eye(7)[y.astype(int)], "multinomial").coef, fit.coef, 1e-12)
    X, y = load_iris(return_X_y=True)
    fit = gm.glm(X, y, "multinomial", lam=0.01)
    theirs = LogisticRegression(C=1 / 1.5, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(fit.coef.T, theirs.coef_, rtol=1e-8)
    assert_allclose(fit.intercept, theirs.intercept_, rtol=1e-8)
    assert_allclose(gm.predict(fit, X), theirs.predict_proba(X), rtol=1e-8)


def test_lam_is_scikit_learns_alpha_on_unscaled_columns():
    X, y = load_breast_cancer(return_X_y=True)
    theirs = LogisticRegression(C=1 / 5.69, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(gm.glm(X, y, lam=0.01).coef, theirs.coef_[0], rtol=1e-8)
    X, y = bundled("cpunish")
    theirs = PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-8).fit(X, y)
    assert_allclose(gm.glm(X, y, "poisson", lam=0.1).coef, theirs.coef_, rtol=1e-8)


@given(
    seed=seeds,
    family=st.sampled_from(["binomial", "poisson", "multinomial"]),
    shape=st.sampled_from([(60, 4), (90, 40), (15, 40)]),
    ratio=st.sampled_from([0, 0.5, 1]),
    standardize=st.booleans(),
    bounded=st.booleans(),
)
def test_penalised_fits_meet_the_optimality_conditions(
    seed, family, shape, ratio, standardize, bounded
):
    (X, y), w = problem(seed, *shape), some_weights(seed, shape[0]) + 0.1
    labels = y.argsort().argsort() * (2 if family == "binomial" else 3) // len(y)
    low, high = (-0.05, 0.2) if bounded else (-np.inf, np.inf)
    options = {"weights": w, "standardize": standardize, "bounds": (low, high) if bounded else None}
    fit = gm.glm(X, labels, family, lam=0.03, l1_ratio=ratio, **options)
    target = np.eye(3)[labels] if family == "multinomial" else labels
    residual = (w / w.sum() * (gm.predict(fit, X) - target).T).reshape(-1, len(y))
    coef = fit.coef.T.reshape(len(residual), -1)
    scale = np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal()) if standardize else 1
    moved = coef - residual @ X - 0.03 * (1 - ratio) * scale**2 * coef
    prox = np.sign(moved) * np.maximum(np.abs(moved) - 0.03 * ratio * scale, 0)
    assert fit.status == gm.Status.OK
    assert_allclose(coef, prox.clip(low, high), atol=1e-6)
    assert_allclose(residual.sum(1), 0, atol=1e-8)


def test_units_offsets_and_large_counts_need_no_tuning():
    X, y = classes()
    X = (X + 1e9) - 1e9
    units, plain = np.array([1e8, 1, 1e-8, 1]), gm.glm(X, y).coef
    assert_allclose(gm.glm(X * units, y).coef * units, plain, rtol=1e-9)
    assert_allclose(gm.glm(X + 1e9, y).coef, plain, rtol=1e-9)
    counts = np.random.default_rng(0).poisson(np.exp(20 + 2 * X[:, 0]))
    fit = gm.glm(X, counts, "poisson")
    assert fit.status == gm.Status.OK
    assert_allclose([fit.intercept, *fit.coef], [20, 2, 0, 0, 0], atol=1e-4)


def test_many_rows_start_on_a_sample_and_reuse_a_hessian():
    X, y = classes(n=45_000, p=20)
    X[:, 0] = np.isin(np.arange(len(X)), [1, 2, 3, 5, 8])  # which the sample misses
    y[[1, 2]] = 0, 1  # or that column would separate
    for columns in (X, X[:, 1:]):
        fit = gm.glm(columns, y)
        assert fit.status == gm.Status.OK
        assert np.abs((gm.predict(fit, columns) - y) @ columns).max() < 1e-8 * len(y)


def separated(X, y):
    """By the linear program of Konis (2007)."""
    A = np.c_[np.ones(len(y)), X] * (2 * y - 1)[:, None]
    return linprog(-A.sum(0), -A, np.zeros(len(y)), bounds=(-1, 1)).fun < -1e-7


@given(seed=seeds, family=st.sampled_from(["binomial", "probit"]))
def test_a_fit_is_ok_exactly_where_the_classes_overlap(seed, family):
    rng = np.random.default_rng(seed)
    for _ in range(10):
        X = np.c_[rng.standard_t(2, (20, 2)), np.arange(20) < 3, rng.integers(0, 3, 20)]
        y = (rng.random(20) < expit(X[:, 0])) * 1.0
        with warnings.catch_warnings(record=True):
            warnings.simplefilter("always")
            status = gm.glm(X, y, family).status
        assert status == (gm.Status.DIVERGED if separated(X, y) else gm.Status.OK)


def test_the_warning_names_the_columns_that_separate():
    X = np.c_[[1, 2, 3, 4, 5, 6, 7, 8], [0, 0, 0, 0, 0, 0, 1, 1]]
    for family, y in ("binomial", [0, 1, 0, 1, 1, 0, 1, 1]), ("poisson", [1, 2, 3, 1, 2, 2, 0, 0]):
        with pytest.warns(gm.FitWarning, match=r"separated.* by column 1, .*lam="):
            assert gm.glm(X, y, family).status == gm.Status.DIVERGED
        assert gm.glm(X, y, family, lam=1e-9).status == gm.Status.OK
        assert gm.glm(X, y, family, bounds=(-5, 5)).status == gm.Status.OK
        with pytest.warns(gm.FitWarning, match="by column 1,"):
            gm.glm(X, y, family, lam=0.1, l1_ratio=1, penalty_factor=[1, 0])
    with pytest.warns(gm.FitWarning, match="separated"):
        assert gm.glm(*load_iris(return_X_y=True), "multinomial").status == gm.Status.DIVERGED
    with pytest.warns(gm.FitWarning, match="edge of its range"):
        gm.glm(X, np.zeros(8), lam=1)


def test_a_far_row_on_the_right_side_is_not_separation():
    x, y = [0, 1, 2, 3, 4, 1e6], [0, 1, 0, 1, 1, 1]
    fit = gm.glm(x, y)
    assert fit.status == gm.Status.OK
    assert_allclose(fit.coef, gm.glm(x[:-1], y[:-1]).coef, rtol=1e-9)


def test_dependent_columns_and_too_few_steps_are_said():
    X, y = classes()
    with pytest.warns(gm.FitWarning, match="dependent"):
        twice = gm.glm(X[:, [0, 0]], y)
    assert twice.status == gm.Status.RANK_DEFICIENT
    assert_allclose(twice.coef, gm.glm(X[:, 0], y).coef[[0, 0]] / 2)
    with pytest.warns(gm.FitWarning, match="max_iter"):
        assert gm.glm(X, y, max_iter=1).status == gm.Status.NOT_CONVERGED
