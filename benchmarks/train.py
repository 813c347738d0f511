"""``gm.train`` beside a hand-written ``jit(vmap(scan))``: a network with dropout on the digits.

Both sides shuffle the rows in each epoch, and measure the loss on all of them after it.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from harness import measure, report
from sklearn.datasets import load_digits

import gramian as gm

EPOCHS, RATES, SEEDS = 10, np.geomspace(1e-4, 3e-2, 6), np.arange(3)


def init(key):
    first, second = jax.random.split(key)
    weights = jax.random.normal(first, (64, 64)) / 8, jax.random.normal(second, (64, 10)) / 8
    return {"weights": weights, "biases": (jnp.zeros(64), jnp.zeros(10))}


def loss(params, batch, key):
    (first, second), (inner, outer), (images, labels) = params["weights"], params["biases"], batch
    hidden = jax.nn.relu(images @ first + inner)
    if key is not None:
        hidden = hidden * jax.random.bernoulli(key, 0.8, hidden.shape) / 0.8
    return optax.softmax_cross_entropy_with_integer_labels(hidden @ second + outer, labels).mean()


def by_hand(size):
    def run(data, rate, seed):
        optimizer, (first, rest) = optax.adam(rate), jax.random.split(jax.random.key(seed))

        def step(carry, drawn):
            (params, state), (rows, key) = carry, drawn
            gradient = jax.grad(loss)(params, jax.tree.map(lambda a: a[rows], data), key)
            updates, state = optimizer.update(gradient, state)
            return (optax.apply_updates(params, updates), state), None

        def epoch(carry, key):
            rows = jax.random.permutation(key, len(data[1])).reshape(-1, size)
            carry, _ = jax.lax.scan(step, carry, (rows, jax.random.split(key, len(rows))))
            return carry, loss(carry[0], data, None)

        start = init(first), optimizer.init(init(first))
        return jax.lax.scan(epoch, start, jax.random.split(rest, EPOCHS))[1][-1]

    return jax.jit(jax.vmap(jax.vmap(run, (None, None, 0)), (None, 0, None)))


def compare(size):
    digits = load_digits()
    data = np.float32(digits.data[:1792] / 16), np.int32(digits.target[:1792])
    options, peer = {"batch_size": size, "optimizer": optax.adam, "seed": SEEDS}, by_hand(size)
    sides = {
        "gm.train": measure(lambda: gm.train(loss, init, data, RATES, EPOCHS, **options).loss),
        "jit(vmap(scan))": measure(lambda: peer(data, RATES, SEEDS)),
    }
    title = f"A network on 1,792 digits: 6 rates x 3 seeds, {EPOCHS} epochs, batches of {size}"
    report(title, sides, lambda losses: losses.mean(1).min(), "least mean loss")


if __name__ == "__main__":
    for size in 32, 256:
        compare(size)
