"""``gramian fit`` gives the library's answer, and one message for a mistake."""

import json
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import reference_file, some_weights

import gramian as gm
from _gramian_cli import limits
from _gramian_cli.arguments import ModelName

NAMES = ["a", "b", "town[Bath]", "town[York]"]


@pytest.fixture
def fit(gramian):
    def fit(options="", file="table.csv", target="y"):
        return json.loads(
            gramian("fit", file, "--target", target, "--json", *options.split()).stdout
        )

    return fit


def assert_reported(report, model, tolerance=1e-9):
    assert list(report["coef"]) == list(model.names)
    assert_allclose(list(report["coef"].values()), model.coef, rtol=tolerance, atol=tolerance)
    assert_allclose(report["intercept"], model.intercept, rtol=tolerance, atol=tolerance)
    assert report["status"] == model.status.name


def descend(frame, **options):
    return gm.descend(frame, "y", init=gm.Params(np.zeros(4), frame.y.mean()), **options)


CALLS = {
    "": lambda frame: gm.ols(frame, "y"),
    "--model ridge --lam 0.5 --standardize": lambda f: gm.ridge(f, "y", 0.5, standardize=True),
    "--model lasso --lam 0.1": lambda frame: gm.lasso(frame, "y", 0.1),
    "--model elastic-net --lam 0.1": lambda frame: gm.elastic_net(frame, "y", 0.1, 0.5),
    "--model bayes": lambda frame: gm.bayes(frame, "y"),
    "--model quantile --quantile 0.7": lambda frame: gm.quantile(frame, "y", 0.7),
    "--model huber": lambda frame: gm.huber(frame, "y"),
    "--model gd": descend,
    "--model sgd --epochs 2000": lambda frame: descend(frame, epochs=2000, batch_size=1),
}
SLOW_CALLS = {
    "--model bayes --prior laplace --seed 2": lambda f: gm.bayes(f, "y", prior="laplace", seed=2),
    "--no-intercept": lambda frame: gm.ols(frame, "y", fit_intercept=False),
    "--degree 2": lambda frame: gm.polyfit(frame, "y", 2),
    "--model minibatch --batch-size 8 --epochs 2000 --seed 3": lambda frame: descend(
        frame, epochs=2000, batch_size=8, seed=3
    ),
}


@pytest.mark.parametrize(
    "options", [*CALLS, *(pytest.param(options, marks=pytest.mark.slow) for options in SLOW_CALLS)]
)
def test_each_model_is_the_library_s_and_is_saved(fit, table, options):
    report, model = fit(f"{options} --save model"), (CALLS | SLOW_CALLS)[options](table)
    assert_reported(report, model)
    assert_reported(report, gm.load("model"), 0)
    assert report["rows_used"] == 60
    assert report["mse"] == pytest.approx(gm.mse(model, table, "y"))


def test_an_absent_penalty_is_cross_validated(fit, table):
    report = fit("--model lasso --folds 3 --seed 1")
    choice = gm.cross_validate(table, "y", folds=3, seed=1, standardize=True)
    assert_reported(report, choice.fit)
    assert report["lam"] == pytest.approx(choice.lams[choice.best])
    assert report["held_out_mse"] == pytest.approx(choice.mean[choice.best])


def test_a_chosen_penalty_does_not_depend_on_the_units(fit, table):
    before = fit("--model ridge")
    table.assign(b=1e5 * table.b).to_csv("table.csv", index=False)
    assert before["standardize"]
    assert fit("--model ridge")["mse"] == pytest.approx(before["mse"])


def test_the_grid_of_penalties_reaches_past_a_column_in_large_units(fit, table):
    table.assign(b=1e5 * table.b).to_csv("table.csv", index=False)
    assert fit("--model lasso --folds 3 --no-standardize")["mse"] < 1.1 * fit()["mse"]


def test_a_penalty_falls_on_the_monomials(fit, table):
    table.assign(c=table.a * table.b).to_csv("table.csv", index=False)
    report = fit("--model ridge --lam 0.5 --degree 4 --columns a --save model")
    powers = gm.polynomial_features(table.a.to_numpy(), 4)
    model = gm.ridge(powers, table.y, 0.5)
    assert list(report["coef"]) == ["a", "a^2", "a^3", "a^4"]
    assert_allclose(gm.predict(gm.load("model"), table), gm.predict(model, powers))


def test_weights_columns_and_missing_cells(gramian, table):
    frame = table.assign(w=some_weights(), unused=np.nan, id=range(60))
    frame.loc[3, "a"] = np.nan
    frame.to_csv("table.csv", index=False)
    command = "fit table.csv --target y --weights w --exclude id,unused --json"
    result = gramian(*command.split())
    report = json.loads(result.stdout)
    assert_reported(report, gm.ols(frame.drop(3)[[*table, "w"]], "y", weights="w"))
    assert (report["rows_read"], report["rows_used"], report["missing"]) == (60, 59, {"a": 1})
    assert result.stderr == "note: Left out 1 of 60 rows, for missing cells in 'a' (1).\n"


@pytest.mark.parametrize("options", ["", "--model ridge --lam 1", "--model bayes", "--model gd"])
def test_streamed_parts_give_the_fit_of_the_whole(fit, table, monkeypatch, options):
    whole = fit(options)
    table[:50].to_parquet("part-1")
    table[50:][["y", "town", "b", "a"]].to_csv("part-2", sep=";", decimal=",", index=False)
    monkeypatch.setattr(limits, "HELD_VALUES", 0)
    parts = fit(options, "part-*")
    assert list(parts["coef"]) == NAMES  # the reference level is in the last part alone
    assert parts["coef"] == pytest.approx(whole["coef"], rel=1e-8)


