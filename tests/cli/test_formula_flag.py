import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import reference_file

import gramian as gm
from _gramian_cli import limits


def predicted(result):
    return pd.read_csv(io.StringIO(result.stdout)).prediction.to_numpy()


def test_auto_agrees_with_statsmodels_and_its_model_predicts(gramian):
    file, formula = reference_file("Auto.csv"), "np.log(mpg) ~ bs(horsepower, df=5) + C(origin)"
    ran = gramian("fit", file, "--formula", formula, "--json", "--save", "m", "--test", file)
    auto = pd.read_csv(file, na_values="?")
    report, theirs = json.loads(ran.stdout), smf.ols(formula, auto.dropna()).fit()
    assert (report["target"], report["rows_used"]) == ("np.log(mpg)", 392)
    assert_allclose([report["r2"], report["test"]["r2"]], theirs.rsquared)
    found = predicted(gramian("predict", "m", file))
    assert_allclose(found, theirs.fittedvalues.reindex(auto.index))


@pytest.mark.parametrize("held", [limits.HELD_VALUES, 50])
@pytest.mark.parametrize(
    "formula", ["y ~ 0 + town * cr(a, df=3)", "I(y / b) ~ I(town == 'Ayr'):a", "y ~ . - b"]
)
def test_the_command_equals_the_library(gramian, table, monkeypatch, formula, held):
    monkeypatch.setattr(limits, "HELD_VALUES", held)
    frame = table.assign(w=np.arange(len(table)) % 3 + 1.0)
    frame.to_csv("table.csv", index=False)
    flags = "--weights", "w", "--save", "m", "--folds", 2, "--test", "table.csv", "--json"
    ran = gramian("fit", "table.csv", "--formula", formula, "--model", "ridge", "--lam", 1, *flags)
    expected = gm.ridge(frame, formula, 1.0, weights="w")
    assert_allclose(gm.load("m").coef, expected.coef)
    assert_allclose(
        json.loads(ran.stdout)["test"]["mae"], gm.score(expected, frame, weights="w").mae
    )
    assert_allclose(predicted(gramian("predict", "m", "table.csv")), gm.predict(expected, frame))


def test_a_model_from_the_library_reads_booleans_from_a_file(gramian, table):
    frame = table.assign(big=table.a > 0)
    gm.save(fit := gm.ols(frame, "y ~ I(big * a) + C(town, Treatment('York'))"), "m")
    frame.to_csv("new.csv", index=False)
    assert_allclose(predicted(gramian("predict", "m", "new.csv")), gm.predict(fit, frame))


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 2, "--target"),
        (["--target", "y", "--formula", "y ~ a"], 2, "one of the two"),
        (["--formula", "y"], 1, "needs a ~"),
        (["--formula", "cbind(y, b) ~ a"], 1, "one response"),
        (["--formula", "y ~ print(a)"], 1, "it calls 'print'"),
        (["--formula", "y ~ log(a)"], 1, "'log(a)': it gives NaN at row"),
        (["--formula", "y ~ a", "--exclude", "b"], 1, "need a dot"),
        (["--formula", "C(town) ~ a", "--family", "binomial"], 1, "use --family multinomial"),
        (
            ["--formula", "I(-abs(y)) ~ a", "--family", "gamma"],
            1,
            "at row 0, and for the gamma family",
        ),
    ],
)
def test_mistakes_are_named(gramian, table, flags, status, message):
    assert message in " ".join(gramian("fit", "table.csv", *flags, status=status).stderr.split())


@pytest.mark.parametrize(
    ("formula", "family", "column"),
    [
        ("high ~ cr(a, df=3) + town", "binomial", "probability[yes]"),
        ("I(town == 'York') ~ a * b", "probit", "probability[1]"),
        ("town ~ I(a * b)", "multinomial", "probability"),
        ("I(abs(y)) ~ 0 + town + scale(a)", "poisson", "prediction"),
    ],
)
def test_a_family_takes_a_formula(gramian, table, formula, family, column):
    frame = table.assign(high=np.where(np.arange(len(table)) % 3, "no", "yes"))
    frame.to_csv("table.csv", index=False)
    flags = "--family", family, "--save", "m", "--folds", 2, "--test", "table.csv", "--json"
    ran = gramian(
        "fit", "table.csv", "--formula", formula, "--model", "ridge", "--lam", 0.1, *flags
    )
    expected = gm.glm(frame, formula, family, lam=0.1)
    assert_allclose(json.loads(ran.stdout)["test"]["mean_deviance"], expected.mean_deviance)
    found = pd.read_csv(io.StringIO(gramian("predict", "m", "table.csv").stdout))
    assert_allclose(found.filter(like=column).squeeze(), gm.predict(expected, frame))
    assert_allclose(gm.score(gm.load("m"), frame).mae, gm.score(expected, frame).mae)


@pytest.mark.parametrize("model", ["quantile", "huber"])
def test_a_robust_model_takes_a_formula(gramian, table, model):
    formula = "y ~ bs(a, df=4) + town"
    gramian("fit", "table.csv", "--formula", formula, "--model", model, "--save", "m")
    expected = gm.predict(getattr(gm, model)(table, formula), table)
    assert_allclose(predicted(gramian("predict", "m", "table.csv")), expected)


def test_a_new_process_predicts_classes_and_leaves_a_gap_for_a_missing_cell(gramian, table):
    formula = "I(town == 'York') ~ bs(a, df=3)"
    gramian("fit", "table.csv", "--formula", formula, "--family", "binomial", "--save", "m")
    table[:3].assign(a=[0.5, np.nan, -0.5]).to_csv("new.csv", index=False)
    command = sys.executable, "-c", "from _gramian_cli import main; main()"
    env = os.environ | {"JAX_COMPILATION_CACHE_DIR": ""}
    ran = subprocess.run(
        [*command, "predict", "m", "new.csv"], capture_output=True, text=True, env=env
    )
    assert ran.stdout == gramian("predict", "m", "new.csv").stdout, ran.stderr
    gaps = pd.read_csv(io.StringIO(ran.stdout)).isna()
    assert list(gaps.all(axis=1)) == list(gaps.any(axis=1)) == [False, True, False]


def test_held_out_rows_may_have_one_class_of_a_boolean_response(gramian, table):
    frame = table.assign(y=table.y > table.y.median())
    frame.to_csv("table.csv", index=False)
    frame[frame.y].to_csv("test.csv", index=False)
    flags = "--formula", "y ~ a", "--family", "binomial", "--test", "test.csv", "--json"
    report = json.loads(gramian("fit", "table.csv", *flags).stdout)
    shares = gm.predict(gm.glm(frame, "y ~ a"), frame[frame.y])
    assert_allclose(report["test"]["log_loss"], -np.log(shares).mean())


def test_a_boolean_in_arithmetic_is_imputed_in_new_rows(gramian, table):
    frame, formula = table.assign(b=table.b > 0), "y ~ I(a * b) + b"
    new = frame.assign(b=frame.b.astype("boolean").mask(frame.index < 3))
    frame.to_csv("table.csv", index=False)
    new.to_csv("new.csv", index=False)
    gramian("fit", "table.csv", "--formula", formula, "--impute", "--save", "m")
    expected = gm.predict(gm.ols(gm.impute(frame), formula), new)
    assert_allclose(predicted(gramian("predict", "m", "new.csv")), expected)
