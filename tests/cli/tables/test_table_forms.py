"""The forms in which a table is saved: each gives the clean numbers or names its fault."""

import gzip
import re

import pytest
from cli.tables.opening import open_table

from _gramian_cli.tables.options import ReadOptions

CLEAN = "x,é,y\n1234.5,a,-2\n0.25,b,4\n7,a,6.5\n"
COMMAS = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [[[1234.5, 0], [0.25, 1], [7, 0]], [-2, 4, 6.5]]
PACKED = gzip.compress(CLEAN.encode())
COMMENTED = PACKED[:3] + b"\x10" + PACKED[4:10] + b"a comment\0" + PACKED[10:]


def read(folder, content, name="table.csv", target="y", weights=None, **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_table(folder / name, target, weights=weights, options=ReadOptions(**options))


SAME = {
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "quoted tabs": (
        '""\t"x"\t"é"\t"y"\n"1"\t"1234.5"\t"a"\t"-2"\n'
        '"2"\t"0.25"\t"b"\t"4"\n"3"\t"7"\t"a"\t"6.5"\n',
        {},
    ),
    "decimal commas": (COMMAS, {}),
    "thousands points": (COMMAS.replace("1234", "1.234"), {"thousands": "."}),
    "thousands spaces": (COMMAS.replace("1234", "1\xa0234"), {"thousands": " "}),
    "thousands commas": (CLEAN.replace("1234.5", '"1,234.5"'), {"thousands": ","}),
    "spaces": (CLEAN.replace(",", " "), {"separator": " "}),
    "padding": (CLEAN.replace(",", " , "), {}),
    "minus sign": (CLEAN.replace("-", "−"), {}),
    "mark, quotes and CRLF": ('\ufeff"x"' + CLEAN[1:].replace("\n", "\r\n"), {}),
    "mixed line ends": ("\ufeff" + CLEAN.replace("\n", "\r\n", 2), {}),
    "title": ("Report\n\n" + CLEAN, {}),
    "title as wide as the table": ("Report,,\n,,\n" + CLEAN, {"skip": 2}),
    "padded title": ("Report,,\n,,\n" + CLEAN, {}),
    "title that names the target": ("target,y,\n" + CLEAN, {}),
    "second header above": ("X1,X2,Y1\n" + CLEAN, {}),
    "second header below": (CLEAN.replace("y\n", "y\nm,,kg\n"), {}),
    "aligned": ("     x  é    y\n1234.5  a   -2\n  0.25  b    4\n     7  a  6.5\n", {}),
    "aligned with tabs": ('x\t\té\ty\n1234.5\t"a"\t-2\n0.25\t\tb\t4\n7\t\t\ta\t6.5\n', {}),
    "single spaces": (CLEAN.replace(",", " "), {}),
    "NumPy's header": ("# " + CLEAN.replace(",", " "), {}),
    "padded quotes": (CLEAN.replace(",a,", ', "a" ,'), {}),
    "one trailing separator": (CLEAN.replace("4\n", "4,\n"), {}),
    "gzip with padding": (gzip.compress(CLEAN.encode()) + bytes(512), {"name": "table.csv.gz"}),
    "gzip with a comment": (COMMENTED, {"name": "table.csv.gz"}),
    "Parquet's first bytes": ("PAR1\n" + CLEAN, {}),
    "NUL in a cell": (CLEAN.replace(",a,", ",a\0,", 1), {}),
    "blank rows": (CLEAN.replace("4\n", "4\n\n  \n") + ",,\n", {}),
    "trailing separators": (CLEAN.replace("\n", ",\n"), {}),
    "row names": ("x,é,y\nr,1234.5,a,-2\ns,0.25,b,4\nt,7,a,6.5\n", {}),
    "line break in a cell": ('x,é,y,\n1234.5,a,-2,"p\nq"\n0.25,b,4,\n7,a,6.5,\n', {}),
    "gzip": (gzip.compress(CLEAN.encode()), {"name": "table.CSV.GZ"}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
}


@pytest.mark.parametrize(("content", "options"), SAME.values(), ids=SAME)
def test_same_numbers(tmp_path, content, options):
    table = read(tmp_path, content, **options)
    assert table.schema.features == ("x", "é[b]")
    assert [[part.tolist() for part in batch] for batch in table] == [ROWS]
    assert (table.rows_read, table.missing) == (3, {})


def test_no_header(tmp_path):
    table = read(tmp_path, "1,2\n3,4\n", target="column2")
    assert [y.tolist() for _, y in table] == [[2, 4]]
    assert "--header" in table.notices[0]
    table = read(tmp_path, "1,2\n3,4\n", target="2", header=True)
    assert [y.tolist() for _, y in table] == [[4]]


@pytest.mark.parametrize(("option", "value"), [("decimal", 1.234), ("thousands", 1234)])
@pytest.mark.parametrize("mark", ".,")
def test_ambiguous_numbers(tmp_path, mark, option, value):
    text = f"x;y\n1{mark}234;1\n5;2\n"
    with pytest.raises(ValueError, match=re.escape(f"`--{option} {mark}` if it means {value}")):
        read(tmp_path, text)
    [(X, _)] = read(tmp_path, text, **{option: mark})
    assert X.tolist() == [[value], [5]]


LONG = "x,y\n" + "1,2\n" * 3000
REFUSED = [
    (CLEAN, {"target": "yy"}, "no column 'yy'. Did you mean 'y'?"),
    (CLEAN, {"target": "é"}, "target must be numbers, but column 'é' holds text, such as 'a'"),
    (CLEAN, {"target": "x", "weights": "y"}, "data row 1, column 'y': '-2' is negative"),
    (CLEAN, {"weights": "y"}, "both the target and the weights"),
    ("x,w,y\n1,0,2\n3,0,4\n", {"weights": "w"}, "every weight in column 'w' is zero"),
    (CLEAN.replace("7", "-inf"), {}, "data row 3, column 'x': '-inf' is infinite"),
    (CLEAN.replace("7", "1_0"), {}, "'1_0' is not a number"),
    (CLEAN.replace("7", "#N/A"), {}, "--missing='#N/A'"),
    (CLEAN.replace("7", '"1,5"'), {"thousands": ","}, "`--decimal ,`"),
    (COMMAS.replace("1234", "1.234"), {}, "`--thousands .`"),
    ("x,y\n1 kg,1\n1 kg,2\n2 kg,3\n", {}, "'1 kg' is not a number"),
    (CLEAN + CLEAN, {}, "data row 4, column 'x': 'x' repeats the header"),
    (CLEAN + "1241.75,Total,8.5\n", {}, "data row 4: the row marked 'Total' is the sum"),
    (CLEAN + "Total,,8.5\n", {}, "data row 4, column 'x': 'Total' marks a row of totals"),
    ("Report,,\n,,\n" + CLEAN, {"skip": 0}, "no column 'y'"),
    (CLEAN.replace("b,", ""), {}, "data row 2: '0.25,4' has only 2 of the 3 fields"),
    (CLEAN.replace("0.25", "0,25"), {}, "data row 2: '0,25,b,4' has 4 fields"),
    (LONG + "1,2,3,4,5\n", {}, "data row 3,001: '1,2,3,4,5' has 5 fields"),
    (LONG + '1,"2\n3,4\n', {}, "quote"),
    ('x,y,g\n1,2,a\n3,4,a\n5,6,"a\n7,8,a\n', {}, "data row 3 has a quote that never closes"),
    (LONG + '"1,2\n3,4\n', {}, "quote"),
    (CLEAN.replace("\n", "\r\n", 2).encode("cp1252"), {}, "--encoding"),
    (gzip.compress(CLEAN.encode())[:-8] + bytes(8), {"name": "table.csv.gz"}, "CRC check failed"),
    ("x,x,y\n1,2,3\n", {}, "more than one column named 'x'"),
    ("x,y\n1,\n,2\n", {}, "no usable rows"),
    ("x,y\n", {}, "has no data rows"),
    ("x\ty\n", {"name": "table.tsv"}, "table.tsv has no data rows"),
    ("x\ty\n\n", {"target": "z"}, "table.csv has no data rows"),
    ("y\n1\n2\n", {}, "no column left"),
    ("", {}, "is empty"),
    ("\n\n", {}, "is empty"),
    (CLEAN.encode("cp1252"), {}, "--encoding"),
    (CLEAN.encode("utf-16"), {}, "--encoding"),
    (CLEAN, {"encoding": "ascii"}, "is not ascii text"),
    (CLEAN, {"encoding": "klingon"}, "not a known text encoding"),
    (CLEAN, {"decimal": ",", "thousands": ","}, "cannot both be"),
    (b"PK\x03\x04", {"name": "book.xlsx"}, "book.xlsx cannot be read"),
    (b"PAR1 and no more", {"name": "table.parquet"}, "may be damaged"),
    (gzip.compress(LONG.encode())[:-20], {"name": "table.csv.gz"}, "ended before"),
    (gzip.compress(CLEAN.encode()), {}, "Add .gz to its name"),
    (b"\x28\xb5\x2f\xfd", {"name": "table.csv.zst"}, "plain or gzipped"),
]


@pytest.mark.parametrize(("content", "options", "message"), REFUSED, ids=[r[2] for r in REFUSED])
def test_refused(tmp_path, content, options, message):
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        read(tmp_path, content, **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (".", "is a directory"),
        ("absent.csv", "There is no file"),
        ("*.csv", "No file matches"),
        ("file:///absent.csv", "only local files"),
    ],
)
def test_not_a_file(tmp_path, monkeypatch, path, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        open_table(path, "y")
