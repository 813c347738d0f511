import subprocess
import sys
import tracemalloc
from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gramian as gm
from gramian._data.parse import parse_data

rng = np.random.default_rng(0)
N = 60
TOWN = ["York"] * 20 + ["York", "Leeds"] * 10 + ["Bath", "Leeds"] * 10
COLUMNS = {
    "area": rng.normal(size=N),
    "town": TOWN,
    "price": rng.normal(size=N),
    "new": rng.random(N) < 0.5,
    "w": rng.integers(1, 4, N),
}
NAMES = ("area", "town[Leeds]", "town[York]", "new[True]")
X = np.column_stack(
    [COLUMNS["area"], np.equal(TOWN, "Leeds"), np.equal(TOWN, "York"), COLUMNS["new"]]
)
y, w = COLUMNS["price"], COLUMNS["w"]
WHOLE = gm.moments(X, y, weights=w)
FIT = gm.Fit(
    coef=np.arange(1.0, 5),
    intercept=np.float64(0),
    status=gm.Status.OK,
    _schema=gm.moments(pd.DataFrame(COLUMNS), "price", weights="w")._schema,
)

libraries = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])


def part(start, stop, **changes):
    return {name: values[start:stop] for name, values in (COLUMNS | changes).items()}


def assert_whole(m):
    assert m._schema.features == NAMES
    for name in ("weight", "x_mean", "xx", "xy", "yy"):
        np.testing.assert_allclose(getattr(m, name), getattr(WHOLE, name), atol=1e-12)


@libraries
def test_text_and_booleans_become_indicators(make):
    m = gm.moments(make(COLUMNS), "price", weights="w")
    assert_whole(m)
    assert m._schema.target == "price"
    inputs = make({name: COLUMNS[name] for name in ("area", "town", "new")})
    assert_whole(gm.moments(inputs, make(COLUMNS)["price"], weights=make(COLUMNS)["w"]))


@libraries
def test_chosen_rows(make):
    index = np.array([59, 3, 30])
    data = parse_data(make(COLUMNS), "price", "w")
    np.testing.assert_array_equal(next(data.rows.subset(index).pieces(8)).X, X[index])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"c": pd.Categorical(TOWN, ["Ely", "York", "Leeds", "Bath"])}),
        pd.DataFrame({"c": pd.Categorical(TOWN, ["York", "Leeds", "Bath"], ordered=True)}),
        pl.DataFrame({"c": TOWN}, {"c": pl.Enum(["York", "Ely", "Leeds", "Bath"])}),
        pa.table({"c": pa.array(TOWN).dictionary_encode()}),
    ],
)
def test_a_categorical_type_sets_the_reference(frame):
    m = gm.moments(frame, y)
    assert m._schema.features == ("c[Leeds]", "c[Bath]")
    np.testing.assert_allclose(m.x_mean, [1 / 3, 1 / 6])


def test_other_column_types():
    frame = pd.DataFrame(
        {
            0: pd.array([1, 2, 6], "Int64"),
            1: [Decimal("0.5"), Decimal(1), Decimal(3)],
            2: pd.Categorical([4, 8, 8]),
            3: pd.array([1, 1, 4], "float64[pyarrow]"),
        }
    )
    m = gm.moments(frame, [1, 2, 3])
    assert m._schema.features == ("0", "1", "2[8]", "3")
    np.testing.assert_allclose(m.x_mean, [3, 1.5, 2 / 3, 2])
    shared = pl.DataFrame({"c": TOWN}, {"c": pl.Categorical})
    assert gm.moments(shared, y)._schema.features == ("c[Leeds]", "c[York]")
    assert gm.moments(pd.Series(TOWN, name="c"), y)._schema.features == ("c[Leeds]", "c[York]")
    assert gm.moments(pd.Series(y), y)._schema is None


def test_several_responses():
    m = gm.moments(pl.DataFrame(COLUMNS), ["price", "w"])
    np.testing.assert_allclose(m.y_mean, [y.mean(), w.mean()])


@libraries
def test_prediction_matches_by_name(make):
    shuffled = make(dict(reversed(part(0, 20).items())))
    np.testing.assert_allclose(gm.predict(FIT, shuffled), X[:20] @ FIT.coef)
    np.testing.assert_allclose(gm.predict(FIT, iter([shuffled])), X[:20] @ FIT.coef)
    assert gm.predict(FIT, shuffled[:0]).shape == (0,)
    expected = gm.mse(FIT, X[:20], y[:20])
    assert gm.mse(FIT, shuffled, "price") == pytest.approx(expected)
    assert gm.mse(FIT, gm.moments(shuffled, "price")) == pytest.approx(expected)
    with pytest.raises(ValueError, match="'town' has the unseen level 'Ely' at row 1"):
        gm.predict(FIT, make(part(0, 2, town=["York", "Ely"])))
    with pytest.raises(ValueError, match="no column 'area': did you mean 'Area'"):
        gm.predict(FIT, make({"Area": [1.0], "town": ["York"], "new": [True]}))
    with pytest.raises(TypeError, match="column 'area' has the text 'big' at row 0"):
        gm.predict(FIT, make(part(0, 1, area=["big"])))


@libraries
@pytest.mark.parametrize(
    ("name", "values"),
    [("area", [1.0, 2, None]), ("area", [1, 2, None]), ("town", ["a", "b", None]),
     ("price", [1.0, 2, None]), ("new", [True, False, None])],
)  # fmt: skip
def test_a_missing_value_is_placed(make, name, values):
    with pytest.raises(ValueError, match=f"'{name}' has a missing value at row 2|row 2, .*{name}"):
        gm.moments(make(part(0, 3, **{name: values})), "price")


