"""The families of ``glm`` as losses of descent."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gramian as gm

OPTIONS = {"negative_binomial": {"theta": 2.0}, "tweedie": {"power": 1.3}}
FAMILIES = ["binomial", "probit", "multinomial", "poisson", "gamma", *OPTIONS]


def table(family, seed=0, unit=1.0):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(120, 3))
    eta = Z @ rng.uniform(-0.4, 0.4, 3)
    if family in ("binomial", "probit", "multinomial"):
        cuts = [-0.5, 0.5] if family == "multinomial" else [0]
        y = np.array(list("abc"))[np.digitize(eta + rng.normal(size=120), cuts)]
    else:
        y = rng.gamma(3, unit * np.exp(eta))
    return Z * [1, 100, 0.01] + [0, 500, 1], y


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=8, phases=[Phase.generate])
@given(st.integers(0, 10**6), st.sampled_from([1e-3, 1, 1e5]), st.sampled_from([0, 0.3, 1]))
def test_descent_reaches_the_newton_solution(family, seed, unit, ratio):
    X, y = table(family, seed, unit)
    options = OPTIONS.get(family, {}) | {
        "lam": 0.01 * ratio,
        "l1_ratio": ratio,
        "standardize": True,
    }
    run, fit = gm.descend(X, y, loss=family, **options), gm.glm(X, y, family, **options)
    assert (run.status, run.classes) == (gm.Status.OK, fit.classes)
    assert_allclose(gm.predict(run, X), gm.predict(fit, X), rtol=1e-5)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_automatic_rate_is_safe_in_batches(family):
    X, y = table(family, unit=1e4)
    run = gm.descend(X, y, loss=family, batch_size=1, epochs=300, tol=0)
    assert run.loss == pytest.approx(gm.glm(X, y, family).mean_deviance, rel=0.01)


def test_separation_is_never_ok():
    X, y = table("binomial")
    X[:, 0] = (y == "a") & (np.arange(120) < 9)
    with pytest.warns(gm.FitWarning, match="has a maximum"):
        run = gm.descend(X, y, loss="binomial", tol=1e-2, epochs=500)
    assert (run.status, run.optimality < 1e-2) == (gm.Status.NOT_CONVERGED, True)


def test_a_sweep_holds_out_labels_and_its_runs_predict_probabilities():
    X, y = table("multinomial")
    held = X[y != "a"], y[y != "a"]
    runs = gm.sweep(X, y, [0.1, 0.5], 20, loss="multinomial", lam=[0, 0.1], validation=held)
    chances = gm.predict(runs[1, 0], held[0])
    own = chances[np.arange(len(chances)), np.searchsorted(runs.classes, held[1])]
    assert runs.validation_loss[1, 0] == pytest.approx(-2 * np.log(own).mean())
    assert_allclose(gm.predict(runs[1], held[0])[0], chances)


def test_a_response_out_of_range_is_named_or_flagged():
    X, y = table("poisson")
    fitted = jax.jit(lambda y: gm.descend(jnp.asarray(X), y, loss="poisson").status)
    assert fitted(y) == gm.Status.OK
    y[7] = -1
    assert fitted(y) == gm.Status.NONFINITE_INPUT
    with pytest.raises(ValueError, match="at row 7"):
        gm.descend(X, y, loss="poisson")
