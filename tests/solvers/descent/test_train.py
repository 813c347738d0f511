"""``train`` against loops written by hand."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from support import compilations, problem

import gramian as gm
from gramian._solvers.descent.order import permutation

DIGITS = load_digits()
IMAGES = {"image": DIGITS.images.astype(np.uint8), "label": DIGITS.target.astype(np.int32)}
TRAIN, HELD = (jax.tree.map(lambda a, s=s: a[s], IMAGES) for s in (np.s_[:1500], np.s_[1500:]))


def scored(logits, batch):
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, batch["label"]).mean()
    return loss, {"accuracy": (logits.argmax(-1) == batch["label"]).mean()}


class Linen(linen.Module):
    @linen.compact
    def __call__(self, images, training):
        hidden = linen.relu(linen.Dense(32)(images.reshape(-1, 64) / 16))
        return linen.Dense(10)(linen.Dropout(0.2, deterministic=not training)(hidden))


def flax_init(key):
    return Linen().init(key, TRAIN["image"][:1], False)


def flax_loss(params, batch, key):
    assert (batch["image"].dtype, batch["label"].dtype) == (np.uint8, np.int32)
    rngs = None if key is None else {"dropout": key}
    return scored(Linen().apply(params, batch["image"], key is not None, rngs=rngs), batch)


def equinox_init(key):
    first, second = jax.random.split(key)
    hidden = [eqx.nn.Linear(64, 32, key=first), eqx.nn.Lambda(jax.nn.relu), eqx.nn.Dropout(0.2)]
    return eqx.nn.Sequential([*hidden, eqx.nn.Linear(32, 10, key=second)])


def equinox_loss(model, batch, key):
    rows = batch["image"].reshape(-1, 64) / 16
    if key is None:
        return scored(jax.vmap(eqx.nn.inference_mode(model))(rows), batch)
    keys = jax.random.split(key, len(rows))
    return scored(jax.vmap(lambda row, key: model(row, key=key))(rows, keys), batch)


@eqx.filter_jit
def step(loss, params, state, batch, key, rate):
    gradient, _ = eqx.filter_grad(loss, has_aux=True)(params, batch, key)
    updates, state = optax.adam(rate).update(gradient, state)
    return eqx.apply_updates(params, updates), state


def by_hand(loss, init, rate, seed, epochs, size):
    init_key, step_key = jax.random.split(jax.random.key(seed))
    params, updates = init(init_key), 0
    state = optax.adam(rate).init(eqx.filter(params, eqx.is_inexact_array))
    for epoch in range(epochs):
        order = permutation(1500, np.uint32(seed), epoch)
        for rows in np.split(order, range(size, 1500, size)):
            batch = {name: column[rows] for name, column in TRAIN.items()}
            key, updates = jax.random.fold_in(step_key, updates), updates + 1
            params, state = step(loss, params, state, batch, key, jnp.float32(rate))
    return params


@pytest.mark.parametrize(("loss", "init"), [(flax_loss, flax_init), (equinox_loss, equinox_init)])
def test_each_run_of_a_network_with_dropout_equals_a_loop_by_hand(loss, init):
    options = {"batch_size": 128, "optimizer": optax.adam, "seed": [0, 5], "validation": HELD}
    options |= {"best_by": "accuracy", "maximize": True}
    first = gm.train(loss, init, TRAIN, [1e-3, 2e-2], 2, **options)
    result = gm.train(loss, first, TRAIN, epochs=1, **options)
    for i, j in np.ndindex(result.shape):
        run = result[i, j]
        params = by_hand(loss, init, run.learning_rate, options["seed"][j], 3, 128)
        for ours, theirs in zip(*map(jax.tree.leaves, (run.params, params)), strict=True):
            if eqx.is_array(theirs):
                assert ours.dtype == np.float32
                assert_allclose(ours, theirs, atol=2e-4)
            else:
                assert ours == theirs
        value, aux = loss(params, HELD, None)
        assert_allclose(
            [run.validation_loss, run.metrics["accuracy"]], [value, aux["accuracy"]], 1e-3
        )
    assert result.over_seeds().best == 1
    assert result.metrics["accuracy"][result.best] > 0.8
    assert first.history[0, 0, 0] != first.history[0, 1, 0]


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
