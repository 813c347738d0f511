"""Labels, groups and columns mean the same in any container."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gramian as gm
from gramian._core.family import FAMILIES
from gramian._data.formula.resolve import without_columns
from gramian._data.groups import row_codes
from gramian._data.parse import parse_data
from gramian._data.sources import take_rows

i = np.arange(24)
x, y = np.sin(i), np.sin(i) + np.cos(7 * i)
FRAME = pd.DataFrame({"x": x, "site": np.array(list("qprs"))[i // 6], "y": y})
CONTAINERS = {
    "categorical": lambda labels: labels,
    "index": pd.CategoricalIndex,
    "series": pd.Series,
    "dictionary": pa.array,
    "chunked": lambda labels: pa.chunked_array([pa.array(labels)]),
    "arrow in pandas": lambda labels: pd.arrays.ArrowExtensionArray(pa.array(labels)),
    "frame": lambda labels: pd.DataFrame({"label": labels}),
    "enum": lambda labels: pl.Series(list(labels), dtype=pl.Enum(list(labels.categories))),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_labels_keep_their_order(container):
    labels = container(pd.Categorical(np.where(y > 0, "a", "b"), ["b", "a"]))
    for fit in gm.glm(x, labels), gm.glm([(x, labels)], None):
        assert fit.classes == ("b", "a")
        assert_allclose(fit.coef, gm.glm(x, y > 0).coef)
    assert_allclose(gm.predict(gm.ols(labels, x), labels), gm.predict(gm.ols(y > 0, x), y > 0))
    assert gm.ols(labels, x).names[0].endswith("[a]")
    assert_array_equal(row_codes(x, "folds", labels, None), y > 0)
    assert_array_equal(row_codes(x, "folds", take_rows(labels, i[::-1]), None), y[::-1] > 0)


def test_an_arrow_dictionary_of_numbers_keeps_them():
    labels = pa.array(pd.Categorical(np.where(y > 0, 3, 10), [10, 3]))
    assert gm.glm(pa.table({"x": x, "y": labels}), "y").classes == (10, 3)


@pytest.mark.parametrize("name", [False, True])
def test_a_target_that_is_an_id_is_refused(name):
    ids = np.arange(300)
    frame = pd.DataFrame({"x": np.sin(ids), "id": ids.astype(str)})
    with pytest.raises(ValueError, match="300 classes in 300 rows"):
        gm.glm(*(([frame[:9], frame[9:]], "id") if name else (frame.x, ids)), "multinomial")


@pytest.mark.filterwarnings("ignore::gramian.FitWarning")
def test_groups_may_be_a_list_of_numpy_integers():
    D = [0, 1, 2, 3], [1, 3, 2, 6]
    found = gm.infer(gm.ols(*D), *D, cov_type="cluster", groups=list(np.arange(4) // 2))
    assert found.clusters == 2


@pytest.mark.parametrize(
    "source",
    [lambda f: f, pl.from_pandas, lambda f: [f[:0], f[:9], f[9:]], lambda f: dd.from_pandas(f, 2)],
)
def test_groups_by_name_are_coded_and_are_no_feature(source):
    X = source(FRAME)
    assert_array_equal(row_codes(X, "groups", "site", None), np.repeat([1, 0, 2, 3], 6))
    for response, count in ("y", 1), ("y ~ .", 1), ("y ~ x + site", 4):
        assert parse_data(X, response, aside=["site", 5]).rows.n_features == count


@pytest.mark.parametrize("function", [gm.cross_validate, gm.learning_curve])
def test_folds_take_groups_by_name(function):
    options = {"folds": 2, "l1_ratio": 0, "lams" if function is gm.cross_validate else "lam": 0.1}
    named = function(FRAME, "y", groups="site", **options)
    given = function(FRAME[["x", "y"]], "y", groups=FRAME.site, **options)
    assert named.to_frame().equals(given.to_frame())


def test_a_column_set_aside_is_dropped_unless_a_formula_names_it():
    assert list(without_columns(FRAME, "y ~ .", ["site", None])) == ["x", "y"]
    assert list(without_columns(FRAME, "y ~ site", ["site"])) == list(FRAME)


def test_folds_in_another_index_order_are_refused():
    with pytest.raises(ValueError, match="folds has the index of X in another order"):
        gm.cross_validate(FRAME, "y", 0.1, folds=pd.Series(i % 3)[::-1])


def test_columns_whose_names_differ_only_in_type_are_refused():
    with pytest.raises(ValueError, match="two columns are named '1'"):
        gm.ols(pd.DataFrame({1: x, "1": x**2}), y)


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table])
def test_nan_is_a_missing_level(table):
    frame = table({"k": np.where(i % 5 == 3, np.nan, i % 2), "y": y})
    with pytest.raises(ValueError, match="missing value at row 3"):
        gm.ols(frame, "y ~ C(k)")
    assert gm.ols(gm.impute(frame), "y ~ C(k)").names == ("C(k)[1]", "C(k)[(missing)]")


def test_intervals_in_arrow_are_those_of_pandas():
    frame = FRAME.assign(site=pd.cut(i, [-1, 3, 10, 30]))
    fit, expected = gm.ols(pa.Table.from_pandas(frame), "y"), gm.ols(frame, "y")
    assert fit.names == expected.names == ("x", "site[(3, 10]]", "site[(10, 30]]")
    assert_allclose(fit.coef, expected.coef)


@pytest.mark.parametrize(
    "container", [np.asarray, np.ndarray.tolist, sparse.coo_array, pd.DataFrame, pl.DataFrame]
)
def test_rows_are_taken_in_their_own_container(container):
    X, index = np.c_[x, x**2], np.array([5, 1, 7])
    assert_array_equal(
        parse_data(take_rows(container(X), index), y[index]).rows.whole().X, X[index]
    )


def test_held_out_rows_may_have_new_levels_and_classes():
    train = FRAME[FRAME.site != "s"]
    schema = gm.ols(train, "y ~ x * site")._schema
    found = parse_data(FRAME, None, None, schema, lenient=True).rows.whole().X
    assert_array_equal(
        found, parse_data(FRAME.replace("s", "p"), None, None, schema).rows.whole().X
    )
    known = {"family": FAMILIES["multinomial"](), "classes": ("p", "q", "r")}
    codes = parse_data(FRAME, "site", lenient=True, **known).rows.whole().y
    assert_array_equal(codes[::6, 0], [1, 0, 2, 3])
