"""Sweeps and single runs of descent, beside hand-written JAX and scikit-learn.

Arguments: any of the data kinds of ``harness.regression``; "normal" by default.
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
from harness import Timing, measure, regression, report
from sklearn.linear_model import SGDRegressor

import gramian as gm


@jax.jit
def by_hand(X, y, rates):
    def loss(params):
        return jnp.mean((X @ params[0] + params[1] - y) ** 2)

    def run(rate):
        optimizer, start = optax.sgd(rate), (jnp.zeros(X.shape[1]), jnp.zeros(()))

        def epoch(carry, _):
            value, gradient = jax.value_and_grad(loss)(carry[0])
            updates, state = optimizer.update(gradient, carry[1])
            return (optax.apply_updates(carry[0], updates), state), value

        return jax.lax.scan(epoch, (start, optimizer.init(start)), length=200)[0][0]

    return jax.vmap(run)(rates)


def excess_loss(X, y):
    """The best run's MSE over that of least squares, less one."""
    design = np.c_[X, np.ones(len(y))]
    least = np.linalg.lstsq(design, y)[1][0]
    return lambda fits: ((design @ np.c_[fits].T - y[:, None]) ** 2).sum(0).min() / least - 1


def full_batch(kind):
    X, y = regression(50_000, 50, kind)
    rates = np.geomspace(1e-3, 0.9, 64) * len(y) / np.linalg.norm(np.c_[X, np.ones(len(y))], 2) ** 2

    def peer():
        with jax.enable_x64(True):
            return jax.device_get(by_hand(X, y, rates))

    ours = measure(lambda: gm.sweep(X, y, rates, 200, scale=False, tol=0).params)
    sides = {"gm.sweep": ours, "jit(vmap(scan(grad, optax)))": measure(peer)}
    title = f"Full-batch sweep, {kind}: 50,000 x 50, 64 rates, 200 epochs"
    report(title, sides, excess_loss(X, y), "excess MSE")


def stochastic(kind):
    X, y = regression(200_000, 50, kind)
    unit = 1 / np.mean(X**2)  # keeps the rates stable on columns of any size
    rates, one = unit * np.geomspace(1e-6, 5e-3, 64), unit * 1e-4
    error = excess_loss(X, y)

    def ours(run, rate):
        return run(X, y, rate, 5, batch_size=1, scale=False, tol=0).params

    def peer(rates):
        # scikit-learn halves the squared error, so its rate is twice ours.
        options = {"penalty": None, "learning_rate": "constant", "max_iter": 5, "tol": None}
        fits = [SGDRegressor(eta0=2 * rate, random_state=0, **options).fit(X, y) for rate in rates]
        return np.array([fit.coef_ for fit in fits]), np.array([fit.intercept_ for fit in fits])

    def one_run():
        return tuple(np.asarray(part)[None] for part in ours(gm.descend, one))

    sides = {"gm.descend": measure(one_run), "SGDRegressor": measure(lambda: peer([one]))}
    report(f"One stochastic run, {kind}: 200,000 x 50, 5 epochs", sides, error, "excess MSE")

    start = time.perf_counter()
    fits = peer(rates)  # already warm, and too slow to repeat
    once = time.perf_counter() - start
    sides = {
        "gm.sweep": measure(lambda: ours(gm.sweep, rates), 5),
        "64 SGDRegressor fits": Timing(once, once, fits),
    }
    report(f"Stochastic sweep, {kind}: the same, 64 rates", sides, error, "excess MSE")


if __name__ == "__main__":
    for kind in sys.argv[1:] or ["normal"]:
        full_batch(kind)
        stochastic(kind)
