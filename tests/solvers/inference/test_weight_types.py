"""Weights as counts, precisions or sampling weights."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import problem, some_weights

import gramian as gm

pytestmark = pytest.mark.filterwarnings("ignore:the noise is uneven", "ignore:y is overdispersed")

(X, Y), W = problem(), some_weights()
Y = np.round(np.exp(Y / 8) * 5) + np.arange(60) / 1e3
FITS = {
    "ols": gm.ols,
    "polyfit": functools.partial(gm.polyfit, degree=1),
    "poisson": functools.partial(gm.glm, family="poisson"),
    "gamma": functools.partial(gm.glm, family="gamma"),
    "huber": gm.huber,
    "quantile": functools.partial(gm.quantile, quantile=0.43),
}


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "HC3", "cluster"])
@pytest.mark.parametrize("name", FITS)
def test_counts_are_repeated_rows(name, cov_type):
    def inferred(rows, **weights):
        groups = (np.arange(60) % 12)[rows] if cov_type == "cluster" else None
        fit = FITS[name](X[rows], Y[rows], weights=weights.get("weights"))
        return gm.infer(fit, X[rows], Y[rows], cov_type=cov_type, groups=groups, **weights)

    counted = inferred(np.arange(60), weights=W, weight_type="counts")
    repeated = inferred(np.repeat(np.arange(60), W.astype(int)))
    assert_allclose([counted.stderr, counted.upper], [repeated.stderr, repeated.upper], rtol=1e-6)
    assert_allclose(getattr(counted, "bic", 0), getattr(repeated, "bic", 0))
    assert f"{W.sum():.0f} rows, weights as counts" in str(counted)


def test_moments_can_be_of_counted_rows():
    m, rows = gm.moments(X, Y, weights=W), np.repeat(np.arange(60), W.astype(int))
    found = gm.infer(gm.ols(m), m, weight_type="counts")
    assert_allclose(found.pvalue, gm.infer(gm.ols(m), X[rows], Y[rows]).pvalue)
    assert "weights as precisions" in str(gm.infer(gm.ols(m), m))


@pytest.mark.parametrize("name", ["ols", "poisson"])
def test_sampling_weights_give_a_sandwich_whatever_their_total(name):
    def inferred(w, **options):
        return gm.infer(FITS[name](X, Y, weights=w), X, Y, weights=w, **options)

    found = inferred(1000 * W, weight_type="sampling")
    assert_allclose(found.stderr, inferred(W, cov_type="HC3").stderr)
    assert_allclose(found.aic, inferred(W, weight_type="sampling").aic)
    assert "sampling weights, HC3" in str(found)
    assert inferred(W).weight_type == "precisions"
    assert inferred(None).weight_type is None


def test_sampling_weights_allow_a_levels_only_row():
    rows, w = np.c_[X, np.arange(60) == 0], W + 1
    with pytest.warns(gm.FitWarning, match="HC1 covariance is singular"):
        found = gm.infer(gm.ols(rows, Y, weights=w), rows, Y, weights=w, weight_type="sampling")
    assert np.isfinite(found.stderr[:4]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_type": "frequency"}, "'precisions', 'counts', 'sampling'"),
        ({"weight_type": "counts", "weights": W / 2}, "whole numbers, but row"),
        ({"weight_type": "counts", "cov_type": "HAC"}, "no order in time"),
        ({"weight_type": "sampling", "cov_type": "classical"}, "do not hold"),
    ],
)
def test_what_does_not_go_together_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gm.infer(gm.ols(X, Y, weights=W), X, Y, **{"weights": W} | options)
