"""A user's functions are traced on each call, and compiled again only if they changed."""

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from support import D, compilations

import gramian as gm


def by_loss(read):
    def loss(params, X, y):
        return (params - read()) ** 2

    return gm.descend(*D, 0.5, 1, loss=loss, init=np.zeros(()), tol=0).params


def by_batch_loss(read):
    def loss(params, batch, key):
        return (params - (0 if key is None else read())) ** 2 + 9

    return gm.train(loss, np.zeros(()), D, 0.5, 1).params


def by_metric(read):
    return gm.descend(*D, 0.1, 1, metrics={"m": lambda p, X, y: read()}, tol=0).metrics["m"]


def by_optimizer(read):
    options = {"optimizer": lambda rate: optax.sgd(rate * read()), "scale": False, "tol": 0}
    return gm.descend(*D, 0.1, 1, **options).coef[0] / 1.25


@pytest.mark.parametrize("run", [by_loss, by_batch_loss, by_metric, by_optimizer])
def test_a_function_is_known_by_what_it_does(run):
    held = np.array([2.0, 0.0])

    def read():
        return jnp.sum(held)

    assert_allclose(run(read), 2)
    with compilations() as compiled:
        assert_allclose(run(read), 2)
    assert compiled == []
    held[1] = 1
    assert_allclose(run(read), 3)


def test_the_same_loss_sees_a_change_in_what_it_reads():
    def loss(params, X, y):
        return (params - target) ** 2

    for target in 2.0, 2.0 + 1e-12:
        assert gm.descend(*D, 0.5, 1, loss=loss, init=np.zeros(()), tol=0).params == target


def test_metrics_see_the_link_and_the_weights():
    x, y, w = D[0], np.array([0.0, 1, 0, 1]), np.array([0.1, 0.2, 0.3, 0.4])
    metrics = {"top": lambda params, X, y: gm.predict(params, X).max(), "brier": gm.mse}
    runs = gm.sweep(x, y, [0.1, 0.5], 5, loss="binomial", weights=w, metrics=metrics, tol=0)
    assert_allclose(runs.metrics["top"], gm.predict(runs, x).max(1))
    assert_allclose(runs.metrics["brier"], (gm.predict(runs, x) - y) ** 2 @ w)
