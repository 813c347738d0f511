"""``gramian predict`` writes a row for each row, whole or not at all."""

import errno
import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramian as gm


def read(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize("model", ["ols", "bayes"])
def test_intervals_by_name_and_in_order(gramian, table, model):
    gramian("fit", "table.csv", "--target", "y", "--model", model, "--save", "model")
    new = table[::-1][["town", "b", "a"]].assign(other="text")
    new[:30].to_csv("new-1.csv", index=False)
    new[30:].to_parquet("new-2.parquet")
    result = gramian("predict", "model", "new-1.csv", "new-2.parquet", "--level", 0.8)
    at = gm.predictive(gm.load("model"), new, level=0.8)
    assert list(read(result.stdout)) == ["prediction", "lower", "upper"]
    assert_allclose(read(result.stdout).T, [at.mean, at.lower, at.upper])


@pytest.fixture
def model(table):
    """Saved from Python, with no intervals."""
    gm.save(model := gm.ridge(table, "y", 0.1), "model")
    return model


def test_a_row_with_a_missing_cell_keeps_its_place(gramian, table, model):
    expected = gm.predict(model, table)
    table.loc[[0, 59], "a"], table.loc[7, "town"], table.loc[9, "y"] = np.nan, None, np.nan
    table.to_csv("new.csv", index=False)
    expected[[0, 7, 59]] = np.nan
    result = gramian("predict", "model", "new.csv", "--out", "out.csv")
    assert_allclose(pd.read_csv("out.csv").prediction, expected)
    assert result.stdout == ""
    assert "3 of 60 rows have a missing cell" in result.stderr


def test_kept_ids_are_text_that_no_spreadsheet_runs(gramian, table, model):
    ids = ["007", "=1+1", "-5", "@SUM(A1)", 'a,"b"', "+cmd", " =x", "NA"]
    table[:8].assign(**{"=id": ids}).to_csv("new.csv", index=False)
    printed = gramian("predict", "model", "new.csv", "--keep", "=id,town").stdout
    found = pd.read_csv(io.StringIO(printed), dtype={"'=id": str}, keep_default_na=False)
    assert list(found) == ["'=id", "town", "prediction"]
    assert found["'=id"].tolist() == [
        "007",
        "'=1+1",
        "-5",
        "'@SUM(A1)",
        ids[4],
        "'+cmd",
        "' =x",
        "NA",
    ]
    gramian("predict", "model", "new.csv", "--keep", "=id", "--out", "out.parquet")
    stored = pd.read_parquet("out.parquet")
    assert stored["=id"].tolist() == ids
    assert_allclose(stored.prediction, gm.predict(model, table[:8]))
    assert_allclose(found.prediction, stored.prediction)


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_a_failed_write_names_its_file(gramian, model, monkeypatch, out):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    told = gramian("predict", "model", "table.csv", "--out", out, status=1).stderr
    assert told == f"error: {out}: No space left on device.\n"


@pytest.mark.parametrize(
    ("chosen", "flags", "new", "expected"),
    [
        ("--target=y", "--missing=-999 --impute", "-999", 3),
        ("--formula=y~x", "--missing=-999", "-999.0", np.nan),
        ("--target=y", "--missing=-999 --thousands .", "1.000", 1400.9),
    ],
)
def test_a_model_remembers_how_its_file_was_read(gramian, chosen, flags, new, expected):
    Path("table.csv").write_text("x,y\n0,1\n1,3\n2,2\n3,6\n-999,3\n")
    Path("new.csv").write_text(f"x\n{new}\n")
    gramian("fit", "table.csv", chosen, *flags.split(), "--save", "model")
    result = gramian("predict", "model", "new.csv")
    assert_allclose(read(result.stdout).prediction, expected)
    assert "--missing=-999, as the model's own file was" in result.stderr
    if "thousands" in flags:
        told = gramian("predict", "model", "new.csv", "--decimal", ".").stdout
        assert_allclose(read(told).prediction, 2.3)


@pytest.mark.parametrize(("new", "far"), [(-999, True), (1e6, True), (0, False), (9e4, False)])
def test_a_value_far_outside_the_training_range_gets_a_notice(gramian, new, far):
    Path("table.csv").write_text("x,y\n1300.25,1\n2000,3\n2100,2\n81234.5,6\n")
    Path("new.csv").write_text(f"x\n2000\nNA\n{new}\n")
    gramian("fit", "table.csv", "--target", "y", "--save", "model")
    told = gramian("predict", "model", "new.csv").stderr
    assert ("1 value far outside its training range of about 1000 to 82000" in told) == far


def test_no_rows_give_a_header(gramian, model):
    Path("new.csv").write_text("a,b,town\n")
    assert gramian("predict", "model", "new.csv", "--out", "-").stdout == "prediction\n"


@pytest.mark.parametrize("out", [(), ("--out", "out.csv")])
def test_a_bad_cell_deep_in_the_file_leaves_no_output(gramian, model, out):
    Path("new.csv").write_text("a,b,town\n" + "1,2,York\n" * 20_000 + "1,2,Yorks\n")
    Path("out.csv").write_text("earlier")
    before = os.listdir()
    result = gramian("predict", "model", "new.csv", *out, status=1)
    assert "new.csv, data row 20,001, column 'town': 'Yorks' is a level" in result.stderr
    assert (result.stdout, Path("out.csv").read_text(), os.listdir()) == ("", "earlier", before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent table.csv", "absent: No such file"),
        ("table.csv model", "cannot load 'table.csv'"),
        ("moments table.csv", "holds a Moments, not one model"),
        ("unnamed table.csv", "fitted on arrays"),
        ("model table.csv --keep id", "table.csv has no column 'id'"),
        ("model short.csv", "short.csv has no column 'b'"),
        ("model table.csv --level 0.9", "has no intervals"),
        ("model table.csv --out model", "would overwrite an input"),
        ("model table.csv --out out.xlsx", "writes plain CSV"),
    ],
)
def test_a_mistake_gets_one_message(gramian, table, model, arguments, message):
    gm.save(gm.moments(table, "y"), "moments")
    gm.save(gm.ridge(np.eye(4), np.arange(4), 0.1), "unnamed")
    table.drop(columns="b").to_csv("short.csv", index=False)
    result = gramian("predict", *arguments.split(), status=1)
    [line] = result.stderr.splitlines()
    assert message in line
    assert result.stdout == ""