def test_a_level_may_first_appear_after_the_last_usable_row(fit, table, monkeypatch):
    whole = fit()
    table[:2].assign(town=["Ely", "Ayr"], y=np.nan).to_csv("table2.csv", index=False)
    monkeypatch.setattr(limits, "HELD_VALUES", 0)
    assert fit(file="table*.csv")["coef"] == pytest.approx(whole["coef"], rel=1e-8)


@pytest.mark.parametrize("model", ["ols", "bayes"])
def test_names_stay_text_on_a_terminal(gramian, table, model):
    table.rename(columns={"a": "[red]a[/]", "b": "\x1b[2Jb"}).to_csv("table.csv", index=False)
    result = gramian("fit", "table.csv", "--target", "y", "--model", model, "--level", 0.9)
    assert result.stdout.startswith(f"y: {model} on 60 rows, OK\n")
    for text in ("[red]a[/]", "\\x1b[2Jb", "town[York]", "90% lower"):
        assert text in result.stdout
    assert "\x1b" not in result.stdout
    assert result.stderr == ""


def test_a_doubtful_fit_says_so_beside_clean_json(gramian, table):
    table.assign(b=2 * table.a).to_csv("table.csv", index=False)
    result = gramian("fit", "table.csv", "--target", "y", "--json")
    assert json.loads(result.stdout)["status"] == "RANK_DEFICIENT"
    assert "columns 'a', 'b' are" in result.stderr
    assert "--model ridge" in result.stderr


def test_a_failed_fit_keeps_the_earlier_model(gramian, table):
    Path("model").write_text("earlier")
    command = "fit table.csv --target y --model gd --learning-rate 50 --json --save model"
    result = gramian(*command.split(), status=1)
    assert json.loads(result.stdout)["status"] == "DIVERGED"
    assert "Lower --learning-rate" in result.stderr
    assert Path("model").read_text() == "earlier"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target Y2", "no column 'Y2'. Did you mean 'y'?"),
        ("--columns twon", "Did you mean 'town'?"),
        ("--weights a", "is negative"),
        ("--lam 1", "--lam does not apply to --model ols"),
        ("--model ridge --lam -1", "--lam must be 0 or more"),
        ("--model ridge --lam nan", "--lam must be 0 or more"),
        ("--test absent.csv", "There is no file absent.csv"),
        ("--model lasso --folds 61", "fewer --folds"),
        ("--model elastic-net --l1-ratio 2", "from 0 to 1"),
        ("--model gd --epochs 9999999999", "the limit is"),
        ("--seed -1", "--seed must be"),
        ("--degree 500", "lower the degree"),
        ("--save table.csv", "would overwrite an input"),
        ("--save absent/model", "absent or cannot be written"),
        ("--save .", "is a folder"),
    ],
)
def test_a_mistake_gets_one_message(gramian, table, options, message):
    result = gramian("fit", "table.csv", "--target", "y", *options.split(), status=1)
    [line] = result.stderr.splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert result.stdout == ""


@pytest.mark.heavy
@pytest.mark.slow
@pytest.mark.parametrize("model", get_args(ModelName))
@pytest.mark.parametrize(
    ("name", "target", "rows"),
    [
        ("housing.csv", "median_house_value", 20_433),
        ("Auto.csv", "mpg", 392),
        ("winequality-red.csv", "quality", 1_599),
        ("prostate.data", "lpsa", 97),
        ("gasoline.csv", "octane", 60),
    ],
)
def test_public_tables(gramian, fit, name, target, rows, model):
    path = reference_file(name)
    report = fit(f"--model {model} --save model", path, target)
    assert report["rows_used"] == rows
    lines = gramian("predict", "model", path).stdout.splitlines()[1:]
    assert len(lines) == report["rows_read"]
    assert sum(not line.startswith("NaN") for line in lines) == rows
    if name == "gasoline.csv":
        assert report["mse"] < 0.1  # the variance of octane is 2.3
    else:
        assert report["mse"] < 1.2 * fit("", path, target)["mse"]


def test_without_an_intercept_no_level_is_held_at_zero(gramian, fit):
    Path("table.csv").write_text("g,y\na,9\na,11\nb,19\nb,21\n")
    report = fit("--no-intercept --save model")
    assert report["coef"] == pytest.approx({"g[a]": 10, "g[b]": 20})
    assert report["r2"] == pytest.approx(100 / 104)
    predictions = gramian("predict", "model", "table.csv").stdout.splitlines()[1:]
    assert_allclose([float(line.split(",")[0]) for line in predictions], [10, 10, 20, 20])


@pytest.mark.parametrize("model", ["ols", "lasso"])
def test_a_copy_of_the_target_is_named(gramian, table, model):
    table.assign(again=table.y).to_csv("table.csv", index=False)
    told = gramian("fit", "table.csv", "--target", "y", "--model", model).stderr
    assert told.count("warning: column 'again' equals the target") == 1


@pytest.mark.parametrize("name", [None, "id"])
def test_a_stored_index_is_left_out(fit, table, name):
    table.sample(frac=1, random_state=0).rename_axis(name).to_parquet("table.parquet")
    assert list(fit(file="table.parquet")["coef"]) == NAMES
    assert not name or list(fit("--columns id", file="table.parquet")["coef"]) == ["id"]