@pytest.mark.parametrize(
    ("frame", "y", "error", "message"),
    [
        (pd.DataFrame(COLUMNS), "prise", ValueError, "did you mean 'price'"),
        (pd.DataFrame(COLUMNS), "town", TypeError, "column 'town' has the text 'York'"),
        (pd.DataFrame(COLUMNS)[:0], "price", ValueError, "no rows"),
        (pd.DataFrame({"t": pd.date_range("2020", periods=N)}), y, TypeError, "'t' holds Datetime"),
        (pd.DataFrame({"h": [*map(str, range(59)), "?"]}), y, ValueError, r"as text, and '\?'"),
        (pl.DataFrame({"id": [f"n{i}" for i in range(10_001)]}), y, ValueError, "limit is 10,000"),
        (pd.DataFrame(COLUMNS), pd.Series(y)[::-1], ValueError, "in another order"),
        (pl.LazyFrame(COLUMNS), "price", TypeError, "collect"),
        (X, "price", TypeError, "only in a data frame"),
    ],
)
def test_bad_frames_are_explained(frame, y, error, message):
    with pytest.raises(error, match=message):
        gm.moments(frame, y)


def test_a_frame_beside_a_tracer():
    frame = pd.DataFrame(COLUMNS).drop(columns=["price", "w"])
    m = jax.jit(lambda y: gm.moments(frame, y, weights=w))(jnp.asarray(y))
    assert m._schema.features == NAMES
    np.testing.assert_allclose(m.xy, WHOLE.xy, atol=1e-4)


CHUNKS = [part(0, 0), part(0, 20), part(20, 40), dict(reversed(part(40, 60).items()))]


@pytest.mark.parametrize("summarise", [gm.moments, gm.qr_factor])
def test_merge_aligns_levels_and_columns(summarise):
    parts = [summarise(pd.DataFrame(chunk), "price", weights="w") for chunk in CHUNKS[1:]]
    assert_whole(gm.moments(gm.merge(*parts)))
    with pytest.raises(ValueError, match="only some parts have 'w'"):
        gm.merge(parts[0], summarise(pd.DataFrame(CHUNKS[1]), "price"))


@libraries
def test_a_late_level(make):
    chunks = [make(chunk) for chunk in CHUNKS]
    assert_whole(gm.moments(lambda: iter(chunks), "price", weights="w"))
    with pytest.raises(ValueError, match=r"batch 2: .* level 'Leeds' at row 1.*categorical type"):
        gm.moments(iter(chunks), "price")


def test_declared_levels_serve_an_iterator():
    town = pd.CategoricalDtype(["Bath", "Leeds", "York"])
    chunks = (pd.DataFrame(chunk).astype({"town": town}) for chunk in CHUNKS)
    assert_whole(gm.moments(chunks, "price", weights="w"))
    batches = pa.Table.from_pandas(pd.DataFrame(COLUMNS).astype({"town": town})).to_reader(7)
    assert_whole(gm.moments(batches, "price", weights="w"))


def test_a_frame_is_not_copied():
    frame = pd.DataFrame({f"x{j}": rng.normal(size=400_000).astype("f4") for j in range(31)})
    gm.moments(frame, "x0")
    tracemalloc.start()
    gm.moments(frame, "x0")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frame.memory_usage().sum() / 2


def test_arrays_import_no_frame_library():
    code = "import gramian, sys; print({'narwhals', 'pandas', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


CODED = pa.array(TOWN).dictionary_encode()


def arrow_backed(column):
    return pd.DataFrame({"c": pd.arrays.ArrowExtensionArray(column)})


@pytest.mark.parametrize("make", [lambda column: pa.table({"c": column}), arrow_backed])
def test_arrow_s_own_types(make):
    viewed = pa.DictionaryArray.from_arrays(CODED.indices, CODED.dictionary.cast(pa.string_view()))
    chunked = pa.chunked_array([pa.array(t).dictionary_encode() for t in (TOWN[:30], TOWN[30:])])
    means = pd.Series(y).groupby(TOWN).transform("mean")
    for column in (pa.array(TOWN, pa.string_view()), CODED, viewed, chunked):
        fit = gm.ols(make(column), y)
        assert fit.names[1] == ("c[York]" if column.type == pa.string_view() else "c[Bath]")
        np.testing.assert_allclose(gm.predict(fit, make(column)), means)
    with pytest.raises(ValueError, match="'c' has a missing value at row 59"):
        gm.ols(make(pa.array([*TOWN[1:], None]).dictionary_encode(null_encoding="encode")), y)


@pytest.mark.parametrize("name", [None, "id"])
def test_a_stored_index_is_not_a_feature(name, tmp_path):
    order = np.random.default_rng(1).permutation(N)
    pd.DataFrame(COLUMNS).iloc[order].rename_axis(name).to_parquet(path := tmp_path / "t.parquet")
    assert_whole(gm.moments(lambda: pq.ParquetFile(path).iter_batches(25), "price", weights="w"))
    if name is None:
        assert_whole(gm.moments(pl.read_parquet(path), "price", weights="w"))


def test_masks_in_a_list_of_rows_count():
    rows = [np.ma.array([1.0, 2]), np.ma.array([3.0, 4], mask=[False, True]), [5.0, 7]]
    with pytest.raises(ValueError, match="masked value at row 1, column 1"):
        gm.ols(rows, [1, 2, 3])
