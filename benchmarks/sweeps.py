"""Sweeps in batches over a grid of shapes, beside ``jit(vmap(scan))`` by hand.

Arguments narrow the grid or leave it, as in ``features=500 batch=1,32 optimizer=adam rows=9000``.
With ``scaling`` it takes each side of one sweep ten times as large instead.
"""

import functools
import itertools
import statistics
import sys
import tracemalloc
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from harness import measure, regression

import gramian as gm
from gramian._solvers.descent.order import permutation

OPTIMIZERS = {
    "sgd": optax.sgd,
    "momentum": functools.partial(optax.sgd, momentum=0.9),
    "adam": optax.adam,
}
GRID = {
    "features": [20, 100, 500],
    "batch": [1, 32, 256],
    "runs": [8, 64],
    "loss": ["squared", "binomial"],
    "optimizer": ["sgd", "adam"],
    "rows": [0],
    "epochs": [5],
}


class Cell(NamedTuple):
    features: int
    batch: int
    runs: int
    loss: str
    optimizer: str
    rows: int
    epochs: int


def by_hand(cell):
    """The loss of each run after each epoch. The orders of the rows are given, and cost nothing."""

    def loss(params, X, y):
        eta = X @ params[0] + params[1]
        each = (eta - y) ** 2 if cell.loss == "squared" else 2 * (jax.nn.softplus(eta) - y * eta)
        return each.mean()

    def run(rate, X, y, orders):
        optimizer = OPTIMIZERS[cell.optimizer](rate)

        def step(carry, rows):
            updates, state = optimizer.update(jax.grad(loss)(carry[0], X[rows], y[rows]), carry[1])
            return (optax.apply_updates(carry[0], updates), state), None

        def epoch(carry, order):
            carry = jax.lax.scan(step, carry, order.reshape(-1, cell.batch))[0]
            return carry, loss(carry[0], X, y)

        start = jnp.zeros(cell.features), jnp.zeros(())
        return jax.lax.scan(epoch, (start, optimizer.init(start)), orders)[1]

    return jax.jit(jax.vmap(run, (0, None, None, None)))


def compare(cell):
    """Our speed over the peer's, warm and on the first call."""
    X, y = regression(cell.rows, cell.features)
    X = (X - X.mean(0)) / X.std(0)  # so that both sides take the same steps
    y = y if cell.loss == "squared" else (y / y.std() > X[::-1, 0]).astype(float)
    rates = np.geomspace(1e-3, 0.1, cell.runs) * min(cell.batch / cell.features, 1)
    rates /= 1 if cell.optimizer == "sgd" else 10
    orders = np.array([permutation(cell.rows, np.uint32(0), e) for e in range(cell.epochs)])
    options = {"batch_size": cell.batch, "loss": cell.loss, "optimizer": OPTIMIZERS[cell.optimizer]}
    zero, loop = gm.Params(np.zeros(cell.features), 0.0), by_hand(cell)

    def peer():
        with jax.enable_x64(True):
            return np.asarray(loop(rates, X, y, orders))

    jax.clear_caches()
    ours = measure(lambda: gm.sweep(X, y, rates, cell.epochs, init=zero, tol=0, **options), 0.3)
    jax.clear_caches()
    theirs = measure(peer, 0.3)
    gap = np.abs(ours.result.history[:, 1:] / theirs.result - 1).max()
    flops = 4 * cell.rows * cell.features * cell.runs * cell.epochs
    ratios = theirs.warm / ours.warm, theirs.first / ours.first
    print(
        *(f"{value:>9}" for value in cell),
        *(f"{time:7.3f}" for time in (ours.warm, theirs.warm, ours.first, theirs.first)),
        f"{ratios[0]:6.2f} {ratios[1]:6.2f} {flops / ours.warm / 1e9:8.1f} {gap:8.0e}",
        flush=True,
    )
    return ratios


def cells(arguments):
    chosen = dict(GRID)
    for name, _, values in (argument.partition("=") for argument in arguments):
        chosen[name] = [int(value) if value.isdigit() else value for value in values.split(",")]
    for cell in itertools.starmap(Cell, itertools.product(*chosen.values())):
        rows = cell.rows or (16_384 if cell.features > 100 * cell.batch else 32_768)
        yield cell._replace(rows=rows // cell.batch * cell.batch)


def grid(arguments):
    square = np.ones((2000, 2000))
    rate = 2 * len(square) ** 3 / measure(lambda: square @ square, 0.7).warm / 1e9
    print(f"A large matrix product runs at {rate:.0f} GFLOP/s.")
    jax.jit(jnp.sin)(1.0)  # neither side pays for starting XLA
    times = "   warm    peer   first    peer   warm  first  GFLOP/s      gap"
    print(*(f"{name:>9}" for name in GRID), times)
    found = [compare(cell) for cell in cells(arguments)]
    for name, ratios in zip(("warm", "first"), zip(*found, strict=True), strict=True):
        middle, mean = statistics.median(ratios), statistics.geometric_mean(ratios)
        print(f"{name}: median {middle:.2f}, geometric mean {mean:.2f}, worst {min(ratios):.2f}")


def scaling():
    """Seconds, and the peak of what NumPy allocates."""
    base = {"rows": 32_768, "features": 100, "runs": 32, "epochs": 5}
    for larger in None, *base:
        n, p, runs, epochs = (size * (10 if name == larger else 1) for name, size in base.items())
        X, y = regression(n, p)
        given = X, y > 1, np.geomspace(1e-4, 1e-2, runs), epochs
        sweep = functools.partial(gm.sweep, *given, batch_size=32, loss="binomial", tol=0)
        warm = measure(sweep, 1).warm
        tracemalloc.start()
        sweep()
        print(
            f"{larger or 'base':10}{warm:8.3f} s{tracemalloc.get_traced_memory()[1] / 1e6:6.0f} MB"
        )
        tracemalloc.stop()


if __name__ == "__main__":
    warnings.simplefilter("ignore", gm.FitWarning)  # of a best rate at the end of its grid
    scaling() if sys.argv[1:] == ["scaling"] else grid(sys.argv[1:])
