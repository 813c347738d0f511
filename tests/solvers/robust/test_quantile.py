import jax
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from support import problem, seeds, some_weights

import gramian as gm
from gramian._core import limits
from gramian._solvers.robust import quantile

quantiles = st.sampled_from([0.01, 0.1, 0.25, 0.5, 0.9, 0.999])


def least_loss(X, y, tau, w, fit_intercept=True):
    """By the simplex method, on the dual."""
    A = np.c_[np.ones(len(y)), X] if fit_intercept else X
    share = w / w.sum()
    return -linprog(-share * y, A_eq=A.T * share, b_eq=0 * A[0], bounds=(tau - 1, tau)).fun


def pinball(fit, X, y, w):
    r = y - gm.predict(fit, X)
    return np.average(r * (fit.quantile - (r < 0)), weights=w)


@given(seeds, quantiles, st.booleans(), st.sampled_from(["plain", "ties", "zeros", "heavy tails"]))
def test_the_loss_is_the_linear_programs_optimum(seed, tau, fit_intercept, kind):
    (X, y), w = problem(seed), some_weights(seed)
    if kind == "ties":
        X, y = X.round(), y.round()
    if kind == "zeros":
        y = np.maximum(y - np.quantile(y, 0.7), 0)
    if kind == "heavy tails":
        X, y = np.tan(X), np.tan(y)
    fit = gm.quantile(X, y, tau, weights=w, fit_intercept=fit_intercept)
    assert fit.status is gm.Status.OK
    assert fit.gap < 1e-10
    best = least_loss(X, y, tau, w, fit_intercept)
    assert_allclose([fit.loss, pinball(fit, X, y, w)], best, rtol=1e-9, atol=1e-13)


@given(seeds, quantiles, st.integers(0, 6))
def test_the_gap_bounds_the_excess_of_an_unfinished_fit(seed, tau, max_iter):
    (X, y), w = problem(seed), some_weights(seed)
    with pytest.warns(gm.FitWarning, match="duality gap.*max_iter"):
        fit = gm.quantile(X, y, tau, weights=w, max_iter=max_iter)
    assert fit.status is gm.Status.NOT_CONVERGED
    assert pinball(fit, X, y, w) <= (1 + fit.gap + 1e-9) * least_loss(X, y, tau, w)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
@pytest.mark.filterwarnings("ignore:the noise is uneven")
@pytest.mark.parametrize(
    ("name", "tau"), [("engel", 0.1), ("engel", 0.5), ("engel", 0.9), ("stackloss", 0.5)]
)
def test_it_agrees_with_statsmodels(name, tau):
    data = getattr(sm.datasets, name).load_pandas()
    theirs = sm.QuantReg(data.endog, sm.add_constant(data.exog)).fit(tau, p_tol=1e-10)
    fit = gm.quantile(data.exog, data.endog, tau)
    fit = gm.infer(fit, data.exog, data.endog, cov_type="classical")
    table = fit.to_frame()
    assert_allclose(table["coef"], theirs.params, rtol=1e-5)
    assert_allclose(table["stderr"], theirs.bse, rtol=1e-5)
    assert_allclose(table[["lower", "upper"]], theirs.conf_int(), rtol=1e-4)
    assert_allclose(fit.cov, theirs.cov_params().iloc[1:, 1:], rtol=1e-5)


def test_longley_reaches_the_optimum():
    data = sm.datasets.longley.load_pandas()
    assert_allclose(gm.quantile(data.exog, data.endog, 0.9).loss, 28.66, atol=0.005)


def test_the_default_is_the_median_and_a_tie_ends_between_its_corners():
    assert_allclose(gm.quantile(np.empty((5, 0)), [1, 2, 3, 6, 50]).intercept, 3)
    assert 2 < gm.quantile(np.empty((4, 0)), [1, 2, 3, 6]).intercept < 3


def test_a_far_tail_of_skewed_data_takes_few_steps():
    X, y = problem(n=5000)
    fit = gm.quantile(X, np.exp(y / y.std() * 2), [0.95, 0.99])
    assert (fit.status == gm.Status.OK).all()
    assert fit.iterations.max() < 45


def test_several_quantiles_are_the_single_fits():
    X, Y = problem(k=2)
    fits = gm.quantile(X, Y, [0.25, 0.5, 0.75])
    assert gm.predict(fits, X).shape == (3, 60, 2)
    for fit in fits:
        single = gm.quantile(X, Y[:, 1], fit.quantile)
        assert fit.status is gm.Status.OK
        assert_allclose(fit.coef[:, 1], single.coef)
        assert_allclose(fit.cov[..., 1], single.cov)
    table = fits.to_frame()
    assert list(table)[:4] == ["quantile", "response", "term", "coef"]
    assert_allclose(table.query("quantile == 0.75 and response == 1")["stderr"][1:], single.stderr)
    assert repr(fits).count("Quantile 0.") == 3
    with pytest.raises(TypeError, match="single fit"):
        single[0]


