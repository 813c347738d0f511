"""``--impute``, ``--test`` and ``--folds``, against fits that are made by hand."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import reference_file, some_weights

import gramian as gm
from _gramian_cli import limits


def fit(gramian, options):
    return json.loads(
        gramian("fit", "table.csv", "--target", "y", "--json", *options.split()).stdout
    )


def scores(y, predicted, w=None):
    mse = np.average((y - predicted) ** 2, weights=w)
    variance = np.average((y - np.average(y, weights=w)) ** 2, weights=w)
    mae = np.average(abs(y - predicted), weights=w)
    return {"rows": len(y), "rmse": mse**0.5, "mae": mae, "r2": 1 - mse / variance}


@pytest.fixture
def gappy(table):
    table.loc[::4, "a"], table.loc[::7, "town"], table.loc[5, "town"] = np.nan, None, "Rare"
    table.to_csv("table.csv", index=False)
    return table


@pytest.mark.parametrize("held", [limits.HELD_VALUES, 0])
@pytest.mark.parametrize(
    ("options", "call"),
    [
        ("", lambda X: gm.ols(X, "y")),
        ("--model bayes", lambda X: gm.bayes(X, "y")),
        ("--model lasso --lam 0.1", lambda X: gm.lasso(X, "y", 0.1)),
    ],
)
def test_folds_score_any_model(gramian, table, monkeypatch, options, call, held):
    ids, predicted = gm.cross_validate(table, "y", 0, folds=3, seed=2).fold_ids, np.empty(60)
    for k in range(3):
        predicted[ids == k] = gm.predict(call(table[ids != k]), table[ids == k])
    monkeypatch.setattr(limits, "HELD_VALUES", held)
    report = fit(gramian, f"{options} --folds 3 --seed 2")
    assert report["cross_validation"] == pytest.approx({"folds": 3} | scores(table.y, predicted))


@pytest.mark.parametrize("held", [limits.HELD_VALUES, 0])
def test_a_chosen_penalty_and_its_score_impute_by_fold(gramian, gappy, monkeypatch, held):
    monkeypatch.setattr(limits, "HELD_VALUES", held)
    report = fit(gramian, "--model ridge --impute --folds 3 --save model")
    choice = gm.cross_validate(gm.impute(gappy), "y", report["lam"], 0, folds=3, standardize=True)
    assert report["held_out_mse"] == pytest.approx(float(choice.mean))
    assert report["cross_validation"]["rmse"] ** 2 == pytest.approx(float(choice.mean))
    assert gm.load("model").names == choice.fit.names
    assert_allclose(gm.predict(gm.load("model"), gappy), gm.predict(choice.fit, gappy))


def test_a_test_file_is_weighted_and_reads_well(gramian, table):
    table = table.assign(y=1e5 * table.y, w=1 + some_weights())
    table[10:].to_csv("table.csv", index=False)
    table.loc[0, "y"] = np.nan
    table[:10].to_parquet("test.parquet")
    test, model = table[1:10], gm.ols(table[10:], "y", weights="w")
    expected = scores(test.y, gm.predict(model, test), test.w)
    assert fit(gramian, "--weights w --test test.parquet")["test"] == pytest.approx(expected)
    result = gramian(
        *["fit", "table.csv", "--target", "y", "--weights", "w", "--test", "test.parquet"]
    )
    assert result.stdout.split()[-5:-1] == [
        "test",
        "9",
        *(f"{expected[k]:,.0f}" for k in ("rmse", "mae")),
    ]
    assert "Left out 1 of 10 rows of test.parquet" in result.stderr


@pytest.mark.parametrize("options", ["", "--model ridge --lam 1", "--no-intercept --weights w"])
def test_one_pass_reads_once_and_copies_nothing(gramian, table, monkeypatch, options):
    table.loc[55:, "town"] = "YORK"
    table.assign(w=some_weights()).to_csv("table.csv", index=False)
    held = fit(gramian, options)
    monkeypatch.setattr(limits, "HELD_VALUES", 0)
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 500)  # so that levels turn up batch by batch
    monkeypatch.setattr("tempfile.SpooledTemporaryFile.write", None)
    if "intercept" not in options:  # that fit asks the rows whether they span a constant
        monkeypatch.setattr("_gramian_cli.tables.table.Table.values", None)
    streamed = fit(gramian, options)
    assert streamed["coef"] == pytest.approx(held["coef"], rel=1e-9)
    assert streamed["mse"] == pytest.approx(held["mse"], rel=1e-9)


def test_dropping_many_rows_suggests_imputing(gramian, gappy):
    assert "pass --impute" in gramian("fit", "table.csv", "--target", "y").stderr


def test_a_saved_model_fills_gaps_and_unseen_levels(gramian, gappy):
    report = fit(gramian, "--impute --save model")
    assert (report["rows_used"], report["missing"]) == (60, {"a": 15, "town": 9})
    Path("new.csv").write_text("a,b,town\nNA,1,Ayr\n0,0,\n0,0,Paris\n")
    result, coef = gramian("predict", "model", "new.csv"), report["coef"]
    effects = gappy.town.fillna("(missing)").map(lambda town: coef.get(f"town[{town}]", 0))
    expected = [gappy.a.mean() * coef["a"] + coef["b"], coef["town[(missing)]"], effects.mean()]
    assert_allclose(
        pd.read_csv(io.StringIO(result.stdout)).prediction - report["intercept"], expected
    )
    assert "has not seen got their column's average: 'town' (1)" in result.stderr


def test_ames_from_raw_files_to_predictions(gramian):
    train, test = reference_file("ames-train.csv"), reference_file("ames-test.csv")
    options = "--target SalePrice --exclude Id --model ridge --standardize --impute --save m"
    told = gramian("fit", train, *options.split()).stderr
    assert "and 14 more columns" in told
    assert "Left out" not in told
    found = pd.read_csv(io.StringIO(gramian("predict", "m", test, "--keep", "Id").stdout))
    assert found.Id.tolist() == list(range(1461, 2920))
    assert found.prediction.between(0, 1e6).all()


def test_one_pass_still_notices_uneven_noise(gramian, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=5000)
    pd.DataFrame({"x": x, "y": x + x * rng.normal(size=5000)}).to_csv("table.csv", index=False)
    monkeypatch.setattr(limits, "HELD_VALUES", 0)
    monkeypatch.setattr(limits, "SAMPLE_VALUES", 0)
    warned = gramian("fit", "table.csv", "--target", "y")
    assert "--cov-type HC3" in warned.stderr
    assert "use --cov-type HC3" in warned.stdout
