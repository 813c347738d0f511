import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import problem, some_weights

import gramian as gm

(X, y), w = problem(n=300), some_weights(n=300)
X += 1e6  # float32 on a worker would show
WHOLE = gm.moments(X, y, weights=w)
CHUNKS = (0, 10, 0, *[29] * 10)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": np.repeat(list("zyx"), 100), "y": y, "w": w})


def assert_whole(m, whole=WHOLE):
    assert m._schema == whole._schema
    for name in ("weight", "count", "x_mean", "xx", "xy", "yy"):
        np.testing.assert_allclose(getattr(m, name), getattr(whole, name), rtol=1e-10, atol=1e-10)


def chunked(X=X):
    return da.from_array(X, (CHUNKS, 2))


def partitioned(frame=FRAME):
    cuts = np.cumsum([0, *CHUNKS])
    return dd.from_map(lambda a, b: frame[a:b], cuts[:-1].tolist(), cuts[1:].tolist())


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(2, **options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_arrays_in_any_chunks():
    assert_whole(gm.moments(chunked(), da.from_array(y, 7), weights=w))
    assert_whole(gm.moments(gm.qr_factor(chunked(), y, weights=w)))
    kept = da.from_array(w > 0, (CHUNKS,))
    unknown = [da.from_array(a, (CHUNKS, *a.shape[1:]))[kept] for a in (X, y, w)]
    assert_whole(gm.moments(*unknown[:2], weights=unknown[2]))


def test_scores_and_predictions():
    params = gm.Params(np.arange(4.0), 1.0)
    assert gm.mse(params, chunked(), y) == pytest.approx(gm.mse(params, X, y), rel=1e-13)
    np.testing.assert_allclose(gm.predict(params, chunked()), gm.predict(params, X))


def test_a_frame_with_a_series_beside_it():
    frame = partitioned()
    m = gm.moments(frame[["a", "b", "c"]], frame["y"], weights=frame["w"])
    assert_whole(m, gm.moments(FRAME, "y", weights="w"))


@pytest.mark.parametrize("n", [10, 5000])
def test_the_bytes_of_a_partition_s_moments_are_as_documented(n):
    rng, p, k = np.random.default_rng(0), 100, 1
    m = gm.moments(da.from_array(rng.random((n, p))), rng.random(n))
    assert 0 < len(pickle.dumps(m)) - 8 * (p * p + p * k + 2 * p + 3 * k + 3) < 1500


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="partition 4: X has NaN at row 1, column 0"):
        gm.moments(chunked(np.where(np.arange(300)[:, None] == 40, np.nan, X)), y)
    with pytest.raises(ValueError, match="X has 300 rows but y has 299"):
        gm.moments(chunked(), y[1:])
    with pytest.raises(ValueError, match="all zero"):
        gm.moments(chunked(), y, weights=0 * w)
    with pytest.raises(ValueError, match="no rows"):
        gm.moments(partitioned(FRAME[:0]), "y")
    with pytest.raises(TypeError, match="partitioned as X is"):
        gm.moments(partitioned(), y)


def test_worker_processes_with_empty_partitions_and_late_levels(client):
    with client.as_current():
        m = gm.moments(partitioned(), "y", weights="w")
    assert_whole(m, gm.moments(FRAME, "y", weights="w"))


def test_a_lost_worker_does_not_change_the_answer(client, tmp_path):
    marker = tmp_path / "lost"

    def fail_once(block, block_id=None):
        if block_id[0] == 7 and not marker.exists():
            marker.write_text(str(os.getpid()))
            os._exit(1)
        return block

    with client.as_current():
        calm = gm.moments(chunked(), y, weights=w)
        failing = da.from_array(X, (CHUNKS, 4)).map_blocks(fail_once, meta=X[:0])
        m = gm.moments(failing, y, weights=w)
    assert int(marker.read_text()) != os.getpid()
    assert_whole(m)
    np.testing.assert_array_equal(m.xx, calm.xx)
    # The cluster should not be closed while the lost worker is being replaced.
    client.wait_for_workers(2, timeout=120)


