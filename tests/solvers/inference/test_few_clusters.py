"""CR2 and its degrees of freedom against their definitions, and the lags that HAC chooses."""

import jax
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, signal, stats

import gramian as gm
from gramian._core import limits

rng = np.random.default_rng(0)
GROUPS = np.r_[np.arange(20), rng.integers(0, 20, 100)]
X = np.c_[rng.lognormal(size=120), GROUPS < 2, rng.standard_normal(20)[GROUPS]]
Y = 1 + X[:, 0] / 5 + rng.standard_normal(20)[GROUPS] + rng.standard_normal(120)
A, W = np.c_[np.ones(120), X], rng.uniform(0.5, 2, 120)
CLUSTERED = {"cov_type": "cluster", "groups": GROUPS}


def bell_mccaffrey(A, residual, contrasts, groups=GROUPS):
    """The covariance of the contrasts, and Pustejovsky and Tipton's degrees of freedom of it."""
    bread = np.linalg.pinv(A)
    free, root = (
        np.eye(len(A)) - A @ bread,
        np.linalg.cholesky(contrasts @ bread @ bread.T @ contrasts.T),
    )
    P = []
    for own in groups == np.unique(groups)[:, None]:
        values, vectors = np.linalg.eigh(free[np.ix_(own, own)])
        vectors, values = vectors[:, values > 1e-9], values[values > 1e-9]
        P.append(contrasts @ bread[:, own] @ (vectors / values**0.5) @ vectors.T @ free[own])
    totals, unit = np.array(P) @ residual, np.linalg.solve(root, P)
    omega = np.einsum("gsi,hti->ghst", unit, unit)
    variance = np.einsum("ghst,ghts", omega, omega) + np.einsum("ghss,ghtt", omega, omega)
    return totals.T @ totals, len(root) * (len(root) + 1) / variance


def assert_corrected(found, A, residual, places=range(4)):
    table = found.to_frame().iloc[list(places)]
    covs, dof = zip(
        *(bell_mccaffrey(A, residual, np.eye(A.shape[1])[[j]]) for j in places), strict=True
    )
    assert_allclose(table["stderr"], np.sqrt(np.ravel(covs)), rtol=1e-6)
    assert_allclose(table["test_dof"], dof, rtol=1e-6)
    assert_allclose(table["pvalue"], 2 * stats.t.sf(abs(table["tvalue"]), dof), rtol=1e-5)


@pytest.mark.parametrize("w", [np.ones(120), W], ids=["plain", "weighted"])
def test_two_treated_clusters_leave_under_two_degrees_of_freedom(w):
    fit = gm.ols(X, Y, weights=w)
    found = gm.infer(fit, X, Y, weights=w, **CLUSTERED)
    assert_corrected(found, w[:, None] ** 0.5 * A, w**0.5 * (Y - gm.predict(fit, X)))
    assert found.test_dof[1] < 2
    assert "CR2 standard errors (20 clusters)" in str(found)


def test_a_glm_is_corrected_in_its_working_weights():
    counts = np.round(np.exp(Y / 2))
    fit = gm.glm(X, counts, "poisson")
    mean = gm.predict(fit, X)
    found = gm.infer(fit, X, counts, **CLUSTERED)
    assert_corrected(found, mean[:, None] ** 0.5 * A, (counts - mean) / mean**0.5)
    at, dof = gm.predictive(found, [[0, 0, 0]]), found.intercept_test_dof
    assert_allclose(
        np.log(at.mean_upper / at.mean), stats.t.ppf(0.975, dof) * found.intercept_stderr
    )


def test_a_multinomial_of_two_classes_is_the_binomial():
    labels = np.arange(120) % 3 == 0
    one, two = (
        gm.infer(gm.glm(X, labels, name), X, labels, **CLUSTERED)
        for name in ("binomial", "multinomial")
    )
    assert_allclose([two.stderr[:, 1], two.test_dof[:, 1]], [one.stderr, one.test_dof], rtol=1e-6)


def test_joint_tests_and_predictions_allow_for_the_clusters_too(tmp_path):
    fit = gm.ols(X, Y)
    gm.save(gm.infer(fit, X, Y, **CLUSTERED), tmp_path / "saved")
    found, residual = gm.load(tmp_path / "saved"), Y - gm.predict(fit, X)
    assert_allclose([gm.wald(found, f"x{j}").pvalue for j in range(3)], found.pvalue)
    cov, size = bell_mccaffrey(A, residual, np.eye(4)[1:])
    test = gm.wald(found, ["x0", "x1", "x2"])
    assert_allclose([test.statistic, test.pvalue], [found.fvalue, found.f_pvalue])
    assert_allclose(
        test.statistic * 3 * (test.dof + 2) / test.dof, fit.coef @ linalg.solve(cov, fit.coef)
    )
    assert_allclose(test.dof + 2, size, rtol=0.25)
    at = gm.predictive(found, X[:20])
    exact = [bell_mccaffrey(A, residual, row[None])[1] for row in A[:20]]
    assert_allclose(
        2 * stats.t.sf((at.mean_upper - at.mean) / at.mean_std, exact), 0.05, atol=0.025
    )


