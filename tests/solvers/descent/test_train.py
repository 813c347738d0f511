"""``train`` against ``sweep``, and its checks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import compilations, problem

import gramian as gm


def squared(params, batch, key):
    X, y = batch
    return jnp.mean((X @ params["coef"] + params["intercept"] - y) ** 2)


START = {"coef": np.zeros(4), "intercept": 0.0}


def test_it_takes_the_steps_of_sweep_and_is_saved_as_one(tmp_path):
    options = {"batch_size": [8, None], "schedule": "cosine", "warmup": 0.2, "average": "tail"}
    result = gm.train(squared, START, problem(), [0.01, 0.02, 9.0], 12, seed=[1, 2], **options)
    linear = gm.sweep(*problem(), [0.01, 0.02, 9.0], 12, seed=[1, 2], scale=False, tol=0, **options)
    assert_allclose(result.history[:, :2], linear.history[:, :2], rtol=1e-10)
    assert (result.status == linear.status).all()
    gm.save(result, tmp_path / "runs")
    assert_allclose(gm.load(tmp_path / "runs").params["coef"], result.params["coef"], 0)
    with compilations() as compiled:
        gm.train(squared, START, problem(1), [0.1, 0.2, 0.01], 40, seed=[3, 4], **options)
    assert compiled == []


def test_the_loss_sees_a_whole_batch_and_many_rows_in_pieces():
    def root(params, batch, key):
        return jnp.sqrt(jnp.mean((params - batch) ** 2))

    assert_allclose(gm.train(root, 0.0, [1.0, 3, 2, 6], 0.1, 0).loss, 12.5**0.5)
    y = np.arange(20_000.0)
    metrics = {"mean": lambda params, batch: batch.mean()}
    assert_allclose(gm.train(root, 0.0, y, 0.1, 0, metrics=metrics).metrics["mean"], y.mean())


def test_tol_stops_a_run_at_a_minimum():
    result = gm.train(squared, START, problem(), 0.03, 5000, tol=1e-6)[()]
    assert (result.status, result.epochs_run < 5000) == (gm.Status.OK, True)
    assert_allclose(result.params["coef"], gm.ols(*problem()).coef, atol=1e-5)


def test_jax_input_is_differentiable():
    def final(rate, data):
        return gm.train(squared, START, data, rate, 2, batch_size=25).loss

    slope = (final(0.01 + 1e-7, problem()) - final(0.01 - 1e-7, problem())) / 2e-7
    assert_allclose(jax.grad(final)(0.01, problem()), slope, rtol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": (np.ones((5, 4)), np.ones(6))}, r"data\[0\] has 5 and data\[1\] has 6"),
        ({"data": (np.ones((2, 4)), np.array([1, np.nan]))}, r"data\[1\] has NaN at row 1"),
        ({"data": {"text": np.array(["a"])}}, r"data\['text'\] holds <U1"),
        ({"init": {"coef": np.zeros(4, int), "intercept": 0}}, "no floats to train"),
        ({"loss": lambda params, batch, key: batch[1]}, "one number"),
        ({"epochs": None}, "give epochs or updates"),
        ({"learning_rates": "auto"}, "give learning_rates"),
        (
            {"init": START | {"more": np.zeros(10**6)}, "seed": range(200)},
            "the limit is 100,000,000",
        ),
    ],
)
def test_bad_input_is_named(change, message):
    given = {"loss": squared, "init": START, "data": problem(), "learning_rates": 0.1, "epochs": 1}
    with pytest.raises((TypeError, ValueError), match=message):
        gm.train(**given | change)
