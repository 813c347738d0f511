"""Cross-validation against refits that share no code with it."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose, assert_array_equal
from selection_support import LAMS, cubic, quiet, ridge_refits
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import TimeSeriesSplit
from support import compilations, problem, reference_file, seeds, some_weights

import gramian as gm

cross_validate = quiet(gm.cross_validate)
UNEVEN = np.repeat([0, 1, 2, 3], [5, 10, 15, 30])


@given(seeds, st.booleans(), st.booleans(), st.booleans())
def test_ridge_equals_refits(seed, weighted, standardize, fit_intercept):
    X, y = problem(seed)
    weights = some_weights(seed) + (UNEVEN == 0) if weighted else None
    options = {"weights": weights, "standardize": standardize, "fit_intercept": fit_intercept}
    cv = cross_validate(X, y, LAMS, 0, folds=UNEVEN, **options)
    expected = ridge_refits(X, y, UNEVEN, **options)
    assert_allclose(cv.errors, expected, rtol=1e-9)
    share = np.bincount(UNEVEN, weights)
    assert_allclose(cv.mean, np.average(expected, 0, share), rtol=1e-9)
    variance = np.average((expected - cv.mean) ** 2, 0, share)
    assert_allclose(cv.stderr, np.sqrt(variance / 3), rtol=1e-7)


@pytest.mark.parametrize("standardize", [False, True])
def test_a_grid_of_mixes_equals_scikit_learn(standardize):
    X, y = problem()
    ratios, w = [0.5, 1.0], some_weights()
    cv = cross_validate(X, y, LAMS, ratios, folds=3, weights=w, standardize=standardize)
    assert list(cv.axes) == ["l1_ratio", "lam"]
    for fold, mix, lam in np.ndindex(cv.errors.shape):
        train, test = (cv.fold_ids != fold) & (w > 0), cv.fold_ids == fold
        variance = np.cov(X[train].T, aweights=w[train], ddof=0).diagonal()
        Z = X / np.sqrt(variance) if standardize else X
        model = ElasticNet(LAMS[lam], l1_ratio=ratios[mix], tol=1e-13, max_iter=100_000)
        residual = model.fit(Z[train], y[train], w[train]).predict(Z[test]) - y[test]
        assert_allclose(cv.errors[fold, mix, lam], np.average(residual**2, 0, w[test]), rtol=1e-6)
    assert (cv.fit.lam, cv.fit.l1_ratio) == (cv.lams[cv.best], cv.l1_ratio[cv.best])
    assert_allclose(gm.mse(cv.fit, X, y, weights=w), cv.train[cv.best])


def test_the_fit_is_the_best_candidate_on_all_rows():
    X, y = problem()
    cv = cross_validate(X, y, LAMS, 0)
    fit = gm.path(X, y, LAMS, 0)
    assert cv.best == np.argmin(cv.mean)
    assert isinstance(cv.fit, gm.PenalizedFit)
    assert cv.fit.status is gm.Status.OK
    for name in ("coef", "intercept", "df"):
        assert_allclose(getattr(cv.fit, name), getattr(fit, name)[cv.best])
    assert_allclose(cv.train, gm.mse(fit, X, y))
    near = cv.mean <= cv.mean[cv.best] + cv.stderr[cv.best]
    assert cv.lams[cv.one_se] == LAMS[near].max()


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_automatic_grid_is_that_of_path(l1_ratio):
    X, y = problem()
    cv = cross_validate(X, y, l1_ratio=l1_ratio, folds=3)
    assert_allclose(cv.lams, gm.path(X, y, l1_ratio=l1_ratio).lams)
    assert_array_equal(cv.axes["lam"], cv.lams)


@pytest.mark.slow
def test_many_rows_and_features_equal_the_paths_of_their_folds():
    X, y = problem(n=2500, p=64)
    for lams in (LAMS, [0.0]):
        cv = cross_validate(X, y, lams, folds=3, tol=1e-10)
        for fold, errors in enumerate(cv.errors):
            test = cv.fold_ids == fold
            path = gm.path(X[~test], y[~test], lams, tol=1e-10)
            assert_allclose(errors, gm.mse(path, X[test], y[test]), rtol=1e-7)


def test_least_squares_has_no_axes():
    X, y = problem()
    cv = gm.cross_validate(X, y, 0, folds=UNEVEN)
    assert_allclose(cv.errors, ridge_refits(X, y, UNEVEN, [0])[:, 0], rtol=1e-10)
    assert (cv.best, cv.axes, cv.fit.rank, len(cv.to_frame())) == ((), {}, 4, 1)


def test_several_responses_add_up():
    X, y = problem(k=2)
    cv = cross_validate(X, y, LAMS, 0, folds=UNEVEN)
    assert_allclose(cv.errors, sum(ridge_refits(X, column, UNEVEN) for column in y.T), rtol=1e-9)
    assert cv.fit.coef.shape == (4, 2)


def test_large_offsets_change_nothing():
    X, y = (np.round(a * 16) / 16 for a in problem())
    moved = cross_validate(X + 1e12, y + 1e12, LAMS, 0, folds=UNEVEN)
    assert_allclose(moved.errors, ridge_refits(X, y, UNEVEN), rtol=1e-9)


def test_a_fold_that_has_drifted_far_leaves_the_others_their_digits():
    X, y = problem()
    X[UNEVEN == 0] += 1e9 * np.random.default_rng(1).standard_normal((5, 4))
    errors = cross_validate(X, y, LAMS, 0, folds=UNEVEN).errors
    assert_allclose(errors[0], ridge_refits(X, y, UNEVEN)[0], rtol=1e-9)


@pytest.mark.parametrize("lams", [0.0, np.geomspace(1e-15, 1e-9, 4)])
def test_a_near_perfect_fit_keeps_its_error(lams):
    X, y = problem(noise=1e-9)
    errors = cross_validate(X, y, lams, 0, folds=UNEVEN).errors
    assert errors.max() < 1e-16
    assert_allclose(errors.ravel(), ridge_refits(X, y, UNEVEN, np.ravel(lams)).ravel(), rtol=1e-4)


def test_nearly_dependent_columns_are_fitted_from_factors():
    X, y = problem()
    X[:, 3] = X[:, 0] + 1e-7 * X[:, 3]
    lams = np.geomspace(1e-18, 1e-12, 4)
    cv = cross_validate(X, y, lams, 0, folds=UNEVEN)
    assert_allclose(cv.errors, ridge_refits(X, y, UNEVEN, lams), rtol=1e-6)


@pytest.mark.parametrize("standardize", [False, True])
def test_wide_ridge_equals_refits(standardize):
    X, y = problem(n=24, p=40)
    cv = cross_validate(X, y, LAMS, 0, folds=3, standardize=standardize)
    assert_allclose(cv.errors, ridge_refits(X, y, cv.fold_ids, standardize=standardize), rtol=1e-8)


@pytest.mark.slow
def test_wide_collinear_spectra():
    table = np.loadtxt(reference_file("gasoline.csv"), delimiter=",", skiprows=1, dtype=str)
    y, X = table[:, 1].astype(float), table[:, 2:].astype(float)
    lams = np.geomspace(1e-2, 1e-4, 8)
    cv = cross_validate(X, y, lams, folds=5, tol=1e-10)
    for fold, errors in enumerate(cv.errors):
        test = cv.fold_ids == fold
        path = gm.path(X[~test], y[~test], lams, tol=1e-10)
        assert_allclose(errors, gm.mse(path, X[test], y[test]), rtol=1e-6)


def test_a_noisy_cubic_has_degree_three():
    samples = [cubic(seed) for seed in range(20)]
    results = [cross_validate(x, y, degrees=range(1, 9)) for x, y in samples]
    # The least error goes to a higher degree by luck now and then, but never to a lower one.
    wins = np.bincount([cv.degrees[cv.best] for cv in results])
    assert (wins.argmax(), wins[:3].sum()) == (3, 0)
    assert sum(cv.degrees[cv.one_se] == 3 for cv in results) >= 19
    for (x, y), cv in zip(samples, results, strict=True):
        expected = Polynomial.fit(x, y, cv.degrees[cv.best]).convert().coef
        assert_allclose(cv.fit.coef, expected[1:])


def test_among_exact_fits_the_lowest_degree_is_the_simple_choice():
    x, _ = cubic()
    for shift in range(5):
        cv = cross_validate(x, (x - shift) ** 3, degrees=range(1, 9))
        assert cv.degrees[cv.one_se] == 3


@pytest.mark.parametrize("forward", [False, True])
def test_degrees_equal_refits_far_from_zero_and_on_a_short_past(forward):
    x, y = cubic()
    x, degrees = x + 1000, [8, 1, 3]
    cv = cross_validate(x, y, degrees=degrees, folds=9, forward=forward)
    for fold, place in np.ndindex(cv.errors.shape):
        test, train = cv.fold_ids == fold, cv.fold_ids < fold if forward else cv.fold_ids != fold
        residual = Polynomial.fit(x[train], y[train], degrees[place])(x[test]) - y[test]
        assert_allclose(cv.errors[fold, place], np.mean(residual**2), rtol=1e-6)


def test_degrees_and_penalties_make_a_grid():
    x, y = cubic()
    cv = cross_validate(x, y, LAMS, [0, 1], [1, 3, 4], folds=3)
    assert cv.mean.shape == (3, 2, 4)
    for place, degree in enumerate(cv.axes["degree"]):
        powers = x[:, None] ** np.arange(1, degree + 1)
        assert_allclose(cv.errors[:, place, 0], ridge_refits(powers, y, cv.fold_ids), rtol=1e-8)
    powers = x[:, None] ** np.arange(1, 4)
    test = cv.fold_ids == 0
    model = ElasticNet(LAMS[2], l1_ratio=1, tol=1e-13).fit(powers[~test], y[~test])
    assert_allclose(cv.errors[0, 1, 1, 2], np.mean((model.predict(powers[test]) - y[test]) ** 2))
    assert cv.fit.degree == len(cv.fit.coef) == cv.degrees[cv.best]
    assert_allclose(np.mean((gm.predict(cv.fit, x) - y) ** 2), cv.train[cv.best])
    assert (cv.degrees[cv.one_se], cv.one_se[1]) == (3, cv.best[1])
    frame = cv.to_frame()
    assert list(frame) == ["degree", "l1_ratio", "lam", "mean", "stderr", "train", "status"]
    row = frame.loc[frame["mean"].idxmin()]
    assert (row["degree"], row["lam"]) == (cv.fit.degree, cv.fit.lam)


@pytest.mark.slow
def test_a_degree_with_more_terms_than_rows_equals_polyfit():
    X, y = problem(n=24)
    cv = cross_validate(X, y, degrees=[3, 1, 2], folds=3)
    for fold, place in np.ndindex(3, 3):
        test = cv.fold_ids == fold
        fit = quiet(gm.polyfit)(X[~test], y[~test], cv.degrees[place])
        assert_allclose(cv.errors[fold, place], gm.mse(fit, X[test], y[test]), rtol=1e-7)


def test_a_shuffle_is_even_seeded_and_blind_to_dropped_rows():
    X, y = problem()
    w = some_weights()
    cv = cross_validate(X, np.where(w > 0, y, 1e9), LAMS, 0, folds=7, weights=w, seed=1)
    kept = cross_validate(X[w > 0], y[w > 0], LAMS, 0, folds=7, weights=w[w > 0], seed=1)
    assert_allclose(cv.errors, kept.errors)
    assert (cv.fold_ids[w == 0] == -1).all()
    assert np.ptp(np.bincount(kept.fold_ids)) <= 1
    assert (cross_validate(X, y, LAMS, 0, folds=7, weights=w).fold_ids != cv.fold_ids).any()


def test_groups_stay_together():
    X, y = problem()
    groups = np.random.default_rng(0).choice(list("abcdefghijkl"), 60)
    cv = cross_validate(X, y, LAMS, 0, folds=4, groups=groups)
    assert len(set(zip(groups, cv.fold_ids, strict=True))) == 12
    assert np.ptp(np.bincount(cv.fold_ids)) <= 3
    assert_allclose(cv.errors, ridge_refits(X, y, cv.fold_ids))
    assert len(cross_validate(X, y, LAMS, 0, folds="loo", groups=groups).errors) == 12


def test_forward_splits_are_those_of_scikit_learn():
    X, y = problem()
    cv = cross_validate(X, y, LAMS, 0, folds=6, forward=True)
    for fold, (train, test) in enumerate(TimeSeriesSplit(6).split(X)):
        assert_array_equal(np.flatnonzero(cv.fold_ids == fold), test)
        rows, ids = np.r_[train, test], np.r_[train * 0, test * 0 + 1]
        assert_allclose(cv.errors[fold], ridge_refits(X[rows], y[rows], ids)[1])
    periods = cross_validate(X, y, LAMS, 0, folds=cv.fold_ids + 2000, forward=True)
    assert_allclose(periods.errors, cv.errors)


def test_the_edge_of_the_grid_warns():
    X, y = problem()
    with pytest.warns(gm.FitWarning, match="lam, 10, is the smallest.*edge"):
        assert gm.cross_validate(X, y, LAMS * 1e3, 0).at_edge
    with pytest.warns(gm.FitWarning, match="degree, 3, is the largest"):
        gm.cross_validate(*cubic(), degrees=[1, 3, 2])
    assert not gm.cross_validate(X, y, [0, 10, 100, 1000], 0).at_edge


def test_a_candidate_that_failed_never_wins():
    X, y = problem()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cv = gm.cross_validate(X, y, [1e3, 1e2, 1e-2, 1e-3], max_iter=1, tol=0)
    failed = cv.status == gm.Status.NOT_CONVERGED
    assert failed[np.argmin(cv.mean)]
    assert not failed[[cv.best, cv.one_se]].any()
    assert any("did not converge" in str(warning.message) for warning in caught)


def test_a_constant_response():
    cv = cross_validate(problem()[0], np.full(60, 5.0), folds=3)
    assert (cv.mean == 0).all()
    assert (cv.fit.intercept, np.abs(cv.fit.coef).max()) == (5, 0)


def test_new_rows_folds_and_penalties_compile_nothing():
    cross_validate(*problem(), LAMS, 0)
    with compilations() as names:
        cross_validate(*problem(n=91), LAMS * 2, 0, folds=4, standardize=True)
    assert names == []


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"folds": 61}, ValueError, "61 folds need a row each but X has only 60"),
        ({"folds": 60, "forward": True}, ValueError, "one to train the first on"),
        ({"folds": 1}, ValueError, "folds must be at least 2"),
        ({"folds": 2.5}, TypeError, "folds must be a plain integer"),
        ({"folds": "lo"}, ValueError, "'loo'"),
        ({"folds": np.zeros(60)}, ValueError, "at least 2 different ids"),
        ({"folds": np.arange(59)}, ValueError, "each of the 60 rows"),
        ({"folds": np.r_[np.nan, UNEVEN[1:]]}, ValueError, "missing value at row 0"),
        ({"groups": [None, *"a" * 59]}, ValueError, "groups has a missing value"),
        ({"groups": "site"}, TypeError, "by name only in a data frame"),
        ({"groups": UNEVEN}, ValueError, "only 4 groups"),
        ({"groups": UNEVEN, "forward": True}, ValueError, "pass them as folds"),
        ({"lams": []}, ValueError, "grid is empty: lams"),
        ({"l1_ratio": []}, ValueError, "grid is empty: l1_ratio"),
        ({"degrees": []}, ValueError, "grid is empty: degrees"),
        ({"learning_rates": []}, ValueError, "grid is empty: learning_rate"),
        ({"lams": [1, -1]}, ValueError, r"lams\[1\] is -1"),
        ({"degrees": [0, 1]}, ValueError, "degrees must be at least 1"),
        ({"degrees": [1, 50]}, ValueError, "terms and the limit"),
        ({"lam": 1}, TypeError, "did you mean 'lams'"),
        ({"degrees": [1, 2], "epochs": 3}, TypeError, "cannot be combined"),
    ],
)
def test_bad_options(options, kind, message):
    with pytest.raises(kind, match=message):
        gm.cross_validate(*problem(), **options)


def test_bad_data():
    X, y = problem()
    with pytest.raises(TypeError, match="moments cannot be cut"):
        gm.cross_validate(gm.moments(X, y))
    with pytest.raises(ValueError, match="the limit is 10,000"):
        gm.cross_validate(*problem(n=10_001), folds="loo")
    X[37, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 37, column 2"):
        gm.cross_validate(X, y)
