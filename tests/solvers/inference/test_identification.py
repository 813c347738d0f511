"""A coefficient that dependent columns leave undetermined has no test; the others keep theirs."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import D, problem

import gramian as gm

pytestmark = pytest.mark.filterwarnings("ignore::gramian.FitWarning")

X, Y = problem()
COLUMNS = ["stderr", "tvalue", "pvalue", "lower", "upper"]
FITS = {
    "ols": (gm.ols, Y),
    "poisson": (functools.partial(gm.glm, family="poisson"), np.arange(60) % 5),
    "multinomial": (functools.partial(gm.glm, family="multinomial"), np.arange(60) % 3),
    "huber": (gm.huber, Y),
    "quantile": (gm.quantile, Y),
}
#: A fifth column, and the parameters that it leaves undetermined, with the intercept as 0.
EXTRA = {
    "a multiple": (1e6 * X[:, 0], [1, 5]),
    "a shift": (X[:, 0] + 10, [0, 1, 5]),
    "a sum": (X[:, 1] - X[:, 2], [2, 3, 5]),
    "a constant": (np.full(60, 3.0), [0, 5]),
    "zeros": (np.zeros(60), [5]),
}


def inferred(name, X, **options):
    fit, y = FITS[name]
    return gm.infer(fit(X, y), X, y, **options)


def test_a_column_that_is_there_twice(place):
    twice, y = place(np.c_[D[0], D[0]]), place(D[1])
    found = gm.infer(gm.ols(twice, y), twice, y)
    assert np.isnan([found.pvalue, found.stderr, found.lower, found.upper, *found.cov]).all()
    assert_allclose(found.intercept_pvalue, gm.infer(gm.ols(*D), *D).intercept_pvalue)
    assert np.isnan(gm.wald(found, "x0").pvalue)
    assert_allclose(gm.wald(found, [1, 1]).pvalue, 0.16334, atol=1e-5)


@pytest.mark.parametrize("extra", EXTRA)
@pytest.mark.parametrize("name", FITS)
def test_only_the_undetermined_have_nan(name, extra):
    column, lost = EXTRA[extra]
    ours, plain = (inferred(name, rows).to_frame()[COLUMNS] for rows in (np.c_[X, column], X))
    ours, plain = ours.to_numpy().reshape(-1, 6, 5), plain.to_numpy().reshape(-1, 5, 5)
    kept = np.setdiff1d(range(5), lost)
    assert np.isnan(ours[:, lost]).all()
    assert_allclose(ours[:, kept], plain[:, kept], rtol=1e-5)


@pytest.mark.parametrize("name", FITS)
def test_wald_tests_what_is_identified(name):
    found, plain = inferred(name, np.c_[X, 1e3 * X[:, 0]]), inferred(name, X)
    with pytest.warns(gm.FitWarning, match="NaN, since X has dependent columns"):
        assert np.isnan(gm.wald(found, "x0").pvalue)
    for ours, same in ((["x0", "x4"], "x0"), (["x0", "x1"], "x1"), (["x1", "x2"], ["x1", "x2"])):
        assert_allclose(gm.wald(found, ours).pvalue, gm.wald(plain, same).pvalue, rtol=1e-5)


def test_the_square_of_a_column_of_two_values():
    rows = np.c_[np.arange(60) % 2, X[:, 0]]
    found = gm.infer(gm.polyfit(rows, Y, 2), rows, Y)
    terms = np.delete(gm.polynomial_features(rows, 2), 2, 1)
    plain = gm.infer(gm.ols(terms, Y), terms, Y)
    assert np.isnan(found.pvalue[[0, 2]]).all()
    assert_allclose(found.pvalue[[1, 3, 4]], plain.pvalue[1:])
    assert_allclose(found.intercept_pvalue, plain.intercept_pvalue)
    assert_allclose(gm.wald(found, ["x0", "x0^2"]).pvalue, plain.pvalue[0])
