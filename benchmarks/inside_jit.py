"""Fits inside a user's ``jit`` and ``vmap``, and their gradients, beside a few lines by hand.

Arguments choose among the models, as in ``inside_jit.py ridge logistic``.
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from harness import measure

import gramian as gm

#: Problems, rows and features.
SHAPES = (10_000, 60, 5), (1_000, 200, 20), (100, 1_000, 50), (20, 2_000, 100), (1, 50_000, 50)


def solve(X, y, lam=0.0):
    x_mean, y_mean = X.mean(0), y.mean()
    A = X - x_mean
    coef = jnp.linalg.solve(A.T @ A + len(y) * lam * jnp.eye(X.shape[1]), (y - y_mean) @ A)
    return coef, y_mean - x_mean @ coef


def newton(X, y):
    """Eight steps, which reach float32's digits on these data."""
    A = jnp.c_[X, jnp.ones(len(y))]

    def step(w, _):
        mean = jax.nn.sigmoid(A @ w)
        return w + jnp.linalg.solve((A.T * mean * (1 - mean)) @ A, (y - mean) @ A), None

    w = jax.lax.scan(step, jnp.zeros(A.shape[1]), length=8)[0]
    return w[:-1], w[-1]


MODELS = {
    "ols": (gm.ols, solve),
    "ridge": (lambda X, y: gm.ridge(X, y, 0.1), lambda X, y: solve(X, y, 0.1)),
    "normal": (lambda X, y: gm.ridge(X, y, 0.1, method="normal"), lambda X, y: solve(X, y, 0.1)),
    "logistic": (lambda X, y: gm.glm(X, y, "binomial"), newton),
}


def problems(name, count, n, p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((count, n, p), np.float32)
    signal = (X @ rng.standard_normal((count, p, 1), np.float32))[..., 0] / p**0.5
    noise = rng.standard_normal((count, n), np.float32)
    return X, np.float32(signal + 4 * noise > 0) if name == "logistic" else signal + 1 + noise


def timed(function, X, y):
    jax.clear_caches()
    start = time.perf_counter()
    call = jax.jit(jax.vmap(function)).lower(X, y).compile()
    compilation = time.perf_counter() - start
    timing = measure(lambda: call(X, y), 0.4)
    return compilation + timing.first, timing.warm, timing.result


def compare(name, shape):
    fit, by_hand = MODELS[name]
    X, y = problems(name, *shape)
    exact, data = fit(np.float64(X[0]), np.float64(y[0])).coef, jax.device_put((X, y))

    def ours(X, y):
        found = fit(X, y)
        return found.coef, found.intercept, found.status

    def gradient(side):
        return jax.grad(lambda X, y: (side(X, y)[0] ** 2).sum(), (0, 1))

    for label, sides in ("fit", (ours, by_hand)), ("gradient", map(gradient, (ours, by_hand))):
        a, b = (timed(side, *data) for side in sides)
        line = f"{name:9}{'{:,} of {:,} x {}'.format(*shape):20}{label:9}"
        line += f"{a[0]:8.2f}{b[0] / a[0]:7.2f}{1e3 * a[1]:10.1f}{b[1] / a[1]:7.2f}"
        if label == "fit":
            errors = (abs(side[2][0][0] - exact).max() / abs(exact).max() for side in (a, b))
            line += "  {:.0e}, {:.0e}".format(*errors)
        print(line, flush=True)


if __name__ == "__main__":
    print("float32. A speed is a multiple of that by hand.")
    print(f"{'':38}first, s  speed  warm, ms  speed  error: ours, by hand")
    for name in sys.argv[1:] or MODELS:
        for shape in SHAPES:
            compare(name, shape)
