"""Whichever kernel takes its steps, a run equals a plain loop over its batches."""

import functools
import tracemalloc
import zlib

import jax
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from support import compilations, problem, seeds

import gramian as gm
from gramian._core import limits
from gramian._solvers.descent.order import permutation

pytestmark = pytest.mark.filterwarnings("ignore::gramian.FitWarning")

LOSSES = {
    "squared": (lambda eta, y: (eta - y) ** 2, lambda eta, y: 2 * (eta - y)),
    "binomial": (
        lambda eta, y: 2 * (np.logaddexp(0, eta) - y * eta),
        lambda eta, y: 2 * (expit(eta) - y),
    ),
}
OPTIMIZERS = {
    "sgd": optax.sgd,
    "momentum": functools.partial(optax.sgd, momentum=0.8),
    "adam": optax.adam,
}


@pytest.fixture
def fed(monkeypatch):
    """Few rows take the route of many: in several parts, and with a thread for a few runs."""
    for name, value in ("RESIDENT_ROWS", 0), ("FEED_ROWS", 48), ("RUNS_PER_THREAD", 2):
        monkeypatch.setattr(limits, name, value)
    # A large batch of three features is then several tiles, of which the last may overlap.
    monkeypatch.setattr(limits, "CACHED_CELLS", (48, 96))


def plain_loop(X, y, w, rate, epochs, size, loss, optimizer, ridge, intercept, seed):
    """The coefficients, and the objective after each epoch, on columns scaled by hand."""
    centre = np.average(X, 0, w) * intercept
    scale = np.sqrt(np.average((X - centre) ** 2, 0, w))
    Z, l2 = np.c_[(X - centre) / scale, np.full(len(X), intercept)], np.r_[ridge / scale**2, 0]
    (value, slope), t, history = LOSSES[loss], 0, []
    theta = first = second = np.zeros(Z.shape[1])
    for epoch in range(epochs):
        for rows in np.split(
            permutation(len(X), np.uint32(seed), epoch), range(size, len(X), size)
        ):
            now, t = rate / (1 + t / 50), t + 1
            g = (w[rows] * slope(Z[rows] @ theta, y[rows])) @ Z[rows] / (w.mean() * len(rows))
            step = g = (g + 2 * l2 * theta) / (1 + 2 * now * l2)
            if optimizer == "momentum":
                step = first = g + 0.8 * first
            elif optimizer == "adam":
                first, second = 0.9 * first + 0.1 * g, 0.999 * second + 0.001 * g * g
                step = first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-8)
            theta = theta - now * step
        history.append(np.average(value(Z @ theta, y), 0, w) + l2 @ theta**2)
    return theta[:-1] / scale, history


@pytest.mark.parametrize(
    ("size", "loss", "optimizer", "ridge", "intercept"),
    [
        (1, "binomial", "adam", 0.0, True),
        (1, "squared", "momentum", 0.1, False),
        (5, "squared", "sgd", 0.0, True),
        (97, "binomial", "sgd", 0.1, False),
        (50, "squared", "adam", 0.0, True),
        pytest.param(96, "binomial", "adam", 0.0, True, marks=pytest.mark.slow),
        pytest.param(7, "binomial", "momentum", 0.1, True, marks=pytest.mark.slow),
    ],
)
def test_every_run_is_the_plain_loop(fed, monkeypatch, size, loss, optimizer, ridge, intercept):
    monkeypatch.setattr(limits, "TILED_RUNS", 2 if size == 50 else 16)  # which steps in line

    @settings(max_examples=4)
    @given(seed=seeds, n=st.integers(100, 200), epochs=st.integers(1, 10), far=st.booleans())
    def check(seed, n, epochs, far):
        rng = np.random.default_rng(seed)
        X, w = rng.normal(size=(n, 3)) * [1, 5, 0.2] + 30 * far, rng.uniform(0.5, 2, n)
        y = X[:, 0] - 30 * far + rng.normal(size=n)
        y, rates = y if loss == "squared" else 1.0 * (y > 0), np.geomspace(1e-4, 5e-3, 7)
        result = gm.sweep(
            *(X, y, rates, epochs),
            batch_size=size,
            loss=loss,
            optimizer=OPTIMIZERS[optimizer],
            schedule=1 / (1 + np.arange(n * epochs) / 50),
            lam=ridge,
            weights=w,
            fit_intercept=intercept,
            init=gm.Params(np.zeros(3), 0.0),
            seed=seed,
            tol=0,
        )
        for run in 0, 3, 6:
            how = size, loss, optimizer, ridge, intercept, seed
            coef, history = plain_loop(X, y, w, rates[run], epochs, *how)
            assert_allclose(result.coef[run], coef, 1e-9, 1e-13)
            assert_allclose(result.history[run, 1:], history, 1e-11)

    check()


