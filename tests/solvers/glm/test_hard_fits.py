"""Far rows, saturated tables, nearly dependent columns and missing classes."""

import dask.array as da
import jax.numpy as jnp
import numpy as np
import pytest
from exact_glm import minimiser
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import gramian as gm

CODE, Y = 9999999999.0, [0, 0, 1, 0, 1, 1, 1]
PENALTIES = {"none": {}, "ridge": {"lam": 0.01}, "lasso": {"lam": 0.01, "l1_ratio": 1}}
SLOW = pytest.mark.slow
i = np.arange(200)


def coded(family):
    """One or three rows with a code, on the side of their y and against it."""
    for seed, (code, count, label) in enumerate([(CODE, 1, 0), (-CODE, 3, 0), (1e17, 1, 1)]):
        rng = np.random.default_rng(seed)
        X = rng.uniform(0, 2, (16, 2))
        mean = np.exp(X @ [1, -0.5])
        y = rng.random(16) < mean / (2 + mean) if family == "binomial" else rng.poisson(mean)
        X[:count, 0], y[:count] = code, label
        yield X.astype(np.float32).astype(float), y + (family == "gamma") * 1.0


@pytest.mark.parametrize("penalty", PENALTIES.values(), ids=PENALTIES)
@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("binomial", "logit"),
        ("binomial", "probit"),
        ("binomial", "cloglog"),
        ("poisson", "log"),
        ("negative_binomial", "log"),
        ("tweedie", "log"),
        ("gamma", "inverse"),
        ("gaussian", "log"),
    ],
)
def test_a_code_in_a_column_gives_the_exact_minimiser(family, link, penalty):
    for X, y in coded(family):
        theta = 2 if family == "negative_binomial" else None
        fit = gm.glm(X, y, family, link=link, theta=theta, **penalty)
        assert_allclose([fit.intercept, *fit.coef], minimiser(fit, X, y), rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "penalty"), [("binomial", "none"), pytest.param("poisson", "lasso", marks=SLOW)]
)
def test_so_it_does_in_float32(family, penalty):
    for X, y in coded(family):
        fit = gm.glm(jnp.asarray(X), y, family, **PENALTIES[penalty])
        assert (fit.status, fit.coef.dtype) == (gm.Status.OK, jnp.float32)
        assert_allclose([fit.intercept, *fit.coef], minimiser(fit, X, y), rtol=1e-3)


@pytest.mark.parametrize("far", [1e4, 1e8, 1e12, 1e60])
def test_a_far_row_on_its_own_side_changes_nothing(far):
    x = [1, 2, 3, 4, 5, 6, far]
    fit, lasso = gm.glm(x, Y), gm.path(x, Y, [1, 0.01], family="binomial")[1]
    assert_allclose([fit.intercept, *fit.coef], [-4.249097, 1.214028], rtol=1e-6)
    assert_allclose([lasso.intercept, *lasso.coef], [-4.053675, 1.158193], rtol=1e-6)
    assert_allclose(gm.infer(fit, x, Y).stderr, 0.91258556)
    assert_allclose(gm.bayes(x, Y, family="binomial", prior_cov=1).std, 0.54729223)


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize(
    ("shape", "source"),
    [
        ((30, 60), lambda X, y: (X, y)),
        ((200, 300), lambda X, y: (sparse.csr_array(X), y)),
        ((40_000, 3), lambda X, y: (X, y)),
        ((60, 3), lambda X, y: ([(X[:9], y[:9]), (X[9:], y[9:])],)),
        ((60, 3), lambda X, y: (da.from_array(X, 30), da.from_array(y, 30))),
    ],
    ids=["wide", "sparse", "sampled", "stream", "dask"],
)
def test_every_route_is_optimal_beside_a_code(shape, source, label):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < np.maximum(0.03, np.arange(shape[1]) < 9))
    y = (rng.random(len(X)) < expit(2 * X[:, 0])) * 1.0
    X[1, 0], y[1] = CODE, label
    fit = gm.glm(*source(X, y), lam=0.01, l1_ratio=1)
    eta = X @ fit.coef + fit.intercept
    force = np.where(y > 0, expit(-eta), -expit(eta)) @ X / len(y)
    assert_allclose(
        force, np.where(fit.coef, 0.01 * np.sign(fit.coef), force.clip(-0.01, 0.01)), 0, 1e-6
    )


def test_a_record_of_codes_among_classes():
    X = np.c_[np.sin(i), np.cos(2 * i)]
    y = np.digitize(X.sum(1) + 2 * np.sin(7 * i), [-0.7, 0.7])
    fit = gm.glm(np.r_[X, [[CODE, CODE]]], np.r_[y, 2], "multinomial")
    assert_allclose(fit.coef, gm.glm(X, y, "multinomial").coef, rtol=1e-8)


def test_separation_beside_a_code_is_blamed_on_its_own_column():
    X = np.c_[[1, 2, 3, 4, 5, 6, CODE, 2, 5], [0, 0, 0, 0, 0, 0, 0, 1, 1]]
    with pytest.warns(gm.FitWarning, match="separated, wholly or in part, by column 1,"):
        assert gm.glm(X, [*Y, 1, 1]).status == gm.Status.DIVERGED


