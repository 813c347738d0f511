import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.experimental import xla_metadata
from numpy.testing import assert_allclose, assert_array_equal
from support import compilations, problem, product_precisions

import gramian as gm

GRID = {
    "schedule": {"constant": None, "cosine": optax.cosine_decay_schedule(1.0, 40)},
    "lam": [0.01, 0.3],
    "optimizer_options": {"momentum": [0.0, 0.5]},
    "seed": [1, 2],
}
COMMON = {"batch_size": 8, "l1_ratio": 0.5, "tol": 0}


def test_each_run_of_a_grid_equals_the_single_run():
    X, y = problem()
    result = gm.sweep(X, y, [0.01, 0.05], 5, **GRID, **COMMON)
    assert list(result.axes) == ["learning_rate", "schedule", "lam", "momentum", "seed"]
    assert result.history.shape == (2, 2, 2, 2, 2, 6)
    for index in itertools.product(range(2), repeat=5):
        at = {name: axis[i] for (name, axis), i in zip(result.axes.items(), index, strict=True)}
        at["schedule"] = GRID["schedule"][at["schedule"]]
        at["optimizer_options"] = {"momentum": at.pop("momentum")}
        single = gm.descend(X, y, epochs=5, **at, **COMMON)
        assert_allclose(result[index].history, single.history, rtol=1e-12)
        assert_allclose(result.coef[index], single.coef, atol=1e-13)
    assert result.loss[result.best] == result.loss.min()
    assert gm.predict(result, X).shape == (2, 2, 2, 2, 2, 60)

    table = result.to_frame()
    row = table.iloc[table["loss"].argmin()]
    assert row["schedule"] == result.axes["schedule"][result.best[1]]
    assert row["coef[2]"] == result[result.best].coef[2]

    first = gm.sweep(X, y, [0.01, 0.05], 2, **GRID, **COMMON)
    rest = gm.sweep(X, y, [0.01, 0.05], 3, init=first, **GRID, **COMMON)
    assert_allclose(rest.coef, result.coef, atol=1e-14)


def test_runs_shared_among_cores_equal_single_runs():
    X, y = problem(n=5000)
    rates = np.logspace(-4, 1, 17)
    result = gm.sweep(X, y, rates, 2, batch_size=1, tol=0)
    for run in (0, 8, 9):
        single = gm.descend(X, y, rates[run], 2, batch_size=1, tol=0)
        assert_allclose(result.history[run], single.history, rtol=1e-11)
    assert result.status[-1] == gm.Status.DIVERGED


def test_a_diverging_run_is_frozen_and_harms_no_other():
    X, y = problem()
    result, tame = gm.sweep(X, y, [0.1, 50.0], 200), gm.sweep(X, y, [0.1, 0.2], 200)
    assert list(result.status) == [gm.Status.OK, gm.Status.DIVERGED]
    assert result.best == 0
    assert_array_equal(result.history[0], tame.history[0])
    assert result.epochs_run[1] < 10
    assert (result.history[1, 10:] == result.loss[1]).all()
    assert "DIVERGED" in repr(result)


def test_no_run_is_best_when_all_diverge():
    with pytest.warns(gm.FitWarning, match="every run diverged"):
        assert gm.sweep(*problem(), [5.0, 50.0], 200).best is None


def test_held_out_loss_picks_the_best():
    X, y = problem(noise=20)
    result = gm.sweep(X[:8], y[:8], "auto", lam=[0, 100], validation=gm.moments(X[8:], y[8:]))
    assert (result.loss.argmin(), result.best) == (0, 1)
    assert_allclose(result.validation_loss, gm.mse(result, X[8:], y[8:]))


def test_numpy_rows_with_jax_rates_stay_on_the_host():
    assert gm.sweep(*problem(), jnp.logspace(-2, -1, 2), 200).coef.dtype == np.float64


@pytest.mark.parametrize("batch_size", [None, pytest.param(8, marks=pytest.mark.slow)])
def test_the_final_loss_is_differentiable_in_the_rate(batch_size):
    X, y = problem()

    def loss(rate):
        rates = jnp.stack([rate, 1e6]) if isinstance(rate, jax.Array) else [rate, 1e6]
        return gm.sweep(X, y, rates, 5, batch_size=batch_size, tol=0).loss[0]

    slope = (loss(0.02 + 1e-7) - loss(0.02 - 1e-7)) / 2e-7
    assert_allclose(jax.grad(loss)(0.02), slope, rtol=1e-3)
    assert product_precisions(jax.grad(loss), 0.02) == {"HIGHEST"}


@pytest.mark.slow
def test_jit_and_vmap_report_trouble_as_status():
    X, y = map(jnp.asarray, problem())

    def run(y):
        return gm.sweep(X, y, jnp.array([0.05, 9.0]), 30, batch_size=8, seed=[0, 1], tol=0.1)

    result = jax.jit(jax.vmap(run))(jnp.stack([y, y.at[3].set(jnp.nan)]))
    assert result.coef.dtype == jnp.float32
    assert_array_equal(result.status[0, :, 0], [gm.Status.OK, gm.Status.DIVERGED])
    assert (result.status[1] == gm.Status.NONFINITE_INPUT).all()
    assert_array_equal(result.best[0], [0, -1])


def test_an_empty_or_huge_grid_is_refused():
    with pytest.raises(ValueError, match="learning_rate has no values"):
        gm.sweep(*problem(), [])
    with pytest.raises(ValueError, match="1,000,000,000 runs"):
        gm.sweep(*problem(), np.ones(1000), lam=np.ones(1000), seed=np.arange(1000))


def test_a_run_out_of_range_is_an_error_for_jax_results_too():
    result = jax.tree.map(jnp.asarray, gm.sweep(*problem(), [0.1, 0.2], 5))
    with pytest.raises(IndexError, match="out of range"):
        result[2]
    assert len(list(result)) == 2


def test_stochastic_steps_are_fused_and_do_without_if_the_hint_has_moved(monkeypatch):
    hint, calls = xla_metadata.set_xla_metadata, []
    spy = lambda *args, **names: calls.append(names) or hint(*args, **names)  # noqa: E731
    monkeypatch.setattr(xla_metadata, "set_xla_metadata", spy)
    with compilations() as compiled:
        fused = gm.sweep(*problem(p=3), [0.01, 0.02, 0.03], 2, batch_size=1, tol=0)
    # A refusal by XLA would have led to a second, unfused compilation.
    assert (len(calls), len(compiled)) == (1, 1)
    monkeypatch.delattr(xla_metadata, "set_xla_metadata")
    plain = gm.sweep(*problem(p=3), [0.01, 0.02], 2, batch_size=1, tol=0)
    assert_allclose(plain.history, fused.history[:2], rtol=1e-12)


@pytest.mark.parametrize(
    "schedule",
    [
        optax.warmup_cosine_decay_schedule(0.0, 1.0, 3, 12, 0.1),
        optax.exponential_decay(1.0, 4, 0.5, staircase=True),
        optax.polynomial_schedule(1.0, 0.2, 2, 9),
        optax.piecewise_constant_schedule(1.0, {4: 0.5}),
        lambda t: 0.5 ** (t // 4),
        lambda t: jnp.array([1.0, 0.5])[t % 2],
        lambda t: 0.5,
    ],
)
def test_a_schedule_equals_its_array(schedule):
    with jax.enable_x64(True):
        array = np.asarray(jax.vmap(schedule)(jnp.arange(15)))
    result = gm.sweep(*problem(), 0.1, 15, schedule=[schedule, array], tol=0)
    assert_allclose(*result.history, rtol=1e-7)
