"""Host moments, which NumPy takes in threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import problem, some_weights
from threadpoolctl import ThreadpoolController, threadpool_info

import gramian as gm
from gramian._data import threads

X, y = problem(n=150_001)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32, np.flipud])
def test_pieces_add_up_under_drift_and_a_long_run_of_zero_weights(layout):
    rows, w = layout(X + np.arange(len(X))[:, None]), some_weights(n=len(X))
    w[:70_000] = 0
    m, cov = gm.moments(rows, y, weights=w), np.cov(rows.T, y, aweights=w, ddof=0) * w.sum()
    assert_allclose(m.xx, cov[:4, :4], rtol=1e-12)
    assert_allclose(m.xy, cov[:4, 4], rtol=1e-10)


def test_broad_rows():
    X, y = problem(n=4500, p=1024)
    assert_allclose(gm.moments(X, y).xx, np.cov(X.T) * 4499, atol=1e-9)


def test_blas_gets_its_threads_back_after_overlapping_calls_and_errors():
    expected = gm.ols(X, y).coef
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: gm.ols(X, y).coef, range(8)))
    with pytest.raises(ValueError, match="NaN"):
        gm.moments(iter([(X, y), (X * np.nan, y)]))
    assert threadpool_info() == before
    assert_allclose(results, [expected] * 8, rtol=1e-12)


def test_with_no_blas_found_there_is_one_thread(monkeypatch):
    expected = gm.moments(X, y).xx
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(user_api="none"))
    with threads.one_blas_thread() as count:
        assert count == 1
    assert_allclose(gm.moments(X, y).xx, expected, rtol=1e-12)
