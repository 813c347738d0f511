"""Classes, levels and ids stay as the file has them, and a message names the cause."""

import gzip
import io
import json
import tracemalloc
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

X = np.sin(np.arange(60))
Y = X + np.cos(7 * np.arange(60))


def write(file="table.csv", **columns):
    cycled = {name: np.resize(np.array(cells), 60) for name, cells in columns.items()}
    pd.DataFrame({"x": X, "y": Y} | cycled).to_csv(file, index=False)


@pytest.fixture
def fit(gramian):
    def fit(flags="", file="table.csv"):
        ran = gramian("fit", file, "--target", "y", "--json", "--save", "m", *flags.split())
        return json.loads(ran.stdout) | {"notes": ran.stderr}

    return fit


@pytest.mark.parametrize(
    ("cells", "flags", "classes"),
    [
        ("07 7 70", "multinomial", ["07", "7", "70"]),
        ("07 7", "binomial", ["07", "7"]),
        ("1.10 1.1 1.0", "multinomial", ["1.0", "1.10", "1.1"]),
        ("<5kg >=5kg", "binomial", ["<5kg", ">=5kg"]),
        ("9007199254740993 9007199254740992", "probit", [9007199254740992, 9007199254740993]),
        ("10 9 2", "multinomial", [2, 9, 10]),
        ("NA ZA BW", "multinomial --categorical y", ["BW", "NA", "ZA"]),
    ],
)
def test_classes(gramian, fit, cells, flags, classes):
    write(y=cells.split())
    report = fit(f"--family {flags} --test table.csv")
    assert sorted(report["classes"], key=classes.index) == classes
    assert report["test"]["rows"] == 60
    printed = gramian("predict", "m", "table.csv").stdout
    found = pd.read_csv(io.StringIO(printed), dtype=str, keep_default_na=False)
    assert set(found.prediction) <= set(cells.split())
    assert f"probability[{classes[-1]}]" in found


@pytest.mark.parametrize("cells", ["0 1", "0.0 1.0", "0 0.50", "0 0.25 1"])
def test_proportions_stay_numbers(fit, cells):
    write(y=cells.split(), x=[0] * 30 + [1] * 30)
    report = fit("--family binomial")
    share = np.mean([float(cell) for cell in cells.split()])
    assert "classes" not in report
    assert report["intercept"] == pytest.approx(np.log(share / (1 - share)), abs=1e-9)


@pytest.mark.parametrize(
    ("cells", "flags", "features", "rows"),
    [
        ("NA ZA BW", "", ["g[NA]", "g[ZA]"], 60),
        ("NA ZA BW", "--missing NA", ["g[ZA]"], 40),
        ("? ZA BW", "", ["g[ZA]"], 40),
        ("NA 4 6", "", ["g[6]"], 40),
    ],
)
def test_na_among_the_words_of_a_categorical_column_is_a_level(fit, cells, flags, features, rows):
    write(g=cells.split())
    report = fit(f"--categorical g {flags}")
    assert (list(report["coef"]), report["rows_used"]) == (["x", *features], rows)


@pytest.mark.parametrize("name", ["id", "PassengerId", "customer_ID", "userid", "No", "Order No."])
def test_an_identifier_is_no_feature(gramian, fit, name):
    write(y=np.sort(Y), **{name: range(1, 61)})
    report = fit()
    assert list(report["coef"]) == ["x"]
    assert f"Left out {name!r}, with the name of an identifier" in report["notes"]
    assert name in gramian("fit", "table.csv", "--target", "y", "--columns", name).stdout


@pytest.mark.parametrize(
    "columns",
    [
        {"paid": range(60)},
        {"price_index": range(60)},
        {"shop_id": range(30)},
        {"id": Y + X**2},
        {"yes": Y**2, "no": range(60)},
    ],
)
def test_what_only_resembles_an_identifier_is_a_feature(fit, columns):
    write(**columns)
    assert list(fit()["coef"]) == ["x", *columns]


