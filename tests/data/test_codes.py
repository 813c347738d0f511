"""Categories and sparse columns that stay so give what the same numbers give when dense."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gramian as gm
from gramian._core import limits
from gramian._core.sparse import SparseMatrix
from gramian._data.host import ArrayRows
from gramian._data.parse import parse_data

N = 3000


def table(seed=0, levels=90, n=N):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "shop": [f"s{i:03}" for i in rng.integers(levels, size=n)],
            "time": 1e3 + rng.normal(size=n),
            "open": rng.random(n) < 0.9,
            "day": pd.Categorical(rng.integers(7, size=n)),
        }
    )
    X = parse_data(frame, np.zeros(n)).rows.whole().X
    y = (X - X.mean(0)) @ rng.normal(size=X.shape[1]) + rng.normal(size=n)
    return frame, X, y, rng.exponential(size=n) * (rng.random(n) < 0.9)


FRAME, X, Y, W = table()


@pytest.fixture
def never_dense(monkeypatch):
    """Sparse rows may be made dense only for a look at the first few."""
    pieces = ArrayRows.pieces

    def guarded(self, size, check=True):
        for piece in pieces(self, size, check):
            assert self.stored is None or size <= 8, "the rows were made dense"
            yield piece

    monkeypatch.setattr(ArrayRows, "pieces", guarded)


def assert_same(ours, dense, *names, rtol=1e-9):
    assert_array_equal(ours.status, dense.status)
    for name in names:
        expected = getattr(dense, name)
        atol = rtol * np.nanmax(np.abs(expected)) * 1e-2
        assert_allclose(getattr(ours, name), expected, rtol, atol, err_msg=name)


def random_sparse(seed, n=400, p=80):
    """With a constant, an empty column, a large offset, and one that only weights make full."""
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(n, p)) * (rng.random((n, p)) < rng.choice([0.02, 0.2, 0.6], p))
    w = rng.exponential(size=n) * (np.arange(n) < n // 3)
    A[:, 0], A[:, 1], A[:, 2] = 0.1, 0, 1e12 + rng.normal(size=n)
    A[:, 3] = (w > 0) * (1e7 + rng.normal(size=n))
    return A, rng.normal(size=(n, 2)), w


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
def test_the_products_are_those_of_the_array(seed, kind):
    A, _, w = random_sparse(seed)
    A[:, 2:4] /= 1e12
    rng = np.random.default_rng(seed)
    shift, coef, rows = rng.normal(size=80), rng.normal(size=(3, 80, 2)), rng.normal(size=(2, 400))
    ours, B = SparseMatrix.of(kind(A)).balanced(w) - shift, A - shift
    scaled, matrix = w[:, None] * (B - shift), np.cov(A.T)
    chosen = rng.permutation(80)[:30]
    for found, expected in [
        (ours @ coef, B @ coef),
        (rows @ ours, rows @ B),
        (ours[5], B[5]),
        (ours[:, chosen].toarray(), B[:, chosen]),
        (ours[chosen].toarray(), B[chosen]),
        (ours.squares(w), w @ B**2),
        (ours.quadratic(matrix), ((B @ matrix) * B).sum(1)),
        *zip(ours.gram(shift, w, rows), (scaled.T @ scaled, rows @ scaled), strict=True),
    ]:
        assert_allclose(found, expected, 1e-11, 1e-11)


@pytest.mark.parametrize("seed", range(4))
def test_centring_keeps_its_digits(seed, never_dense):
    A, y, w = random_sparse(seed)
    batches = [(sparse.csr_array(A[s]), y[s], w[s]) for s in np.split(np.arange(400), [7, 90, 300])]
    dense = gm.moments(A, y, weights=w)
    size = np.sqrt(np.diag(dense.xx))
    for ours in gm.moments(sparse.csc_array(A), y, weights=w), gm.moments(batches):
        assert (np.abs(ours.xx - dense.xx) <= 1e-14 * np.outer(size, size)).all()
        assert (np.abs(ours.xy - dense.xy) <= 1e-14 * np.outer(size, dense.yy**0.5)).all()
        assert_allclose(ours.x_mean, dense.x_mean, 1e-14, 1e-15)


def test_repeated_entries_add_up_and_the_input_is_left_alone():
    A = sparse.csr_array(([1, 2, 4, 8], [70, 70, 3, 70], [0, 3, 4, 4]), (3, 80))
    assert_allclose(gm.moments(A, [1, 2, 4]).xx, gm.moments(A.toarray(), [1, 2, 4]).xx, 1e-14)
    assert_array_equal(A.data, [1, 2, 4, 8])


def test_a_value_that_is_not_finite_is_placed():
    A = sparse.lil_array((5000, 100))
    A[4321, 77], A[10, 3] = np.inf, 1
    with pytest.raises(ValueError, match="infinity at row 4321, column 77"):
        gm.ridge(A, np.arange(5000), 1)
    with pytest.raises(ValueError, match="row 5, column 'x'"):
        gm.ols(FRAME.assign(x=np.where(np.arange(N) == 5, np.inf, FRAME.x)), Y)


@pytest.mark.filterwarnings("ignore:the noise is uneven")
@pytest.mark.parametrize("weights", [None, W])
@pytest.mark.parametrize("cov_type", ["classical", "HC1", "HC3"])
def test_least_squares_and_its_errors(weights, cov_type, never_dense):
    ours, dense = (gm.ols(A, Y, weights=weights) for A in (FRAME, X))
    assert_same(ours, dense, "coef", "intercept", "rank", "condition")
    options = {"weights": weights, "cov_type": cov_type}
    pair = gm.infer(ours, FRAME, Y, **options), gm.infer(dense, X, Y, **options)
    assert_same(*pair, "stderr", "intercept_stderr", "fvalue", "r2")


def test_predictions_and_residuals(never_dense):
    fit, dense = gm.ols(FRAME, Y), gm.ols(X, Y)
    assert_allclose(gm.predict(fit, FRAME), gm.predict(dense, X), atol=1e-9)
    assert_allclose(gm.mse(fit, FRAME, Y), gm.mse(dense, X, Y), 1e-11)
    pair = gm.influence(fit, FRAME, Y), gm.influence(dense, X, Y)
    assert_same(*pair, "leverage", rtol=1e-10)
    assert_same(*pair, "residual", "cooks_distance", rtol=1e-8)


@pytest.mark.parametrize("level", ["a", "z"])
def test_a_level_with_one_row_is_seen_by_robust_errors(level):
    frame = FRAME.assign(shop=[level, *FRAME.shop[1:]])
    found = []
    for A in frame, parse_data(frame, Y).rows.whole().X:
        with pytest.warns(gm.FitWarning, match="singular"):
            found.append(gm.infer(gm.ols(A, Y), A, Y, cov_type="HC0"))
        with pytest.warns(gm.FitWarning, match="leverage 1"):
            gm.infer(gm.ols(A, Y), A, Y, cov_type="HC3")
    assert_same(*found, "stderr", "fvalue", rtol=1e-7)


def test_refinement_reaches_the_last_digits(never_dense):
    rng = np.random.default_rng(1)
    A = rng.normal(size=(N, 70)) * (rng.random((N, 70)) < 0.05)
    A[:, 1] = A[:, 0] * (1 + 1e-4 * rng.normal(size=N))
    A[:, 2] = rng.normal(size=N)
    exact = gm.ols(A, Y, method="qr")
    assert_allclose(gm.ols(sparse.csr_array(A), Y).coef, exact.coef, 1e-13)
    with pytest.warns(gm.FitWarning, match="half of the digits"):
        gm.ols(sparse.csr_array(A), Y, method="normal")


@pytest.mark.parametrize("noise", [0, 1e-9])
def test_nested_categories_are_dependent_and_nearly_nested_are_not(noise, request):
    frame, _, y, _ = table(2, levels=270)
    region = frame.shop.str[:3]
    frame = frame.assign(region=region, near=(region == "s01") + noise * y[::-1])
    A = parse_data(frame, y).rows.whole().X
    if not noise:
        request.getfixturevalue("never_dense")
    with pytest.warns(gm.FitWarning, match="rank"):
        ours, dense = gm.ols(frame, y), gm.ols(A, y)
    assert ours.rank == dense.rank
    assert_same(ours, dense, "coef", rtol=1e-6 if noise else 1e-9)


@pytest.mark.filterwarnings("ignore:The best lam")
def test_batches_and_dask(never_dense):
    dd = pytest.importorskip("dask.dataframe")
    frame = FRAME.assign(y=Y)
    dense, folds = gm.ols(X, Y), gm.cross_validate(X, Y, [1e-4, 1e-3, 1], 0, folds=3)
    for source in [frame[:11], frame[11:2000], frame[2000:]], dd.from_pandas(frame, 3):
        fit = gm.ols(source, "y")
        assert_same(fit, dense, "coef")
        assert_allclose(gm.predict(fit, source), gm.predict(dense, X), atol=1e-9)
        assert_same(gm.cross_validate(source, "y", [1e-4, 1e-3, 1], 0, folds=3), folds, "errors")
        errors = gm.infer(fit, source, "y", cov_type="HC2"), gm.infer(dense, X, Y, cov_type="HC2")
        assert_same(*errors, "stderr")


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_newton_steps_take_codes(family, never_dense):
    y = np.digitize(Y + 4 * np.sin(np.arange(N)), [0] if family == "binomial" else [-1, 1])
    y = y + (family == "multinomial") * 2
    ours, dense = (gm.glm(A, y, family=family, lam=1e-4, weights=W) for A in (FRAME, X))
    assert_same(ours, dense, "coef", "mean_deviance", rtol=1e-7)
    assert_allclose(gm.predict(ours, FRAME), gm.predict(dense, X), atol=1e-7)


def test_text_may_have_thousands_of_levels():
    names = [f"n{i}" for i in range(1500)]
    y = np.arange(3000.0) % 1500
    with warnings.catch_warnings(action="error"):
        fit = gm.ols(pd.DataFrame({"name": names * 2}), y + np.repeat([-1, 1], 1500))
    assert_allclose(gm.predict(fit, pd.DataFrame({"name": names})), y[:1500], atol=1e-8)
    many = pd.DataFrame({"name": [f"n{i}" for i in range(limits.MAX_LEVELS + 1)]})
    with pytest.raises(ValueError, match="10,001 different texts"):
        gm.ols(many, np.arange(len(many)))


@pytest.mark.parametrize("closeness", [1, 1e-3, 1e-7, 0])
def test_many_features_get_the_verdict_of_the_whole_spectrum(closeness):
    rng = np.random.default_rng(0)
    A, y = rng.normal(size=(900, 300)), rng.normal(size=900)
    A[:, 1] = A[:, 0] + closeness * A[:, 1]
    A = A * np.logspace(-3, 3, 300)
    with warnings.catch_warnings(action="ignore"):
        ours, exact = gm.ols(A, y), gm.ols(A, y, method="qr")
    assert_same(ours, exact, "coef", "rank")
    assert_allclose(ours.condition, exact.condition, 0.02)
