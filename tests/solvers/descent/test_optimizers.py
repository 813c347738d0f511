"""Optimisers that keep their rate, their iterate or their options in unusual places."""

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from support import D, compilations, problem

import gramian as gm

INJECTED = optax.inject_hyperparams(optax.adam)


def by_hand(optimizer, steps):
    X, y = problem()
    with jax.enable_x64(True):
        params = gm.Params(np.zeros(4), np.zeros(()))
        step, state = jax.jit(gm.step, static_argnums=4), optimizer.init(params)
        for _ in range(steps):
            params, state = step(params, state, X, y, optimizer)
        return jax.device_get((params, state))


def test_a_rate_in_the_state_follows_the_schedule():
    assert gm.descend(*D, 0.1, 5, optimizer=optax.rprop, schedule=[0], tol=0).coef == 0

    def twice(optimizer):
        options = {"optimizer": optimizer, "schedule": [1, 0.5, 0.2], "tol": 0}
        return gm.descend(*D, 0.3, 3, init=gm.descend(*D, 0.1, 3, **options), **options).coef

    assert_allclose(twice(INJECTED), twice(optax.adam), rtol=1e-6)


def test_an_injected_rate_is_left_alone():
    options = {"optimizer": lambda rate: optax.inject_hyperparams(optax.sgd)(rate / 10)}
    assert_allclose(gm.descend(*D, 0.1, 1, scale=False, tol=0, **options).coef, 0.125)


def test_weight_decay_spares_the_intercept():
    x, y = D[0], D[1] + 100
    options = {"optimizer": optax.adamw, "schedule": "cosine", "tol": 0}
    fit = gm.descend(x, y, 1, 2000, optimizer_options={"weight_decay": 0.1}, **options)
    assert abs((y - gm.predict(fit, x)).mean()) < 1e-9
    everything = {"weight_decay": 0.1, "mask": gm.Params(True, True)}
    fit = gm.descend(x, y, 1, 2000, optimizer_options=everything, **options)
    assert (y - gm.predict(fit, x)).mean() == pytest.approx(93, abs=0.5)


SPARED = {"mask": gm.Params(True, False)}


@pytest.mark.parametrize(
    "decaying",
    [
        lambda rate, **mask: optax.lamb(rate, weight_decay=0.5, **mask),
        lambda rate, mask=True: optax.lars(rate, 0.5, mask, trust_ratio_mask=False),
        lambda rate, **mask: optax.chain(
            optax.add_decayed_weights(0.5, **mask), optax.contrib.scale_by_madgrad(rate)
        ),
        lambda rate, **mask: optax.apply_if_finite(optax.adamw(rate, weight_decay=0.5, **mask), 3),
    ],
)
def test_a_chain_decays_as_if_it_had_the_mask(decaying):
    fit = gm.descend(*problem(), 0.02, 5, optimizer=decaying, scale=False, tol=0)
    assert_allclose(np.hstack(fit.params), np.hstack(by_hand(decaying(0.02, **SPARED), 5)[0]))


def test_an_integer_option_is_an_axis(tmp_path):
    def run(sizes, epochs, function=gm.sweep):
        options = {"memory_size": sizes, "linesearch": None}
        return function(
            *problem(), 0.5, epochs, optimizer=optax.lbfgs, optimizer_options=options, tol=0
        )

    runs = run([2, 5], 6)
    assert runs.axes["memory_size"].tolist() == [2, 5]
    gm.save(run([2, 5], 4), tmp_path / "runs")
    first = gm.load(tmp_path / "runs")
    assert_allclose(gm.sweep(*problem(), epochs=2, init=first).coef, runs.coef, rtol=1e-9)
    assert_allclose(gm.descend(*problem(), epochs=2, init=first[1]).coef, runs.coef[1], rtol=1e-9)
    assert_allclose(run(2, 6, gm.descend).coef, runs.coef[0], rtol=1e-9)
    assert runs[0].opt_state["0.diff_params_memory.coef"].shape == (2, 4)


def test_optimisers_that_cannot_serve_are_refused():
    with pytest.raises(ValueError, match="does not use the rate"):
        gm.descend(*D, 0.1, optimizer=lambda rate: optax.adam(0.1))
    with pytest.raises(TypeError, match="lookahead needs parameters of its own type"):
        gm.descend(*D, 0.1, optimizer=lambda rate: optax.lookahead(optax.sgd(rate), 5, 0.5))


def test_a_schedule_free_optimiser_is_scored_at_its_average():
    options = {"optimizer": optax.contrib.schedule_free_sgd, "scale": False, "tol": 0}
    fit = gm.descend(
        *problem(), 0.02, 3, init=gm.descend(*problem(), 0.02, 4, **options), **options
    )
    params, state = by_hand(optax.contrib.schedule_free_sgd(0.02), 7)
    with jax.enable_x64(True):
        expected = jax.device_get(optax.contrib.schedule_free_eval_params(state, params))
    assert_allclose(fit.coef, expected.coef, rtol=1e-6)
    assert_allclose(fit.loss, gm.mse(expected, *problem()), rtol=1e-6)


def test_the_automatic_rate_is_usable_or_refused():
    fit = gm.descend(*D, optimizer=optax.contrib.prodigy, tol=0, epochs=1000)
    assert fit.learning_rate == 1
    assert_allclose(fit.coef, 1.4, rtol=1e-3)
    with pytest.raises(ValueError, match="no automatic rate suits"):
        gm.descend(*D, optimizer=lambda rate: optax.scale(rate))


@pytest.mark.parametrize(
    ("factory", "options"),
    [
        (optax.adamw, {"weight_decay": 0.5, "mask": gm.Params(True, False)}),
        (optax.adamw, {"weight_decay": 0.5, "mask": lambda p: gm.Params(p.coef.ndim == 1, False)}),
        (optax.lamb, {"weight_decay": 0.5, "mask": True}),
        (optax.lars, {"weight_decay": 0.5, "weight_decay_mask": gm.Params(True, False)}),
        (optax.noisy_sgd, {"key": jax.random.key(1)}),
        (optax.contrib.dadapt_adamw, {"betas": (0.8, 0.9)}),
    ],
)
def test_masks_keys_and_tuples_reach_the_optimiser(factory, options):
    given = {"optimizer": factory, "optimizer_options": options, "scale": False, "tol": 0}
    fit = gm.descend(*problem(), 0.02, 5, **given)
    assert_allclose(fit.coef, by_hand(factory(0.02, **options), 5)[0].coef, rtol=1e-6)


def test_equal_masks_share_a_kernel():
    def run():
        options = {"mask": gm.Params(np.True_, np.array(False))}
        gm.descend(*D, 0.1, 2, optimizer=optax.adamw, optimizer_options=options, tol=0)

    run()
    with compilations() as compiled:
        run()
    assert compiled == []
