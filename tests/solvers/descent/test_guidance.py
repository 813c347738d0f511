"""Variance reduction and preconditioning, and the default in batches that takes both."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import problem, reference_file, seeds, some_weights

import gramian as gm
from gramian._core import limits

BOTH = {"variance_reduction": True, "precondition": True}


def hard(seed, n=120, p=6):
    """Heavy tails, a condition number of a million or so, and units from 0.01 to 100."""
    rng = np.random.default_rng(seed)
    turn = np.linalg.qr(rng.normal(size=(p, p)))[0]
    X = rng.standard_t(2.5, (n, p)) * np.geomspace(1, 1e-3, p) @ turn
    eta = X @ rng.normal(size=p) + rng.standard_t(3, n)
    return (X + rng.normal(size=p)) * np.geomspace(0.01, 100, p), eta, rng


def assert_near(fit, exact, X, tolerance):
    """In the coefficients of standardised columns."""
    assert fit.status == gm.Status.OK
    own, true = ((f.coef.T * X.std(0)).ravel() for f in (fit, exact))
    assert np.abs(own - true).max() <= tolerance * np.abs(true).max()


def table(name):
    if name == "diabetes":
        return gm.datasets.diabetes()
    target = {"housing.csv": "median_house_value", "Auto.csv": "mpg", "gasoline.csv": "octane"}
    frame = pd.read_csv(reference_file(name), sep=";" if "wine" in name else ",", na_values="?")
    frame = frame.select_dtypes("number").dropna()
    y = frame.pop(target.get(name, "quality"))
    return frame.to_numpy(float), y.to_numpy(float)


@pytest.mark.parametrize("size", [1, pytest.param(32, marks=pytest.mark.slow)])
@given(seeds)
def test_batches_reach_the_closed_form(size, seed):
    X, y, _ = hard(seed)
    fit = gm.descend(X, y, batch_size=size, epochs=100, tol=1e-11, seed=seed)
    assert_near(fit, gm.ols(X, y), X, 1e-5)


@settings(max_examples=10)
@given(seeds)
def test_batches_reach_newtons_solution(seed):
    X, eta, rng = hard(seed)
    y = rng.poisson(np.exp(np.clip(eta, -5, 5)))
    fit = gm.descend(X, y, loss="poisson", batch_size=32, epochs=200, tol=1e-11)
    assert_near(fit, gm.glm(X, y, "poisson"), X, 1e-5)


@settings(max_examples=10)
@given(seeds, st.sampled_from([1e-5, 1e-3, 0.03]))
def test_batches_reach_the_lasso_with_its_zeros(seed, lam):
    X, y, _ = hard(seed)
    exact = gm.lasso(X, y, lam, standardize=True)
    options = {"lam": lam, "l1_ratio": 1, "standardize": True, "tol": 1e-11}
    fit = gm.descend(X, y, batch_size=32, epochs=100, **options)
    assert_near(fit, exact, X, 1e-5)
    assert_array_equal(fit.coef == 0, exact.coef == 0)


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("diabetes", 32),
        *(
            pytest.param(name, size, marks=pytest.mark.slow)
            for name in [
                "diabetes",
                "housing.csv",
                "winequality-red.csv",
                "Auto.csv",
                "gasoline.csv",
            ]
            for size in ([1] if name == "diabetes" else [1, 32])
        ),
    ],
)
def test_the_default_arrives_on_real_tables(name, size):
    X, y = table(name)
    lam = 1e-4 * (name == "gasoline.csv")
    fit, exact = gm.descend(X, y, batch_size=size, lam=lam), gm.ridge(X, y, lam)
    least = gm.objective(exact.params, X, y, lam=lam)
    assert fit.status == gm.Status.OK
    assert fit.epochs_run <= 100
    assert gm.objective(fit.params, X, y, lam=lam) - least < 1e-10 * least
    assert_allclose(fit.history[0], y.var())


def test_variance_reduction_is_svrg():
    X, y = problem()
    A, theta = np.c_[X, np.ones(60)], np.zeros(5)
    for _ in range(3):
        anchor, full = theta, A.T @ (A @ theta - y) / 30
        for rows in A.reshape(-1, 4, 5):
            theta = theta - 0.01 * (rows.T @ rows @ (theta - anchor) / 2 + full)
    options = {"batch_size": 4, "shuffle": False, "scale": False, "tol": 0}
    fit = gm.descend(X, y, 0.01, 3, variance_reduction=True, **options)
    assert_allclose(np.append(fit.coef, fit.intercept), theta, rtol=1e-10)
    assert_array_equal(fit.passes, [0, 2, 4, 6])


def test_a_rate_a_schedule_or_an_optimiser_gets_the_textbooks_steps():
    X, y = problem()
    for own in {"learning_rate": 0.01}, {"schedule": "cosine"}, {"optimizer": optax.sgd}:
        fit = gm.descend(X, y, epochs=2, batch_size=4, tol=0, **own)
        off = dict.fromkeys(BOTH, False)
        assert_array_equal(
            fit.coef, gm.descend(X, y, epochs=2, batch_size=4, tol=0, **own, **off).coef
        )
        assert_array_equal(fit.passes, [0, 1, 2])
        assert_allclose(fit.history[0], (y**2).mean())


def test_a_run_in_parts_or_interrupted_takes_the_same_steps(tmp_path, monkeypatch):
    X, eta, rng = hard(0)
    y, options = rng.poisson(np.exp(np.clip(eta, -5, 5))), {"loss": "poisson", "batch_size": 32}
    whole = gm.descend(X, y, updates=22, tol=0, **options)
    gm.save(gm.descend(X, y, updates=10, tol=0, **options), tmp_path / "part.gramian")
    rest = gm.descend(X, y, updates=12, init=gm.load(tmp_path / "part.gramian"))
    assert_array_equal(rest.coef, whole.coef)
    assert rest.passes[-1] == whole.passes[-1]

    def interrupt(share):
        if share > 0.3:
            raise KeyboardInterrupt

    options |= {"updates": 22, "tol": 0, "checkpoint": tmp_path / "run.gramian"}
    monkeypatch.setattr(limits, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        gm.descend(X, y, progress=interrupt, **options)
    assert_array_equal(gm.descend(X, y, **options).history, whole.history)


@pytest.mark.slow
def test_the_switches_are_axes_whose_runs_equal_single_runs(tmp_path):
    X, y = problem()
    options = {"batch_size": 8, "tol": 0, "record_every": ("log", 3)}
    axes = dict.fromkeys(BOTH, (False, True))
    runs = gm.sweep(X, y, [0.1], 6, **axes, **options, checkpoint=tmp_path / "runs.gramian")
    assert list(runs.axes) == [*BOTH, "learning_rate"]
    assert_array_equal(runs.updates[1, 1, 0], [0, 1, 2, 5, 10, 22, 46, 48])
    assert_array_equal(runs.passes[..., 0, -1], [[6, 6], [12, 12]])
    alone = gm.descend(X, y, 0.1, 6, batch_size=8, tol=0, **BOTH)
    assert_allclose(runs.coef[1, 1, 0], alone.coef, rtol=1e-12)
    assert len(np.unique(runs.loss)) == 4
    longer = gm.descend(X, y, 0.1, 9, batch_size=8, tol=0, **BOTH)
    rest = gm.descend(X, y, epochs=3, init=runs[1, 1, 0], record_every=None)
    assert_allclose(rest.coef, longer.coef, rtol=1e-12)


@pytest.mark.slow
def test_a_stream_with_weights_bounds_and_two_responses():
    (X, Y), w = problem(k=2), some_weights()
    batches = [(X[i : i + 25], Y[i : i + 25], w[i : i + 25]) for i in range(0, 60, 25)]
    options = {"bounds": (-0.3, 0.5), "lam": 0.01}
    fit = gm.descend(batches, batch_size=4, scale=False, epochs=100, **options)
    exact = gm.ridge(X, Y, weights=w, **options)
    assert_near(fit, exact, X, 1e-6)
    assert_array_equal(np.isin(fit.coef, [-0.3, 0.5]), np.isin(exact.coef, [-0.3, 0.5]))


@pytest.mark.slow
def test_sparse_rows_of_more_features_than_the_sketch_has_rank(monkeypatch):
    monkeypatch.setattr(limits, "SKETCH_RANKS", (16, 16))
    rng = np.random.default_rng(0)
    X = sparse.random_array((1500, 300), density=0.02, rng=rng).tocsr()
    y = X @ rng.normal(size=300) + rng.logistic(size=1500) > 0
    fit = gm.descend(X, y, loss="binomial", lam=1e-3, batch_size=32, epochs=100)
    assert_near(fit, gm.glm(X, y, "binomial", lam=1e-3, l1_ratio=0), X.toarray(), 1e-5)


@pytest.mark.slow
def test_many_classes_and_a_batch_larger_than_the_data():
    X, eta, _ = hard(1)
    y = np.digitize(eta, [-1, 1])
    exact = gm.glm(X, y, "multinomial", lam=1e-4, l1_ratio=0)
    for size in 8, 500:
        fit = gm.descend(X, y, loss="multinomial", lam=1e-4, batch_size=size, epochs=100)
        assert_near(fit, exact, X, 1e-4)


@pytest.mark.slow
def test_separated_classes_end_early_with_a_warning():
    X, _ = problem()
    with pytest.warns(gm.FitWarning, match="has a maximum at all"):
        fit = gm.descend(X, X[:, 0] > X[:, 0].mean(), loss="binomial", batch_size=8)
    assert fit.status == gm.Status.NOT_CONVERGED
    assert fit.epochs_run < 200


@pytest.mark.slow
def test_an_epoch_that_goes_uphill_is_taken_back():
    X, _ = problem()
    y = np.exp(X[:, 0] / 2)
    far = gm.Params(np.zeros(4), -12.0)
    fit = gm.descend(X, y + 1, loss="poisson", batch_size=8, init=far, epochs=100)
    assert fit.status == gm.Status.OK
    assert fit.history[1] == fit.history[0]
    assert (np.diff(fit.history) <= 1e-14).all()


@pytest.mark.slow
def test_other_optimisers_arrive_and_line_searches_are_counted():
    X, y, _ = hard(0)
    exact = gm.ols(X, y)
    for optimizer in optax.adagrad, optax.lbfgs:
        fit = gm.descend(X, y, batch_size=32, optimizer=optimizer, tol=1e-11, epochs=300, **BOTH)
        assert_near(fit, exact, X, 1e-5)
    assert fit.passes[-1] >= 3 * fit.epochs_run


@pytest.mark.slow
def test_under_jit_the_gradient_is_that_of_the_exact_fit():
    with jax.enable_x64(True):
        X, y = map(jnp.asarray, problem())

        def size(lam):
            return gm.descend(X, y, epochs=30, batch_size=8, lam=lam, l1_ratio=1).coef.sum()

        exact = jax.grad(lambda lam: gm.lasso(X, y, lam).coef.sum())(0.5)
        assert_allclose(jax.jit(jax.grad(size))(0.5), exact, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"loss": "quantile", "variance_reduction": True}, ValueError, "variance_reduction needs"),
        ({"loss": lambda *_: 0.0, "precondition": True}, ValueError, "precondition needs"),
        ({"precondition": "yes"}, TypeError, "precondition must be True or False"),
        ({"precondition": [True, False]}, ValueError, "descend takes one precondition"),
        ({"record_every": "ln"}, ValueError, "record_every"),
    ],
)
def test_what_is_refused(options, error, words):
    with pytest.raises(error, match=words):
        gm.descend(*problem(), 0.1, batch_size=4, **options)
