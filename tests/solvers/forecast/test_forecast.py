import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import D, compilations, problem, seeds, some_weights

import gramian as gm
from gramian._core import limits

X, y = problem()
RATES = np.array([0.002, 0.01, 0.04])


def excess(found):
    return found.loss - found.floor


@pytest.mark.parametrize("nesterov", [False, True])
@settings(max_examples=25)
@given(seeds, st.sampled_from([0.0, 0.3, 0.9]), st.booleans(), st.booleans())
def test_the_full_batch_forecast_equals_the_run(nesterov, seed, momentum, scale, standardize):
    rng, (X, Y) = np.random.default_rng(seed), problem(seed, k=2)
    options = {
        "optimizer_options": {"momentum": momentum, "nesterov": nesterov},
        "schedule": {"constant": None, "random": rng.uniform(0, 1.5, 12)},
        "lam": [0, 10 ** rng.uniform(-3, 2)],
        "penalty_factor": rng.integers(0, 3, 4),
        "weights": some_weights(seed),
        "init": gm.Params(rng.standard_normal((4, 2)), rng.standard_normal(2)),
        "scale": scale,
        "standardize": standardize,
    }
    rates = gm.forecast(X, Y, 0, 1, scale=scale).stability_limit * np.array([0.01, 0.3, 1.2])
    found, run = (
        gm.forecast(X, Y, rates, 15, **options),
        gm.sweep(X, Y, rates, 15, tol=0, **options),
    )
    assert list(found.axes) == list(run.axes)
    assert_allclose(found.history, run.history, rtol=1e-8)
    assert found.loss[found.best] == pytest.approx(run.loss[run.best], rel=1e-8)
    assert not found.noise.any()


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (X, {"fit_intercept": False}),
        (X[:, [0, 1, 1, 2]] * [1, 1, 1, 0], {}),
        (X * [1e-4, 1, 1, 1e3] + [0, 1e5, 0, 0], {"scale": False}),
    ],
)
def test_the_full_batch_on_awkward_columns_and_on_moments(X, options):
    limit = gm.forecast(X, y, 0, 1, **options).stability_limit
    run = gm.sweep(X, y, limit * np.array([0.1, 0.9, 1.1]), 15, tol=0, **options)
    for data in ((X, y), (gm.moments(X, y),)):
        found = gm.forecast(*data, run.learning_rate, 15, **options)
        assert_allclose(found.history, run.history, rtol=1e-7)
        assert (found.status == gm.Status.DIVERGED).tolist() == [False, False, True]
    exact = gm.ridge(X, y, 1e-13, standardize=True, fit_intercept="fit_intercept" not in options)
    assert found.floor == pytest.approx(gm.mse(exact, X, y))
    assert limit == pytest.approx(run.stability_limit)


@pytest.mark.parametrize("size", [1, 2, 4])
def test_an_epoch_against_every_order_of_the_rows(size):
    """At a small rate only noise that fails to cancel is left, and the falling rate keeps it."""
    x, y = np.array([-2.0, -1, 0, 0.5, 1, 3]), np.array([1.0, 3, -2, 6, 0, 2])
    start, rates = gm.ols(x, y).params, 1e-4 / np.arange(1, 7)
    Z, finals = np.c_[(x - x.mean()) / x.std(), np.ones(6)], []
    for order in itertools.permutations(range(6)):
        theta = np.linalg.lstsq(Z, y)[0]
        for rate, first in zip(rates, range(0, 6, size), strict=False):
            rows = list(order[first : first + size])
            theta = theta - 2 * rate * Z[rows].T @ (Z[rows] @ theta - y[rows]) / len(rows)
        finals.append(np.mean((Z @ theta - y) ** 2))
    found = gm.forecast(x, y, 1.0, 1, batch_size=size, schedule=rates, init=start)
    assert found.noise[-1] == pytest.approx(np.mean(finals) - found.floor, rel=0.01)


def test_weights_ridge_and_several_responses_against_many_seeds():
    X, Y = problem(k=2, noise=2)
    options = {"batch_size": 4, "weights": some_weights(), "lam": [0, 1e-4, 0.5]}
    X = X * [1, 0.01, 1, 1]  # on which an explicit step of the penalty would diverge
    found = gm.forecast(X, Y, RATES, 8, **options)
    runs = gm.sweep(X, Y, RATES, 8, seed=list(range(300)), tol=0, **options)
    assert (found.status == gm.Status.OK).all()
    assert_allclose(excess(found), runs.loss.mean(-1) - found.floor, rtol=0.2)


def test_noise_is_what_batches_add_to_the_same_steps_without_them():
    found = gm.forecast(X, y, RATES, 6, batch_size=6)
    exact = gm.forecast(X, y, RATES / 10, 60, schedule=[10.0])
    assert_allclose(found.history - found.noise, exact.history[:, ::10], rtol=0.02)
    assert (found.noise[:, 1:] > 0).all()


