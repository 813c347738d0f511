"""What every solver promises. Each is set up so that its answer is a ridge or least squares."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import compilations, problem, ridge_oracle, some_weights

import gramian as gm

#: Each solver, and the ridge penalty that it amounts to on the 60 rows.
SOLVERS = {
    "ols": (gm.ols, 0),
    "polyfit": (lambda X, y, **o: gm.polyfit(X, y, 1, **o), 0),
    "ridge": (lambda X, y, **o: gm.ridge(X, y, 0.3, **o), 0.3),
    "normal ridge": (lambda X, y, **o: gm.ridge(X, y, 0.3, method="normal", **o), 0.3),
    "elastic_net": (lambda X, y, **o: gm.elastic_net(X, y, 0.3, 1e-12, **o), 0.3),
    "bounded ridge": (lambda X, y, **o: gm.ridge(X, y, 0.3, bounds=(-50, 50), **o), 0.3),
    "bayes": (lambda X, y, **o: gm.bayes(X, y, prior_cov=1e14, noise_std=1.0, **o), 0),
    "huber": (lambda X, y, **o: gm.huber(X, y, threshold=1e3, **o), 0),
    "glm": (lambda X, y, **o: gm.glm(X, y, "gaussian", lam=0.3, **o), 0.3),
    "descend": (lambda X, y, **o: gm.descend(X, y, "auto", 1000, lam=0.3, **o), 0.3),
}
every_solver = pytest.mark.parametrize(("solve", "lam"), SOLVERS.values(), ids=SOLVERS)
#: These are no ridge, so they have their own oracles in solvers/.
FITS = {name: solve for name, (solve, _) in SOLVERS.items()} | {
    "quantile": gm.quantile,
    "logistic": lambda X, y: gm.glm(X, np.cos(100 * y) > 0),
}
every_fit = pytest.mark.parametrize("solve", FITS.values(), ids=FITS)


@every_solver
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weighted_rows_give_the_oracle_and_stay_unchanged(solve, lam, fit_intercept, place):
    (X, y), w = problem(), some_weights()
    y[w == 0] = 1e9
    for array in (X, y, w):
        array.flags.writeable = False
    fit = solve(place(X), y, weights=w, fit_intercept=fit_intercept)
    coef, intercept = ridge_oracle(X, y, lam, w, fit_intercept)
    assert fit.status is gm.Status.OK if place(X) is X else fit.status == gm.Status.OK
    assert (type(fit.coef), fit.coef.dtype) == (type(place(X)), np.float64)
    assert_allclose([*fit.coef, fit.intercept], [*coef, intercept], atol=1e-6)


@every_solver
def test_a_large_offset_moves_only_the_intercept(solve, lam, place):
    X, y = problem()
    X = (X + 1e9) - 1e9
    assert_allclose(solve(place(X + 1e9), y).coef, ridge_oracle(X, y, lam)[0], atol=1e-6)


@every_fit
@pytest.mark.parametrize("place", ["numpy", "compiled"], indirect=True)
def test_other_rows_do_not_compile(solve, place):
    solve(*problem())
    with compilations() as compiled:
        solve(*problem(seed=1, n=57))
    assert compiled == []


@every_fit
@pytest.mark.parametrize("place", ["numpy", "compiled"], indirect=True)
def test_bad_input_is_named(solve, place):
    X, y = problem()
    with pytest.raises(ValueError, match=r"60.*59|59.*60"):
        solve(X, y[1:])
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match=r"X.*row 7.*column 2"):
        solve(X, y)


@every_solver
def test_jit_vmap_and_grad_compose_in_float32(solve, lam):
    X, y = problem()

    def total(y):
        fit = solve(jnp.asarray(X), y)
        return fit.coef.sum(), fit

    ys = jnp.stack([y, np.r_[np.nan, y[1:]]])
    slope, fit = jax.jit(jax.vmap(jax.grad(total, has_aux=True)))(ys)
    assert fit.coef.dtype == jnp.float32
    assert fit.status.tolist() == [gm.Status.OK, gm.Status.NONFINITE_INPUT]
    assert_allclose(fit.coef[0], ridge_oracle(X, y, lam)[0], atol=1e-4)
    # The coefficients are linear in y.
    assert_allclose(slope[0], ridge_oracle(X, np.eye(60), lam)[0].sum(0), atol=1e-4)
