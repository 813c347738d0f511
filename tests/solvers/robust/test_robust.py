"""What quantile and Huber fits share."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from support import compilations, problem, seeds, some_weights

import gramian as gm
from gramian._core import limits

FITS = {"quantile": functools.partial(gm.quantile, quantile=0.7), "huber": gm.huber}
both = pytest.mark.parametrize("solve", FITS.values(), ids=FITS)


@both
@given(seed=seeds)
def test_whole_weights_are_repeated_rows(solve, seed):
    (X, y), w = problem(seed), some_weights(seed)
    repeated = solve(*(np.repeat(a, w.astype(int), 0) for a in (X, y)))
    fit, kept = solve(X, y, weights=w), solve(X[w > 0], y[w > 0], weights=w[w > 0] / 7)
    assert_allclose(fit.coef, repeated.coef, atol=1e-9)
    assert_allclose(fit.stderr, kept.stderr)


@both
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_units_do_not_matter(solve, unit):
    (X, y), scales = problem(), np.array([1e-8, 1, 1e3, 1e12])
    fit, scaled = solve(X, y), solve(X * scales, (y + 1000) * unit)
    assert_allclose(scaled.coef * scales / unit, fit.coef, rtol=1e-9)
    assert_allclose(scaled.tvalue, fit.tvalue, rtol=1e-9)


@both
@pytest.mark.parametrize("outlier", [1e15, 1e100])
def test_the_size_of_an_outlier_does_not_matter(solve, outlier):
    X, y = problem()
    near, far = (solve(X, np.r_[size, y[1:]]) for size in (1e3, outlier))
    assert far.status is gm.Status.OK
    assert_allclose(far.coef, near.coef, rtol=1e-11)


@both
def test_dependent_columns_share_their_coefficient(solve):
    X, y = problem()
    with pytest.warns(gm.FitWarning, match="columns 0, 4 are"):
        fit = solve(np.c_[X, X[:, 0]], y)
    assert fit.status is gm.Status.RANK_DEFICIENT
    assert_allclose(fit.coef[[0, 4]], solve(X, y).coef[0] / 2)


@both
def test_lost_digits_are_not_ok(solve):
    X, y = problem()
    X[0, 0], y[0] = 1e14, 1e14
    with pytest.warns(gm.FitWarning):
        assert solve(X, y).status >= gm.Status.ILL_CONDITIONED


@both
def test_a_frame_names_the_table_and_nothing_compiles(solve):
    X, y = problem()
    frame = pd.DataFrame({"x": X[:, 0], "g": list("abc") * 20, "y": y})
    with compilations() as compiled:
        fit = solve(frame, "y")
        assert_allclose(
            gm.predict(fit, frame[["g", "x"]][:1]), fit.intercept + X[0, 0] * fit.coef[0]
        )
    assert compiled == []
    assert list(fit.to_frame()["term"]) == ["intercept", "x", "g[b]", "g[c]"]
    assert "95% lower" in repr(fit)
    assert solve(frame, "y", fit_intercept=False).names == ("x", "g[a]", "g[b]", "g[c]")


@both
def test_rows_that_are_not_in_memory_are_refused_with_a_remedy(solve, monkeypatch):
    X, y = problem()
    for source in gm.moments(X, y), lambda: [(X, y)]:
        with pytest.raises(TypeError, match=r"in memory.*gm\.descend"):
            solve(source)
    monkeypatch.setattr(limits, "MAX_VALUES", 100)
    with pytest.raises(ValueError, match="limit is 100"):
        solve(X, y)


@both
def test_derivatives_are_those_of_the_solution(solve):
    given = *problem(), 1 + np.random.default_rng(5).random(60)
    change = *problem(1), some_weights(2)

    def answer(X, y, w):
        fit = solve(X, y, weights=w)
        return jnp.r_[fit.intercept, fit.coef, fit.stderr, fit.loss]

    with jax.enable_x64(True):
        slope = jax.jit(lambda *pair: jax.jvp(answer, *pair)[1])(given, change)
        ends = [
            answer(*(a + h * b for a, b in zip(given, change, strict=True))) for h in (1e-7, -1e-7)
        ]
        assert_allclose(slope, (ends[0] - ends[1]) / 2e-7, rtol=1e-5, atol=1e-6)


def test_a_traced_quantile_out_of_range_is_reported():
    X, y = problem()
    fits = jax.vmap(lambda tau: gm.quantile(X, y, tau))(jnp.array([0.7, 1.5]))
    assert fits.status.tolist() == [gm.Status.OK, gm.Status.NONFINITE_INPUT]
    assert_allclose(fits[0].coef, gm.quantile(X, y, 0.7).coef, atol=1e-4)
