"""Any candidate of a cross-validation as a model, parts of its grid, and a grid that grows."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import problem

import gramian as gm

X, y = problem()
LAMS = [3.0, 0.3, 0.03, 0.0]
quiet = pytest.mark.filterwarnings("ignore:The best")


@quiet
def test_each_candidate_is_its_fit_to_all_rows():
    cv = pickle.loads(pickle.dumps(gm.cross_validate(X, y, LAMS, [0.0, 0.5], folds=4)))
    for index in np.ndindex(2, 4):
        expected = gm.elastic_net(X, y, cv.lams[index], cv.l1_ratio[index])
        assert (cv[index].lam, cv[index].l1_ratio) == (cv.lams[index], cv.l1_ratio[index])
        assert_allclose(gm.predict(cv[index], X), gm.predict(expected, X), atol=1e-6)
    assert_array_equal(cv[cv.best].coef, cv.fit.coef)
    assert (cv[0, 0].df is None, cv[1, 0].df is None) == (False, True)
    with pytest.raises(IndexError, match="out of range"):
        cv[2, 0]


def test_the_simplest_polynomial_can_be_inferred_from():
    x = np.linspace(-2, 2, 60)
    noisy = x**3 - x + 0.06 * x**4 + np.random.default_rng(0).normal(0, 0.3, 60)
    cv = gm.cross_validate(x, noisy, degrees=range(1, 9))
    assert cv.one_se < cv.best
    simplest = gm.infer(cv[cv.one_se], x, noisy)
    assert_allclose(simplest.stderr, gm.infer(gm.polyfit(x, noisy, 3), x, noisy).stderr)
    for degree, fit in enumerate(cv, 1):
        assert_allclose(fit.coef, gm.polyfit(x, noisy, degree).coef, rtol=1e-7)


@quiet
def test_candidates_of_a_family_and_of_descent():
    counts = np.floor(abs(y))
    options = {"family": "negative_binomial", "theta": 2.0}
    cv = gm.cross_validate(X, counts, LAMS[:3], [0.0, 1.0], folds=3, **options)
    expected = gm.glm(X, counts, lam=0.3, l1_ratio=1.0, **options)
    assert_allclose(gm.predict(cv[1, 1], X), gm.predict(expected, X), rtol=1e-5)
    cv = gm.cross_validate(X, y, learning_rates=[0.01, 0.1], epochs=5, folds=3)
    assert_allclose(cv[0].coef, gm.sweep(X, y, [0.01, 0.1], 5)[0].coef)
    assert cv[:1].fit.learning_rate == 0.01


@quiet
def test_a_slice_is_the_result_for_that_part_of_the_grid():
    part = gm.cross_validate(X, y, LAMS, [0.0, 0.5], folds=4)[1, :2]
    expected = gm.cross_validate(X, y, LAMS[:2], 0.5, folds=4)
    assert (part.best, part.one_se, part.at_edge) == (expected.best, expected.one_se, True)
    assert_allclose(part.errors, expected.errors, rtol=1e-6)
    assert_allclose(part.fit.coef, expected.fit.coef, rtol=1e-6)
    assert_array_equal(part.to_frame().lam, LAMS[:2])
    automatic = gm.cross_validate(X, y, l1_ratio=[0.5, 1.0], folds=4)
    assert_array_equal(automatic[1].axes["lam"], automatic.lams[1])
    assert automatic[..., 5].to_frame().shape[0] == 2


def test_a_traced_choice_is_a_model():
    def simplest(X, y):
        cv = gm.cross_validate(X, y, LAMS, 0.0, folds=4)
        return cv.lams[cv.one_se], cv[cv.one_se].coef

    lam, coef = jax.jit(simplest)(jnp.asarray(X), jnp.asarray(y))
    assert_allclose(coef, gm.ridge(X, y, float(lam)).coef, rtol=1e-4)


@pytest.mark.parametrize("lams", [[1e3, 1e2], [1e-6, 1e-5]])
def test_a_grid_of_penalties_grows_until_its_best_is_inside(lams):
    noisy = y + np.random.default_rng(1).normal(0, 5, len(y))
    with pytest.warns(gm.FitWarning, match="extend=True"):
        gm.cross_validate(X, noisy, lams, 0.0)
    cv = gm.cross_validate(X, noisy, lams, 0.0, extend=True)
    expected = gm.cross_validate(X, noisy, np.geomspace(1e-6, 1e3, 10), 0.0)
    assert not cv.at_edge
    assert set(lams) < set(cv.lams)
    assert_allclose(cv.lams[cv.best], expected.lams[expected.best])


def test_degrees_and_rates_grow_too():
    x = np.linspace(-2, 2, 60)
    noisy = x**4 + np.random.default_rng(0).normal(0, 0.3, 60)
    cv = gm.cross_validate(x, noisy, degrees=[1, 2], extend=True)
    assert (cv.degrees[cv.one_se], cv.at_edge) == (4, False)
    cv = gm.cross_validate(X, y, learning_rates=[0.001, 0.01], epochs=5, folds=3, extend=True)
    assert cv.fit.learning_rate > 0.05
    assert not cv.at_edge


def test_growth_stops_quietly_where_it_gains_nothing():
    cv = gm.cross_validate(
        X, np.random.default_rng(3).normal(size=len(y)), [10.0, 5.0], extend=True
    )
    assert len(cv.lams) == 2
    assert not cv.fit.coef.any()
