"""Clustered and HAC errors against statsmodels, for least squares and GLMs."""

import dask.dataframe as dd
import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import compilations

import gramian as gm

pytestmark = pytest.mark.filterwarnings("ignore:some coefficients rest on")

PANEL = sm.datasets.grunfeld.load_pandas().data.assign(w=lambda d: 1.0 + d.index % 3)
INVEST = "invest ~ value + capital"
CODES = np.c_[pd.factorize(PANEL["firm"])[0], pd.factorize(PANEL["year"])[0]]
SERIES = sm.datasets.macrodata.load_pandas().data
PHILLIPS = "infl ~ unemp + tbilrate"


def assert_same(ours, theirs, rtol=1e-8):
    table = ours.to_frame()
    assert_allclose(table["stderr"], theirs.bse, rtol=rtol)
    assert_allclose(table["pvalue"], theirs.pvalues, rtol=100 * rtol)
    assert_allclose(table[["lower", "upper"]], theirs.conf_int(), rtol=100 * rtol)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("groups", "codes"), [("firm", CODES[:, 0]), (["year", "firm"], CODES)])
def test_grunfelds_panel(groups, codes, weights):
    fit = gm.ols(PANEL, INVEST, weights=weights)
    with pytest.warns(gm.FitWarning, match="CR1 errors are too small"), compilations() as compiled:
        ours = gm.infer(fit, PANEL, weights=weights, cov_type="CR1", groups=groups)
    model = smf.wls(INVEST, PANEL, weights=PANEL["w"] if weights else 1)
    theirs = model.fit(cov_type="cluster", cov_kwds={"groups": codes}, use_t=True)
    assert_same(ours, theirs)
    assert_allclose([ours.fvalue, ours.f_pvalue], [theirs.fvalue, theirs.f_pvalue])
    assert_allclose(gm.wald(ours, ["value", "capital"]).pvalue, theirs.f_pvalue)
    at, band = gm.predictive(ours, PANEL[:3]), theirs.get_prediction(PANEL[:3])
    assert_allclose(at.mean_std, band.se_mean)
    assert compiled == []
    assert "(11 clusters)" in str(ours)
    assert "F(2, 10)" in str(ours)


@pytest.mark.parametrize("lags", [0, 1, 12])
def test_a_time_series(lags):
    ours = gm.infer(gm.ols(SERIES, PHILLIPS), SERIES, cov_type="HAC", lags=lags)
    theirs = smf.ols(PHILLIPS, SERIES).fit(cov_type="HAC", cov_kwds={"maxlags": lags}, use_t=True)
    assert_same(ours, theirs)
    assert ours.lags == lags


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("cov_type", ["cluster", "HAC"])
def test_generalised_linear_models(family, cov_type):
    formula = "invest ~ I(value / 1000) + I(capital / 1000)"
    own = {"groups": CODES[:, 0]} if cov_type == "cluster" else {"lags": 3}
    kwds = own if cov_type == "cluster" else {"maxlags": 3}
    ours = gm.infer(
        gm.glm(PANEL, formula, family), PANEL, cov_type=cov_type.replace("cluster", "CR1"), **own
    )
    kind = (
        sm.families.Poisson() if family == "poisson" else sm.families.Gamma(sm.families.links.Log())
    )
    use_t = cov_type == "cluster" or family == "gamma"
    theirs = smf.glm(formula, PANEL, family=kind).fit(
        cov_type=cov_type, cov_kwds=kwds, use_t=use_t, tol=1e-14
    )
    assert_same(ours, theirs, 1e-6)


def test_two_groupings_may_leave_a_covariance_that_is_not_one():
    fit = gm.glm(PANEL, INVEST, "poisson")
    with pytest.warns(gm.FitWarning) as caught:
        ours = gm.infer(fit, PANEL, cov_type="CR1", groups=CODES)
    assert any("not positive definite" in str(warning.message) for warning in caught)
    model = smf.glm(INVEST, PANEL, family=sm.families.Poisson())
    cov = model.fit(cov_type="cluster", cov_kwds={"groups": CODES}).cov_params()
    assert np.linalg.eigvalsh(cov)[0] < 0
    assert_allclose(ours.cov, cov.iloc[1:, 1:], rtol=1e-6)