def test_many_even_clusters_keep_the_usual_errors():
    rows, groups = np.random.default_rng(1).standard_normal((400, 4)), np.arange(400) % 40
    fit = gm.ols(rows[:, :3], rows[:, 3])
    chosen, usual, corrected = (
        gm.infer(fit, rows[:, :3], rows[:, 3], cov_type=name, groups=groups)
        for name in ("cluster", "CR1", "CR2")
    )
    assert_allclose(chosen.pvalue, usual.pvalue)
    assert chosen.test_dof is None
    assert (corrected.test_dof < 39).all()


def test_many_restrictions_are_corrected_where_each_alone_needs_no_correction():
    rows, groups = np.random.default_rng(1).standard_normal((1200, 11)), np.arange(1200) % 30
    X, y = rows[:, 1:], rows[:, 0]
    chosen, usual = (
        gm.infer(gm.ols(X, y), X, y, cov_type=name, groups=groups) for name in ("cluster", "CR1")
    )
    assert_allclose(gm.wald(chosen, "x3").pvalue, usual.pvalue[3])
    test = gm.wald(chosen, np.eye(10))
    assert 16 < test.dof < 20  # Hotelling's T² of 30 equal clusters has 20
    assert_allclose([test.statistic, chosen.fvalue], usual.fvalue * test.dof / (test.dof + 9))


def test_an_effect_within_one_cluster_has_no_test():
    wide = np.c_[X[:, 0], GROUPS[:, None] == np.arange(1, 20)]
    fit = gm.ols(wide, Y)
    with pytest.warns(gm.FitWarning, match="one cluster alone"):
        found = gm.infer(fit, wide, Y, **CLUSTERED)
    assert_corrected(found, np.c_[np.ones(120), wide], Y - gm.predict(fit, wide), [1])
    assert np.isnan([found.stderr[1:], found.pvalue[1:], found.upper[1:]]).all()
    assert "rest on one cluster" in str(found)


def test_clusters_of_little_leverage_need_no_correction(monkeypatch):
    groups = np.maximum(np.arange(3000) // 5, 0)
    rows = np.c_[groups < 3, np.random.default_rng(2).standard_normal((3000, 2))]
    fit, options = gm.ols(rows[:, :2], rows[:, 2]), {"cov_type": "cluster", "groups": groups}
    exact = gm.infer(fit, rows[:, :2], rows[:, 2], **options)
    monkeypatch.setattr(limits, "CORRECTED_CLUSTERS", 100)
    partial = gm.infer(fit, rows[:, :2], rows[:, 2], **options)
    assert_allclose(partial.upper - partial.lower, exact.upper - exact.lower, rtol=5e-3)
    assert (partial.stderr != exact.stderr).any()


@pytest.mark.slow
def test_the_correction_has_derivatives():
    def answer(X, w):
        found = gm.infer(gm.ols(X, Y, weights=w), X, Y, weights=w, **CLUSTERED)
        return found.stderr, found.pvalue

    change = np.cos(A[:, :3] + W[:, None]), np.sin(Y)
    with jax.enable_x64(True):
        value, slope = jax.jit(lambda *pair: jax.jvp(answer, *pair))((X, W), change)
    ends = np.array([answer(X + h * change[0], W + h * change[1]) for h in (1e-6, -1e-6)])
    assert_allclose(value, answer(X, W))
    assert_allclose(slope, (ends[0] - ends[1]) / 2e-6, rtol=1e-5)


def series(rho, n):
    x, noise = signal.lfilter([1], [1, -rho], np.random.default_rng(3).standard_normal((2, n)))
    return gm.ols(x, x + noise), x, x + noise


def test_the_lags_follow_how_long_the_noise_persists():
    assert gm.infer(*series(0, 400), cov_type="HAC").lags == 5
    fit, x, y = series(0.8, 400)
    found = gm.infer(fit, x, y, cov_type="HAC")
    theirs = sm.OLS(y, sm.add_constant(x)).fit(cov_type="HAC", cov_kwds={"maxlags": found.lags})
    part = (found.lags + 1) / 400
    assert 25 < found.lags < 70
    assert_allclose(found.stderr**2 * (1 - part + part**2 / 3), theirs.bse[1] ** 2 * 400 / 398)
    assert_allclose([found.test_dof[0], gm.wald(found, "x0").dof], 1.5 / part)
    with pytest.warns(gm.FitWarning, match="persists for so long"):
        gm.infer(*series(0.99, 100), cov_type="HAC")