@pytest.mark.filterwarnings("ignore:.*separated:gramian.FitWarning")
@pytest.mark.parametrize("array", [np.asarray, pytest.param(jnp.asarray, marks=SLOW)])
def test_separation_among_six_classes(array):
    y = np.arange(120) % 6
    for seed in range(4):
        noise = np.random.default_rng(seed).normal(0, 0.2, 120)
        s = np.exp(np.array([0, 0.2, 0.4, 0.6, 0.8, 2.6])[y] + noise)
        assert (
            gm.glm(array(np.c_[s**0.5, s, s**1.5]), y, "multinomial").status == gm.Status.DIVERGED
        )


def test_a_path_warns_once_as_a_fit_does():
    with pytest.warns(gm.FitWarning, match="1 of 3 fits.*lam=0: .*separated") as caught:
        path = gm.path([1, 2, 3, 4], [0, 0, 1, 1], [1, 0.1, 0], family="binomial")
    assert (len(caught), path.status.tolist()) == (1, [0, 0, gm.Status.DIVERGED])


def test_a_saturated_fit_has_a_table():
    assert_allclose(gm.infer(gm.glm([0, 1], [1, 2], "poisson"), [0, 1], [1, 2]).stderr, 1.5**0.5)
    X, counts = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 1]]), np.array([1e9, 20, 3, 4e6])
    table = gm.infer(gm.glm(X, counts, "poisson"), X, counts)
    assert_allclose(table.stderr[2], (1 / counts).sum() ** 0.5)
    shares, trials = np.array([0.1, 0.5, 0.3, 0.9]), np.array([10, 20, 10, 1000])
    table = gm.infer(gm.glm(X, shares, weights=trials), X, shares, weights=trials)
    assert_allclose(table.stderr[2], (1 / (trials * shares * (1 - shares))).sum() ** 0.5)


@pytest.mark.parametrize("rows", [1, 4])
def test_a_saturated_fit_has_no_negative_deviance(rows):
    X, rng = np.eye(rows)[:, 1:], np.random.default_rng(0)
    for shares in rng.uniform(0.05, 0.95, (12, rows)):
        fit = gm.glm(X, shares)
        table = gm.infer(fit, X, shares)
        assert min(table.deviance, table.null_deviance, gm.score(fit, X, shares).deviance) >= 0


def test_nearly_dependent_columns_take_a_qr_factor():
    X, y = (
        np.c_[np.sin(i), np.sin(i) + 1e-7 * np.cos(2 * i)],
        np.sin(i) + np.cos(2 * i) + np.cos(7 * i),
    )
    fit, plain = gm.glm(X, y, "gaussian"), gm.ols(X, y)
    assert_allclose(fit.coef, plain.coef, rtol=1e-8)
    assert_allclose(gm.infer(fit, X, y).stderr, gm.infer(plain, X, y).stderr, rtol=1e-8)
    apart = np.c_[X[:, 0], X[:, 1] - X[:, 0]]
    assert_allclose(gm.glm(X, y > 0).coef[1], gm.glm(apart, y > 0).coef[1], rtol=1e-7)


def test_theta_of_large_counts():
    fit = gm.glm(i // 2 % 2, 1e6 + 1200 * (-1) ** i, "negative_binomial")
    assert_allclose(fit.theta, 2_272_725, rtol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("family", ["poisson", "multinomial"])
def test_a_path_at_no_penalty_has_a_table(family, fit_intercept):
    x, y, options = (
        np.cos(i[:40] ** 2),
        i[:40] % 3,
        {"family": family, "fit_intercept": fit_intercept},
    )
    expected = gm.infer(gm.glm(x, y, **options), x, y)
    path = gm.path(x, y, [1, 0], 0, tol=1e-12, **options)
    chosen = gm.cross_validate(x, y, [0.0], folds=i[:40] % 2, tol=1e-12, **options).fit
    for fit in path[1], chosen:
        assert_allclose(gm.infer(fit, x, y).tvalue, expected.tvalue, rtol=1e-7)
    with pytest.raises(ValueError, match="has a penalty"):
        gm.infer(path[0], x, y)


@pytest.mark.parametrize("absent", [0, 2])
@pytest.mark.parametrize(
    ("array", "options"),
    [
        *((np.asarray, penalty) for penalty in PENALTIES.values()),
        (np.asarray, {"bounds": (-0.05, 0.05)}),
        (np.asarray, {"lam": 0.1, "fit_intercept": False}),
        pytest.param(jnp.asarray, {"lam": 0.1}, marks=SLOW),
    ],
)
def test_a_class_without_weight_has_probability_zero(array, options, absent):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.integers(0, 4, 60)
    fit = gm.glm(array(X), y, "multinomial", weights=1.0 * (y != absent), **options)
    without = gm.glm(X[y != absent], y[y != absent], "multinomial", **options)
    assert fit.status == gm.Status.OK
    assert np.isfinite(fit.intercept).all()
    assert not gm.predict(fit, 1e3 * X)[:, absent].any()
    for ours, expected in zip(fit.params, without.params, strict=True):
        assert_allclose(np.delete(ours, absent, -1), expected, atol=1e3 * np.finfo(ours.dtype).eps)