def test_a_multinomial():
    data = sm.datasets.anes96.load_pandas()
    X, y, groups = data.exog, data.endog, data.exog["age"].to_numpy(int)
    fit = gm.glm(X, y, "multinomial")
    ours = gm.infer(fit, X, y, cov_type="CR1", groups="age")
    model = sm.MNLogit(y, sm.add_constant(X))
    theirs = model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": groups})
    assert_allclose(ours.stderr[:, 1:], theirs.bse[1:], rtol=1e-6)
    plain, corrected = (gm.infer(fit, X, y, cov_type=kind).cov for kind in ("HC0", "HC1"))
    assert_allclose(corrected, plain * 944 / (944 - 36))


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "cluster", "groups": ["firm", "year"]},
        {"cov_type": "cluster", "groups": (list(PANEL["firm"]), PANEL["year"])},
        {"cov_type": "HAC", "lags": 70},
    ],
)
def test_every_source_gives_the_same(options, monkeypatch):
    batches = [PANEL[start : start + 33] for start in range(0, 220, 33)]
    for fit in (gm.ols(PANEL, INVEST), gm.glm(PANEL, "I(invest > 50) ~ value + capital")):
        expected = gm.infer(fit, PANEL, **options).cov
        with monkeypatch.context() as patch:
            patch.setattr("gramian._data.host.block_size", lambda *_: 55)
            for source in (batches, dd.from_pandas(PANEL, 2), pl.from_pandas(PANEL)):
                assert_allclose(gm.infer(fit, source, **options).cov, expected)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HAC", "lags": 4},
        pytest.param({"cov_type": "cluster", "groups": CODES}, marks=pytest.mark.slow),
    ],
)
def test_under_jit_with_two_responses(options):
    X, Y = PANEL[["value", "capital"]].to_numpy(), PANEL[["invest", "w"]].to_numpy()

    def errors(Y, groups):
        inference = gm.infer(gm.ols(X, Y), X, Y, **options | {"groups": groups})
        return inference.stderr, gm.wald(inference, "x1").pvalue, gm.vif(inference).vif

    with jax.enable_x64(True):
        traced = jax.jit(errors)(Y, options.get("groups"))
    stderr, pvalue, vif = errors(Y[:, 0], options.get("groups"))
    assert_allclose(traced[0][:, 0], stderr)
    assert_allclose([traced[1][0], *traced[2]], [pvalue, *vif])


def test_a_cluster_of_weight_zero_is_not_counted():
    kept = PANEL["firm"] != "IBM"
    fit, options = gm.ols(PANEL[kept], INVEST), {"cov_type": "cluster", "groups": "firm"}
    ours = gm.infer(fit, PANEL, weights=kept, **options)
    assert ours.clusters == 10
    assert_allclose(ours.pvalue, gm.infer(fit, PANEL[kept], **options).pvalue)


def test_fixed_effects_leave_the_other_errors_and_no_f():
    formula = INVEST + " + C(firm)"
    with pytest.warns(gm.FitWarning) as caught:
        ours = gm.infer(gm.ols(PANEL, formula), PANEL, cov_type="CR1", groups="firm")
    assert any("not positive definite" in str(warning.message) for warning in caught)
    theirs = smf.ols(formula, PANEL).fit(cov_type="cluster", cov_kwds={"groups": CODES[:, 0]})
    assert_allclose(ours.stderr[ours.names.index("value")], theirs.bse["value"])
    assert np.isnan(ours.fvalue)
    with pytest.warns(gm.FitWarning, match="cannot be made"):
        assert np.isnan(gm.wald(ours, "C(firm)").pvalue)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "cluster"}, "go together"),
        ({"groups": "firm"}, "go together"),
        ({"lags": 2}, "HAC"),
        ({"cov_type": "HAC", "lags": 220}, "less than the 220 rows"),
        ({"cov_type": "HAC", "lags": -1}, "lags"),
        ({"cov_type": "cluster", "groups": "frim"}, "did you mean 'firm'"),
        ({"cov_type": "cluster", "groups": CODES[1:]}, "219 labels"),
        ({"cov_type": "cluster", "groups": np.zeros(220)}, "only one cluster"),
        ({"cov_type": "cluster", "groups": np.zeros((220, 3))}, "one or two"),
        (
            {"cov_type": "cluster", "groups": np.r_[CODES[1:, 0], np.nan]},
            "missing value at row 219",
        ),
        ({"cov_type": "cluster", "groups": PANEL["firm"][::-1]}, "another order"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gm.infer(gm.ols(PANEL, INVEST), PANEL, **options)
