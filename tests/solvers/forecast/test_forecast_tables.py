"""The forecast and the designed schedule against runs on real tables."""

import functools
import pickle
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import pytest
from support import problem, reference_file

import gramian as gm

RATES = np.geomspace(1e-5, 0.4, 19)
SIZES = 1, 32


@functools.cache
def table(name):
    """The data, and a budget of epochs."""
    if name == "diabetes":
        return (pd.read_csv(Path(gm.__file__).parent / "data/diabetes.csv"), "progression"), 20
    if name == "wine":
        return (pd.read_csv(reference_file("winequality-red.csv"), sep=";"), "quality"), 20
    return (pd.read_csv(reference_file("housing.csv")).dropna(), "median_house_value"), 4


def usual(name, size):
    (frame, _), epochs = table(name)
    updates = epochs * -(-len(frame) // size)
    return [
        None,
        optax.cosine_decay_schedule(1.0, updates),
        optax.linear_schedule(1.0, 0.0, updates),
        optax.exponential_decay(1.0, updates, 1e-3),
        lambda t: 1 / (1 + 10 * t / updates),
    ]


def runs(name, size, rates, schedule, seeds):
    data, epochs = table(name)
    return gm.sweep(*data, rates, epochs, batch_size=size, schedule=schedule, seed=[*seeds], tol=0)


@functools.cache
def measured(name, size, schedules=2):
    """The mean loss of many seeds, (rate, schedule). Housing's many rows make do with fewer."""
    seeds = range(10 if name == "housing" else 40)
    return runs(name, size, RATES, usual(name, size)[:schedules], seeds).loss.mean(-1)


def compared(name, size):
    """The forecast at constant and cosine rates, its excess loss, and that of the runs."""
    data, epochs = table(name)
    found = gm.forecast(*data, RATES, epochs, batch_size=size, schedule=usual(name, size)[:2])
    return found, found.loss - found.floor, measured(name, size) - found.floor


@pytest.mark.parametrize("name", ["diabetes", "wine"])
def test_nine_in_ten_stable_settings_are_within_a_fifth(name):
    close = []
    for found, expected, seen in (compared(name, size) for size in SIZES):
        stable = found.stability_limit > RATES
        close += list(np.abs(expected / seen - 1)[stable].ravel() < 0.2)
        assert np.mean(found.status[stable] == gm.Status.OK) > 0.85
    assert len(close) > 50
    assert np.mean(close) >= 0.9


@pytest.mark.parametrize("size", SIZES)
def test_on_housing_it_is_right_or_flagged(size):
    found, expected, seen = compared("housing", size)
    ok = found.status == gm.Status.OK
    assert ok.any()
    assert (found.status == gm.Status.UNRELIABLE).any()
    np.testing.assert_allclose(expected[ok], seen[ok], rtol=0.2)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ["diabetes", "wine", "housing"])
def test_its_best_rate_ends_near_the_best(name, size):
    found, expected, seen = compared(name, size)
    assert (seen[expected.argmin(0), [0, 1]] < 1.3 * seen.min(0)).all()
    assert seen[found.best] < 1.3 * seen[found.status == gm.Status.OK].min()


@pytest.mark.heavy
@pytest.mark.slow
def test_the_designed_schedule_beats_a_grid_on_fresh_seeds():
    gains, fresh = [], range(100, 140)
    for name in ("diabetes", "wine", "housing"):
        for size in SIZES:
            data, epochs = table(name)
            plan, grid = gm.design_schedule(*data, epochs, batch_size=size), measured(name, size, 5)
            rate, schedule = np.unravel_index(grid.argmin(), grid.shape)
            rival = runs(name, size, RATES[rate], usual(name, size)[schedule], fresh)
            ours = runs(name, size, plan.learning_rate, plan.schedule, fresh)
            assert (ours.status < gm.Status.DIVERGED).all()
            gains.append((rival.loss.mean() - plan.floor) / (ours.loss.mean() - plan.floor))
    assert np.median(gains) >= 1.3
    assert min(gains) >= 1 / 1.1


def test_a_design_is_its_own_forecast_keeps_a_margin_and_beats_the_grid():
    data, epochs = table("diabetes")
    plan = pickle.loads(pickle.dumps(gm.design_schedule(*data, epochs, batch_size=32)))
    again = gm.forecast(*data, plan.learning_rate, epochs, batch_size=32, schedule=plan.schedule)
    np.testing.assert_allclose(plan.history, again.history, rtol=1e-12)
    assert plan.status is gm.Status.OK
    assert plan.learning_rate < 0.9 * plan.stability_limit
    assert plan.schedule(np.arange(plan.updates + 5)).max() == 1
    loss = runs("diabetes", 32, plan.learning_rate, plan.schedule, range(100, 140)).loss.mean()
    assert loss - plan.floor == pytest.approx(plan.loss - plan.floor, rel=0.2)
    assert 1.3 * (loss - plan.floor) < measured("diabetes", 32, 5).min() - plan.floor


@pytest.mark.slow
def test_a_design_on_clusters_of_directions_is_as_good_as_one_on_all(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 40)) / np.arange(1, 41) ** 0.5 @ rng.normal(size=(40, 40))
    y = X @ rng.normal(size=40) + rng.normal(size=1000)
    coarse = gm.design_schedule(X, y, 10, batch_size=8)
    monkeypatch.setattr("gramian._solvers.forecast.design._DIRECTIONS", 41)
    whole = gm.design_schedule(X, y, 10, batch_size=8)
    assert coarse.loss - coarse.floor == pytest.approx(whole.loss - whole.floor, rel=0.1)


def test_plain_optax_takes_a_design():
    X, y = problem()
    plan = gm.design_schedule(X, y, 12, scale=False)
    optimizer = optax.chain(optax.sgd(plan.learning_rate), optax.scale_by_schedule(plan.schedule))

    @jax.jit
    def step(params, state):
        updates, state = optimizer.update(jax.grad(gm.mse)(params, X, y), state)
        return optax.apply_updates(params, updates), state

    params = gm.Params(np.zeros(4), 0.0)
    state = optimizer.init(params)
    for _ in range(plan.updates):
        params, state = step(params, state)
    assert gm.mse(params, X, y) == pytest.approx(plan.loss, rel=1e-4)


def test_a_design_is_for_one_setting_on_the_host():
    X, y = problem()
    with pytest.raises(ValueError, match="one batch_size"):
        gm.design_schedule(X, y, 3, batch_size=[1, 2])
    with pytest.raises(TypeError, match="cannot be traced"):
        jax.jit(lambda X: gm.design_schedule(X, y, 3).loss)(X)
