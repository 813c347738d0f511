import io
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import gramian as gm


def predictions(gramian):
    return pd.read_csv(io.StringIO(gramian("predict", "m", "table.csv").stdout))


@pytest.fixture
def votes(gramian):
    """Part of the American National Election Study of 1996, which is also table.csv."""
    frame = sm.datasets.anes96.load_pandas().data[["age", "educ", "TVnews", "PID", "vote"]][:300]
    frame = frame.assign(vote=np.where(frame.vote, "Dole", "=Clinton"), PID=frame.PID // 3 + 1)
    frame.to_csv("table.csv", index=False)
    return frame


def fit(gramian, target, family, *flags):
    chosen = "--target", target, "--family", family, "--columns", "age,educ"
    return json.loads(gramian("fit", "table.csv", *chosen, "--json", "--save", "m", *flags).stdout)


def test_labels_of_text_agree_with_statsmodels_and_stay_text(gramian, votes):
    report = fit(gramian, "vote", "binomial", "--test", "table.csv")
    theirs = sm.Logit(votes.vote == "Dole", sm.add_constant(votes[["age", "educ"]])).fit(disp=0)
    assert report["classes"] == ["=Clinton", "Dole"]
    assert_allclose(list(report["stderr"].values()), theirs.bse[1:], 1e-6)
    assert_allclose(report["test"]["mean_deviance"], -2 * theirs.llf / 300)
    found = predictions(gramian)
    assert_allclose(found["probability[Dole]"], theirs.predict(), 1e-6)
    assert list(found.prediction) == list(np.where(theirs.predict() > 0.5, "Dole", "'=Clinton"))


def test_a_multinomial_of_numbers_agrees_with_statsmodels(gramian, votes):
    report = fit(gramian, "PID", "multinomial", "--test", "table.csv")
    theirs = sm.MNLogit(votes.PID, sm.add_constant(votes[["age", "educ"]])).fit(disp=0)
    assert_allclose([report["coef"]["age"][k] for k in "23"], theirs.params.loc["age"], 1e-6)
    found = predictions(gramian)
    assert_allclose(found.filter(like="probability"), theirs.predict(), 1e-6)
    assert list(found.prediction) == list(theirs.predict().argmax(1) + 1)
    assert_allclose(report["test"]["accuracy"], np.mean(found.prediction == votes.PID))


@pytest.mark.parametrize(("target", "family"), [("TVnews", "poisson"), ("PID", "multinomial")])
def test_folds_are_those_of_the_library(gramian, votes, target, family):
    report = fit(gramian, target, family, "--model", "ridge", "--lam", 0.1, "--folds", 3)
    options = {"family": family, "lams": [0.1], "l1_ratio": 0, "folds": 3, "seed": 0}
    expected = gm.cross_validate(votes[["age", "educ", target]], target, **options)
    assert_allclose(report["cross_validation"]["mean_deviance"], expected.mean[0], 1e-6)
    assert_allclose(gm.load("m").coef, expected.fit.coef, 1e-6)


def test_separation_names_the_column_and_the_remedy(gramian, table):
    table.assign(y=np.where(table.a > 0, "yes", "no")).to_csv("table.csv", index=False)
    flags = "fit", "table.csv", "--target", "y", "--family", "binomial", "--columns", "a"
    said = " ".join(gramian(*flags, status=1).stderr.split())
    assert "by column 'a'" in said
    assert "--model ridge" in said
    assert "'yes' against 'no'" in gramian(*flags, "--model", "ridge", "--lam", 0.1).stdout


def test_a_target_out_of_range_names_its_row_of_the_file(gramian, votes):
    votes.loc[2, "age"], votes.loc[6, "TVnews"] = np.nan, -1
    votes.to_csv("bad.csv", index=False)
    for files in (["bad.csv"], ["table.csv", "--test", "bad.csv"]):
        ran = gramian("fit", *files, "--target", "TVnews", "--family", "poisson", status=1)
        assert "bad.csv, data row 7, column 'TVnews': -1" in " ".join(ran.stderr.split())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target town --family binomial", "--family multinomial"),
        ("--target y --family multinomial", "amounts rather than classes"),
        ("--target y --family poisson --model huber", "cannot be combined"),
        ("--target y --family poisson --theta 2", "--theta is for"),
        ("--target y --family tweedie --power 2", "between 1 and 2"),
        ("--target y --family negative_binomial --model lasso", "needs --lam or --theta"),
    ],
)
def test_mistakes_are_named(gramian, table, flags, message):
    assert message in " ".join(gramian("fit", "table.csv", *flags.split(), status=1).stderr.split())