def merged(n=400):
    """A frame that comes through a shuffle, in which y = 3x and z is that with noise."""
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"k": np.arange(n), "x": rng.standard_normal(n)})
    right = pd.DataFrame({"k": left.k, "y": 3 * left.x, "w": 1 + left.k % 3})
    right["z"] = right.y + rng.standard_normal(n)
    parts = (
        dd.from_pandas(f.sample(frac=1, random_state=i).reset_index(drop=True), 8)
        for i, f in enumerate((left, right))
    )
    return next(parts).merge(next(parts), on="k"), left.merge(right, on="k")


def assert_paired(s, whole):
    expected = gm.moments(whole[["x"]], whole.z, weights=whole.w)
    assert_whole(gm.moments(s[["x"]], s.z, weights=s.w), expected)


@pytest.mark.parametrize("method", ["disk", "tasks"])
def test_rows_of_a_shuffled_frame_keep_their_partners(method):
    with dask.config.set({"dataframe.shuffle.method": method}):
        s, whole = merged()
        assert_paired(s, whole)
        assert_paired(s[s.x > 0].sort_values("w"), whole[whole.x > 0])
        with pytest.raises(ValueError, match=r"same shuffle.*values"):
            gm.ols(s[["x"]].values, s.y.values)


def test_rows_keep_their_partners_between_worker_processes(client):
    with client.as_current(), dask.config.set({"dataframe.shuffle.method": "p2p"}):
        s, whole = merged()
        assert_paired(s, whole)
        with pytest.raises(ValueError, match="same shuffle"):
            gm.ols(s[["x"]].values, s.y.values)
        with pytest.raises(ValueError, match="orders its rows anew"):
            gm.predict(gm.Params(np.ones(1), 0.0), s[["x"]])


@pytest.mark.filterwarnings("ignore::gramian.FitWarning")  # of the perfect fit
def test_passes_in_order_keep_the_partners_too():
    s, _ = merged()
    assert gm.ols(s[["x"]], s.y).coef == pytest.approx([3])
    assert gm.polyfit(s[["x"]], s.y, 2).coef == pytest.approx([3, 0])
    both = s[["x", "y"]].to_dask_array(lengths=True)
    assert gm.ols(both[:, :1], both[:, 1]).coef == pytest.approx([3])


@pytest.mark.filterwarnings("ignore:The best lam")
def test_folds_of_a_shuffled_frame_are_the_same_on_every_pass():
    s, whole = merged()
    a, b = (gm.cross_validate(s[["x"]], s.z, [0.01, 1], 0, folds=3) for _ in range(2))
    np.testing.assert_array_equal(a.errors, b.errors)
    assert a.fit.coef == pytest.approx(gm.ridge(whole[["x"]], whole.z, 0.01).coef)
    assert a.mean[0] == pytest.approx(gm.mse(a.fit, whole[["x"]], whole.z), rel=0.03)


def test_what_cannot_be_paired_with_shuffled_rows_is_refused():
    s, whole = merged()
    fit = gm.ols(whole[["x"]], whole.z)
    for call in (
        lambda: gm.ols(s[["x"]], dd.from_pandas(whole.z, 8)),
        lambda: gm.ols(s[["x"]].to_dask_array(lengths=True), whole.z.to_numpy()),
        lambda: gm.cross_validate(s[["x"]], s.z, 0, folds=s.w),
        lambda: gm.predict(fit, s[["x"]]),
        lambda: gm.predict(gm.polyfit(whole[["x"]], whole.z, 2), s[["x"]]),
    ):
        with pytest.raises(ValueError, match=r"cannot be paired.*persist\(\)"):
            call()
    kept = s.persist()
    assert gm.ols(kept[["x"]].values, kept.z.values).coef == pytest.approx(fit.coef)
    by_key = s.set_index("k")[["x"]]  # an index without ties fixes the order
    np.testing.assert_allclose(gm.predict(fit, by_key), gm.predict(fit, whole[["x"]]))


def test_parquet_files_that_dask_would_fuse(tmp_path):
    frame = FRAME.drop(columns="c")
    dd.from_pandas(frame, 12).to_parquet(tmp_path)
    p = dd.read_parquet(tmp_path)
    m = gm.moments(p.drop(columns=["y", "w"]), p["y"], weights=p["w"])
    assert_whole(m, gm.moments(frame, "y", weights="w"))
