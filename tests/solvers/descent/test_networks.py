"""Networks with batch normalisation and dropout, against each library's own loop."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

import gramian as gm
from gramian._core.frozen import plain
from gramian._solvers.descent.order import permutation

DIGITS = load_digits()
ALL = np.float32(DIGITS.data / 16), np.uint8(DIGITS.target)
TRAIN, HELD = (tuple(a[rows] for a in ALL) for rows in np.s_[:1280, 1280:])
OPTIONS = {"batch_size": 128, "optimizer": optax.adam, "seed": [0, 5], "validation": HELD}


def entropy(logits, labels):
    assert labels.dtype == np.uint8
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


class Linen(linen.Module):
    @linen.compact
    def __call__(self, x, training):
        x = linen.Dense(32, use_bias=False)(x)
        x = linen.relu(linen.BatchNorm(not training, momentum=0.8)(x))
        return linen.Dense(10)(linen.Dropout(0.2, deterministic=not training)(x))


def linen_init(key):
    return Linen().init(key, TRAIN[0][:1], False)


def linen_loss(variables, batch, key):
    if key is None:
        logits = Linen().apply(variables, batch[0], False)
        return entropy(logits, batch[1]), {"accuracy": (logits.argmax(1) == batch[1]).mean()}
    logits, new = Linen().apply(variables, batch[0], True, rngs=key, mutable=["batch_stats"])
    return entropy(logits, batch[1]), new


@jax.jit
def linen_step(variables, state, batch, key, rate):
    def loss(params):
        return linen_loss(variables | {"params": params}, batch, key)

    gradient, new = jax.grad(loss, has_aux=True)(variables["params"])
    updates, state = optax.adam(rate).update(gradient, state)
    return {"params": optax.apply_updates(variables["params"], updates), **new}, state


def linen_loop(variables, steps, rate):
    state = optax.adam(rate).init(variables["params"])
    for batch, key in steps:
        variables, state = linen_step(variables, state, batch, key, rate)
    return variables, linen_loss(variables, HELD, None)[0]


def imported_nnx():
    """It relies on JAX's private names, so Flax's latest release can lag behind JAX's."""
    return pytest.importorskip("flax.nnx", exc_type=ImportError)


def nnx_init(key):
    nnx = imported_nnx()
    rngs = nnx.Rngs(key)
    first = (
        nnx.Linear(64, 32, use_bias=False, rngs=rngs),
        nnx.BatchNorm(32, momentum=0.8, rngs=rngs),
    )
    return nnx.Sequential(
        *first, nnx.relu, nnx.Dropout(0.2, rngs=rngs), nnx.Linear(32, 10, rngs=rngs)
    )


def nnx_loss(model, batch, key):
    return entropy(model(batch[0]), batch[1])


def nnx_loop(model, steps, rate):
    nnx = imported_nnx()

    @nnx.jit
    def step(model, optimizer, batch):
        optimizer.update(model, nnx.grad(nnx_loss)(model, batch, None))

    optimizer = nnx.Optimizer(model, optax.adam(rate), wrt=nnx.Param)
    for batch, _ in steps:
        step(model, optimizer, batch)
    measured = nnx.clone(model)
    measured.eval()
    return model, nnx_loss(measured, HELD, None)


def equinox_init(key):
    def layers():
        first, second = jax.random.split(key)
        norm = eqx.nn.BatchNorm(32, "rows", momentum=0.8, mode="batch")
        hidden = [eqx.nn.Linear(64, 32, False, key=first), norm, eqx.nn.Lambda(jax.nn.relu)]
        return eqx.nn.Sequential([*hidden, eqx.nn.Dropout(0.2), eqx.nn.Linear(32, 10, key=second)])

    return eqx.nn.make_with_state(layers)()


def equinox_loss(both, batch, key):
    model = eqx.nn.inference_mode(both[0], key is None)
    keys = None if key is None else jax.random.split(key, len(batch[0]))
    each = jax.vmap(lambda x, key: model(x, both[1], key=key), 0, (0, None), "rows")
    logits, state = each(batch[0], keys)
    return entropy(logits, batch[1]), state


@eqx.filter_jit
def equinox_step(model, state, opt_state, batch, key, rate):
    slope = eqx.filter_grad(lambda model: equinox_loss((model, state), batch, key), has_aux=True)
    gradient, state = slope(model)
    updates, opt_state = optax.adam(rate).update(gradient, opt_state)
    return eqx.apply_updates(model, updates), state, opt_state


def equinox_loop(both, steps, rate):
    opt_state = optax.adam(rate).init(eqx.filter(both[0], eqx.is_inexact_array))
    for batch, key in steps:
        *both, opt_state = equinox_step(*both, opt_state, batch, key, jnp.float32(rate))
    return tuple(both), equinox_loss(both, HELD, None)[0]


def steps_of(seed, epochs):
    orders = np.concatenate([permutation(1280, np.uint32(seed), epoch) for epoch in range(epochs)])
    for update, rows in enumerate(orders.reshape(-1, 128)):
        key = jax.random.fold_in(jax.random.split(jax.random.key(seed))[1], update)
        yield tuple(a[rows] for a in TRAIN), key


