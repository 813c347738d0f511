"""The first call of each main function, which compiles, beside the second.

Each runs in a fresh process, after the imports and with no compilation cache.
"""

import multiprocessing
import statistics

import jax
import jax.numpy as jnp
import numpy as np
from harness import measure, regression

import gramian as gm

PROCESSES = 3
RATES = np.geomspace(1e-4, 1e-2, 16)
CALLS = {
    "ols": lambda X, y: gm.ols(X, y),
    "ols, then infer": lambda X, y: gm.infer(gm.ols(X, y), X, y),
    "ols, JAX arrays": lambda X, y: gm.ols(jnp.asarray(X), jnp.asarray(y)),
    "polyfit": lambda X, y: gm.polyfit(X[:, 0], y, 5),
    "descend": lambda X, y: gm.descend(X, y),
    "sweep, mini-batch": lambda X, y: gm.sweep(X, y, RATES, 10, batch_size=32, tol=0),
    "ridge": lambda X, y: gm.ridge(X, y, 0.1),
    "lasso": lambda X, y: gm.lasso(X, y, 0.1),
    "path": lambda X, y: gm.path(X, y),
    "bayes": lambda X, y: gm.bayes(X, y),
    "cross_validate": lambda X, y: gm.cross_validate(X, y),
    "learning_curve": lambda X, y: gm.learning_curve(X, y),
    "bias_variance": lambda X, y: gm.bias_variance(X[:, 0], y, degrees=[1, 2, 3]),
}


def times(name):
    jax.config.update("jax_enable_compilation_cache", False)
    X, y = regression(1_000, 10)
    X[:, 5:] = np.random.default_rng(1).standard_normal((len(y), 5))  # so that a penalty helps
    timing = measure(lambda: CALLS[name](X, y), 0.2)
    return timing.first, timing.warm


if __name__ == "__main__":
    print(f"\n{f'1,000 x 10, median of {PROCESSES} processes':34}{'first, s':>10}{'warm, s':>10}")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in CALLS:
            first, warm = map(
                statistics.median, zip(*pool.imap(times, [name] * PROCESSES), strict=True)
            )
            print(f"{name:34}{first:10.2f}{warm:10.4f}", flush=True)