def test_grouping_the_updates_changes_little(monkeypatch):
    X, y = problem(n=1500)
    options = {"batch_size": 1, "schedule": [None, optax.cosine_decay_schedule(1.0, 4500)]}
    grouped = gm.forecast(X, y, [1e-4, 1e-3, 1e-2, 0.05], 3, **options)
    monkeypatch.setattr(limits, "FORECAST_GROUPS", 1500)
    walked = gm.forecast(X, y, [1e-4, 1e-3, 1e-2, 0.05], 3, **options)
    assert_allclose(grouped.history - walked.floor, walked.history - walked.floor, rtol=0.06)


def test_runs_turn_unstable_at_the_limit():
    X, y = problem(n=600, p=30)
    limit = gm.forecast(X, y, 0, 1, batch_size=4).stability_limit
    rates = limit * np.array([0.8, 1.25])
    found = gm.forecast(X, y, rates, 20, batch_size=4)
    runs = gm.sweep(X, y, rates, 20, batch_size=4, seed=[0, 1, 2], tol=0)
    assert (found.status == gm.Status.DIVERGED).tolist() == [False, True]
    assert (runs.status == gm.Status.DIVERGED).tolist() == [[False] * 3, [True] * 3]
    assert np.isfinite(found.history).all()


def test_a_rare_level_sets_the_limit_and_heavy_tails_are_flagged():
    X, y = problem(n=2000)
    X[:, 0] = np.arange(2000) < 3
    sharpest = 2 * (1 + (((X - X.mean(0)) / X.std(0)) ** 2).sum(1)).max()
    found = gm.forecast(X, y, np.array([0.05, 1, 4]) / sharpest, 10, batch_size=1)
    assert found.stability_limit == pytest.approx(2 / sharpest, rel=0.02)
    assert [gm.Status(s).name for s in found.status] == ["OK", "UNRELIABLE", "DIVERGED"]
    assert found.best == 0  # the reliable one, though the next is forecast lower
    with pytest.warns(gm.FitWarning, match="every setting is forecast to diverge"):
        far = gm.forecast(X, y, np.geomspace(10, 3000, 30) / sharpest, 4, batch_size=1)
    assert (far.status == gm.Status.DIVERGED).all()