@pytest.mark.parametrize(
    ("init", "loss", "loop"),
    [
        (linen_init, linen_loss, linen_loop),
        pytest.param(nnx_init, nnx_loss, nnx_loop, marks=pytest.mark.slow),
        pytest.param(equinox_init, equinox_loss, equinox_loop, marks=pytest.mark.slow),
    ],
)
def test_a_run_in_two_parts_equals_the_librarys_own_loop(init, loss, loop, tmp_path):
    first = gm.train(loss, init, TRAIN, [1e-4, 1e-2], 2, checkpoint=tmp_path / "runs", **OPTIONS)
    assert_array_equal(gm.load(tmp_path / "runs").history, first.history)
    if loop is linen_loop:
        gm.save(first, tmp_path / "saved")
        first = gm.load(tmp_path / "saved")
        assert first.metrics["accuracy"][first.best] > 0.8
    runs = gm.train(loss, first, TRAIN, epochs=1, validation=HELD)
    assert first.history[0, 0, 0] != first.history[0, 1, 0]
    assert (runs.best[0], gm.Status.DIVERGED in runs.status) == (1, False)
    start = init(jax.random.split(jax.random.key(5))[0])
    params, held_out = loop(start, steps_of(5, 3), 1e-2)
    assert_allclose(runs.validation_loss[1, 1], held_out, rtol=1e-3)
    ours, theirs = (
        jax.tree.leaves(eqx.filter(p, eqx.is_array)) for p in (runs[1, 1].params, params)
    )
    for own, other in zip(ours, theirs, strict=True):
        assert own.dtype == other.dtype
        assert_allclose(plain(own), plain(other), atol=1e-3)


ROWS = np.arange(8.0)


def squared(params, batch, key):
    return ((sum(a.sum() for a in jax.tree.leaves(params)) - batch) ** 2).mean()


@pytest.mark.parametrize(
    ("init", "trainable"),
    [
        ({"params": {"w": 0.0}, "batch_stats": {"mean": 1.0}}, None),
        ({"params": 0.0, "batch_stats": {"mean": 1.0}}, {"batch_stats": False}),
    ],
)
def test_what_is_frozen_is_neither_trained_nor_averaged(init, trainable):
    options = {
        "optimizer": optax.adamw,
        "schedule": "linear",
        "average": ("tail", 0.01),
        "tol": 1e-2,
    }
    run = gm.train(squared, init, ROWS, 0.3, 300, trainable=trainable, **options)[()]
    assert (run.params["batch_stats"]["mean"], run.status) == (1, gm.Status.OK)
    assert_allclose(jax.tree.leaves(run.params["params"]), 2.5, atol=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": lambda p, batch, key: (p["w"], {"logits": batch})}, "returns 'logits', which"),
        ({"loss": lambda p, batch, key: (p["w"], {"stats": {"a": 1.0}})}, "returns 'stats.a'"),
        ({"loss": lambda p, b, key: (p["w"], {} if key is None else {"n": 1})}, "only in updates"),
        ({"loss": lambda p, b, k: (p["w"], {"stats": {"a": b, "b": 1}})}, "the shape of 'stats.a'"),
        ({"init": {"w": np.ones(2, complex), "stats": 1.0}}, "init.w is complex"),
        ({"trainable": {"stat": False}}, "trainable has 'stat', which init lacks"),
        ({"trainable": {"stats": "no"}}, "True or False for init.stats"),
    ],
)
def test_nothing_is_dropped_in_silence(change, message):
    given = {"loss": squared, "init": {"w": 0.0, "stats": {"a": 1.0, "b": 2.0}}, "data": ROWS}
    with pytest.raises((TypeError, ValueError), match=message):
        gm.train(**given | {"trainable": {"stats": False}} | change, learning_rates=0.1, epochs=1)


def test_a_dict_of_models_is_an_axis(tmp_path):
    def loss(params, batch, key):
        return squared(params["w"], batch, key)

    models = {"wide": {"w": np.zeros(3)}, "narrow": {"w": np.zeros(1)}}
    options = {"optimizer_options": {"momentum": 0.5}}
    whole, first = (gm.train(loss, models, ROWS, [0.01, 0.1], n, **options) for n in (4, 2))
    assert whole.axes["init"] == ("wide", "narrow")
    alone = gm.train(loss, models["narrow"], ROWS, [0.01, 0.1], 4, **options)
    assert_allclose(whole[1].params["w"], alone.params["w"], rtol=1e-12)
    gm.save(first, tmp_path / "runs")
    first = gm.load(tmp_path / "runs")
    for part in np.s_[:], 1, (0, 1), ([1, 1], [1, 0]):
        rest = gm.train(loss, first[part], ROWS, epochs=2)
        assert_allclose(rest.history, whole[part].history[..., 2:], rtol=1e-12)


def test_a_source_of_batches_is_read_in_every_epoch():
    def loss(params, batch, key):
        noise = 0 if key is None else jax.random.normal(key, ())
        return ((params * batch["x"] - batch["y"] + noise) ** 2).mean()

    data, passes = {"x": np.sin(np.arange(50.0)), "y": np.arange(50) % 3}, []
    batches = [{name: a[rows] for name, a in data.items()} for rows in np.s_[:7, 7:40, 40:]]

    def source():
        passes.append(1)
        yield from batches

    options = {"learning_rates": [0.1, 0.2], "batch_size": 8, "seed": [1, 2], "record_every": 5}
    whole = gm.train(loss, 0.0, data, updates=17, validation=data, **options)
    first = gm.train(loss, 0.0, source, updates=10, validation=batches, **options)
    rest = gm.train(loss, first, source, updates=7, validation=source)
    assert_allclose(rest.validation_history, whole.history[..., 2:], rtol=1e-12)
    assert len(passes) > 10
    with pytest.raises(ValueError, match="an iterator is spent after one pass"):
        gm.train(loss, 0.0, source(), 0.1, 1)
