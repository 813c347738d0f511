"""``learning_rates="tune"``."""

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import problem

import gramian as gm


def least_excess(runs, floor):
    return runs.over_seeds().mean.min(-1) - floor


@pytest.mark.slow
def test_32_rates_do_nearly_as_well_as_120():
    X, y = gm.datasets.diabetes()
    options = {
        "optimizer": {
            "sgd": optax.sgd,
            "heavy": optax.sgd,
            "adam": optax.adam,
            "ada": optax.adagrad,
        },
        "optimizer_options": {"heavy": {"momentum": 0.9}},
        "batch_size": 32,
        "seed": range(3),
        "tol": 0,
    }
    tuned = gm.sweep(X, y, "tune", 20, **options)
    grid = gm.sweep(X, y, np.geomspace(1e-4, 1e3, 120), 20, **options)
    floor = gm.mse(gm.ols(X, y), X, y)
    assert tuned.shape == (4, 32, 3)
    assert (least_excess(tuned, floor) <= 1.5 * least_excess(grid, floor)).all()


def test_the_result_is_an_ordinary_sweep_with_rates_for_each_setting(tmp_path):
    X, y = problem()
    options = {"optimizer": {"a": optax.sgd, "b": optax.sgd}, "batch_size": [None, 100], "tol": 0}
    options |= {"optimizer_options": {"b": {"momentum": 0.3}}, "checkpoint": tmp_path / "runs"}
    shares = []
    runs = gm.sweep(X, y, "tune", 5, progress=shares.append, **options)
    rates = runs.axes["learning_rate"]
    assert rates.shape == (2, 2, 32)
    assert (np.diff(rates) > 0).all()
    assert shares == sorted(shares)
    assert shares.count(1) < 3
    assert_array_equal(runs.learning_rate, rates)
    assert_array_equal(runs[1, 0].axes["learning_rate"], rates[1, 0])
    assert_array_equal(runs[:, 1].axes["learning_rate"], rates[:, 1])
    assert_allclose(runs[0, 0].history, gm.sweep(X, y, rates[0, 0], 5, tol=0).history, rtol=1e-9)
    assert_array_equal(gm.sweep(X, y, "tune", 5, **options).loss, runs.loss)
    assert_array_equal(gm.load(tmp_path / "runs").axes["learning_rate"], rates)
    assert_array_equal(gm.sweep(X, y, epochs=1, init=runs).learning_rate, rates)


@pytest.mark.parametrize("unit", [1e-2, 1e4])
def test_train_extends_its_first_rates_either_way(unit):
    def loss(params, batch, key):
        return ((params * batch - 2 * batch) ** 2).mean()

    runs = gm.train(loss, 0.0, np.full(4, unit), "tune", 2)
    assert_allclose(runs.learning_rate[runs.best], 0.5 / unit**2, rtol=0.1)


def test_what_cannot_be_tuned():
    X, y = problem()
    with pytest.raises(ValueError, match="new sweep"):
        gm.descend(X, y, "tune")
    with pytest.raises(ValueError, match="not paired"):
        gm.sweep(X, y, "tune", 2, paired=True)
    with pytest.raises(ValueError, match="learning_rates"):
        gm.cross_validate(X, y, learning_rates="tune")
    with pytest.raises(TypeError, match="cannot be traced"):
        jax.eval_shape(lambda y: gm.sweep(X, y, "tune", 2).loss, y)
