"""A ridge fit inside a user's ``jit``, beside a hand-written solve: compilation and warm runs."""

import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np
from harness import measure, regression

import gramian as gm


def by_hand(X, y, lam):
    x_mean, y_mean = X.mean(0), y.mean()
    A = X - x_mean
    coef = jnp.linalg.solve(A.T @ A + len(y) * lam * jnp.eye(X.shape[1]), (y - y_mean) @ A)
    return coef, y_mean - x_mean @ coef


SIDES = {
    "jnp.linalg.solve": by_hand,
    'method="normal"': lambda X, y, lam: gm.ridge(X, y, lam, method="normal").params,
    "the same, whole result": lambda X, y, lam: gm.ridge(X, y, lam, method="normal"),
    'method="auto"': lambda X, y, lam: gm.ridge(X, y, lam).params,
}


def compilation(function, *args):
    """Tracing and compiling, with nothing kept from the time before."""
    jax.clear_caches()
    start = time.perf_counter()
    executable = jax.jit(function).lower(*args).compile()
    return time.perf_counter() - start, executable


def compare(n, p):
    X, y = regression(n, p)
    exact, args = gm.ridge(X, y, 0.1).coef, jax.device_put((X, y, 0.1))
    print(
        f"\nRidge in jit, float32: {n:,} x {p}\n{'':26}compile, s  ratio   warm, ms  ratio  error"
    )
    base = None
    for name, function in SIDES.items():
        times, (call, *_) = zip(*(compilation(function, *args) for _ in range(3)), strict=True)
        timing, first = measure(lambda call=call: call(*args), 0.5), statistics.median(times)
        base = base or (first, timing.warm)
        error = np.abs(jax.tree.leaves(timing.result)[0] - exact).max()
        times = f"{first:10.2f}{first / base[0]:7.1f}{1e3 * timing.warm:11.3f}"
        print(f"{name:26}{times}{timing.warm / base[1]:7.1f}  {error:.0e}", flush=True)


if __name__ == "__main__":
    for shape in (442, 10), (2_000, 100), (50_000, 50):
        compare(*shape)