@pytest.mark.parametrize("count", [1, 2, 4, 7, 10])
@pytest.mark.parametrize("others", [3, 20])
def test_no_run_diverges_where_the_forecast_of_a_rare_level_is_ok(count, others):
    i, rates = np.arange(200), np.geomspace(1e-3, 1, 22)
    waves = [(np.sin, np.cos)[j % 2]((j + 1) * i) for j in range(others)]
    X = np.column_stack([i < count, *waves])
    y = X[:, :4] @ [1, -1, 0.5, 2] + np.cos(7 * i)
    Z, rng = np.column_stack([(X - X.mean(0)) / X.std(0), i >= 0]), np.random.default_rng(0)
    for size in 1, 4, 25:
        theta = np.zeros((8, Z.shape[1], len(rates)))  # seeds first
        for _ in range(5):
            for rows in np.split(np.argsort(rng.random((8, 200))), 200 // size, 1):
                slope = Z[rows].mT @ (Z[rows] @ theta - y[rows, None])
                theta = np.clip(theta - 2 * rates * slope / size, -1e9, 1e9)
        worst = ((Z @ theta - y[:, None]) ** 2).mean(1).max(0)
        found = gm.forecast(X, y, rates, 5, batch_size=size)
        ok = found.status == gm.Status.OK
        assert (worst[ok] < 10 * (y**2).mean()).all()
        if count > 1:  # a single row is extreme, and sets the stricter margin
            assert ok.sum() >= (worst < 10 * (y**2).mean()).sum() - 3
            assert ok[found.best]


def test_batches_save_updates_up_to_the_critical_size():
    X, y = problem(n=20_000, noise=3)
    critical = gm.forecast(X, y, 0, 1).critical_batch_size

    def updates(size):
        """They go as one over the largest constant rate that ends within 1% of the floor."""
        found = gm.forecast(X, y, np.geomspace(1e-3, 1, 100), 30, batch_size=int(size))
        rate = found.learning_rate[found.loss < 1.01 * found.floor].max()
        return 1 / rate

    assert updates(critical / 16) / updates(critical / 4) > 2.8
    assert 1.5 < updates(critical) / updates(len(y)) < 2.2


def test_axes_are_those_of_a_sweep_and_each_setting_stands_alone():
    schedules = {"flat": None, "falling": [1.0, 0.5]}
    found = gm.forecast(
        X, y, RATES, 4, batch_size=[2, 7], schedule=schedules, lam=[0, 1], seed=[1, 2]
    )
    assert list(found.axes) == ["batch_size", "learning_rate", "schedule", "lam"]
    one = gm.forecast(X, y, RATES[2], 4, batch_size=7, schedule=[1.0, 0.5], lam=0)
    for name in ("history", "noise", "floor", "stability_limit", "critical_batch_size", "status"):
        assert_allclose(getattr(found, name)[1, 2, 1, 0], getattr(one, name), rtol=1e-12)
    table = found.to_frame()
    assert table.loss.idxmin() == np.ravel_multi_index(found.best, found.loss.shape)
    assert set(table.schedule) == {"flat", "falling"}


@pytest.mark.parametrize("paired", [False, True])
def test_a_study_with_optimizers_named_schedules_and_a_warmup(paired):
    options = {
        "optimizer": {"plain": optax.sgd, "heavy": optax.sgd},
        "optimizer_options": {"heavy": {"momentum": 0.5}},
        "schedule": ["cosine", "linear"],
        "lam": [0.1, 0],
        "warmup": 0.2,
        "init": "mean",
        "paired": paired,
    }
    found, run = (call(X, y, [0.3, 0.1], 15, tol=0, **options) for call in (gm.forecast, gm.sweep))
    assert_allclose(found.history, run.history, rtol=1e-9)
    assert found.best == run.best
    np.testing.assert_equal(found.axes, run.axes)
    columns = ["optimizer", "learning_rate", "schedule", "lam"]
    assert found.to_frame()[columns].equals(run.to_frame()[columns])


def test_it_reads_the_rows_twice_and_compiles_nothing():
    passes = []

    def batches():
        passes.append(1)
        return [(X[:25], y[:25]), (X[25:], y[25:])]

    options = {"batch_size": 1, "lam": [0, 0.1], "schedule": optax.cosine_decay_schedule(1.0, 300)}
    with compilations() as names:
        found = gm.forecast(batches, RATES, 5, **options)
    assert (len(passes), names) == (2, [])
    assert_allclose(found.history, gm.forecast(X, y, RATES, 5, **options).history, rtol=1e-9)


@pytest.mark.parametrize("size", [None, 2])
def test_derivatives_in_the_rate_and_the_schedule(size):
    def loss(rate, end):
        found = gm.forecast(X, y, rate, 3, batch_size=size, schedule=lambda t: end ** (t / 90))
        return found.loss

    slopes = jax.jit(jax.grad(loss, (0, 1)))(0.02, 0.1)
    steps = [
        (loss(0.02 + a, 0.1 + b) - loss(0.02 - a, 0.1 - b)) / 2e-6 for a, b in 1e-6 * np.eye(2)
    ]
    assert_allclose(slopes, steps, rtol=5e-3)


def test_jax_input_in_float32_with_a_run_that_is_lost():
    def of(X, y, rates):
        found = gm.forecast(X, y, rates, 3, batch_size=2)
        return found.loss[:2].sum(), found

    rates = np.array([0, 0.02, 5])
    given = (jnp.asarray(a, jnp.float32) for a in (X, y * 1e6, rates))
    slope, found = jax.jit(jax.grad(of, 2, has_aux=True))(*given)
    expected = of(X, y * 1e6, rates)[1]
    assert_allclose(found.history, expected.history, rtol=1e-3)
    assert (found.status.tolist(), found.best) == (expected.status.tolist(), 1)
    assert np.isfinite(slope).all()
    assert slope[0] < 0


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"optimizer": optax.adam}, "the optimizer adam"),
        ({"optimizer_options": {"momentum": 0.9}, "batch_size": 2}, "momentum with a batch_size"),
        ({"loss": "huber"}, "loss='huber'"),
        ({"l1_ratio": 0.5, "lam": 1}, "l1_ratio=0.5"),
        ({"shuffle": False}, "shuffle=False"),
        ({"validation": D}, "validation"),
        ({"tol": 1e-3}, "tol=0.001"),
        ({"learning_rates": "auto"}, "learning_rates='auto'"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(options, name):
    with pytest.raises(ValueError, match=f"does not model {name}"):
        gm.forecast(*D, **{"learning_rates": 0.1, "epochs": 2} | options)


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="epochs is missing"):
        gm.forecast(*D, 0.1)
    with pytest.raises(TypeError, match="reads the rows twice"):
        gm.forecast(gm.moments(*D), 0.1, 2, batch_size=1)
    with pytest.raises(ValueError, match="schedule at update 3 must be non-negative"):
        gm.forecast(*D, 0.1, 2, batch_size=1, schedule=lambda t: 2.5 - t)
    with pytest.raises(ValueError, match=r"5,000 features .* limit"):
        gm.forecast(np.zeros((2, 5000)), [1, 2], 0.1, 2)
    with pytest.raises(ValueError, match="limit is 100,000"):
        gm.forecast(*D, 0.1, 10**7)
    with pytest.warns(gm.FitWarning, match="every setting is forecast to diverge"):
        assert gm.forecast(*D, [5, 9], 9, batch_size=1).best is None
