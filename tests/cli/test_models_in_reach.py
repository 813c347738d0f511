"""Offsets, links, clusters and counts of classes, from a raw file, beside statsmodels."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn import metrics
from support import reference_file

import gramian as gm
from _gramian_cli import limits

FAMILIES = sm.families


@pytest.fixture
def fit(gramian):
    def fit(*flags, file="table.csv"):
        return json.loads(gramian("fit", file, "--json", "--save", "m", *flags).stdout)

    return fit


@pytest.fixture
def predict(gramian):
    return lambda file="table.csv": pd.read_csv(io.StringIO(gramian("predict", "m", file).stdout))


@pytest.fixture
def claims(gramian):
    """It is also table.csv. No float tells its firms apart."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=160), "years": rng.uniform(0.5, 3, 160)})
    frame["log years"], frame["firm"] = np.log(frame.years), 2**53 + np.arange(160) // 4
    frame["n"] = rng.poisson(frame.years * np.exp(0.5 * frame.x - 0.5))
    frame["some"] = np.where(frame.n > 0, "yes", "no")
    frame.to_csv("table.csv", index=False)
    return frame


def assert_same(report, theirs, rtol=1e-6):
    assert_allclose([report["intercept"], *report["coef"].values()], theirs.params, rtol)
    assert_allclose([report["intercept_stderr"], *report["stderr"].values()], theirs.bse, rtol)


@pytest.mark.parametrize(
    "flags",
    [
        ("--target", "n", "--exclude", "years,firm,some", "--offset", "log years"),
        ("--target", "N", "--exclude", "log years,firm,some", "--offset", "log(years)"),
        ("--formula", "n ~ x", "--offset", "log years"),
        ("--formula", "n ~ x + offset(log(years))"),
    ],
)
@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_an_offset_is_fitted_saved_and_applied(fit, predict, claims, flags, family):
    report = fit("--family", family, "--test", "table.csv", *flags)
    kind = getattr(FAMILIES, family.title())()
    theirs = smf.glm("n ~ x", claims, family=kind, offset=claims["log years"]).fit(tol=1e-12)
    assert_same(report, theirs)
    found = report["test"].get("mean_deviance") or report["test"]["rmse"] ** 2
    assert_allclose(found, theirs.deviance / 160)
    claims.assign(
        **{name: claims[name].mask(claims.index == 3) for name in ("years", "log years")}
    ).drop(columns="n").to_csv("new.csv", index=False)
    assert_allclose(
        predict("new.csv").prediction, theirs.mu * np.where(claims.index == 3, np.nan, 1), 1e-6
    )


def test_a_model_from_the_library_brings_its_named_offset(predict, claims):
    frame = claims[["x", "log years", "n"]]
    gm.save(model := gm.glm(frame, "n", "poisson", offset="log years"), "m")
    assert_allclose(predict().prediction, gm.predict(model, frame))
    Path("new.csv").write_text("x,log years\n1,NA\n")
    assert predict("new.csv").prediction.isna().tolist() == [True]


@pytest.mark.parametrize(
    ("link", "theirs", "ratio"),
    [("logit", FAMILIES.links.Logit, "odds"), ("cloglog", FAMILIES.links.CLogLog, "hazard")],
)
def test_a_classifier_s_report(gramian, fit, claims, link, theirs, ratio):
    flags = "--target", "some", "--columns", "x", "--family", "binomial", "--link", link
    claims[100:].to_csv("test.csv", index=False)
    report = fit(*flags, "--test", "test.csv", "--level", 0.9)
    y = (claims.n > 0).astype(int)
    theirs = sm.GLM(y, sm.add_constant(claims.x), FAMILIES.Binomial(theirs())).fit(tol=1e-12)
    assert_same(report, theirs)
    ends = [report[f"{ratio}_ratio{end}"]["x"] for end in ("", "_lower", "_upper")]
    assert_allclose(np.log(ends), [theirs.params.x, *theirs.conf_int(0.1).loc["x"]], 1e-6)
    test, y, p = report["test"], y[100:], theirs.mu[100:]
    assert_allclose(test["auc"], metrics.roc_auc_score(y, p))
    assert_allclose(test["log_loss"], metrics.log_loss(y, p), 1e-6)
    assert_allclose(test["baseline_log_loss"], metrics.log_loss(y, 0 * p + y.mean()))
    assert_allclose(test["baseline_accuracy"], max(y.mean(), 1 - y.mean()))
    assert test["confusion"] == metrics.confusion_matrix(y, p > 0.5).tolist()
    text = gramian("fit", "table.csv", *flags, "--test", "test.csv").stdout
    assert f"{ratio} ratio" in text
    assert text.split()[-4:] == ["is", "yes", *(f"{v:g}" for v in test["confusion"][1])]


