"""What a table means: columns, levels, missing cells, batches and several files."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli.tables.opening import open_table
from numpy.testing import assert_array_equal
from support import reference_file

from _gramian_cli import limits
from _gramian_cli.tables.inputs import read_inputs
from _gramian_cli.tables.options import ReadOptions
from gramian._core.schema import Column, Schema
from gramian._data.encoding import encode

SCHEMA = Schema((Column("x"), Column("g", ("a", "b", "c"))), "y")


@pytest.fixture
def write(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def whole(batches):
    return [np.concatenate(parts).tolist() for parts in zip(*batches, strict=True)]


def read_for_prediction(path, schema):
    return ((encode(v, schema), ok) for v, ok, _ in read_inputs(path, schema, ReadOptions()))


@pytest.mark.parametrize(
    ("name", "target", "shape", "missing", "first"),
    [
        ("housing.csv", "median_house_value", (20433, 12), {"total_bedrooms": 207}, -122.23),
        ("Auto.csv", "mpg", (392, 7), {"horsepower": 5}, 8),
        ("winequality-red.csv", "quality", (1599, 11), {}, 7.4),
        ("auto-mpg.data", "mpg", (392, 7), {"horsepower": 6}, 8),
        ("prostate.data", "lpsa", (97, 9), {}, -0.579818495),
        ("gasoline.csv", "octane", (60, 401), {}, -0.050193),
    ],
)
def test_public_tables(name, target, shape, missing, first):
    table = open_table(reference_file(name), target)
    X, y = whole(table)
    assert np.shape(X) == shape == (table.rows_used, len(table.schema.features))
    assert table.missing == missing
    assert X[0][0] == first
    assert y[0] in (452600, 18, 5, -0.4307829, 85.3)


def test_rows_levels_weights_and_missing_cells(write):
    path = write("x,g,y,w\n1,c,2,1\n3,a,4,0\nNA,z,6,1\n7,b,8,2\n?,,N/A,1\n9,a,NaN,1\n5,c,1,3\n")
    table = open_table(path, "y", weights="w")
    assert table.schema == SCHEMA  # z is only in a row that is left out
    assert (table.rows_read, table.rows_used) == (7, 4)
    assert table.missing == {"x": 2, "g": 1, "y": 2}
    expected = [[[1, 0, 1], [3, 0, 0], [7, 1, 0], [5, 0, 1]], [2, 4, 8, 1], [1, 0, 2, 3]]
    assert whole(table) == expected
    path.unlink()
    assert whole(table) == expected


def test_columns_that_are_left_out(write):
    rows = [f"{i},n{i}x,2024-01-0{i},4530{i},,{i * i},{i % 2}" for i in range(1, 6)]
    path = write("\n".join([",who,day,sale_date,none,x,y", *rows]))
    table = open_table(path, "y")
    assert table.schema.features == ("x",)
    reasons = ["no name", "names", "dates", "dates written as numbers", "no values"]
    assert all(r in notice for r, notice in zip(reasons, table.notices, strict=True))
    chosen = open_table(path, "y", columns=["x", "sale_date", "column1"], exclude=["x"])
    assert chosen.schema.features == ("sale_date", "column1")
    with pytest.raises(ValueError, match=r"'who' holds names.*--categorical"):
        open_table(path, "y", columns=["who"])


def test_near_duplicate_levels_are_merged_unless_forced(write):
    path = write("g,y\nAa,1\naa,2\n aa ,3\nb,4\nb,5\n")
    table = open_table(path, "y")
    assert table.schema.columns == (Column("g", ("aa", "b")),)
    assert whole(table)[0] == [[0], [0], [0], [1], [1]]
    assert len(table.notices) == 2
    forced = open_table(path, "y", options=ReadOptions(categorical=("g",)))
    assert forced.schema.columns == (Column("g", ("Aa", "aa", "b")),)


@pytest.mark.parametrize(
    ("cells", "forced", "levels"),
    [
        ("10 9 9.0 2", ("g",), ("2", "9", "10")),
        ("1st 2nd 2nd Crew", (), ("1st", "2nd", "Crew")),
        ("1Story 2Story SLvl 1Story", (), ("1Story", "2Story", "SLvl")),
        ("1.5Fin 2.5Unf 1.5Fin", (), ("1.5Fin", "2.5Unf")),
        ("2WD 4WD 4WD", (), ("2WD", "4WD")),
        ("<1H <1H <1H INLAND", (), ("<1H", "INLAND")),
    ],
)
def test_labels_with_digits(write, cells, forced, levels):
    path = write("y,g\n" + "".join(f"1,{cell}\n" for cell in cells.split()))
    table = open_table(path, "y", options=ReadOptions(categorical=forced))
    assert table.schema.columns[0].levels == levels


def test_extra_missing_spellings(write):
    path = write("x,y\n1,2\n-999.0,3\nNULL,4\n5,6\n")
    table = open_table(path, "y", options=ReadOptions(missing=("-999", "NULL")))
    assert whole(table) == [[[1], [5]], [2, 6]]


def test_names_and_cells_stay_text(write):
    path = write('"a""); DROP TABLE t; --",A,a,y\nit\'s,1,2,3\n$1;--,4,5,6\nit\'s,7,8,9\n', "'.csv")
    table = open_table(path, "y", options=ReadOptions(missing=("')",)))
    assert table.schema.features == ("a\"); DROP TABLE t; --[it's]", "A", "a")
    assert whole(table)[0] == [[1, 1, 2], [0, 4, 5], [1, 7, 8]]


@pytest.mark.parametrize("copy", [True, False])
def test_long_file(write, monkeypatch, copy):
    monkeypatch.setattr(limits, "BATCH_VALUES", 10_000)
    monkeypatch.setattr(limits, "HELD_VALUES", 100)
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 2**16)
    text = "x,g,y\n" + "".join(f"{i},{'bc'[i % 2]},{-i}\n" for i in range(30_000))
    table = open_table(write(text + "0.5,a,1\n"), "y", copy=copy)
    assert table.schema == SCHEMA  # the reference level is in the last row
    for (X, y), (again, _) in zip(table, table, strict=True):
        assert X.nbytes <= 80_000
        assert X.dtype == y.dtype == np.float64
        assert_array_equal(X, again)
    X, y = whole(table)
    assert y == [*range(0, -30_000, -1), 1]
    assert X[-3:] == [[29_998, 1, 0], [29_999, 0, 1], [0.5, 0, 0]]
    with pytest.raises(ValueError, match=r"table.csv, data row 30,001, column 'x': 'oops'"):
        open_table(write(text + "oops,a,1\n"), "y")


@pytest.mark.parametrize("cell", ["7", '"7"', " 7 ", "−7", "NA", "0x7"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_late_quote_or_gap_loses_and_repeats_no_row(write, monkeypatch, cell, end):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 100)
    path = write(end.join(["x,y", *(f"{cell if i == 150 else i},{i}" for i in range(300))]))
    if cell == "0x7":
        with pytest.raises(ValueError, match="data row 151, column 'x': '0x7' is not a number"):
            open_table(path, "y")
    else:
        assert whole(open_table(path, "y"))[1] == [
            i for i in range(300) if (cell, i) != ("NA", 150)
        ]


def test_cells_of_several_lines_across_blocks(tmp_path):
    path = tmp_path / "table.csv.gz"
    rows = gzip.compress(b'1,"%s\nb",2\n' % (b"a" * 1000) * 1000)
    path.write_bytes(gzip.compress(b"x,note,y\n") + rows * 5)
    assert open_table(path, "y", columns=["x"]).rows_used == 5_000


def test_column_that_starts_late(write):
    table = open_table(write("x,g,y\n" + "1,,2\n" * 11_000 + "3,a,4\n5,b,6\n"), "y")
    assert whole(table) == [[[3, 0], [5, 1]], [4, 6]]


def test_text_column_that_turns_into_numbers(write):
    path = write("x,y\n" + "none,2\n" * 10_000 + "3,4\n5,6\n")
    with pytest.raises(ValueError, match="'x' mixes numbers and text"):
        open_table(path, "y")


def test_limits(write):
    path = write("g,y\n" + "".join(f"k{i // 3},1\n" for i in range(30_003)))
    with pytest.raises(ValueError, match="'g' has more than 10,000 levels"):
        open_table(path, "y")
    rows = "".join(f"k{i // 3}," * 11 + "1\n" for i in range(3000))
    with pytest.raises(ValueError, match="more than 10,000 features"):
        open_table(write("a,b,c,d,e,f,g,h,i,j,k,y\n" + rows), "y")


def test_glob(write, tmp_path):
    write("y;g;x;more\n4;a;3,5;0\n6;c;5;0\n", "2.csv")
    write("x,g,y\n1,b,2\n7,b,8\n", "1.csv")
    write("x,g,y\n", "0.csv")
    table = open_table(tmp_path / "*.csv", "y")
    assert table.schema == SCHEMA
    assert whole(table) == [[[1, 1, 0], [7, 1, 0], [3.5, 0, 0], [5, 0, 1]], [2, 8, 4, 6]]
    assert any("Left out 'more'" in notice for notice in table.notices)
    assert whole(open_table(write("x,y\n9,0\n", "[12].csv"), "y")) == [[[9]], [0]]
    with pytest.raises(ValueError, match=r"\[12\].csv has no column 'g'"):
        open_table(tmp_path / "*.csv", "y")


def test_parquet(tmp_path):
    path = tmp_path / "table.parquet"
    i = np.arange(4)
    columns = {
        "__index_level_0__": i,
        "nested": [{"p": k, "q": [k]} for k in range(4)],
        "day": i.astype("datetime64[D]"),
        "x": [0, 0.25, None, 0.75],
        "even": i % 2 == 0,
        "text": i.astype(str),
        "y": pa.array(i).cast(pa.decimal128(20, 1)),
    }
    pq.write_table(pa.table(columns), path)
    table = open_table(path, "y")
    assert table.schema.features == ("x", "even[true]", "text")
    assert whole(table) == [[[0, 1, 0], [0.25, 0, 1], [0.75, 0, 3]], [0, 1, 3]]
    assert len(table.notices) == 3


def test_parquet_codes_durations_and_periods(tmp_path):
    frame = pd.DataFrame({"x": np.float32([1, -999.9, 2]), "y": [1, 2, 3]})
    frame["wait"] = pd.to_timedelta([1, 2, 4], unit="h")
    frame["month"] = pd.period_range("2024-01", periods=3, freq="M")
    frame.to_parquet(path := tmp_path / "table.parquet")
    table = open_table(path, "y", options=ReadOptions(missing=("-999.9",)))
    assert whole(table) == [[[1], [2]], [1, 3]]
    assert "'wait', with durations" in table.notices[0]
    assert "'month', with dates" in table.notices[1]


def test_hive_partitions_are_columns(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "y": [5, 6, 7, 8], "g": ["a b", "a b", "c", "c"]})
    frame.assign(year=2024).to_parquet(tmp_path, partition_cols=["year", "g"])
    table = open_table(tmp_path / "**" / "*.parquet", "y")
    assert table.schema.columns == (Column("x"), Column("g", ("a b", "c")))
    assert whole(table) == [[[1, 0], [2, 0], [3, 1], [4, 1]], [5, 6, 7, 8]]
    assert "the same partition, year=2024" in table.notices[0]


def test_workbook(tmp_path):
    frame = pd.DataFrame({"x": [0.1, None, 1e-20, 4], 2024: [1, 2, 3, 5], "g": [*"abab"], "y": 7})
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        frame[:1].to_excel(book, sheet_name="First", index=False)
        frame["day"] = pd.date_range("2024-01-01", periods=4)
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Report"
    assert "--sheet" in " ".join(open_table(path, "y").notices)
    table = open_table(path, "y", options=ReadOptions(sheet="data"))
    assert table.schema.features == ("x", "2024", "g[b]")
    assert whole(table)[0] == [[0.1, 1, 0], [1e-20, 3, 0], [4, 5, 1]]
    with pytest.raises(ValueError, match=r"no sheet 'Other'. It has 'First', 'Data'"):
        open_table(path, "y", options=ReadOptions(sheet="Other"))


@pytest.mark.parametrize(
    ("code", "scale", "told"),
    [(-999, 1, True), (-200, 300, True), (9999, 1, True), (0, 1000, False), (-1, 1, False)],
)
def test_a_code_for_missing_gets_a_notice_and_no_guess(write, code, scale, told):
    rows = (f"{scale * (1 + i % 5) if i % 3 else code},{i}\n" for i in range(30))
    table = open_table(write("x,y\n" + "".join(rows)), "y")
    assert table.rows_used == 30
    assert [f"--missing={code}." in notice for notice in table.notices] == [True] * told


def test_a_notice_counts_the_columns_that_it_does_not_name(write):
    names = ",".join(f"e{j}" for j in range(40))
    [notice] = open_table(write(f"x,y,{names}\n1,2{',' * 40}\n"), "y").notices
    assert "'e4' and 35 more" in notice


def test_prediction_keeps_every_row(write):
    path = write("other,G,x\nq,c,1\n,,\nq, B ,NA\n\nq,a,4\n")
    X, complete = whole(read_for_prediction(path, SCHEMA))
    assert X == [[1, 0, 1], [0, 0, 0], [0, 1, 0], [4, 0, 0]]
    assert complete == [True, False, False, True]


def test_prediction_from_one_column(write):
    batches = read_for_prediction(write("x\n1\n\n3\n"), Schema((Column("x"),)))
    assert whole(batches) == [[[1], [0], [3]], [True, False, True]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,h\n1,a\n", "no column 'g'"),
        ("x,g\n1,a\n2,d\n", "data row 2, column 'g': 'd' is a level that the model has not seen"),
        ("x,g\n1,a\nten,b\n", "data row 2, column 'x': 'ten' is not a number"),
    ],
)
def test_prediction_errors(write, text, message):
    with pytest.raises(ValueError, match=message):
        list(read_for_prediction(write(text), SCHEMA))


def test_needs_no_data_frame_library(write):
    script = (
        "import sys; sys.modules.update(pandas=None, narwhals=None, polars=None)\n"
        "from _gramian_cli.tables.table import ReadOptions, Wanted, open_table\n"
        "print([y.tolist() for _, y in open_table(sys.argv[1], Wanted('y'), ReadOptions())])"
    )
    command = [sys.executable, "-c", script, write("x,g,y\n1,a,2\n3,b,4\n")]
    assert subprocess.check_output(command, text=True).strip() == "[[2.0, 4.0]]"


@pytest.mark.parametrize(("rows", "notices"), [(3, 0), (5, 1)])
def test_an_unmarked_totals_row_gets_a_notice_unless_it_may_be_chance(write, rows, notices):
    table = open_table(write("x,y\n" + "1,2\n" * rows + f"{rows},{2 * rows}\n"), "y")
    assert sum("totals row" in notice for notice in table.notices) == notices