@pytest.mark.parametrize("many_rows", [False, True])
def test_the_steps_for_an_accelerator_have_a_fixed_count(monkeypatch, many_rows):
    monkeypatch.setattr(limits, "RESIDENT_ROWS", 0 if many_rows else 2048)
    run = functools.partial(gm.sweep, *problem(), [0.01, 0.02], updates=31, batch_size=7, tol=0)
    usual = run(record_every=12)
    for module in "_models.descent.run", "_solvers.descent.steps", "_solvers.descent.feed":
        monkeypatch.setattr(f"gramian.{module}.on_cpu", lambda: False)
    monkeypatch.setattr("gramian._solvers.descent.steps.lax", None)  # and so its fori_loop
    assert_allclose(run(record_every=12).history, usual.history, 1e-12)


def test_a_seed_keeps_its_order_of_the_rows():
    orders = (permutation(n, np.uint32(4_000_000_000), 7) for n in (60, 1000, 8192, 70_001))
    assert [zlib.crc32(order.tobytes()) % 10_000 for order in orders] == [9745, 1961, 2875, 4914]


def test_a_late_gradient_is_that_of_where_each_run_ended(fed):
    X, y = problem()
    options = {"batch_size": 5, "loss": "huber", "validation": (X[:9], -y[:9]), "patience": 2}
    late, each = (gm.sweep(X, y, [1e-3, 0.03, 1e9], 9, tol=tol, **options) for tol in (0, 1e-300))
    assert_array_equal(late.epochs_run, each.epochs_run)
    assert_allclose(late.optimality, each.optimality, 1e-12)


def test_many_rows_compile_nothing_for_new_epochs_or_row_counts():
    def run(n, epochs):
        X, y = problem(n=n)
        return gm.sweep(
            X, y > 0, np.geomspace(1e-3, 1, 9), epochs, batch_size=64, tol=0, loss="binomial"
        )

    run(2500, 2)
    with compilations() as compiled:
        assert run(3100, 11).history.shape == (9, 12)
    assert compiled == []


def test_memory_is_flat_in_the_epochs():
    X, y = problem(n=30_000)

    def peak(epochs):
        tracemalloc.start()
        gm.sweep(X, y, [0.01, 0.02], epochs, batch_size=1000, tol=0)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(8)
    assert peak(64) < peak(8) + 2 * X.nbytes  # the orders alone would take seven times X


def test_wide_rows_at_given_rates_spare_their_moments(monkeypatch):
    X, y = problem(n=2200, p=360)
    X[:, 0], X[:, 1] = 1e18, X[:, 1] + 1e9
    limit = gm.descend(X, y > 0, 0.01, 0, tol=0, loss="binomial").stability_limit
    monkeypatch.setattr("gramian._core.rows.block_moments", None)
    fit = gm.descend(X, y > 0, 0.01, 0, batch_size=100, tol=0, loss="binomial")
    assert limit <= fit.stability_limit < 1.1 * limit


@pytest.mark.parametrize(
    ("options", "intercept"),
    [({}, True), ({"momentum": [0.0, 0.7]}, False), ({"momentum": 0.9, "nesterov": True}, True)],
    ids=["plain", "momentum", "nesterov"],
)
def test_steps_on_moments_are_the_compiled_ones(options, intercept, monkeypatch):
    (X, y), held_out = problem(k=2), problem(1, k=2)
    run = functools.partial(
        gm.sweep,
        *(X, y, [0.003, 0.2, 0.6, 1.3, 1e200], 150),
        optimizer_options=options,
        schedule=["constant", "linear"],
        fit_intercept=intercept,
        validation=held_out,
        record_path=True,
        tol=1e-5,
    )
    with compilations() as compiled:
        ours = run()
    assert len(compiled) <= bool(options)  # which makes the momentum's first state
    monkeypatch.setattr("gramian._solvers.descent.driver.is_affine", lambda *_: False)
    theirs = run()
    assert_array_equal(ours.status, theirs.status)
    assert_array_equal(ours.epochs_run, theirs.epochs_run)
    assert len(np.unique(ours.status)) == 3

    def fields(result):
        tame = result[:-1]
        return tame.history, tame.validation_history, tame.path, tame.params, tame.opt_state

    jax.tree.map(
        functools.partial(assert_allclose, rtol=1e-9, atol=1e-12), *map(fields, (ours, theirs))
    )
