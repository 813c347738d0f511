"""The backends agree, small problems compile nothing, and compiled code is bounded."""

import gc
import warnings
from importlib.resources import files

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import compilations, problem, some_weights

import gramian as gm
from gramian._core import limits
from gramian._core.backend import NUMPY, Backend, compiled, using, xp

DIABETES = np.loadtxt(files("gramian") / "data/diabetes.csv", delimiter=",", skiprows=1)
LAMS = [1.0, 0.1, 0.01]
SMALL = {
    "infer": lambda X, y: gm.infer(gm.ols(X, y), X, y, cov_type="HC3").pvalue,
    "influence": lambda X, y: gm.influence(gm.ols(X, y), X, y).cooks_distance,
    "predictive": lambda X, y: gm.predictive(gm.bayes(X, y), X).upper,
    "polyfit": lambda X, y: gm.predict(gm.polyfit(X[:, 2:4], y, 3), X[:, 2:4]),
    "ridge": lambda X, y: gm.ridge(X, y, 0.1).coef,
    "path": lambda X, y: gm.path(X, y, tol=1e-12).coef,
    "wide": lambda X, y: (
        gm.path(gm.polynomial_features(X[:20], 3), y[:20], LAMS, 0.5, tol=1e-14).coef
    ),
    "sample": lambda X, y: gm.sample(gm.bayes(X, y), 3, seed=2**32 + 5).coef,
    "folds": lambda X, y: gm.cross_validate(X, y, LAMS, folds=3).errors,
    "loo": lambda X, y: gm.cross_validate(X, y, LAMS, 0, folds="loo", standardize=True).errors,
    "degrees": lambda X, y: gm.cross_validate(X[:, 0], y, degrees=[1, 2], folds=3).errors,
    "learning_curve": lambda X, y: gm.learning_curve(X, y, [20, 30], lam=0.1, folds=3).errors,
    "bootstrap": lambda X, y: gm.bias_variance(X, y, LAMS, 0, resamples=4).variance,
    "simulation": lambda X, y: gm.bias_variance(X, y, truth=0 * y, lams=0, resamples=4).error,
}


def quietly(call, X, y):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The best", gm.FitWarning)
        return call(X, y)


def test_a_compilation_is_counted():
    with compilations() as names:
        jax.jit(lambda x: x + 1)(np.zeros(3))
    assert len(names) == 1


@pytest.mark.parametrize("name", SMALL)
def test_small_problems_compile_nothing(name):
    with compilations() as names, jax.no_tracing(True):
        assert np.isfinite(quietly(SMALL[name], DIABETES[:, :-1], DIABETES[:, -1])).all()
    assert names == []


def test_nor_does_least_squares_on_many_well_conditioned_rows():
    X, y = problem(n=200_000, p=7)
    with compilations() as names:
        assert gm.infer(gm.ols(X, y), X, y).status == gm.Status.OK
    assert names == []


@pytest.fixture(scope="module")
def on_numpy():
    return {name: quietly(call, *problem()) for name, call in SMALL.items()}


@pytest.mark.parametrize("place", ["compiled"], indirect=True)
@pytest.mark.parametrize("name", SMALL)
def test_compiled_kernels_give_what_numpy_does(on_numpy, place, name):
    assert_allclose(quietly(SMALL[name], *problem()), on_numpy[name], rtol=1e-6, atol=1e-9)


def test_a_call_gives_the_same_bits_whatever_ran_before():
    (X, y), w = problem(), some_weights()
    before = gm.lasso(X, y, 0.1, weights=w).coef
    gm.lasso(jnp.asarray(X), jnp.asarray(y), 0.1)
    assert_array_equal(gm.lasso(X, y, 0.1, weights=w).coef, before)


@pytest.mark.parametrize("fit", [gm.ols, lambda X, y, **o: gm.ridge(X, y, 0.1, **o)])
def test_the_normal_equation_is_jnp_linalg_solve(fit):
    jaxpr = jax.make_jaxpr(lambda X, y: fit(X, y, method="normal").coef)(*problem())
    solve = jax.make_jaxpr(jnp.linalg.solve)(np.eye(4), np.ones((4, 1)))
    assert f"name={solve.eqns[0].params['name']}\n" in str(jaxpr).replace(" ", "\n")
    assert "custom_linear_solve" in str(jaxpr)


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 1])
def test_random_draws_are_those_of_jax(seed):
    def draws(backend):
        key = backend.split(backend.key(seed), 3)[2]
        return backend.integers(key, 500, 70_001), backend.normal(key, (50, 2, 3), np.float64)

    with jax.enable_x64(True):
        ours, theirs = draws(NUMPY), draws(Backend())
    assert_array_equal(ours[0], theirs[0])
    assert_allclose(ours[1], theirs[1], rtol=1e-12)


@pytest.mark.parametrize("matrix", [np.zeros((2, 2)), np.full((2, 2), np.inf)])
def test_a_failed_factorisation_gives_nan_as_in_jax(matrix):
    with using(NUMPY):
        assert np.isnan(xp.linalg.solve(matrix, np.ones(2))).all()
        assert not np.isfinite(NUMPY.cholesky(matrix)).all()
        assert np.isnan(xp.linalg.svd(matrix * np.inf)[1]).all()


def test_old_executables_are_freed_and_the_users_are_kept():
    def live():
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    ours, theirs = compiled()(lambda x: x * 2), jax.jit(lambda x: x * 3)
    theirs(np.ones(2))
    counts = []
    with using(NUMPY):
        for size in range(2 * limits.MAX_EXECUTABLES):
            ours(np.ones(size + 1))
            counts += (
                [live()] if size % limits.MAX_EXECUTABLES == limits.MAX_EXECUTABLES - 1 else []
            )
    assert counts[1] <= counts[0]
    with jax.no_tracing(True):
        theirs(np.ones(2))