def test_errors_that_cannot_be_measured_are_nan_and_the_table_says_why():
    X, y = problem()
    for fit in gm.quantile(X, y, 0.99), gm.quantile(X, X.sum(1) + (np.arange(60) < 5)):
        assert np.isnan(fit.stderr).all()
        assert "no standard errors" in repr(fit)


@pytest.mark.parametrize("tau", [0, 1, 90, np.nan, [], [[0.5]], [0.5, 1.5]])
def test_a_bad_quantile_is_refused(tau):
    with pytest.raises(ValueError, match=r"^quantile"):
        gm.quantile(*problem(), tau)


def test_every_backend_gives_the_optimum_whatever_the_offset(place):
    (X, y), w = problem(), some_weights()
    X, y[w == 0] = (X + 1e9) - 1e9, 1e9
    X.flags.writeable = y.flags.writeable = w.flags.writeable = False
    fit = gm.quantile(place(X + 1e9), y, 0.7, weights=w)
    assert (fit.status, type(fit.coef)) == (gm.Status.OK, type(place(X)))
    assert_allclose(fit.loss, least_loss(X, y, 0.7, w))


def test_the_predictions_of_several_quantiles_never_cross(place, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 2, 80)
    y, new = x * rng.standard_normal(80), np.array([-50.0, 1.5, 50.0])
    band = gm.quantile(place(x), place(y), [0.5, 0.9, 0.1])
    lines = np.array([gm.predict(band[i], new) for i in range(3)])
    assert lines[2, 0] > lines[1, 0]
    assert_allclose(lines, np.outer(band.coef, new) + band.intercept[:, None])
    gm.save(band, tmp_path / "band")
    for same in band, gm.load(tmp_path / "band"):
        assert_allclose(gm.predict(same, place(new)), np.sort(lines, 0)[[1, 2, 0]])
    assert_allclose(gm.predict(band[1:], new), np.sort(lines[1:], 0)[::-1])
    assert_allclose(gm.score(band, new, 0 * new).mae, abs(np.sort(lines, 0)[[1, 2, 0]]).mean(1))


def test_a_stack_of_fits_to_different_rows_is_not_sorted():
    x, y = np.arange(5.0), np.array([1.0, 3, 2, 6, 5])
    stack = jax.tree.map(lambda *a: np.array(a), gm.quantile(x, y, 0.3), gm.quantile(x, -y, 0.7))
    low, high = gm.predict(stack, x)
    assert_allclose(high, -low)
    assert (low > 0).all()


def many_rows(kind):
    rng, n = np.random.default_rng(0), 12_000
    X, noise, options = rng.standard_normal((n, 3)), rng.standard_normal(n), {}
    if kind == "uneven":
        X = np.exp(X)
        noise = noise * X[:, 0]
    if kind == "rare level":
        X[:, 0] = np.arange(n) < 7
    if kind == "twin columns":
        X[:, 0] = X[:, 1]
    if kind == "levels alone":  # each has a multiple of ten rows, so a range of fits is optimal
        X = np.eye(4)[np.arange(n) % 4, 1:]
    if kind == "weights":
        options = {"weights": rng.integers(0, 4, n)}
    if kind == "no intercept":
        options = {"fit_intercept": False}
    return X, X.sum(1) + (np.tan(noise) if kind == "outliers" else noise), options


KINDS = "plain", "uneven", "outliers", "rare level", "twin columns", "weights", "no intercept"


@pytest.mark.filterwarnings("ignore::gramian.FitWarning")
@pytest.mark.parametrize("tau", [0.5, 0.9])
@pytest.mark.parametrize("kind", [*KINDS, "levels alone"])
def test_many_rows_are_set_aside_and_the_fit_is_the_same(kind, tau, monkeypatch):
    (X, y, options), sizes, optimum = many_rows(kind), [], quantile.optimum

    def watched(rows, y, *rest, **settings):
        sizes.append(len(y))
        return optimum(rows, y, *rest, **settings)

    monkeypatch.setattr(quantile, "optimum", watched)
    found = gm.quantile(X, y, tau, **options)
    assert sizes[0] < len(y) / 3
    if kind != "uneven":  # where the sample may mislead
        assert (max(sizes) < len(y) / 3) == (kind != "levels alone")
    monkeypatch.setattr(limits, "SCREENED_ROWS", len(y) + 1)
    whole = gm.quantile(X, y, tau, **options)
    assert found.status is whole.status
    assert found.gap < 1e-10
    assert_allclose(found.coef, whole.coef, atol=1e-10)
    assert_allclose(found.stderr, whole.stderr, rtol=1e-7)


@pytest.mark.parametrize("max_iter", [0, 5])
def test_too_few_steps_on_many_rows_are_reported(max_iter):
    with pytest.warns(gm.FitWarning, match="duality gap.*max_iter"):
        fit = gm.quantile(*many_rows("plain")[:2], max_iter=max_iter)
    assert (fit.status, fit.iterations) == (gm.Status.NOT_CONVERGED, max_iter)
