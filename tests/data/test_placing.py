"""Where work runs, as far as a CPU can show it."""

import multiprocessing

import jax
import numpy as np
import pytest
from support import problem
from threadpoolctl import threadpool_info, threadpool_limits

import gramian as gm
from gramian._core import limits
from gramian._data import blocks, host, threads


def test_a_worker_does_not_ask_for_a_backend(monkeypatch):
    monkeypatch.setattr(limits, "COMPILE_CELLS", -1)
    monkeypatch.setattr(multiprocessing, "parent_process", object)
    monkeypatch.setattr(jax, "default_backend", lambda: pytest.fail("it asked"))
    assert gm.moments(*problem()).count == 60


def test_the_default_device_decides_also_in_threads(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert not blocks.stays_on_host()
    asked = threads.read_ahead(lambda _: blocks.stays_on_host(), iter(range(3)))
    with jax.default_device("cpu"), asked as answers:
        assert list(answers) == [True] * 3


def test_kernels_start_a_few_blocks_ahead_of_the_host():
    results = iter(range(10))
    assert next(host.fetched(results)) == 0
    assert list(host.fetched(results)) == list(range(3, 10))


def test_a_limit_that_ends_during_a_fit_stays_ended():
    with threadpool_limits(2, "blas"):
        users = threadpool_limits(1, "blas")
        with threads.one_blas_thread():
            users.restore_original_limits()
        assert {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"} == {2}


def test_a_seed_draws_the_same_under_another_generator():
    posterior = gm.bayes(*problem(), prior_cov=1.0, noise_std=1.0)
    with jax.enable_x64(True), jax.default_prng_impl("rbg"), jax.threefry_partitionable(False):
        draws = gm.sample(jax.device_put(posterior), 3, seed=1).coef
    np.testing.assert_allclose(draws, gm.sample(posterior, 3, seed=1).coef)
