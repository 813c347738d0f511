"""What every solver promises. Each is set up so that its answer is a ridge or least squares."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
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
@pytest.mark.parametrize(
    ("place", "fit_intercept"),
    [
        *itertools.product(["numpy", "compiled"], [True, False]),
        ("traced", True),
        pytest.param("traced", False, marks=pytest.mark.slow),
    ],
    indirect=["place"],
)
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


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            n, marks=[pytest.mark.slow] * (n in ("polyfit", "bounded ridge", "huber", "glm"))
        )
        for n in SOLVERS
    ],
)
def test_jit_vmap_and_grad_compose_in_float32(name):
    (solve, lam), (X, y) = SOLVERS[name], problem()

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


def _pair(data):
    return jax.tree.map(lambda a: jnp.stack([a, 0.9 * a]), data)


def _direction(data):
    return jax.tree.map(lambda a: np.cos(np.arange(a.size)).reshape(a.shape), data)


#: Each turns a function from data to a number into another.
TRANSFORMS = {
    "jit": jax.jit,
    "vmap": lambda f: lambda a: jax.vmap(f)(_pair(a)).sum(),
    "grad": lambda f: lambda a: optax.tree.vdot(jax.grad(f)(a), _direction(a)),
    "jvp": lambda f: lambda a: jax.jvp(f, (a,), (_direction(a),))[1],
    "scan": lambda f: lambda a: jax.lax.scan(lambda t, b: (t + f(b), None), 0.0, _pair(a))[0],
}
#: Outermost first. Neighbours give every ordered pair but that of ``jit`` with itself.
ORDERS = {
    "ols": "grad grad vmap",
    "ridge": "jvp grad",
    "normal ridge": "grad jvp jvp",
    "polyfit": "jit vmap vmap",
    "elastic_net": "vmap grad jit",
    "bounded ridge": "jit jvp scan",
    "bayes": "scan scan vmap",
    "huber": "jit scan grad",
    "glm": "scan jvp jit",
    "descend": "jvp vmap scan",
    "quantile": "scan jit grad scan",
    "logistic": "vmap jvp vmap jit",
}


def by_hand(name, X, y):
    """The coefficients in a few lines of JAX, near these data."""
    if name == "quantile":  # which passes through as many rows as it has parameters
        met = np.argsort(abs(gm.predict(gm.quantile(X, y), X) - y))[:3]
        return lambda X, y: jnp.linalg.solve(jnp.c_[X, y**0][met], y[met])[:2]

    def newton(X, y):
        A, w = jnp.c_[X, y**0], jnp.zeros(3)
        ridge = 0 if name == "logistic" else len(y) * SOLVERS[name][1] * np.diag([1.0, 1, 0])

        def step(w, _):
            mean = jax.nn.sigmoid(A @ w)
            return w + jnp.linalg.solve((A.T * mean * (1 - mean)) @ A, (y - mean) @ A), None

        if name == "logistic":
            return jax.lax.scan(step, w, length=10)[0][:2]
        return jnp.linalg.solve(A.T @ A + ridge, y @ A)[:2]

    return newton


@pytest.mark.heavy
@pytest.mark.slow
@pytest.mark.parametrize(("turn", "name"), list(enumerate(ORDERS)), ids=ORDERS)
def test_transformations_compose_in_every_order(turn, name):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 2)), rng.uniform(0.1, 0.9, 12)
    solve = (lambda X, y: gm.glm(X, y, "binomial")) if name == "logistic" else FITS[name]

    def composed(coefficients):
        def function(data):
            return jnp.sin(coefficients(*data if len(data) == 2 else (X, *data))).sum()

        for transform in reversed(ORDERS[name].split()):
            function = TRANSFORMS[transform](function)
        return jax.jit(function)((y,) if turn % 2 else (X, y))

    with jax.enable_x64(True):
        ours, theirs = composed(lambda X, y: solve(X, y).coef), composed(by_hand(name, X, y))
    assert_allclose(ours, theirs, rtol=1e-3 if name == "descend" else 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "outer"), [("ols", "grad"), ("quantile", "jvp")])
def test_a_rule_that_jax_drops_gives_nan_and_not_zero(name, outer):
    X, y = problem(n=12, p=2)
    slope, stacked = (
        TRANSFORMS["grad"](TRANSFORMS[loop](lambda y: jnp.sin(FITS[name](X, y).coef).sum()))
        for loop in ("scan", "vmap")
    )
    first, second = jax.jit(lambda y: (slope(y), TRANSFORMS[outer](slope)(y)))(y)
    assert np.isfinite(first)
    if jax.__version_info__ < (0, 11):
        assert np.isnan(second)
    elif jax.__version_info__ >= (0, 12) or not np.isnan(second):  # where JAX keeps the rule
        assert_allclose(second, jax.jit(TRANSFORMS[outer](stacked))(y), rtol=1e-4)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=[pytest.mark.slow] * (n != "normal ridge"))
        for n in ("normal ridge", "glm", "descend")
    ],
)
def test_the_strictest_settings_change_nothing(name):
    (solve, lam), (X, y) = SOLVERS[name], problem()
    placed = jax.device_put((X, y))
    with (
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
        jax.transfer_guard("disallow"),
    ):
        fits = solve(*placed), solve(X, y)
    for fit in fits:
        assert_allclose(fit.coef, ridge_oracle(X, y, lam)[0], atol=1e-3)
