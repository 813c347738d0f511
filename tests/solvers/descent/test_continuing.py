"""A continued run keeps its settings, or is refused."""

import pickle
from functools import partial

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import problem

import gramian as gm

X, y = problem()
OPTIONS = {
    "batch_size": 8,
    "schedule": ("cosine", 48),
    "warmup": 0.25,
    "average": "tail",
    "optimizer": optax.adamw,
    "optimizer_options": {"b1": 0.8, "nesterov": True, "mask": gm.Params(True, True)},
    "lam": 0.1,
    "l1_ratio": 0.5,
    "penalty_factor": np.array([0.0, 1, 2, 3]),
    "loss": "huber",
    "delta": 0.3,
    "scale": False,
    "seed": 5,
    "tol": 0,
}


@pytest.fixture
def again(tmp_path):
    def through_a_file(result):
        gm.save(result, tmp_path / "run")
        return gm.load(tmp_path / "run")

    return through_a_file


def test_two_parts_equal_one_run_with_no_option_repeated(again):
    whole, first = (gm.descend(X, y, 0.05, epochs, **OPTIONS) for epochs in (6, 4))
    for earlier in first, again(first), pickle.loads(pickle.dumps(first)):
        rest = gm.descend(X, y, epochs=2, init=earlier)
        assert_allclose(rest.history, whole.history[4:], rtol=1e-13)
    same = gm.descend(X, y, epochs=2, init=first, optimizer=optax.adamw)
    assert_allclose(same.coef, whole.coef, rtol=1e-13)
    assert gm.descend(X, y, epochs=2, init=first, seed=6).loss != whole.loss


def test_each_run_of_a_sweep_keeps_its_own(again):
    grid = {"batch_size": [8, None], "schedule": [None, ("linear", 32)], "seed": [1, 2], "tol": 0}
    grid["optimizer_options"] = {"momentum": [0.1, 0.5]}
    whole, first = (gm.sweep(X, y, [0.01, 0.02], epochs, **grid) for epochs in (4, 2))
    first = again(first)
    for rates in None, [0.01, 0.02]:
        assert_allclose(gm.sweep(X, y, rates, 2, init=first).coef, whole.coef, rtol=1e-12)
    for place in (0, 1, 1, 1, 1), (1, 0, 0, 0, 0):
        assert_allclose(gm.descend(X, y, epochs=2, init=first[place]).coef, whole.coef[place])
    with pytest.raises(ValueError, match="the runs of init differ in"):
        gm.sweep(X, y, [0.1, 0.2], 2, init=first)


def test_the_automatic_rate_goes_on_decaying():
    whole, first = (gm.descend(X, y, epochs=n, batch_size=8, tol=0) for n in (4, 2))
    assert_allclose(gm.descend(X, y, epochs=2, init=first).coef, whole.coef, rtol=1e-13)


def test_what_a_result_cannot_keep_is_asked_for(again):
    schedule = optax.linear_schedule(1.0, 0.1, 6)
    options = {"schedule": schedule, "optimizer": partial(optax.sgd, momentum=0.5), "tol": 0}
    whole, first = (gm.descend(X, y, 0.1, epochs, **options) for epochs in (6, 2))
    assert_array_equal(gm.descend(X, y, epochs=4, init=first).coef, whole.coef)
    for earlier in again(first), jax.tree.map(np.copy, first):
        with pytest.raises(ValueError, match=r"could not keep its 'schedule'.*'optimizer'"):
            gm.descend(X, y, epochs=4, init=earlier)
        assert_array_equal(gm.descend(X, y, epochs=4, init=earlier, **options).coef, whole.coef)
    weighted = gm.descend(X, y, 0.1, 2, weights=np.arange(60), tol=0)
    with pytest.raises(ValueError, match="could not keep its 'weights'"):
        gm.descend(X, y, epochs=2, init=weighted)
    assert gm.descend(X, y, epochs=2, init=weighted, weights=None).updates[-1] == 4
