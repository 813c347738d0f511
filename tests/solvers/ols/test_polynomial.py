import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from exact import digits, exact_fit, stderrs, values
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures
from support import problem, some_weights

import gramian as gm


@pytest.mark.parametrize("interaction_only", [False, True])
def test_features_and_names_match_scikit_learn(interaction_only):
    X = problem()[0]
    theirs = PolynomialFeatures(3, interaction_only=interaction_only, include_bias=False).fit(X)
    ours = gm.polynomial_features(X, 3, interaction_only=interaction_only)
    assert_allclose(ours, theirs.transform(X), rtol=1e-15)
    names = gm.polynomial_names(X, 3, interaction_only=interaction_only)
    assert [name.replace("*", " ") for name in names] == list(theirs.get_feature_names_out())


def test_indicators_of_one_column_are_not_multiplied_together():
    frame = pd.DataFrame({"x": [1.0, 2, 3], "g": ["a", "b", "c"]})
    assert gm.polynomial_names(frame, 2) == ("x", "g[b]", "g[c]", "x^2", "x*g[b]", "x*g[c]")


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.slow
def test_several_features_give_the_exact_monomials(intercept):
    (X, y), w = problem(p=2), some_weights()
    X += [100, -30]

    def terms(X):
        return [X[:, 0] ** (d - j) * X[:, 1] ** j for d in (1, 2, 3) for j in range(d + 1)]

    fit = gm.polyfit(X, y, 3, weights=w, fit_intercept=intercept)
    exact, stderr = exact_fit(X, y, w, intercept, terms)
    assert fit.names[2:5] == ("x0^2", "x0*x1", "x1^2")
    assert digits(values(fit, intercept), exact) >= 13
    if intercept:
        assert digits(stderrs(gm.infer(fit, X, y, weights=w)), stderr) >= 10


@pytest.mark.slow
def test_robust_errors_intervals_and_influence_match_statsmodels():
    x, y = problem(p=1)
    fit, new = gm.polyfit(x, y, 2), np.linspace(-9, 9, 7)
    ours = gm.infer(fit, x, y, cov_type="HC2")
    theirs = sm.OLS(y, x ** np.arange(3)).fit(cov_type="HC2", use_t=True)
    assert_allclose(stderrs(ours), theirs.bse)
    band = theirs.get_prediction(new[:, None] ** np.arange(3)).conf_int(obs=True)
    assert_allclose(gm.predictive(ours, new).upper, band[:, 1])
    assert_allclose(gm.influence(fit, x, y).leverage, theirs.get_influence().hat_matrix_diag)
    assert "x0^2" in str(ours)


def test_it_interpolates_and_predicts_where_monomials_cancel():
    x, y = 2000.0 + np.arange(11), np.random.default_rng(0).standard_normal(11)
    fit = gm.polyfit(x, y, 10)
    assert (fit.status, fit.rank, fit.degree) == (gm.Status.OK, 10, 10)
    assert_allclose(gm.predict(fit, x), y, atol=1e-12)
    assert abs(np.polyval(values(fit)[::-1], x) - y).max() > 1


@pytest.mark.slow
def test_many_rows_and_batches_give_the_same_fit():
    x = np.random.default_rng(0).uniform(1990, 2020, 60)
    exact = exact_fit(x, np.sin(x), terms=lambda x: [x, x * x])[0]
    assert digits(values(gm.polyfit(np.tile(x, 600), np.tile(np.sin(x), 600), 2)), exact) >= 13
    assert digits(values(gm.polyfit([(x, np.sin(x))] * 3, 2)), exact) >= 13


def test_too_few_distinct_points_are_reported():
    with pytest.warns(gm.FitWarning, match="Lower the degree"):
        fit = gm.polyfit([0, 0, 1, 1], [1, 3, 4, 6], 2)
    assert fit.status is gm.Status.RANK_DEFICIENT
    assert_allclose(gm.predict(fit, [0, 1]), [2, 5])


def test_an_expansion_past_the_limit_is_refused_before_memory_is_taken():
    X, tall = np.zeros((2, 100)), np.broadcast_to(0.0, (10**6, 40))
    tracemalloc.start()
    with pytest.raises(ValueError, match="96,560,645 terms and the limit is 100,000"):
        gm.polynomial_features(X, 5)
    with pytest.raises(ValueError, match="176,850 terms and the limit is 10,000"):
        gm.polyfit(X, [0, 1], 3)
    with pytest.raises(ValueError, match="860,000,000 values"):
        gm.polynomial_features(tall, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


@pytest.mark.parametrize(
    ("degree", "error", "words"),
    [
        (0, ValueError, "at least 1"),
        (2.5, TypeError, "plain integer"),
        (None, TypeError, "degree"),
        (10**30, ValueError, "limit is 1,000"),
    ],
)
def test_a_bad_degree_is_refused(degree, error, words):
    with pytest.raises(error, match=words):
        gm.polyfit([0, 1], [0, 1], degree)


def test_bad_rows_are_refused():
    with pytest.raises(TypeError, match="more than once"):
        gm.polyfit(iter([([0, 1], [0, 1])]), 2)
    with pytest.raises(ValueError, match="X has NaN at row 1"):
        gm.polyfit([0, np.nan], [0, 1], 2)
    with pytest.raises(ValueError, match="overflows"):
        gm.polynomial_features([1e200], 2)
