"""Formulas: against statsmodels, from every source, in every function, and in saved files."""

import json
import pickle
import subprocess
import sys
import zipfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from support import reference_file

import gramian as gm

RICH = "log(wage) ~ educ * C(region, Treatment('south')) + bs(age, df=5) + C(kids)"


@pytest.fixture(scope="module")
def people():
    rng, n = np.random.default_rng(0), 240
    frame = pd.DataFrame(
        {
            "age": rng.uniform(18, 70, n),
            "educ": rng.integers(8, 20, n),
            "region": rng.choice(["north", "south", "west"], n),
            "kids": rng.choice([0, 2, 10], n),
            "union": rng.random(n) < 0.4,
        }
    )
    frame["wage"] = np.exp(0.08 * frame.educ + np.sin(frame.age / 15) + rng.normal(0, 0.3, n))
    return frame


@pytest.fixture(scope="module")
def auto():
    return pd.read_csv(reference_file("Auto.csv"), na_values="?").dropna()


def batches(frame):
    return [frame[:0], frame[:1], frame[1:100], frame[100:]]


@pytest.mark.parametrize(
    "formula",
    [
        "mpg ~ horsepower + I(horsepower ** 2)",
        "np.log(mpg) ~ weight * C(origin) + year",
        "mpg ~ C(cylinders, Treatment(8)) + np.sqrt(displacement):year",
        "mpg ~ bs(horsepower, df=6) + standardize(weight)",
        "mpg ~ cr(weight, df=4, constraints='center') + center(year)",
        "mpg ~ 0 + C(origin) + C(origin):weight",
        "mpg ~ (weight + year + acceleration) ** 2 - year:acceleration",
        "mpg ~ I(year > 76) * C(origin)",
    ],
)
@pytest.mark.filterwarnings("ignore:the noise is uneven")
def test_auto_agrees_with_statsmodels(auto, formula):
    ours, theirs = gm.infer(gm.ols(auto, formula), auto), smf.ols(formula, auto).fit()
    table = ours.to_frame()
    assert_allclose(np.sort(table.coef), np.sort(theirs.params), rtol=1e-7)
    assert_allclose(np.sort(table.stderr), np.sort(theirs.bse), rtol=1e-7)
    assert_allclose([ours.r2, ours.fvalue], [theirs.rsquared, theirs.fvalue], rtol=1e-9)
    assert_allclose(gm.predict(ours, auto[5:8]), theirs.predict(auto[5:8]), rtol=1e-9)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("region:C(kids)", None),
        ("0 + region:C(kids) + educ", None),
        ("region / educ", None),
        ("cr(age, df=4) + region", None),
        ("0 + cc(age, df=4) + region", None),
        ("bs(age, df=5, include_intercept=True) * union", None),
        ("poly(age, 3)", "age + I(age**2) + I(age**3)"),
        ("poly(age, 2, raw=True)", "age + I(age**2)"),
        ("I(age^2 / 2) + {educ % 3}", "I(age**2) + I(educ % 3)"),
        ("where(region == 'west', age, 0)", "I(age * (region == 'west'))"),
        (". - age", "educ + region + kids + union"),
        ("1", None),
    ],
)
@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")  # statsmodels' own
def test_the_design_has_full_rank_and_spans_what_it_should(people, ours, theirs):
    fit, expected = gm.ols(people, f"wage ~ {ours}"), smf.ols(f"wage ~ {theirs or ours}", people)
    assert fit.status == gm.Status.OK
    assert_allclose(gm.predict(fit, people), expected.fit().fittedvalues, rtol=1e-7, atol=1e-7)


def test_names_and_terms(people):
    fit = gm.ols(people, RICH)
    region = "C(region, Treatment('south'))"
    assert fit._schema.terms == {
        "educ": ("educ",),
        region: (f"{region}[north]", f"{region}[west]"),
        "bs(age, df=5)": tuple(f"bs(age, df=5)[{j}]" for j in range(1, 6)),
        "C(kids)": ("C(kids)[2]", "C(kids)[10]"),
        f"educ:{region}": (f"educ:{region}[north]", f"educ:{region}[west]"),
    }
    free = gm.lasso(people, RICH, 10.0, penalty_factor={"bs(age, df=5)": 0})
    assert [name[:2] for name in np.array(free.names)[free.coef != 0]] == ["bs"] * 5


def test_names_that_are_not_words():
    columns = ["y ~ 0 + x", "x", "a b", "a bc", "class", "Sepal.Length", "log"]
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (20, 7)), columns=columns)
    for X in (frame, iter([frame])):
        fit = gm.ols(X, "y ~ 0 + x")
        assert (fit.names, fit.intercept != 0) == (tuple(columns[1:]), True)
    fit = gm.ols(
        frame, "x ~ `a b` + I(`a b` * `a bc`) + log(`class`) + log(Sepal.Length) + log(log)"
    )
    logs = np.log(frame[columns[4:]])
    X = np.c_[frame["a b"], frame["a b"] * frame["a bc"], logs]
    assert_allclose(fit.coef, gm.ols(X, frame.x.to_numpy()).coef)