@pytest.mark.parametrize("held", [limits.HELD_VALUES, 0])
@pytest.mark.parametrize("chosen", [("--target", "n", "--columns", "x"), ("--formula", "n ~ x")])
def test_clusters_give_standard_errors_and_folds(fit, claims, monkeypatch, held, chosen):
    monkeypatch.setattr(limits, "HELD_VALUES", held)
    groups = np.arange(160) // 4
    report = fit(*chosen, "--cluster", "firm", "--cov-type", "CR1", "--folds", 4)
    assert_same(
        report, smf.ols("n ~ x", claims).fit(cov_type="cluster", cov_kwds={"groups": groups})
    )
    choice = gm.cross_validate(claims.x, claims.n, 0, folds=4, groups=groups)
    assert_allclose(report["cross_validation"]["rmse"] ** 2, choice.mean)
    tuned = fit(*chosen, "--cluster", "firm", "--model", "ridge")
    choice = gm.cross_validate(claims.x, claims.n, l1_ratio=0, standardize=True, groups=groups)
    assert_allclose(tuned["held_out_mse"], choice.mean[choice.best])


def test_a_cluster_is_no_feature_and_a_family_takes_a_sandwich(fit, claims):
    flags = "--target", "n", "--family", "poisson", "--exclude", "years,log years,some"
    assert list(fit(*flags, "--cluster", "firm")["coef"]) == ["x"]
    theirs = smf.glm("n ~ x", claims, family=FAMILIES.Poisson()).fit(cov_type="HC0", tol=1e-12)
    assert_same(fit(*flags, "--exclude", "firm", "--cov-type", "HC0"), theirs)


def test_the_folds_of_a_classifier_are_scored_together(fit, claims):
    frame = claims[["x", "some"]]
    ids, p = gm.cross_validate(frame, "some", 0, family="binomial", folds=3).fold_ids, np.empty(160)
    for k in range(3):
        p[ids == k] = gm.predict(gm.glm(frame[ids != k], "some"), frame[ids == k])
    found = fit("--target", "some", "--columns", "x", "--family", "binomial", "--folds", 3)
    assert_allclose(found["cross_validation"]["auc"], metrics.roc_auc_score(claims.some, p))
    assert_allclose(found["cross_validation"]["log_loss"], metrics.log_loss(claims.some, p))


def test_levels_in_a_formula_never_pass_through_a_float(fit, predict, claims):
    claims[:8].to_csv("table.csv", index=False)
    assert list(fit("--formula", "x ~ C(firm)")["coef"]) == ["C(firm)[9007199254740993]"]
    means = claims[:8].groupby("firm").x.transform("mean")
    assert_allclose(predict().prediction, means)
    gm.save(gm.ols(claims[:8], "x ~ C(firm)"), "m")
    assert_allclose(predict().prediction, means)


@pytest.mark.parametrize(
    "chosen", [("--target", "some", "--columns", "x,g"), ("--formula", "some ~ x * g")]
)
@pytest.mark.parametrize("gaps", [2, 12])
def test_gaps_that_would_separate_the_classes_take_the_commonest_level(
    fit, predict, claims, chosen, gaps
):
    rows = claims.index[claims.some == "yes"][:gaps]
    filled = claims.assign(g=np.where((claims.index % 3 == 0) & ~claims.index.isin(rows), "a", "b"))
    gappy = filled.assign(g=filled.g.mask(claims.index.isin(rows)))
    gappy.to_csv("table.csv", index=False)
    assert fit(*chosen, "--family", "binomial", "--impute", "--folds", 2)["status"] == "OK"
    expected = gm.predict(
        gm.glm(filled, "some ~ x * g" if "--formula" in chosen else "some ~ x + g"), filled
    )
    assert_allclose(predict()["probability[yes]"], expected)
    assert_allclose(gm.predict(gm.load("m"), gappy), expected)


