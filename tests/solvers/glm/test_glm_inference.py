"""``infer`` and ``predictive`` for GLMs, against statsmodels on its own data."""

import dask.dataframe as dd
import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from support import compilations

import gramian as gm

F = sm.families


def loaded(name, rows=None):
    data = getattr(sm.datasets, name).load_pandas()
    return data.exog.iloc[:rows].astype(float), data.endog.iloc[:rows]


def case(family):
    """X, y, the options of ``glm`` alone, those that ``infer`` shares, and statsmodels' family."""
    if family in ("binomial", "probit"):
        X, counts = loaded("star98")
        link = F.links.Probit() if family == "probit" else None
        trials = counts.sum(axis=1)
        return X.iloc[:, :8], counts.iloc[:, 0] / trials, {}, {"weights": trials}, F.Binomial(link)
    if family in ("gamma", "gaussian"):
        own = F.Gamma(F.links.Log()) if family == "gamma" else F.Gaussian()
        return (
            *(data := loaded("scotland")),
            {},
            {"weights": np.tile([0.5, 1.5], len(data[1]) // 2)},
            own,
        )
    X, y = loaded("randhie", 1500)
    options, own = {
        "poisson": ({}, F.Poisson()),
        "negative_binomial": ({"theta": 2.0}, F.NegativeBinomial(alpha=0.5)),
        "tweedie": ({"power": 1.4}, F.Tweedie(var_power=1.4)),
    }[family]
    return X.drop(columns="lpi"), y, options, {"offset": X["lpi"].to_numpy() / 10}, own


def whole(result, name):
    return np.insert(getattr(result, name), 0, getattr(result, f"intercept_{name}"), 0)


def inferred(X, y, family, cov_type="classical", **shared):
    return gm.infer(gm.glm(X, y, family, **shared), X, y, cov_type=cov_type, **shared)


@pytest.mark.filterwarnings("ignore:y is overdispersed", "ignore:the noise is uneven")
@pytest.mark.parametrize("cov_type", ["classical", "HC0"])
@pytest.mark.parametrize(
    "family", ["binomial", "probit", "poisson", "negative_binomial", "gamma", "tweedie", "gaussian"]
)
def test_agreement_with_statsmodels(family, cov_type):
    X, y, options, shared, own = case(family)
    offset, dispersed = shared.get("offset"), family in ("gamma", "tweedie", "gaussian")
    with compilations() as compiled:
        ours = gm.infer(
            gm.glm(X, y, family, **options, **shared), X, y, cov_type=cov_type, **shared
        )
        at = gm.predictive(ours, X, offset=offset)
    model = sm.GLM(y, sm.add_constant(X), own, offset=offset, var_weights=shared.get("weights"))
    theirs = model.fit(
        cov_type=cov_type.replace("classical", "nonrobust"), use_t=dispersed, tol=1e-13, rtol=1e-14
    )
    assert compiled == []
    assert ours.status == gm.Status.OK
    assert ours.dof == theirs.df_resid
    assert_allclose(whole(ours, "stderr"), theirs.bse, rtol=1e-6)
    assert_allclose(whole(ours, "pvalue"), theirs.pvalues, rtol=1e-4, atol=1e-300)
    assert_allclose(whole(ours, "lower"), theirs.conf_int()[0], rtol=1e-5)
    assert_allclose(ours.cov, theirs.cov_params().iloc[1:, 1:], rtol=1e-4)
    assert_allclose(
        [ours.deviance, ours.null_deviance, ours.dispersion],
        [theirs.deviance, theirs.null_deviance, theirs.scale],
        rtol=1e-6,
    )
    likelihood = theirs.llf
    if family in ("binomial", "probit"):
        trials = shared["weights"]
        likelihood = stats.binom.logpmf(np.round(y * trials), trials, theirs.mu).sum()
    size = X.shape[1] + 1 + dispersed
    assert_allclose(ours.log_likelihood, likelihood, rtol=1e-7)
    assert_allclose([ours.aic, ours.bic], np.array([2, np.log(len(y))]) * size - 2 * likelihood)
    frame = theirs.get_prediction(sm.add_constant(X), offset=offset).summary_frame()
    assert_allclose(np.c_[at.mean, at.mean_std, at.mean_lower, at.mean_upper], frame, rtol=1e-5)


@pytest.mark.parametrize("cov_type", ["classical", "HC0"])
def test_the_multinomial_agrees_with_statsmodels(cov_type):
    X, y = loaded("anes96")
    ours = inferred(X, y, "multinomial", cov_type)
    model = sm.MNLogit(y, sm.add_constant(X))
    theirs = model.fit(disp=0, cov_type=cov_type.replace("classical", "nonrobust"))
    assert_allclose(whole(ours, "stderr")[:, 1:], theirs.bse, rtol=1e-6)
    assert_allclose([ours.log_likelihood, ours.aic, ours.bic], [theirs.llf, theirs.aic, theirs.bic])
    assert_allclose(ours.null_deviance, -2 * theirs.llnull)
    assert not ours.stderr[:, 0].any()
    assert len(ours.to_frame()) == 36
    assert "Response 6" in str(ours)
    assert "Response 0" not in str(ours)

    def probabilities(flat):
        return model.predict(flat.reshape(6, 6).T, sm.add_constant(X).to_numpy()[:1])[0]

    flat = theirs.params.to_numpy().T.ravel()
    J = np.array([probabilities(flat + h) - probabilities(flat - h) for h in 1e-6 * np.eye(36)])
    std = np.sqrt(np.diag(J.T @ np.asarray(theirs.cov_params()) @ J)) / 2e-6
    assert_allclose(gm.predictive(ours, X[:1]).mean_std[0], std, rtol=1e-5)


def test_two_classes_are_the_binomial():
    X, y = loaded("spector")
    labels = y.map({0: "fail", 1: "pass"})
    one, two = (inferred(X, labels, family, "HC1") for family in ("binomial", "multinomial"))
    assert "'pass' against 'fail'" in str(one)
    for name in ("mean", "std", "mean_std", "mean_lower", "mean_upper"):
        a, b = (getattr(gm.predictive(model, X), name) for model in (one, two))
        assert_allclose(a, b[:, 1], rtol=1e-7)
    assert gm.predictive(one, X).lower is None


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cov_type", ["classical", "HC1", "HC2", "HC3"])
def test_the_gaussian_family_is_least_squares(cov_type, fit_intercept):
    (X, y), weights = loaded("scotland"), np.arange(32) % 4
    options = {"weights": weights, "fit_intercept": fit_intercept}
    fits = gm.glm(X, y, "gaussian", **options), gm.ols(X, y, **options)
    a, b = (gm.infer(fit, X, y, weights=weights, cov_type=cov_type) for fit in fits)
    for name in ("stderr", "pvalue", "intercept_lower", "aic", "bic"):
        assert_allclose(getattr(a, name), getattr(b, name), rtol=1e-7)
    assert_allclose(gm.predictive(a, X).upper, gm.predictive(b, X).upper)


def test_an_estimated_theta_counts_as_a_parameter():
    X, y = loaded("randhie", 1500)
    theirs = sm.NegativeBinomial(y, sm.add_constant(X)).fit(disp=0, method="newton")
    assert_allclose(inferred(X, y, "negative_binomial").aic, theirs.aic)


@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
@pytest.mark.parametrize("spread", [1.0, 0.05])
def test_tweedies_density_is_a_poisson_sum_of_gammas(power, spread):
    y = np.random.default_rng(0).gamma(spread**-2, spread**2, 30)
    X = np.arange(30.0)
    ours = gm.infer(gm.glm(X, y, "tweedie", power=power), X, y)
    mean, phi, j = gm.predict(ours, X), ours.dispersion, np.arange(1, 9000)[:, None]
    amounts = stats.gamma((2 - power) / (power - 1) * j, 0, phi * (power - 1) * mean ** (power - 1))
    density = stats.poisson.pmf(j, mean ** (2 - power) / (phi * (2 - power))) * amounts.pdf(y)
    assert_allclose(ours.log_likelihood, np.log(density.sum(0)).sum(), rtol=1e-9)


@pytest.mark.parametrize("source", ["stream", "dask"])
def test_every_source_gives_the_same(source):
    X, y = loaded("randhie", 1500)
    frame = X.assign(y=y, lpi=X["lpi"] / 10, idp=X["idp"].map({0: "no", 1: "yes"}))
    parts = [frame[:700], frame[700:]] if source == "stream" else dd.from_pandas(frame, 2)
    a, b = (inferred(rows, "y", "poisson", "HC3", offset="lpi") for rows in (frame, parts))
    pd.testing.assert_frame_equal(a.to_frame(), b.to_frame(), rtol=1e-8)
    assert_allclose([a.aic, a.null_deviance], [b.aic, b.null_deviance])
    upper = (gm.predictive(a, rows, offset="lpi").mean_upper for rows in (frame, parts))
    assert_allclose(*upper)


@pytest.mark.slow
def test_under_jit_and_grad():
    X, y = (a.to_numpy(float) for a in loaded("spector"))

    def measure(weights):
        ours = inferred(X, y, "probit", "HC1", weights=weights, offset=X[:, 2] ** 2 * X[:, 0] / 9)
        at = gm.predictive(ours, X + 0 * weights[:, None], offset=0)
        return ours.stderr.sum() + ours.pvalue[0] + ours.null_deviance + at.mean_upper[0]

    weights, way = np.ones(32), np.cos(np.arange(32))
    with jax.enable_x64(True):
        value, slope = jax.jit(lambda w: jax.jvp(measure, (w,), (way,)))(weights)
    assert_allclose(value, measure(weights))
    step = measure(weights + 1e-5 * way) - measure(weights - 1e-5 * way)
    assert_allclose(slope, step / 2e-5, rtol=1e-6)


def test_other_fits_and_other_data_are_refused():
    X, y = loaded("spector")
    fit = gm.glm(X, y)
    for other in ({"lam": 0.1}, {"bounds": (0, 1)}):
        with pytest.raises(ValueError, match="penalty or bounds"):
            gm.infer(gm.glm(X, y, **other), X, y)
    with pytest.warns(gm.FitWarning):
        separated = gm.glm(X, X["GPA"] > 3)
    with pytest.raises(ValueError, match=r"separated.*gm.bayes"):
        gm.infer(separated, X, X["GPA"] > 3)
    for data, options in [((X[1:], y[1:]), {}), ((X, 1 - y), {}), ((X, y), {"weights": X["GPA"]})]:
        with pytest.raises(ValueError, match="not the fit of these data"):
            gm.infer(fit, *data, **options)
    with pytest.raises(TypeError, match="had no offset"):
        gm.infer(fit, X, y, offset=X["GPA"])
    with pytest.raises(ValueError, match="HC1"):
        inferred(X, y, "multinomial", "HC3")


def test_a_saturated_table_a_loose_fit_and_distant_columns_are_accepted():
    counts = np.array([10.0, 20, 4e5])
    assert_allclose(
        inferred(np.eye(3, 2), counts, "poisson").stderr, (1 / counts[:2] + 25e-7) ** 0.5
    )
    X, y = loaded("spector")
    exact = inferred(X, y, "binomial")
    assert_allclose(gm.infer(gm.glm(X, y, tol=1e-3), X, y).stderr, exact.stderr, rtol=1e-2)
    assert_allclose(inferred(X + 1e7, y, "binomial").stderr, exact.stderr, rtol=1e-6)
    with pytest.warns(gm.FitWarning, match="dependent"):
        twice = inferred(X.assign(again=X["PSI"]), y, "binomial")
    assert_allclose([twice.aic, *twice.stderr[:2]], [exact.aic, *exact.stderr[:2]])


@pytest.mark.parametrize("family", ["probit", "poisson", "gamma"])
def test_influence_agrees_with_statsmodels(family):
    X, y, _, shared, own = case(family)
    ours = gm.influence(inferred(X, y, family, "HC1", **shared), X, y, **shared)
    model = sm.GLM(
        y, sm.add_constant(X), own, shared.get("offset"), var_weights=shared.get("weights")
    )
    theirs = model.fit(tol=1e-13, rtol=1e-14).get_influence(observed=False)
    assert_allclose(ours.leverage, theirs.hat_matrix_diag, rtol=1e-5)
    assert_allclose(ours.standardized_residual, theirs.resid_studentized, rtol=1e-5, atol=1e-7)
    assert_allclose(ours.cooks_distance, theirs.cooks_distance[0], rtol=1e-4, atol=1e-10)
