"""Prediction intervals from held-out errors."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import reference_file

import gramian as gm


def uneven(seed, n):
    """The noise follows the second column, which the mean does not."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 2, (n, 2))
    return X, X[:, 0] + np.exp(X[:, 1]) * rng.standard_t(5, n)


def by_fifth(at, y, order):
    held = (at.lower <= y) & (y <= at.upper)
    return np.array([held[part].mean() for part in np.array_split(np.argsort(order), 5)])


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_the_width_follows_the_spread(level):
    (X, y), (new, truth) = uneven(0, 1500), uneven(1, 10_000)
    for model in (gm.huber, gm.ols(*uneven(2, 200))):
        at = gm.predictive(gm.conformal(model, X, y), new, level=level)
        assert_allclose(by_fifth(at, truth, new[:, 1]), level, atol=0.04)


def test_each_fifth_of_the_houses_is_covered():
    houses = pd.read_csv(reference_file("ames-train.csv"))
    formula = "SalePrice ~ GrLivArea + OverallQual + YearBuilt + LotFrontage + Neighborhood"
    parts = [houses[houses.index % 2 == half] for half in (0, 1)]
    fits = [gm.conformal(partial(gm.ridge, lam=1e-6), gm.impute(part), formula) for part in parts]
    at = pd.concat(gm.predictive(*pair).to_frame() for pair in zip(fits, parts[::-1], strict=True))
    shares = by_fifth(at.reset_index(), pd.concat(parts[::-1]).SalePrice.values, at["mean"].values)
    assert ((shares >= 0.9) & (shares <= 0.98)).all()


def test_few_rows_give_the_exact_rank_or_no_bound():
    fit = gm.conformal(gm.ols([0, 1], [0, 1]), np.zeros(19), np.arange(1, 20))
    uppers = [gm.predictive(fit, [0], level=level).upper[0] for level in (0.5, 0.95, 0.96)]
    assert_allclose(uppers, [10, 19, np.inf])


def test_several_responses_from_batches_are_saved_and_traced(tmp_path):
    X, y = uneven(0, 200)
    Y = np.c_[y, 100 * y]
    fit = gm.conformal(gm.ols, [(X[:90], Y[:90]), (X[90:], Y[90:])])
    at = gm.predictive(fit, X)
    assert_allclose(at.upper[:, 1], 100 * at.upper[:, 0], rtol=1e-3)
    assert_allclose(at.upper[:, 0], gm.predictive(gm.conformal(gm.ols, X, y), X).upper, rtol=1e-3)
    gm.save(fit, tmp_path / "fit.gramian")
    assert_array_equal(gm.predictive(gm.load(tmp_path / "fit.gramian"), X).upper, at.upper)
    assert_allclose(jax.jit(gm.predictive)(fit, X).upper, at.upper, rtol=1e-4)


def test_a_model_of_bare_parameters_is_saved(tmp_path):
    X, y = uneven(0, 29)
    gm.save(gm.conformal(lambda X, y: gm.ols(X, y).params, X, y), tmp_path / "fit.gramian")
    expected = gm.predictive(gm.conformal(gm.ols, X, y), X)
    assert_allclose(gm.predictive(gm.load(tmp_path / "fit.gramian"), X).upper, expected.upper)


def test_a_count_is_not_predicted_below_zero():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "t": rng.uniform(1, 3, 300)})
    frame["n"] = rng.poisson(frame.t * np.exp(frame.x))
    fit = gm.conformal(partial(gm.glm, family="poisson"), frame, "n ~ x + offset(log(t))")
    at = gm.predictive(fit, frame)
    assert at.lower.min() == 0
    assert 0.92 < ((at.lower <= frame.n) & (frame.n <= at.upper)).mean() < 0.99
