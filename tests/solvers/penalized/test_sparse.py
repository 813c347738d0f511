"""Solvers on sparse columns, against the same numbers as an array."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gramian as gm
from gramian._core import limits
from gramian._data.parse import parse_data

pytestmark = pytest.mark.filterwarnings("ignore:The best lam")

TALL, WIDE = (900, 300), (200, 500)


def text(shape, seed=0, awkward=True):
    """Counts of words of very unequal frequency, with an empty column and a large offset."""
    rng, (n, p) = np.random.default_rng(seed), shape
    A = rng.poisson(np.maximum(1.5 / np.arange(1, p + 1), 9 / n), shape).astype(float)
    y = A @ (rng.normal(size=p) * (rng.random(p) < 0.2)) + rng.normal(size=n)
    if awkward:
        A[:, 5], A[:, 6] = 0, 1e6 + rng.normal(size=n)
    X = sparse.csr_array(A)
    assert parse_data(X, y).rows.compact
    return X, A, y, rng.exponential(size=n) * (rng.random(n) < 0.9)


@pytest.fixture
def iterative(monkeypatch):
    monkeypatch.setattr(limits, "DIRECT_SIDE", 0)


@pytest.fixture
def too_large(iterative, monkeypatch):
    """As if the direct routes could not take the rows."""
    monkeypatch.setattr("gramian._solvers.path.factorable", lambda rows: False)
    monkeypatch.setattr("gramian._models.least_squares.factorable", lambda rows: False)


def assert_same(ours, dense, A, y, tol, w=None):
    """A gap of ``tol`` bounds the mean square by which the fitted values miss the minimiser's."""
    assert_array_equal(ours.status, dense.status)
    squares = (gm.predict(ours, A) - gm.predict(dense, A)).reshape(-1, *y.shape) ** 2
    assert (np.average(squares, 1, w) <= 4 * tol * np.average(y**2, 0, w)).all()


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("seed", range(12))
def test_the_elastic_net_is_that_of_the_array(shape, seed):
    X, A, y, w = text(shape, seed, awkward=seed % 4 != 3)
    rng = np.random.default_rng(seed)
    options = {
        "weights": w if seed % 2 else None,
        "standardize": seed % 3 == 0,
        "fit_intercept": seed % 4 != 3,
        "penalty_factor": rng.choice([0, 1, 1, 2], shape[1], p=[0.03, 0.37, 0.3, 0.3])
        if seed % 5 == 1
        else None,
        "bounds": (-0.3, 1) if seed % 5 == 2 else None,
        "tol": 1e-12,
    }
    y = np.column_stack([y, y[::-1]]) if seed == 4 else y
    lams, ratio = [0.003, 1e3, 0.03], [1, 0.5][seed // 6]
    ours, dense = (gm.path(B, y, lams, ratio, **options) for B in (X, A))
    assert (ours.status == gm.Status.OK).all()
    assert_same(ours, dense, A, y, 1e-12, options["weights"])


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_the_default_path_and_its_folds(shape):
    X, A, y, w = text(shape)
    lams = gm.path(X, y, weights=w, tol=0.1).lams
    assert_allclose(lams, gm.path(A, y, weights=w, tol=0.1).lams, 1e-9)
    ours, dense = (
        gm.cross_validate(B, y, lams[::14], folds=3, weights=w, tol=1e-12) for B in (X.tocsc(), A)
    )
    assert_array_equal(ours.status, dense.status)
    assert_allclose(ours.train, dense.train, 1e-6)
    # Columns that a fold's training rows leave equal may share their effect in any way.
    assert_allclose(ours.errors, dense.errors, 1e-6 if shape == TALL else 0.02)


def test_large_working_sets_need_no_gram_matrix(monkeypatch):
    monkeypatch.setattr(limits, "FIRST_SET", 16)
    monkeypatch.setattr(limits, "SQUARED_SET", 0)
    X, A, y, _ = text(WIDE)
    assert_same(gm.lasso(X, y, 0.003, tol=1e-10), gm.lasso(A, y, 0.003, tol=1e-10), A, y, 1e-10)
    with pytest.warns(gm.FitWarning, match="duality gap"):
        assert gm.lasso(X, y, 0.003, max_iter=1).status == gm.Status.NOT_CONVERGED


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("standardize", [False, True])
def test_ridge_by_iteration(shape, standardize, too_large):
    X, A, y, w = text(shape)
    y, options = np.column_stack([y, 0 * y, y[::-1]]), {"weights": w, "standardize": standardize}
    ours, dense = (gm.path(B, y, [1e-3, 10, 0.1], 0, **options) for B in (X, A))
    assert ours.iterations.all()
    assert_array_equal(ours.status, dense.status)
    assert_allclose(ours.coef, dense.coef, 0, 1e-9)
    assert (np.abs(ours.df - dense.df) <= 3 * np.sqrt(dense.df / 2)).all()


@pytest.mark.filterwarnings("ignore:the noise is uneven")
def test_least_squares_by_iteration(too_large):
    X, A, y, w = text(TALL, awkward=False)
    ours, dense = gm.ols(X, y, weights=w), gm.ols(A, y, weights=w, method="qr")
    assert (ours.status, ours.rank) == (gm.Status.OK, TALL[1])
    assert_allclose(ours.coef, dense.coef, 0, 1e-11)
    assert_allclose(ours.condition, dense.condition, 0.01)
    assert_allclose(gm.infer(ours, X, y, weights=w).stderr, gm.infer(dense, A, y, weights=w).stderr)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("limit", ["iterative", "too_large"])
def test_dependent_columns_give_the_shortest_solution(shape, limit, request):
    request.getfixturevalue(limit)
    _, A, y, _ = text(shape, awkward=False)
    A[:, 20] = 3 * A[:, 21] - A[:, 22]
    with pytest.warns(gm.FitWarning, match="shortest"):
        ours, dense = gm.ols(sparse.csr_array(A), y), gm.ols(A, y)
    assert ours.status == dense.status == gm.Status.RANK_DEFICIENT
    assert ours.rank == (dense.rank if limit == "iterative" else -1)
    assert_allclose(ours.coef, dense.coef, 0, 1e-9)


@pytest.mark.parametrize("closeness", [1e-2, 1e-4, 1e-6, 1e-8, 1e-10])
def test_iteration_is_right_or_says_that_it_is_not(closeness, too_large):
    _, A, y, _ = text(TALL, awkward=False)
    A[:, 20] = A[:, 21] + closeness * A[:, 20]
    with warnings.catch_warnings(action="ignore"):
        ours, exact = gm.ols(sparse.csr_array(A), y), gm.ols(A, y, method="qr")
    if ours.status == gm.Status.OK or closeness == 1e-2:
        assert ours.status == gm.Status.OK
        assert_allclose(ours.coef, exact.coef, 0, 1e-8 * np.abs(exact.coef).max())


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_logistic_regression(shape, l1_ratio, too_large):
    X, A, y, w = text(shape)
    options = {"family": "binomial", "lam": 0.004, "l1_ratio": l1_ratio, "weights": w}
    ours, dense = (gm.glm(B, y > np.median(y), **options) for B in (X, A))
    assert ours.status == dense.status == gm.Status.OK
    assert_allclose(gm.predict(ours, X)[w > 0], gm.predict(dense, A)[w > 0], 0, 1e-6)


def test_the_logistic_path_and_its_folds():
    X, A, y, _ = text(TALL)
    options = {"family": "binomial", "tol": 1e-3}
    lams = gm.path(X, y > 0, **options).lams
    assert_allclose(lams, gm.path(A, y > 0, **options).lams, 1e-6)
    ours, dense = (
        gm.cross_validate(B, y > 0, lams[:50:16], folds=2, family="binomial") for B in (X, A)
    )
    assert_array_equal(ours.status, dense.status)
    assert_allclose(ours.train, dense.train, 1e-4)


def test_a_matrix_that_could_not_be_dense():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 50_000), density=2e-4, rng=rng, format="csr")
    y = X @ (rng.random(50_000) < 0.01) + 0.1 * rng.normal(size=20_000)
    tracemalloc.start()
    lasso, ridge = gm.lasso(X, y, 2e-5, tol=1e-10), gm.ridge(X, y, 1e-4)
    odds = gm.glm(X, y > 0.2, family="binomial", lam=5e-5, l1_ratio=1)
    folds = gm.cross_validate(X, y, [1e-4, 2e-5], folds=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8
    assert (folds.status == gm.Status.OK).all()
    for fit, target in (lasso, y), (odds, y > 0.2):
        force, chosen = X.T @ (target - gm.predict(fit, X)) / len(y) / fit.lam, fit.coef != 0
        assert chosen.any()
        assert np.abs(force).max() < 1 + 1e-6
        assert_allclose(force[chosen], np.sign(fit.coef[chosen]), 1e-6)
    assert_allclose(X.T @ (y - gm.predict(ridge, X)) / len(y), 1e-4 * ridge.coef, 0, 1e-15)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_leave_one_out_equals_refits(fit_intercept):
    rng = np.random.default_rng(0)
    A, y, lams = rng.normal(size=(12, 60)) + 1, rng.normal(size=(12, 2)), [1e-9, 0.1, 30]
    options = {"fit_intercept": fit_intercept}
    ours, refits = (
        gm.cross_validate(A, y, lams, 0, folds=f, **options) for f in ("loo", np.arange(12))
    )
    for name in "errors", "train", "status":
        assert_allclose(getattr(ours, name), getattr(refits, name), 1e-10, 1e-20)
    for name in "coef", "intercept", "df":
        assert_allclose(getattr(ours.fit, name), getattr(refits.fit, name), 1e-10, 1e-13)
