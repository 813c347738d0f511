"""An offset by name or in a formula belongs to the model; ``cbind`` counts a binomial's trials."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import gramian as gm
from gramian import plot

pytestmark = pytest.mark.filterwarnings("ignore:y is overdispersed")

i = np.arange(48)
FRAME = pd.DataFrame(
    {"age": np.sin(i), "g": np.array(list("abc"))[i % 3], "years": 1 + i % 5, "no": i * 7 % 6}
).assign(claims=lambda d: np.round(d.years * np.exp(d.age / 2) + np.cos(5 * i)))
LOGGED = np.log(FRAME.years.to_numpy())
PLAIN = FRAME[["age", "g", "claims"]]
#: The data, y and options of one model.
WAYS = {
    "formula": (FRAME, "claims ~ age + g + offset(log(years))", {}),
    "name": (PLAIN.assign(time=LOGGED), "claims", {"offset": "time"}),
    "both": (FRAME.assign(time=LOGGED), "claims ~ age + g", {"offset": "time"}),
}
SOURCES = {
    "polars": pl.from_pandas,
    "batches": lambda frame: [frame[:0], frame[:7], frame[7:]],
    "dask": lambda frame: dd.from_pandas(frame, 2),
}


@pytest.mark.parametrize(("frame", "y", "named"), WAYS.values(), ids=WAYS)
def test_a_glm_is_not_asked_for_its_offset_again(frame, y, named, tmp_path):
    gm.save(gm.glm(frame, y, "poisson", **named), tmp_path / "model")
    fit, given = gm.load(tmp_path / "model"), gm.glm(PLAIN, "claims", "poisson", offset=LOGGED)
    theirs = smf.glm("claims ~ age + g", PLAIN, family=sm.families.Poisson(), offset=LOGGED).fit()
    assert_allclose(gm.predict(fit, frame), theirs.fittedvalues)
    assert_allclose(gm.predict(fit, PLAIN, offset=0), theirs.fittedvalues / FRAME.years)
    table = gm.infer(fit, frame, y)
    assert_allclose([table.aic, table.null_deviance], [theirs.aic, theirs.null_deviance])
    assert_allclose(gm.predictive(table, frame).mean, theirs.fittedvalues)
    assert_allclose(gm.score(fit, frame, y).r2, gm.score(given, PLAIN, "claims", offset=LOGGED).r2)
    leverage = theirs.get_influence(observed=False).hat_matrix_diag
    assert_allclose(gm.influence(fit, frame, y).leverage, leverage, rtol=1e-5)
    with pytest.raises(ValueError, match=r"had an offset, from '(years|time)', which X lacks"):
        gm.predict(fit, PLAIN)
    with pytest.raises(TypeError, match=r"had an offset|pass a data frame"):
        gm.predict(fit, np.ones((2, 3)))


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("way", ["formula", "name"])
def test_every_source_gives_the_offset(source, way):
    (frame, y, named), given = WAYS[way], gm.glm(PLAIN, "claims", "poisson", offset=LOGGED)
    fit = gm.glm(source(frame), y, "poisson", **named)
    assert_allclose(gm.predict(fit, source(frame)), gm.predict(given, PLAIN, offset=LOGGED))


def test_a_dask_array_takes_an_offset_for_each_row():
    X, y = FRAME[["age"]].to_numpy(), FRAME.claims.to_numpy()
    fit = gm.glm(da.from_array(X, chunks=30), y, "poisson", offset=LOGGED)
    assert_allclose(fit.coef, gm.glm(X, y, "poisson", offset=LOGGED).coef)


@pytest.mark.parametrize(
    "fit",
    [
        lambda *data, **more: gm.path(*data, [0.1, 0.01], family="poisson", **more),
        lambda *data, **more: gm.bayes(*data, family="poisson", prior_cov=1.0, **more),
        lambda *data, **more: gm.cross_validate(*data, [0.1], family="poisson", **more).fit,
    ],
)
def test_other_fits_with_a_family_keep_it_too(fit):
    expected = gm.predict(fit(PLAIN, "claims", offset=LOGGED), PLAIN, offset=LOGGED)
    for frame, y, named in WAYS.values():
        assert_allclose(gm.predict(fit(frame, y, **named), frame), expected)


@pytest.mark.parametrize(
    "fit",
    [
        gm.ols,
        gm.huber,
        gm.glm,
        lambda *data: gm.ols(gm.moments(*data)),
        lambda *data: gm.polyfit(*data, 2),
        lambda *data: gm.lasso(*data, 0.01),
        lambda *data: gm.bayes(*data, prior_cov=1.0),
        lambda *data: gm.cross_validate(*data, [0.1], 0).fit,
        lambda *data: gm.descend(*data),
    ],
)
def test_without_a_link_the_offset_is_taken_from_y(fit):
    own = {"family": "gaussian"} if fit is gm.glm else {}
    found = fit(FRAME, "claims ~ age + offset(years)", **own)
    expected = gm.predict(fit(FRAME, "claims - years ~ age", **own), FRAME)
    assert_allclose(gm.predict(found, FRAME), expected + FRAME.years)
    assert_allclose(gm.predict(found, FRAME[["age"]], offset=1), expected + 1)


def test_least_squares_with_an_offset_has_intervals_and_scores_of_y():
    fits = [gm.ols(FRAME, y) for y in ("claims ~ age + offset(years)", "claims - years ~ age")]
    ours, theirs = (gm.predictive(gm.infer(fit, FRAME), FRAME) for fit in fits)
    assert_allclose(ours.upper, theirs.upper + FRAME.years)
    errors = ((FRAME.claims - ours.mean) ** 2).mean()
    assert_allclose(gm.mse(fits[0], FRAME), errors)
    assert_allclose(gm.score(fits[0], FRAME).r2, 1 - errors / FRAME.claims.var(ddof=0))
    given = gm.infer(fits[0], FRAME[["age", "claims"]], offset=FRAME.years)
    assert_allclose(given.stderr, gm.infer(fits[1], FRAME).stderr)


@pytest.mark.parametrize("family", [None, "poisson"])
def test_plots_use_the_models_own_offset(family):
    y = "claims ~ age + offset(log(years))"
    fit = gm.glm(FRAME, y, family) if family else gm.ols(FRAME, y)
    fitted, table = gm.predict(fit, FRAME), gm.infer(fit, FRAME)
    drawn = plot.residuals(fit, FRAME, ax=Figure().subplots()).lines[1].get_xydata()
    assert_allclose(drawn, np.c_[fitted, FRAME.claims - fitted])
    drawn = plot.scale_location(fit, FRAME, ax=Figure().subplots()).lines[0].get_xdata()
    assert_allclose(drawn, fitted)
    age, curve = plot.predictive_band(table, FRAME, ax=Figure().subplots()).lines[0].get_data()
    assert_allclose(curve, gm.predict(fit, pd.DataFrame({"age": age}), offset=0))


def test_anova_needs_no_offset():
    formulas = [f"claims ~ {right} + offset(log(years))" for right in ("age", "age + g")]
    found = gm.anova(*(gm.glm(FRAME, y, "poisson") for y in formulas), X=FRAME)
    given = (gm.glm(FRAME, y.split(" + offset")[0], "poisson", offset=LOGGED) for y in formulas)
    assert_allclose(found.pvalue, gm.anova(*given, X=FRAME, offset=LOGGED).pvalue)


@pytest.mark.parametrize("source", [lambda frame: frame, *SOURCES.values()])
def test_cbind_is_successes_and_failures(source):
    frame = FRAME.assign(trials=FRAME.claims + FRAME.no).query("trials > 0")
    theirs = smf.glm("claims + no ~ age", frame, family=sm.families.Binomial()).fit()
    X = source(pd.concat([frame, frame[:1].assign(claims=0.0, trials=0.0)], ignore_index=True))
    table = gm.infer(gm.glm(X, "cbind(claims, trials - claims) ~ age"), X)
    assert_allclose(gm.predict(table, frame), theirs.fittedvalues)
    assert_allclose(table.stderr, theirs.bse["age"], rtol=1e-5)
    found = table.log_likelihood, table.aic, table.deviance, table.dof
    assert_allclose(found, [theirs.llf, theirs.aic, theirs.deviance, theirs.df_resid])


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_a_weight_repeats_a_row_of_cbind_with_its_trials(family):
    repeated = FRAME.loc[i.repeat(FRAME.years)]
    fit = gm.glm(FRAME, "cbind(claims, no) ~ age", family, weights="years")
    weighted, expected = gm.infer(fit, FRAME, weights="years"), gm.infer(fit, repeated)
    assert_allclose(weighted.aic, expected.aic)


def test_cbind_counts_each_class_of_a_multinomial():
    fit = gm.glm(FRAME, "cbind(claims, no, years) ~ age", "multinomial")
    long = FRAME.melt("age", ["claims", "no", "years"])
    expected = gm.glm(long, "variable ~ age", "multinomial", weights="value")
    assert_allclose(gm.predict(fit, FRAME), gm.predict(expected, FRAME))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gm.glm(FRAME, "cbind(no, no - 1) ~ age"), "negative count at row 0"),
        (lambda: gm.glm(FRAME, "cbind(no, years, claims) ~ age"), "successes and failures"),
        (lambda: gm.path(FRAME, "cbind(no, years) ~ age", family="poisson"), "takes one"),
        (lambda: gm.glm(FRAME, "g ~ offset(age)", "multinomial"), "move all classes"),
        (lambda: gm.glm(FRAME, WAYS["formula"][1], "poisson", offset="no"), "has an offset"),
        (lambda: gm.descend(FRAME, WAYS["formula"][1], loss="poisson"), r"offset\(\) only under"),
        (lambda: gm.cross_validate(FRAME, WAYS["formula"][1], 0, loss="poisson"), "only under"),
    ],
)
def test_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