@pytest.mark.parametrize(
    "source",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        batches,
        lambda frame: lambda: iter(pa.Table.from_pandas(frame).to_batches(50)),
        lambda frame: dd.from_pandas(frame.sort_values("kids", ignore_index=True), 4),
    ],
)
def test_every_source_learns_from_all_its_rows(people, source):
    whole, X = gm.ols(people, RICH), source(people)
    fit = gm.ols(X, RICH)
    assert fit.names == whole.names
    assert_allclose(fit.coef, whole.coef, rtol=1e-8)
    assert_allclose(gm.mse(fit, X), gm.mse(whole, people))
    assert_allclose(np.sort(gm.predict(fit, X)), np.sort(gm.predict(whole, people)))
    for formula in ("I(wage > 4) ~ 0 + region + log(age)", "region ~ educ", "C(kids) ~ union"):
        family = "binomial" if "wage" in formula else "multinomial"
        expected = gm.glm(people, formula, family)
        assert_allclose(gm.glm(X, formula, family).coef, expected.coef, rtol=1e-6)


def test_an_iterator_takes_only_what_needs_no_learning(people):
    fixed = "wage ~ 0 + region + bs(age, knots=[40], lower_bound=18, upper_bound=70)"
    parts = [people[:100], people[100:]]
    assert_allclose(gm.ols(iter(parts), fixed).coef, gm.ols(people, fixed).coef)
    merged = gm.merge(*(gm.moments(part, fixed) for part in parts))
    assert_allclose(gm.ols(merged).coef, gm.ols(people, fixed).coef)
    with pytest.raises(ValueError, match=r"'bs\(age, df=5\)' learns from all the rows"):
        gm.ols(iter(parts), RICH)
    with pytest.raises(ValueError, match="what they learnt from their rows"):
        gm.merge(*(gm.moments(part, RICH) for part in parts))
    with pytest.raises(ValueError, match="what they learnt from their rows"):
        gm.mse(gm.ols(parts[0], RICH), gm.moments(parts[1], RICH))


@pytest.mark.parametrize(
    "fit",
    [
        lambda *data, **more: gm.ridge(*data, 0.1, **more),
        lambda *data, **more: gm.path(*data, **more),
        lambda *data, **more: gm.bayes(*data, prior_cov=1.0, **more),
        lambda *data, **more: gm.glm(*data, "gamma", **more),
        lambda *data, **more: gm.cross_validate(*data, lams=[0.0, 1.0], l1_ratio=0, **more).fit,
        lambda *data, **more: gm.descend(*data, epochs=3, tol=0, **more),
    ],
)
@pytest.mark.filterwarnings("ignore::gramian.FitWarning")
def test_every_fit_takes_a_formula_and_its_zero(people, fit):
    by_hand = people[["region", "wage"]].assign(logged=np.log(people.age))
    expected = fit(by_hand, "wage", fit_intercept=False)
    found = fit(people, "wage ~ 0 + region + log(age)")
    assert not np.any(found.intercept)
    assert_allclose(gm.predict(found, people), gm.predict(expected, by_hand))


def test_a_glm_with_an_offset_agrees_with_statsmodels(people):
    frame, formula = people.assign(time=np.log(people.age)), "kids ~ region * educ"
    theirs = smf.glm(formula, frame, family=sm.families.Poisson(), offset=frame.time).fit()
    ours = gm.glm(frame, formula, "poisson", offset="time")
    assert_allclose(gm.predict(ours, frame), theirs.fittedvalues, rtol=1e-7)
    few = frame[["kids", "educ", "time", "wage"]]
    assert gm.glm(few, "kids ~ .", "poisson", offset="time", weights="wage").names == ("educ",)


def test_a_model_keeps_what_it_learnt(people):
    fit = gm.ols(people, RICH + " + scale(sqrt(educ)) + poly(log(age), 2):region")
    assert_allclose(gm.predict(fit, people[7:8].drop(columns="wage")), gm.predict(fit, people)[7])
    assert_array_equal(pickle.loads(pickle.dumps(fit)).names, fit.names)


def test_scoring_uses_the_models_own_response(people):
    fit = gm.ols(people, RICH)
    expected = np.mean((np.log(people.wage) - gm.predict(fit, people)) ** 2)
    for y in (None, RICH, "log(wage)", np.log(people.wage)):
        assert_allclose(gm.mse(fit, people, y), expected)
    with pytest.raises(ValueError, match=r"y is 'wage', but the model predicts 'log\(wage\)'"):
        gm.mse(fit, people, "wage")
    with pytest.raises(ValueError, match="but the model was fitted to"):
        gm.infer(fit, people, "log(wage) ~ educ")
    with pytest.raises(TypeError, match="pass a data frame"):
        gm.predict(gm.ols(people, "wage ~ log(age)"), [30.0])


