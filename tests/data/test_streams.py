import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support import problem, some_weights
from threadpoolctl import threadpool_limits

import gramian as gm
from gramian._data.parse import parse_data, shifted

X, y = problem(n=40_000)
w = some_weights(n=40_000)
WHOLE = gm.moments(X, y, weights=w)


def batches(cuts=(0, 0, 7, 20_000, 20_000, 39_999), X=X, y=y, w=w):
    return list(zip(*(np.split(a, cuts) for a in (X, y, w)), strict=True))


def assert_whole(m, whole=WHOLE):
    for name in ("weight", "count", "x_mean", "y_mean", "xx", "xy", "yy"):
        np.testing.assert_allclose(getattr(m, name), getattr(whole, name), rtol=1e-10)


@given(st.lists(st.integers(0, len(y)), max_size=8).map(sorted))
def test_any_batches_give_the_whole_moments_without_compiling(cuts):
    gm.moments(batches())
    with jax.no_tracing(True):
        assert_whole(gm.moments(batches(cuts)))


@pytest.mark.parametrize("source", [iter, tuple, lambda b: lambda: iter(b), jax.device_get])
def test_kinds_of_source(source):
    assert_whole(gm.moments(source(batches())))


def test_a_streamed_factor_has_the_moments():
    assert_whole(gm.moments(gm.qr_factor(iter(batches()))))


def test_an_ill_conditioned_stream_keeps_its_digits_in_merged_factors():
    near = X[:, :1] + 1e-7 * X * [0, 1, 1, 1]
    parts = batches((7, 20_000), near, near @ [1, 2, 3, 4])
    fit = gm.ols(gm.merge(*(gm.qr_factor(iter([part])) for part in parts)))
    np.testing.assert_allclose(fit.coef, [1, 2, 3, 4], rtol=1e-7)
    with pytest.warns(gm.FitWarning, match="qr_factor"):
        gm.ols(gm.moments(parts))


OUT_OF_CORE = {"batch_size": 8, "shuffle_buffer": 10_000, "tol": 0}


def test_a_sweep_out_of_core_holds_a_buffer_and_compiles_once():
    def sweep(repeats, cuts):
        source = lambda: (batch for _ in range(repeats) for batch in batches(cuts))  # noqa: E731
        return gm.sweep(source, [1e-3, 5.0], 1, **OUT_OF_CORE)

    sweep(1, (7, 20_000))
    tracemalloc.start()
    with jax.no_tracing(True), threadpool_limits(2):
        result = sweep(20, (0, 1, 30_001))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * X.nbytes / 3
    assert result.status[1] == gm.Status.DIVERGED
    np.testing.assert_allclose(result.coef[0], gm.ols(WHOLE).coef, atol=0.03)


def test_a_saved_sweep_resumes_out_of_core(tmp_path):
    def sweep(epochs, init=None):
        return gm.sweep(batches, [1e-3, 1e-2], epochs, init=init, **OUT_OF_CORE)

    gm.save(sweep(1), tmp_path / "state")
    np.testing.assert_allclose(sweep(2, gm.load(tmp_path / "state")).coef, sweep(3).coef, 1e-12)


@pytest.mark.parametrize("call", [gm.moments, gm.qr_factor, gm.ols, gm.path])
def test_a_stream_too_wide_for_moments_is_refused_at_its_first_batch(call):
    def source():
        yield np.ones((2, 10_001)), np.ones(2)
        pytest.fail("a second batch was read")

    with pytest.raises(ValueError, match=r"10,001 features.*descend with a batch_size"):
        call(source)


def test_a_producer_may_reuse_its_buffer():
    def produce(size=16_384):
        buffers = np.empty((size, 4)), np.empty(size), np.empty(size)
        for batch in batches((size, 2 * size)):
            for buffer, values in zip(buffers, batch, strict=True):
                buffer[: len(values)] = values
            yield tuple(buffer[: len(batch[1])] for buffer in buffers)

    assert_whole(gm.moments(produce()))


