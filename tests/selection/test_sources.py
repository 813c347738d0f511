"""Frames, streams and Dask give the answer of arrays in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from selection_support import LAMS, cubic, quiet
from support import problem, some_weights

import gramian as gm

cross_validate = quiet(gm.cross_validate)
X, Y = problem()
W = some_weights()


def batches(*arrays, ends=(7, 7, 30, 31)):
    return list(zip(*(np.split(array, ends) for array in arrays), strict=True))


def same(found, expected, rtol=1e-9):
    assert_allclose(found.errors, expected.errors, rtol=rtol)
    assert_allclose(found.fit.coef, expected.fit.coef, rtol=rtol)
    assert found.best == expected.best


def frame():
    return pd.DataFrame(X[:, :3], columns=[*"abc"]).assign(kind=[*"pq"] * 30, y=Y, w=W)


@pytest.mark.parametrize(("lams", "l1_ratio"), [(0, 0), (LAMS, 0), (None, 1)])
def test_a_stream_is_read_once(lams, l1_ratio):
    expected, passes = cross_validate(X, Y, lams, l1_ratio, weights=W, seed=3), []

    def source():
        passes.append(1)
        return batches(X, Y, W)

    same(cross_validate(source, lams=lams, l1_ratio=l1_ratio, seed=3), expected)
    assert len(passes) == 1
    same(cross_validate(iter(batches(X, Y, W)), None, lams, l1_ratio, seed=3), expected)


def test_a_stream_longer_than_a_piece():
    X, y = problem(n=15_000)
    some = some_weights(n=15_000)
    groups = {"groups": np.arange(15_000) // 70}
    for w, options in ((some, {}), (some, {"forward": True}), (some + 1, groups)):
        expected = cross_validate(X, y, LAMS, 0, folds=3, weights=w, **options)
        same(cross_validate(batches(X, y, w), LAMS, 0, folds=3, **options), expected)


@pytest.mark.parametrize("again", [list, iter])
def test_a_near_perfect_fit_on_a_stream(again):
    X, y = problem(noise=1e-9)
    lams = np.geomspace(1e-15, 1e-9, 4)
    found = cross_validate(again(batches(X, y)), lams, 0)
    assert_allclose(found.errors, cross_validate(X, y, lams, 0).errors, rtol=1e-4)


def test_degrees_on_a_stream():
    x, y = cubic()
    same(cross_validate(batches(x, y), degrees=[1, 3, 8]), cross_validate(x, y, degrees=[1, 3, 8]))


def test_a_frame_keeps_its_names():
    table = frame()
    cv = cross_validate(table, "y", LAMS, 0, weights="w")
    assert cv.names == cv.fit.names == ("a", "b", "c", "kind[q]")
    encoded = np.c_[X[:, :3], np.arange(60) % 2]
    same(cv, cross_validate(encoded, Y, LAMS, 0, weights=W))
    assert_allclose(gm.predict(cv.fit, table.iloc[:, ::-1]), gm.predict(cv.fit.params, encoded))
    same(cross_validate([table[:25], table[25:]], "y", LAMS, 0, weights="w"), cv)
    assert "a*kind[q]" in cross_validate(table, "y", LAMS, 0, 2, weights="w").fit.names


def test_dask_arrays_are_computed_once():
    met = []

    def note(block):
        met.append(len(block))
        return block

    chunks = (7, 0, 23, 30)
    lazy = da.from_array(X, (chunks, 4)).map_blocks(note, meta=X[:0])
    same(cross_validate(lazy, Y, LAMS, 0), cross_validate(X, Y, LAMS, 0))
    assert met.count(23) == 1
    same(cross_validate(lazy, Y, LAMS, 0, weights=W), cross_validate(X, Y, LAMS, 0, weights=W))


@pytest.mark.parametrize("options", [{}, {"forward": True}, {"folds": np.arange(60) // 13}])
def test_dask_frames(options):
    lazy = dd.from_pandas(frame(), npartitions=4)
    expected = cross_validate(frame(), "y", LAMS, 0, weights="w", **options)
    same(cross_validate(lazy, "y", LAMS, 0, weights="w", **options), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 61}, "61 folds need a row each"),
        ({"folds": "loo"}, "rows in memory"),
        ({"folds": np.arange(59) % 3}, "more rows than the 59"),
        ({"folds": np.arange(61) % 3}, "60 rows but folds or groups has 61"),
    ],
)
def test_what_a_stream_cannot_do(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gm.cross_validate(batches(X, Y), **options)


def test_a_bad_value_in_a_stream_is_named():
    bad = X.copy()
    bad[33, 1] = np.inf
    with pytest.raises(ValueError, match="batch 4: X has infinity at row 2, column 1"):
        gm.cross_validate(batches(bad, Y))


@pytest.mark.filterwarnings("ignore:descent did not converge")
def test_descent_on_the_folds_of_a_stream_is_that_of_each_fold_alone():
    ids, options = np.arange(60) % 3, {"batch_size": 5, "epochs": 3}
    cv = gm.cross_validate(batches(X, Y), folds=ids, learning_rates=0.01, **options)
    run = gm.descend(batches(X[ids != 1], Y[ids != 1]), learning_rate=0.01, **options)
    assert cv.errors[1] == pytest.approx(gm.mse(run, X[ids == 1], Y[ids == 1]), rel=0.05)
