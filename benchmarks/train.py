"""``gm.train`` beside a hand-written ``jit(vmap(scan))``: a network on the digits.

It has batch normalisation and dropout, and ``gm.train`` runs with and without a checkpoint.

Both sides shuffle the rows in each epoch, and measure the loss on all of them after it.
"""

import tempfile

import jax
import jax.numpy as jnp
import numpy as np
import optax
from harness import measure, report
from sklearn.datasets import load_digits

import gramian as gm

EPOCHS, RATES, SEEDS = 10, np.geomspace(1e-3, 1, 6), np.arange(3)


def init(key):
    first, second = jax.random.split(key)
    weights = jax.random.normal(first, (64, 64)) / 8, jax.random.normal(second, (64, 10)) / 8
    params = {"weights": weights, "biases": (jnp.zeros(64), jnp.zeros(10))}
    return {"params": params, "batch_stats": {"mean": jnp.zeros(64), "var": jnp.ones(64)}}


def loss(variables, batch, key):
    params, stats, (images, labels) = variables["params"], variables["batch_stats"], batch
    (first, second), (inner, outer) = params["weights"], params["biases"]
    hidden = images @ first
    used = stats if key is None else {"mean": hidden.mean(0), "var": hidden.var(0)}
    hidden = jax.nn.relu((hidden - used["mean"]) * jax.lax.rsqrt(used["var"] + 1e-5) + inner)
    if key is not None:
        hidden = hidden * jax.random.bernoulli(key, 0.8, hidden.shape) / 0.8
    value = optax.softmax_cross_entropy_with_integer_labels(hidden @ second + outer, labels).mean()
    return value, {"batch_stats": optax.incremental_update(used, stats, 0.1)}


def by_hand(size):
    def run(data, rate, seed):
        optimizer, (first, rest) = optax.adam(rate), jax.random.split(jax.random.key(seed))

        def step(carry, drawn):
            (variables, state), (rows, key) = carry, drawn
            batch = jax.tree.map(lambda a: a[rows], data)
            slope = jax.grad(lambda p: loss(variables | {"params": p}, batch, key), has_aux=True)
            gradient, new = slope(variables["params"])
            updates, state = optimizer.update(gradient, state)
            return (
                {"params": optax.apply_updates(variables["params"], updates), **new},
                state,
            ), None

        def epoch(carry, key):
            rows = jax.random.permutation(key, len(data[1])).reshape(-1, size)
            carry, _ = jax.lax.scan(step, carry, (rows, jax.random.split(key, len(rows))))
            return carry, loss(carry[0], data, None)[0]

        start = init(first), optimizer.init(init(first)["params"])
        return jax.lax.scan(epoch, start, jax.random.split(rest, EPOCHS))[1][-1]

    return jax.jit(jax.vmap(jax.vmap(run, (None, None, 0)), (None, 0, None)))


def compare(size):
    digits = load_digits()
    data = np.float32(digits.data[:1792] / 16), np.int32(digits.target[:1792])
    options, peer = {"batch_size": size, "optimizer": optax.adam, "seed": SEEDS}, by_hand(size)

    def ours(**more):
        return gm.train(loss, init, data, RATES, EPOCHS, **options, **more).loss

    def saving():
        with tempfile.TemporaryDirectory() as folder:
            return ours(checkpoint=f"{folder}/runs.gramian")

    sides = {
        "gm.train": measure(ours),
        "gm.train, checkpoint": measure(saving),
        "jit(vmap(scan))": measure(lambda: peer(data, RATES, SEEDS)),
    }
    title = f"A network on 1,792 digits: 6 rates x 3 seeds, {EPOCHS} epochs, batches of {size}"
    report(title, sides, lambda losses: losses.mean(1).min(), "least mean loss")


if __name__ == "__main__":
    for size in 32, 256:
        compare(size)