def workbook(*sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet("Data") if number else book.active
        for row in rows:
            sheet.append(row)
    return book


@pytest.mark.parametrize("flags", ["", "--thousands .", "--decimal , --missing=-9,5"])
def test_a_workbook_s_numbers_never_pass_through_text(fit, flags):
    rows = [["x", "y"], [1.125, 2.25], ["2,5", 5], [4.5, 9], [1e-30, 0]]
    workbook(rows + [[-9.5, 7]] * ("missing" in flags)).save("book.xlsx")
    report = fit(flags, "book.xlsx")
    assert (report["coef"]["x"], report["rows_used"]) == (pytest.approx(2), 4)


def test_merged_cells_are_filled_down(fit):
    book = workbook([["g", "y"], ["a", 1], [None, 2], [None, 3], ["b", 6], [None, 8], [None, 0]])
    book.active.merge_cells("A2:A4")
    book.active.merge_cells("A5:A6")
    book.save("book.xlsx")
    report = fit(file="book.xlsx")
    assert (report["coef"], report["rows_used"]) == ({"g[b]": pytest.approx(5)}, 5)


def test_an_opendocument_sheet(fit):
    pd.DataFrame({"x": [0, 1, 2, 3], "y": [1, 3, 2, 6]}).to_excel("book.ods", index=False)
    assert fit(file="book.ods")["coef"] == {"x": pytest.approx(1.4)}


@pytest.mark.parametrize("first", [[], [["Notes"]], [["Notes"], ["See the next sheet"]]])
def test_data_on_another_sheet(gramian, first):
    workbook(first, [["x", "y"], [1, 2]]).save("book.xlsx")
    assert "'Data'; --sheet" in gramian("fit", "book.xlsx", "--target", "y", status=1).stderr


def test_a_pattern_reads_a_lake_as_arrow_does(fit):
    frame = pd.DataFrame({"x": X, "y": Y, "zone": np.resize(["07", "7"], 60)})
    frame.to_parquet("_lake", partition_cols="zone")
    frame.to_parquet("_lake/_temporary/0", partition_cols="zone")
    report = fit("--categorical zone", "_lake/**/*.parquet")
    assert (list(report["coef"]), report["rows_used"]) == (["x", "zone[7]"], 60)
    assert "Passed over '_lake/_temporary" in report["notes"]


@pytest.mark.parametrize(
    ("file", "make", "message"),
    [
        ("t.dta", lambda: pd.DataFrame({"y": Y}).to_stata("t.dta"), "is a Stata file"),
        ("t", lambda: pd.DataFrame({"y": Y}).to_stata("t", version=118), "is a Stata file"),
        ("t", lambda: Path("t").write_bytes(b"$FL2@(#) IBM SPSS\xff"), "is an SPSS file"),
        ("table.csv", lambda: write(y=["a", "b"]), "pass --family binomial"),
        ("table.csv", lambda: write(y=["a", "b", "c"]), "pass --family multinomial"),
        ("table.csv", lambda: write(ticket=["17", "21", "PC 17599"]), "--exclude 'ticket'"),
    ],
)
def test_a_message_names_the_cause(gramian, file, make, message):
    make()
    assert message in gramian("fit", file, "--target", "y", status=1).stderr


@pytest.mark.parametrize("rows", [0, 1000])
def test_a_huge_cell_is_refused_without_reading_the_rest(gramian, rows):
    top = gzip.compress(b"x,y\n" + b"1,2\n" * rows + b"3,")
    Path("t.csv.gz").write_bytes(top + gzip.compress(b"1" * 2**20) * 600)
    tracemalloc.start()
    told = gramian("fit", "t.csv.gz", "--target", "y", status=1).stderr
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert f"line {rows + 2:,} is longer than the limit" in told
    assert peak < 10**8


def test_an_escape_is_spelt_out_on_standard_output_and_kept_in_a_file(gramian, fit):
    write(y=["a", "z\x1b[31m"], note=["\x1b[2J", "two\nlines"])
    fit("--family binomial --columns x")
    printed = gramian("predict", "m", "table.csv", "--keep", "note").stdout
    assert "\x1b" not in printed
    found = pd.read_csv(io.StringIO(printed))
    assert list(found.note[:2]) == ["\\x1b[2J", "two\nlines"]
    assert "probability[z\\x1b[31m]" in found
    gramian("predict", "m", "table.csv", "--out", "out.csv")
    assert set(pd.read_csv("out.csv").prediction) == {"a", "z\x1b[31m"}