def test_an_update_takes_a_new_level(people):
    formula, prior = (
        "log(wage) ~ C(kids, Treatment(2)) + log(age)",
        {"prior_cov": 1.0, "noise_std": 0.3},
    )
    first = gm.bayes(people[people.kids < 10], formula, **prior)
    for rest in (people[people.kids == 10], [people[people.kids == 10]]):
        later, whole = gm.update(first, rest), gm.bayes(people, formula, **prior)
        assert_allclose(gm.predict(later, people), gm.predict(whole, people))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("wage ~ log(age - 20)", r"term 'log\(age - 20\)': it gives NaN at row 3"),
        ("log(kids) ~ age", r"term 'log\(kids\)': it gives infinity at row \d"),
        ("wage ~ bs(sqrt(age - 20), df=4)", r"'bs\(sqrt\(age - 20\), df=4\)': .* NaN at row 3"),
        ("wage ~ I(log(age - 20) > 1)", "NaN at row 3"),
        ("wage ~ agee", "no column 'agee': did you mean 'age'"),
        ("wage ~ C(region, Treatment('east'))", "has no level 'east'"),
        ("wage ~ C(region, Sum)", "the only contrast"),
        ("wage ~ C(kids, levels=[0, 2])", "unseen level '10'"),
        ("wage ~ log(region)", "computes with a text"),
        ("wage ~ I(age == 'old')", "compares a text with a number"),
        ("wage ~ bs(age, knots=[5])", "knots must lie in a range"),
        ("wage ~ bs(age, df=10**9)", "is not a number, a text or a list"),
        ("wage ~ bs(age, df=100000)", "the limit is"),
        ("wage ~ C(age):C(wage)", "features, and the limit is"),
        ("wage ~ age +", "cannot be read"),
        ("wage ~ age | educ", "cannot be read"),
        ("wage ~ log(age", "cannot be read"),
        ("~ age", "needs a response"),
        ("wage ~ 2:age", "multiplies by a number"),
        ("wage ~ print(age)", "it calls 'print', and a formula may call only abs"),
        ("print(wage) ~ age", "it calls 'print'"),
    ],
)
def test_a_bad_formula_is_named(people, formula, message, capsys):
    with pytest.raises(ValueError, match=message):
        gm.ols(people, formula)
    assert not capsys.readouterr().out


def test_errors_place_the_row_in_its_batch(people):
    with pytest.raises(ValueError, match=r"batch 2: .*'log\(age - 20\)': it gives NaN at row 2"):
        gm.ols(batches(people), "wage ~ log(age - 20)")
    with pytest.raises(ValueError, match="fit_intercept is True"):
        gm.ols(people, "wage ~ 0 + age", fit_intercept=True)


@pytest.mark.filterwarnings("ignore:the noise is uneven")
def test_a_saved_spline_predicts_the_same_bits_in_a_new_process(auto, tmp_path):
    fit = gm.ols(auto, "mpg ~ bs(horsepower, df=6) * I(year > 76) + cr(weight, df=4) + C(origin)")
    gm.save(gm.infer(fit, auto), tmp_path / "model")
    row = {"horsepower": [111.0], "weight": [3000.0], "origin": [2], "year": [80]}
    program = (
        "import sys, pandas, gramian as gm\n"
        f"print(gm.predict(gm.load(sys.argv[1]), pandas.DataFrame({row}))[0].hex())"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "model"], capture_output=True, text=True
    )
    assert ran.stdout.strip() == gm.predict(fit, pd.DataFrame(row))[0].hex(), ran.stderr


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = members["gramian.json"].decode()
    assert old in header
    members["gramian.json"] = header.replace(old, json.dumps(new)[1:-1])
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("old", ["log(age)", "log(wage)"])
@pytest.mark.parametrize(
    "new",
    [
        "print(age)",
        "np.arctan(age)",
        "log(len(age))",
        "age.mean()",
        "age[0]",
        "(lambda: age)()",
        "[a for a in age]",
        "log(age, age)",
        "log(*age)",
        "scale(age, ddof=print(1))",
        "scale(age, _state=1)",
        "C(age, print(1))",
        "f'{print(1)}'",
    ],
)
def test_a_file_whose_formula_holds_anything_else_is_refused(people, tmp_path, capsys, old, new):
    gm.save(gm.ols(people, "log(wage) ~ log(age)"), tmp_path / "model")
    with pytest.raises(ValueError, match=r"cannot load .* is refused"):
        gm.load(rewritten(tmp_path / "model", old, new))
    assert not capsys.readouterr().out


def test_saving_checks_the_formula_too(people, tmp_path):
    fit = gm.ols(people, "log(wage) ~ age")
    vars(fit._schema.formula)["responses"] = ("print(wage)",)
    with pytest.raises(ValueError, match="it calls 'print'"):
        gm.save(fit, tmp_path / "model")
    assert not list(tmp_path.iterdir())
