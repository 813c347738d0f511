import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from support import D, problem, ridge_oracle, seeds, some_weights

import gramian as gm

every_method = pytest.mark.parametrize("method", ["auto", "normal", "qr", "svd"])


def deficient(*args, match="rank", **options):
    with pytest.warns(gm.FitWarning, match=match):
        fit = gm.ols(*args, **options)
    assert fit.status is gm.Status.RANK_DEFICIENT
    return fit


@every_method
@pytest.mark.parametrize(
    ("n", "k", "intercept"), [(60, None, False), (60, 2, True), (9000, 2, True)]
)
def test_matches_numpy(method, n, k, intercept):
    (X, y), w = problem(n=n, k=k), some_weights(n=n)
    before = X.copy()
    fit = gm.ols(X, y, method=method, weights=w, fit_intercept=intercept)
    coef, level = ridge_oracle(X, y, 0, w, intercept)
    assert (fit.status, fit.rank, type(fit.coef)) == (gm.Status.OK, 4, np.ndarray)
    assert_allclose(fit.coef, coef, rtol=1e-11, strict=True)
    assert_allclose(fit.intercept, level, rtol=1e-11, strict=True)
    assert_array_equal(X, before)


@every_method
@given(seed=seeds)
def test_rank_and_condition_ignore_units_and_the_number_of_rows(method, seed):
    X, y = problem(seed)
    units = 10.0 ** np.random.default_rng(seed).integers(-12, 12, 4)
    fit = gm.ols(np.tile(X * units, (300, 1)), np.tile(y, 300), method=method)
    assert fit.rank == 4
    assert_allclose(fit.condition, np.linalg.cond((X - X.mean(0)) / X.std(0)))
    assert_allclose(fit.coef * units, ridge_oracle(X, y)[0], rtol=1e-9)


@every_method
def test_a_large_offset(method):
    fit = gm.ols(D[0] + 1e14, D[1], method=method)
    assert_allclose([*fit.coef, fit.intercept], [1.4, 0.9 - 1.4e14], rtol=1e-14)


@every_method
def test_a_zero_weight_drops_the_row(method):
    fit = gm.ols(D[0], [1, 3, 1e9, 6], weights=[1, 2, 0, 3], method=method)
    assert_allclose([fit.intercept, *fit.coef], [65 / 53, 85 / 53], rtol=1e-14)


@every_method
def test_a_dropped_row_and_the_unit_of_the_weights_do_not_matter(method):
    (X, y), w = problem(), some_weights()
    coef = ridge_oracle(X, y, 0, w)[0]
    X[w == 0], y[w == 0] = 1e200, -1e200
    for unit in (1e-200, 1e200):
        assert_allclose(gm.ols(X, y, weights=w * unit, method=method).coef, coef, rtol=1e-12)


@every_method
def test_a_repeated_column_shares_the_slope(method):
    fit = deficient(np.c_[D[0], D[0]], D[1], method=method, match="columns 0, 1 are")
    assert fit.rank == 1
    assert_allclose([fit.intercept, *fit.coef], [0.9, 0.7, 0.7], rtol=1e-14)


@every_method
def test_nothing_to_fit(method):
    fit = deficient([0, 0], [1, 1], fit_intercept=False, method=method)
    assert (fit.coef, fit.intercept, fit.rank, fit.condition) == (0, 0, 0, 1)


@every_method
@pytest.mark.parametrize("n", [60, 20_000])
def test_dependent_columns_are_named_and_give_the_shortest_solution(method, n):
    X, y = problem(n=n)
    X[:, 3] = 100 * X[:, 0] - X[:, 2] + 1000
    frame = pd.DataFrame(X, columns=["a", "b", "c", "d"])
    fit = deficient(
        frame, y, method=method, match="rank 3 but 4 columns: columns 'a', 'c', 'd' are"
    )
    shortest = np.linalg.lstsq(X - X.mean(0), y - y.mean(), rcond=1e-10)[0]
    assert_allclose(fit.coef, shortest, rtol=1e-9)


def test_a_constant_column_gets_no_slope():
    X, y = problem()
    X[:, 1] = 0.1
    fit = deficient(X, y, match="column 1 is constant")
    assert fit.coef[1] == 0
    assert_allclose(np.delete(fit.coef, 1), ridge_oracle(np.delete(X, 1, 1), y)[0])


@every_method
def test_wide_data_are_interpolated_by_the_shortest_solution(method):
    X, y = problem(n=12, p=30)
    fit = deficient(X, y, method=method, match="rank 11 but 30 columns.* and 20 more")
    assert_allclose(fit.coef, np.linalg.pinv(X - X.mean(0), 1e-10) @ y, rtol=1e-10)
    assert_allclose(fit.intercept + X @ fit.coef, y, rtol=1e-12)


def test_one_row_gives_its_own_response():
    fit = deficient([[1, 2, 3, 4]], [5])
    assert (fit.intercept, fit.rank, fit.coef.any()) == (5, 0, False)


@pytest.mark.parametrize("n", [60, 20_000])
def test_a_constant_response_has_no_slopes(n):
    fit = gm.ols(problem(n=n)[0], np.full(n, 5))
    assert (fit.status, fit.intercept, fit.coef.any()) == (gm.Status.OK, 5, False)


@pytest.mark.parametrize("summarise", [gm.moments, gm.qr_factor])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_summary_stands_in_for_the_rows(summarise, intercept):
    X, y = problem()
    fit = gm.ols(summarise(X, y), fit_intercept=intercept)
    assert_allclose(fit.coef, ridge_oracle(X, y, 0, None, intercept)[0], rtol=1e-12)


def test_a_coefficient_past_float64_is_reported():
    X, y = problem()
    with pytest.warns(gm.FitWarning, match="rescal"):
        assert gm.ols(X * 1e-200, y * 1e200).status is gm.Status.ILL_CONDITIONED
    with pytest.raises(ValueError, match="overflow float64"):
        gm.ols(X, y, weights=np.full(60, 1e308))


def test_bad_input_is_named():
    X, y = problem(n=20_000)
    with pytest.raises(ValueError, match=r"method must be one of .*'lu'"):
        gm.ols(X, y, method="lu")
    with pytest.raises(TypeError, match="not moments"):
        gm.ols(gm.moments(X, y), method="qr")
    X[12_345, 2] = np.nan
    for method in ("auto", "svd"):
        with pytest.raises(ValueError, match="X has NaN at row 12345, column 2"):
            gm.ols(X, y, method=method)