def test_jax_batches_are_read_on_the_host():
    m = gm.moments([(jnp.ones((2, 4)), jnp.ones(2))])
    assert m.xx.dtype == np.float64


def test_scores_and_predictions():
    params = gm.Params(np.arange(4.0), 1.0)
    assert gm.mse(params, iter(batches())) == pytest.approx(gm.mse(params, X, y, weights=w))
    for source in (batches(), (batch[0] for batch in batches())):
        np.testing.assert_allclose(gm.predict(params, source), X @ params.coef + 1, atol=1e-12)


def test_a_stream_holds_its_own_response():
    assert shifted(batches(), 0.1, None) == (None, 0.1)
    assert shifted(batches(), "price", 0.1) == ("price", 0.1)
    assert shifted([(1, 2), (3, 4)], [1, 2], None) == ([1, 2], None)


def test_an_iterator_allows_one_pass():
    source = iter(batches())
    data = parse_data(source, None)
    assert not data.rows.rereadable
    assert [len(piece.w) for piece in data.rows.pieces(30_000)] == [30_000, 10_000]
    with pytest.raises(ValueError, match="more than once"):
        data.rows.moments()
    with pytest.raises(ValueError, match="spent iterator"):
        gm.moments(source)


@pytest.mark.parametrize(
    ("second", "message"), [([], "came back empty"), (batches()[:4], "40,000 rows .* 20,000")]
)
def test_a_source_that_changes_is_refused(second, message):
    data = parse_data([second, batches()].pop, None)
    data.rows.moments()
    with pytest.raises(ValueError, match=message):
        data.rows.moments()


GOOD = X[:3], y[:3]


@pytest.mark.parametrize("source", [iter, list])
@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        ((X[:3] * [[1], [np.nan], [1]], y[:3]), ValueError, "X has NaN at row 1, column 0"),
        ((X[:2], [0, np.inf]), ValueError, "y has infinity at row 1"),
        ((*GOOD, [1, 1, -1]), ValueError, "weights has the negative value -1 at row 2"),
        ((X[:3], y[:2]), ValueError, "X has 3 rows but y has 2"),
        ((X[:0], y[:2]), ValueError, "X has 0 rows but y has 2"),
        ((X[:3, :2], y[:3]), ValueError, r"it has .* \(2, 1\), and the first has \(4, 1\)"),
        (X[:3], TypeError, r"expected \(X, y\)"),
    ],
)
def test_a_bad_batch_is_named(source, bad, error, message):
    with pytest.raises(error, match=f"batch 2: {message}"):
        gm.moments(source([(X[:0], y[:0]), GOOD, bad]))


def test_misuse_is_explained():
    with pytest.raises(ValueError, match="all zero"):
        gm.moments([(*GOOD, np.zeros(3))])
    with pytest.raises(TypeError, match="y must be a column's name or be left out"):
        gm.moments(batches(), y)
    with pytest.raises(TypeError, match="must return batches"):
        gm.moments(lambda: 3)
    with pytest.raises(TypeError, match="cannot be traced"):
        jax.grad(gm.mse)(gm.Params(jnp.ones(4), 0.0), batches())


def test_a_memory_map_is_not_copied(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (2_000_000, 4))
    mapped[:] = np.tile(X, (50, 1))
    gm.moments(batches())
    tracemalloc.start()
    with threadpool_limits(2):  # each thread holds a block
        counts = gm.moments(mapped, mapped[:, 0]).count, gm.moments([(mapped, mapped[:, 0])]).count
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts == (len(mapped), len(mapped))
    assert peak < mapped.nbytes / 3


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix, sparse.csc_array])
def test_sparse_matrices(kind):
    dense = np.where(X > 2, X, 0)
    whole = gm.moments(dense, y)
    assert_whole(gm.moments(kind(dense), y), whole)
    assert_whole(gm.moments([(kind(dense), y)]), whole)


def test_a_sparse_matrix_too_large_to_be_dense_is_refused():
    wide = sparse.eye_array(20_000, 50_000)
    data = parse_data(wide, y[:20_000])
    with pytest.raises(ValueError, match="X is sparse"):
        data.rows.whole()
