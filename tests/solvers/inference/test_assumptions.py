"""``infer`` checks what classical errors assume, and can estimate a dispersion."""

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import gramian as gm
from gramian._data.warn import held_warnings

rng = np.random.default_rng(0)
X = rng.lognormal(size=(500, 1))
Y = 1 + X[:, 0] * (1 + rng.standard_normal(500))
Z = rng.standard_normal((300, 2))
COUNTS = rng.poisson(np.exp(1 + Z[:, 0] / 2) * rng.gamma(2, 0.5, 300))


def test_uneven_noise_puts_robust_errors_beside_the_classical(tmp_path):
    fit = gm.ols(X, Y)
    with pytest.warns(gm.FitWarning, match="uneven.*Use cov_type='HC3'$") as caught:
        gm.save(gm.infer(fit, X, Y), tmp_path / "saved")
    table, model = gm.load(tmp_path / "saved"), sm.OLS(Y, sm.add_constant(X))
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(table.to_frame()["stderr"], model.fit().bse)
    assert_allclose(table.to_frame()["robust_stderr"], model.fit(cov_type="HC3").bse)
    assert "HC3 stderr" in str(table)
    assert "use cov_type='HC3'" in str(table)
    assert (
        gm.infer(gm.ols(X, Y, weights=X[:, 0] ** -2), X, Y, weights=X[:, 0] ** -2).robust_stderr
        is None
    )


def test_every_source_that_can_be_read_again_is_checked():
    many = np.tile(X, (200, 1)), np.tile(Y, 200)
    fit, batches = gm.ols(X, Y), [(X[:200], Y[:200]), (X[200:], Y[200:])]
    for source in many, (batches,), (sparse.csr_array(X), Y), (da.from_array(X, 200), Y):
        with pytest.warns(gm.FitWarning, match="uneven"):
            gm.infer(fit, *source)
    for summary in gm.moments(X, Y), iter(batches):
        assert gm.infer(fit, summary).robust_stderr is None


def test_a_levels_only_row_leaves_hc1():
    rows = np.c_[X, np.arange(500) == 0]
    with pytest.warns(gm.FitWarning, match="Use cov_type='HC1'"):
        found = gm.infer(gm.ols(rows, Y), rows, Y)
    assert found.robust_stderr[0] > 2 * found.stderr[0]


def test_overdispersion_is_found_and_can_be_estimated():
    fit = gm.glm(Z, COUNTS, "poisson")
    with pytest.warns(gm.FitWarning, match="overdispersed.*'HC3', or estimate_dispersion=True"):
        found = gm.infer(fit, Z, COUNTS)
    assert_allclose(found.robust_stderr, gm.infer(fit, Z, COUNTS, cov_type="HC3").stderr)
    with held_warnings():
        big, small = (
            gm.infer(gm.glm(rows, COUNTS, "poisson"), rows, COUNTS, estimate_dispersion=True)
            for rows in (Z, Z[:, :1])
        )
    theirs = sm.GLM(COUNTS, sm.add_constant(Z), sm.families.Poisson()).fit(
        scale="X2", use_t=True, tol=1e-13
    )
    assert_allclose(big.to_frame()[["stderr", "pvalue"]].T, [theirs.bse, theirs.pvalues], rtol=1e-6)
    assert_allclose(big.dispersion, theirs.scale)
    assert np.isnan(big.aic)
    test = gm.anova(small, big)
    assert_allclose(test.statistic, (small.deviance - big.deviance) / big.dispersion)
    assert (test.distribution, test.dof) == ("F", 297)


@pytest.mark.parametrize("power", [1.2, 1.8])
def test_a_tweedies_uneven_dispersion_is_found_and_an_even_one_is_left(power):
    def flagged(seed, uneven):
        rng = np.random.default_rng(seed)
        X, w = (
            np.c_[rng.standard_normal(300), rng.lognormal(size=300).clip(0, 10)],
            1 + Z[:, 0] ** 2,
        )
        mean, dispersion = np.exp(1 + 0.4 * X[:, 0]), 3 * (X[:, 1] if uneven else 1) / w
        amounts = rng.poisson(mean ** (2 - power) / (2 - power) / dispersion)
        scale = dispersion * (power - 1) * mean ** (power - 1)
        y = rng.gamma(amounts * (2 - power) / (power - 1), scale)
        with held_warnings() as messages:
            gm.infer(gm.glm(X, y, "tweedie", power=power, weights=w), X, y, weights=w)
        return bool(messages)

    assert sum(flagged(seed, True) for seed in range(10)) >= 8
    assert not any(flagged(seed, False) for seed in range(10))


def test_a_binomials_dispersion_is_per_trial():
    trials = rng.integers(5, 30, 300)
    shares = rng.binomial(trials, rng.beta(2, 3, 300)) / trials
    fit = gm.glm(Z, shares, weights=trials)
    found = gm.infer(fit, Z, shares, weights=trials, estimate_dispersion=True)
    model = sm.GLM(shares, sm.add_constant(Z), sm.families.Binomial(), var_weights=trials)
    assert_allclose(found.to_frame()["stderr"], model.fit(scale="X2").bse, rtol=1e-6)
    with pytest.raises(ValueError, match="Poisson and binomial"):
        gm.infer(gm.glm(Z, COUNTS, "negative_binomial"), Z, COUNTS, estimate_dispersion=True)