def test_a_formula_imputes_its_terms_and_never_its_response(gramian, fit, predict, claims):
    frame = claims.assign(
        x=claims.x.mask(claims.index % 5 == 0), some=claims.some.mask(claims.index % 7 == 0)
    )
    frame.loc[1, "years"] = np.nan
    frame.to_csv("table.csv", index=False)
    formula = "log(n + years) ~ I(x ** 2) + x * some"
    assert fit("--formula", formula, "--impute", "--test", "table.csv")["rows_used"] == 159
    expected = gm.ols(gm.impute(frame.drop(1)), formula)
    new = frame.assign(some=frame.some.mask(frame.index == 2, "perhaps"))
    new.to_csv("new.csv", index=False)
    with pytest.warns(gm.FitWarning, match="perhaps"):
        assert_allclose(predict("new.csv").prediction, gm.predict(expected, new))
    assert "predictions of 'log(n + years)'" in gramian("predict", "m", "table.csv").stderr


@pytest.mark.parametrize("flags", ["--model huber --folds 5", "--model lasso"])
def test_folds_give_a_regression_conformal_intervals(gramian, fit, predict, flags):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": (x := rng.uniform(1, 10, 2400)), "y": x + x * rng.normal(size=2400)})
    frame[:400].to_csv("table.csv", index=False)
    frame[400:].to_csv("new.csv", index=False)
    fit("--target", "y", *flags.split())
    found = predict("new.csv")
    assert (
        0.92
        < np.mean((found.lower < frame.y[400:].values) & (frame.y[400:].values < found.upper))
        < 0.98
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--family poisson --link logit", "does not suit the poisson family"),
        ("--link log --model huber", "cannot be combined with --link log"),
        ("--cov-type cluster", "needs --cluster"),
        ("--cov-type HC1 --model bayes", "does not apply"),
        ("--cluster firm --model bayes", "Pass --folds"),
        ("--cluster firm --folds 50", "has 40 clusters"),
        ("--offset year", "Did you mean 'years'?"),
        ("--offset some", "'some'"),
        ("--offset years --family multinomial", "move all classes"),
    ],
)
def test_mistakes_are_named(gramian, claims, flags, message):
    flags = "--target", "n", "--columns", "x", *flags.split()
    assert message in gramian("fit", "table.csv", *flags, status=1).stderr


def test_an_insurer_s_exposures(fit, predict):
    file, formula = reference_file("SingaporeAuto.csv"), "Clm_Count ~ Female + NCD + C(VAgecat1)"
    report = fit(
        "--formula", formula, "--offset", "log(Exp_weights)", "--family", "poisson", file=file
    )
    frame = pd.read_csv(file)
    theirs = smf.glm(formula, frame, family=FAMILIES.Poisson(), exposure=frame.Exp_weights).fit()
    assert_allclose(report["rate_ratio"]["NCD"], np.exp(theirs.params.NCD))
    assert_allclose(report["stderr"]["NCD"], theirs.bse.NCD, 1e-5)
    assert_allclose(predict(file).prediction, theirs.mu, 1e-6)


def test_two_columns_of_counts(fit, predict):
    file, formula = reference_file("Heart.dat"), "cbind(yes, no) ~ I(snoring != 'never')"
    report = fit("--formula", formula, "--family", "binomial", "--test", file, file=file)
    counts = pd.read_csv(file, sep=r"\s+")[["yes", "no"]]
    theirs = sm.GLM(counts, sm.add_constant([0, 1, 1, 1]), FAMILIES.Binomial()).fit()
    assert_same(report, theirs)
    assert np.sum(report["test"]["confusion"]) == pytest.approx(2484)
    found = predict(file)
    assert_allclose(found["probability[yes]"], theirs.mu)
    assert set(found.prediction) == {"no"}


def test_a_clinic_s_gaps(fit, predict):
    file = reference_file("processed.cleveland.data")
    frame = pd.read_csv(file, na_values="?")
    y, X = frame.iloc[:, -1] > 0, frame.iloc[:, :-1]
    formula = f"I(`{frame.columns[-1]}` > 0) ~ ."
    report = fit("--formula", formula, "--family", "binomial", "--impute", file=file)
    theirs = sm.Logit(y, sm.add_constant(X.fillna(X.mean()))).fit(disp=0)
    assert_same(report, theirs)
    assert_allclose(predict(file)["probability[1]"], theirs.predict(), 1e-6)
