"""Digits kept, against NIST's certified values and against solutions in 150 digits."""

import contextlib
import itertools
import warnings

import numpy as np
import pytest
from exact import NIST, conditioned, digits, exact_fit, read_nist, stderrs, values
from hypothesis import given
from hypothesis import strategies as st
from support import reference_file, seeds, some_weights

import gramian as gm

#: Past the size at which every problem takes the best route.
TALL = 20_000


def tall(X, y):
    """The rows many times over, which changes no coefficient."""
    times = -(-TALL // len(y))
    return np.tile(X, (times, 1)), np.tile(y, times)


@pytest.mark.parametrize(
    ("name", "place"),
    [
        *itertools.product(NIST, ["numpy", "compiled"]),
        *(
            pytest.param(n, "traced", marks=[pytest.mark.slow] * (n not in ("Filip", "Longley")))
            for n in NIST
        ),
    ],
    indirect=["place"],
)
def test_nist(name, place):
    X, y, intercept, *certified = read_nist(reference_file(f"nist/{name}.dat"))
    X, (coef, stderr, noise_std, r2) = place(X), certified
    fit = gm.polyfit(X, y, NIST[name]) if NIST[name] else gm.ols(X, y, fit_intercept=intercept)
    perfect = not noise_std and isinstance(X, np.ndarray)
    with pytest.warns(gm.FitWarning, match="perfect") if perfect else contextlib.nullcontext():
        inference = gm.infer(fit, X, y)
    assert fit.status == inference.status == gm.Status.OK
    assert digits(values(fit, intercept), coef) >= 13
    assert digits(inference.r2, r2) >= 10
    if noise_std:
        assert digits(stderrs(inference, intercept), stderr) >= 10
        assert digits(inference.noise_std, noise_std) >= 10


@pytest.mark.parametrize("name", [name for name in NIST if NIST[name] == 5])
def test_nist_polynomials_as_raw_powers(name):
    X, y, _, certified, *_ = read_nist(reference_file(f"nist/{name}.dat"))
    assert digits(values(gm.ols(X ** np.arange(1, 6), y)), certified) >= 13


def test_a_polynomial_keeps_its_digits_on_many_rows():
    X, y, _, certified, *_ = read_nist(reference_file("nist/Wampler5.dat"))
    assert digits(values(gm.polyfit(*tall(X, y), 5)), certified) >= 13


@given(
    seed=seeds,
    condition=st.sampled_from([1, 1e3, 1e6, 1e9, 1e11]),
    noise=st.sampled_from([0, 1e-8, 1, 1e4]),
    weighted=st.booleans(),
    intercept=st.booleans(),
)
def test_small_problems_reach_the_exact_solution(seed, condition, noise, weighted, intercept):
    X, y = conditioned(seed, condition, noise)
    w = some_weights(seed) / 7 if weighted else None
    fit = gm.ols(X, y, weights=w, fit_intercept=intercept)
    assert fit.status == gm.Status.OK
    assert digits(values(fit, intercept), exact_fit(X, y, w, intercept)[0]) >= 13


@given(seed=seeds, offset=st.sampled_from([0, 30]), weighted=st.booleans(), intercept=st.booleans())
def test_small_coefficients_of_sound_columns_have_their_last_digit(
    seed, offset, weighted, intercept
):
    X = np.random.default_rng(seed).normal(offset, size=(60, 4)) * [1e-20, 1, 3, 1e20]
    y, w = X @ [1e20, 1e-4, 1e-8, 1e-32] + 1e-6, some_weights(seed) / 7 if weighted else None
    fit = gm.ols(X, y, weights=w, fit_intercept=intercept)
    assert digits(values(fit, intercept), exact_fit(X, y, w, intercept)[0]) >= 15
    other = gm.ols(X, y, weights=w, fit_intercept=intercept, method="svd")
    assert fit.condition == pytest.approx(other.condition, 1e-9)


@given(
    seed=seeds,
    condition=st.sampled_from([1, 30, 1e3, 1e5, 1e7, 1e10]),
    noise=st.sampled_from([0, 1, 1e4]),
)
def test_tall_problems_leave_the_moments_when_they_must(seed, condition, noise):
    X, y = conditioned(seed, condition, noise)
    fit, exact = gm.ols(*tall(X, y)), exact_fit(X, y)[0][1:]
    assert fit.status == gm.Status.OK
    scale = X.std(0)
    assert np.linalg.norm(scale * (fit.coef - exact)) <= 1e-10 * np.linalg.norm(scale * exact)
    if condition >= 1e3:
        assert digits(fit.coef, exact) >= 13


@pytest.mark.filterwarnings("ignore:the noise is uneven")
@given(seed=seeds, condition=st.sampled_from([1, 1e3, 1e5]), noise=st.sampled_from([1e-9, 1]))
def test_standard_errors_keep_ten_digits(seed, condition, noise):
    X, y = conditioned(seed, condition, noise)
    exact = exact_fit(X, y)[1]
    assert digits(stderrs(gm.infer(gm.ols(X, y), X, y)), exact) >= 10
    X, y = tall(X, y)
    assert digits(stderrs(gm.infer(gm.ols(X, y), X, y)), exact * (55 / (len(y) - 5)) ** 0.5) >= 10


@pytest.mark.filterwarnings("ignore:the noise is uneven")
@given(seed=seeds, centre=st.sampled_from([0, -7, 2000]), noise=st.sampled_from([1e-6, 1, 1e3]))
def test_polynomials_reach_the_exact_monomials(seed, centre, noise):
    rng = np.random.default_rng(seed)
    x = centre + rng.uniform(-3, 3, 60)
    y = np.sin(x) + noise * rng.standard_normal(60)
    exact, stderr = exact_fit(x, y, terms=lambda x: [x**k for k in range(1, 11)])
    fit = gm.polyfit(x, y, 10)
    assert digits(values(fit), exact) >= 13
    assert digits(stderrs(gm.infer(fit, x, y)), stderr) >= 10


@pytest.mark.parametrize("method", ["normal", "svd", "qr"])
@given(seed=seeds, power=st.integers(0, 12), noise=st.sampled_from([0, 1]))
def test_a_fit_that_says_ok_has_about_half_of_the_digits(method, seed, power, noise):
    X, y = conditioned(seed, 10.0**power, noise)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = gm.ols(X, y, method=method)
    assert len(caught) == (fit.status != gm.Status.OK)
    assert fit.status == gm.Status.OK or power > 3
    if fit.status == gm.Status.OK:
        scale, exact = X.std(0), exact_fit(X, y)[0][1:]
        assert np.linalg.norm(scale * (fit.coef - exact)) <= 1e-7 * np.linalg.norm(scale * exact)


def test_an_ill_conditioned_stream_needs_the_factor_or_a_second_pass():
    X, y = conditioned(0, 1e6, 1e-6)
    exact = exact_fit(X, y)[0]
    batches = [(X[i : i + 13], y[i : i + 13]) for i in range(0, 60, 13)]
    with pytest.warns(gm.FitWarning, match=r"condition number.*gm.qr_factor"):
        assert gm.ols(gm.moments(batches)).status == gm.Status.ILL_CONDITIONED
    merged = gm.merge(*(gm.qr_factor(*batch) for batch in batches))
    for fit in (
        gm.ols(merged),
        gm.ols(gm.qr_factor(iter(batches))),
        gm.ols(iter(batches), method="qr"),
    ):
        assert fit.status == gm.Status.OK
        assert digits(values(fit), exact) >= 8
    assert digits(values(gm.ols(batches)), exact) >= 13


def test_squares_past_float64_need_the_factor():
    X, y = conditioned(0, 10, 1, TALL)
    huge = np.ldexp(X, 900), np.ldexp(y, 900)
    with pytest.raises(ValueError, match="squares overflow"):
        gm.ols(*huge)
    assert digits(gm.ols(*huge, method="qr").coef, gm.ols(X, y, method="qr").coef) >= 13


@pytest.mark.parametrize("n", [60, TALL])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(-900, 0), (0, -900), (400, -400)])
def test_extreme_units_cost_no_digits(n, x_unit, y_unit):
    X, y = conditioned(0, 10, 1, n)
    fit = gm.ols(np.ldexp(X, x_unit), np.ldexp(y, y_unit))
    assert fit.status == gm.Status.OK
    assert digits(np.ldexp(fit.coef, x_unit - y_unit), gm.ols(X, y, method="qr").coef) >= 11
