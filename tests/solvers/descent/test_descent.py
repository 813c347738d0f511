import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import D, compilations, problem, ridge_oracle, seeds, some_weights

import gramian as gm
from gramian._solvers.descent.order import permutation


def plain_loop(X, y, optimizer, epochs, size):
    """The textbook loop over unshuffled batches, by the public step."""
    params = gm.Params(np.zeros(X.shape[1]), np.zeros(()))
    with jax.enable_x64(True):
        step, state = jax.jit(gm.step, static_argnums=4), optimizer.init(params)
        for _ in range(epochs):
            for i in range(0, len(y), size):
                params, state = step(params, state, X[i : i + size], y[i : i + size], optimizer)
        return jax.device_get(params)


def assert_model(fit, expected, atol):
    assert_allclose(np.r_[fit.coef, [fit.intercept]], np.r_[expected[0], [expected[1]]], 0, atol)


@given(seed=seeds, weighted=st.booleans(), scale=st.booleans(), intercept=st.booleans())
def test_batch_descent_reaches_the_closed_form(seed, weighted, scale, intercept):
    (X, y), w = problem(seed), some_weights(seed) if weighted else None
    fit = gm.descend(X, y, epochs=50_000, weights=w, scale=scale, fit_intercept=intercept)
    assert fit.status is gm.Status.OK
    assert_model(fit, ridge_oracle(X, y, 0, w, intercept), 1e-5)


@pytest.mark.parametrize("batch_size", [1, 8])
@settings(max_examples=8)
@given(seed=seeds, weighted=st.booleans())
def test_stochastic_descent_reaches_the_closed_form_under_decay(batch_size, seed, weighted):
    (X, y), w = problem(seed), some_weights(seed) if weighted else np.ones(60)
    updates = 2000 * -(-np.count_nonzero(w) // batch_size)
    decay = optax.exponential_decay(1.0, updates, 1e-5)
    fit = gm.descend(X, y, "auto", 2000, batch_size=batch_size, schedule=decay, weights=w, tol=0)
    assert_model(fit, ridge_oracle(X, y, 0, w), 2e-2 if batch_size > 1 else 2e-3)


@given(seed=seeds, scale=st.booleans())
def test_rates_either_side_of_the_limit_converge_and_diverge(seed, scale):
    X, y = problem(seed)
    limit = gm.descend(X, y, epochs=0, tol=0, scale=scale).stability_limit
    result = gm.sweep(X, y, [0.99 * limit, 1.01 * limit], 30_000, scale=scale)
    assert list(result.status) == [gm.Status.OK, gm.Status.DIVERGED]


@settings(max_examples=8)
@given(seed=seeds)
def test_moments_and_rows_give_one_trajectory(seed):
    (X, y), w = problem(seed), some_weights(seed)
    options = {"tol": 0, "record_path": True}
    on_moments = gm.descend(gm.moments(X, y, weights=w), 0.1, 20, **options)
    on_rows = gm.descend(X, y, 0.1, 20, weights=w, loss=gm.mse, **options)
    assert_allclose(on_moments.history, on_rows.history, rtol=1e-11)
    assert_allclose(on_moments.path.coef, on_rows.path.coef, atol=1e-12)
    assert_allclose(on_moments.history[0], np.average(y**2, weights=w))


@pytest.mark.parametrize(
    ("factory", "size"),
    [
        (optax.sgd, 1),
        (functools.partial(optax.sgd, momentum=0.9, nesterov=True), 8),
        (optax.adam, 60),
    ],
)
def test_the_driver_is_the_textbook_loop(factory, size):
    X, y = problem()
    decay = optax.cosine_decay_schedule(1.0, 100, 0.1)
    options = {"scale": False, "shuffle": False, "tol": 0}
    fit = gm.descend(X, y, 0.004, 3, batch_size=size, optimizer=factory, schedule=decay, **options)
    expected = plain_loop(X, y, factory(lambda t: 0.004 * decay(t.astype(int))), 3, size)
    assert_model(fit, expected, 1e-12)


def test_padding_does_not_leak_into_the_last_batch():
    fit = gm.descend(*D, 0.05, 4, batch_size=3, scale=False, shuffle=False, tol=0)
    assert_model(fit, plain_loop(D[0][:, None], D[1], optax.sgd(0.05), 4, 3), 1e-14)


def test_overflow_at_a_large_rate():
    x, options = np.array([-2.0, 2]), {"fit_intercept": False, "scale": False, "tol": 0}
    assert_allclose(gm.descend(x, 2 * x, 0.05, 10, **options).coef, 1.9879068, atol=5e-8)
    assert gm.descend(x, 2 * x, 0.125, 10, **options).coef == 2
    for rate in (0.35, 1e300):
        with pytest.warns(gm.FitWarning, match="diverged.*stable below 0.25"):
            fit = gm.descend(x, 2 * x, rate, 10, **options)
        assert fit.status is gm.Status.DIVERGED
        assert np.isfinite(fit.history).all()


def test_ridge_by_descent():
    assert_model(gm.descend(*D, lam=1.25), ([0.7], 1.95), 1e-7)


@pytest.mark.parametrize("momentum", [None, 0.5])
@settings(max_examples=8)
@given(seed=seeds, l1_ratio=st.sampled_from([0.5, 1.0]), standardize=st.booleans())
def test_proximal_descent_reaches_the_elastic_net(momentum, seed, l1_ratio, standardize):
    X, y = problem(seed)
    options = {"standardize": standardize, "penalty_factor": [0, 1, 1, 9]}
    exact = gm.elastic_net(X, y, 0.4, l1_ratio, tol=1e-14, **options)
    fit = gm.descend(
        X, y, lam=0.4, l1_ratio=l1_ratio, optimizer_options={"momentum": momentum}, **options
    )
    assert_model(fit, exact.params, 1e-5)
    assert_array_equal(fit.coef == 0, exact.coef == 0)


def test_new_rates_schedules_and_row_counts_do_not_compile():
    def run(n, rate, updates):
        schedule = optax.cosine_decay_schedule(1.0, updates)
        return gm.descend(*problem(n=n), rate, n // 10, batch_size=1, schedule=schedule, tol=0)

    run(60, 0.01, 100)
    with compilations() as compiled:
        assert run(90, 0.02, 300).loss != run(70, 0.03, 200).loss
    assert compiled == []


def test_three_rates_compile_once():
    gm.descend(*D, 0.1, 10, tol=0)
    with jax.no_tracing(True):
        assert gm.descend(*D, 0.2, 10, tol=0).loss > gm.descend(*D, 0.3, 10, tol=0).loss


@pytest.mark.parametrize("n", [1, 2, 7, 60, 1000])
def test_an_epoch_visits_each_row_once_in_a_fresh_order(n):
    orders = [permutation(n, np.uint32(3), epoch).copy() for epoch in range(700)]
    assert (np.sort(orders) == np.arange(n)).all()
    assert n < 60 or len({order.tobytes() for order in orders}) == 700
    if n == 7:
        assert_allclose(np.bincount([order[0] for order in orders]), 100, atol=35)


@pytest.mark.parametrize("n", [60, 5000])
def test_host_jax_and_streams_take_the_same_steps(n):
    (X, y), w = problem(n=n), some_weights(n=n)
    options = {"batch_size": 8, "schedule": lambda t: 1 / (1 + t / 50), "tol": 0, "seed": 5}
    fit = gm.descend(X, y, 0.02, 2, weights=w, **options)
    batches = [(X[i : i + 37], y[i : i + 37], w[i : i + 37]) for i in range(0, n, 37)]
    assert_model(gm.descend(batches, 0.02, 2, **options), fit.params, 1e-11)
    assert_model(
        gm.descend(X[w > 0], y[w > 0], 0.02, 2, weights=w[w > 0], **options), fit.params, 1e-11
    )
    assert_model(gm.descend(jnp.asarray(X), y, 0.02, 2, weights=w, **options), fit.params, 2e-4)
    assert gm.descend(X, y, 0.02, 2, weights=w, **options | {"seed": 6}).loss != fit.loss


def test_a_small_shuffle_buffer_still_visits_each_row_once():
    y = np.arange(20_000.0)
    batches = [(np.zeros((1000, 4)), part) for part in np.split(y, 20)]
    # At the rate 1 / (2(t + 1)) the intercept is the running mean of the rows seen.
    options = {"batch_size": 8, "shuffle_buffer": 5000, "tol": 0}
    fit = gm.descend(batches, 0.5, 1, schedule=lambda t: 1 / (1 + t), **options)
    assert_allclose(fit.intercept, y.mean(), rtol=1e-12)
    last_batch = gm.descend(batches, 0.5, 1, **options).intercept
    assert last_batch < y[-8:].mean() - 100


def test_a_spent_iterator_is_an_error():
    with pytest.raises(ValueError, match="iterator is spent"):
        gm.descend(iter([problem()]), batch_size=8)


@pytest.mark.parametrize("batch_size", [None, 8])
def test_a_continued_run_equals_an_uninterrupted_one(batch_size):
    X, y = problem()
    options = {"batch_size": batch_size, "optimizer": optax.adam, "tol": 0}
    options["schedule"] = optax.cosine_decay_schedule(1.0, 100, 0.1)
    first = gm.descend(X, y, 0.05, 4, **options)
    rest, whole = (
        gm.descend(X, y, 0.05, 6, init=first, **options),
        gm.descend(X, y, 0.05, 10, **options),
    )
    assert_allclose(np.r_[first.history, rest.history[1:]], whole.history, rtol=1e-14)
    assert_model(rest, whole.params, 1e-14)
    moved = gm.descend(2 * X + 5, y, 0.05, 0, init=first, **options)
    assert_model(moved, first.params, 1e-12)
    with pytest.raises(ValueError, match="another optimizer"):
        gm.descend(X, y, init=first, optimizer=optax.sgd)


def test_a_starting_point_is_used():
    X, y = problem()
    fit = gm.descend(X, y, init=gm.Params(*ridge_oracle(X, y)))
    assert (fit.epochs_run, fit.status) == (0, gm.Status.OK)


@pytest.mark.parametrize("batch_size", [1, 8, 59])
@pytest.mark.parametrize("options", [None, {"momentum": 0.95}])
def test_the_automatic_rate_is_safe(batch_size, options):
    X, y = problem()
    X[7] *= 30
    fit = gm.descend(X, y, batch_size=batch_size, optimizer_options=options, tol=0, epochs=300)
    assert fit.history.max() <= 2 * fit.history[0]
    assert fit.loss < 0.5 * fit.history[0]


def test_the_history_does_not_cancel_at_a_perfect_fit():
    X, y = problem(noise=1e-9)
    fit = gm.descend(X, y, epochs=300, tol=0)
    assert_allclose(fit.loss, gm.mse(fit, X, y), rtol=1e-4)


def test_wide_data_need_no_moments():
    X, y = problem(n=20, p=1100)
    fit = gm.descend(X, y, lam=0.5, scale=False, fit_intercept=False)
    assert_allclose(fit.stability_limit, 20 / np.linalg.norm(X, 2) ** 2, rtol=1e-9)
    assert_model(fit, ridge_oracle(X, y, 0.5, fit_intercept=False), 1e-5)


def test_several_responses_are_separate_fits():
    X, y = problem(k=2)
    both = gm.descend(X, y, 0.02, 5, batch_size=1, tol=0)
    one = gm.descend(X, y[:, 1], 0.02, 5, batch_size=1, tol=0)
    assert_model(one, (both.coef[:, 1], both.intercept[1]), 1e-12)


def test_early_stopping_returns_the_best_held_out_point():
    X, y = problem(noise=20)
    fit = gm.descend(X[:8], y[:8], 0.01, validation=(X[8:], y[8:]), patience=5)
    assert fit.stopped_early
    assert fit.status is gm.Status.OK
    assert fit.validation_history.argmin() == fit.epochs_run - 5
    assert_allclose([fit.validation_loss, fit.validation_history.min()], gm.mse(fit, X[8:], y[8:]))


def test_running_out_of_epochs_warns():
    with pytest.warns(gm.FitWarning, match="did not converge in 2 epochs") as caught:
        assert gm.descend(*problem(), epochs=2).status is gm.Status.NOT_CONVERGED
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"learning_rate": -1}, ValueError, "learning_rate must be non-negative"),
        ({"learning_rate": [0.1, 0.2]}, ValueError, "learning_rate must be a number"),
        ({"learning_rate": "fast"}, ValueError, '"auto" or numbers'),
        ({"batch_size": 0}, ValueError, "batch_size must be at least 1"),
        ({"epochs": 1.5}, TypeError, "epochs must be a plain integer"),
        ({"epochs": 10**9}, ValueError, "the limit is 100,000,000"),
        ({"lam": -1}, ValueError, "lam must be non-negative"),
        ({"optimizer": optax.adam(0.1)}, TypeError, "factory"),
        ({"schedule": lambda t: 1.0 if t < 5 else 0.1}, TypeError, "jax.numpy"),
        ({"schedule": lambda t: 1 - t / 4}, ValueError, "update 5 must be non-negative"),
        ({"loss": gm.mse}, ValueError, "give a learning_rate"),
        ({"patience": 3}, ValueError, "needs validation"),
        ({"validation": (np.ones((3, 2)), np.ones(3))}, ValueError, "in validation: X has 2"),
        ({"init": gm.Params(np.ones(3), 0.0)}, ValueError, r"init.coef must have shape \(4,\)"),
        ({"validation": (1, 2, 3, 4)}, TypeError, "not 4 items"),
        ({"optimizer_options": {"learning_rate": 0.1}}, TypeError, "as an argument"),
        ({"optimizer_options": {"nesterov": [True, False]}}, TypeError, "one sweep for each"),
        ({"seed": 0.5}, TypeError, "seed must be an integer"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        gm.descend(*problem(), **options)


@pytest.mark.filterwarnings("error")
def test_iterators_serve_for_training_and_validation():
    X, y = problem()
    fit = gm.descend(iter([(X, y)]), validation=iter([(X, y)]))
    assert_allclose(fit.validation_loss, fit.loss)


@pytest.mark.slow
def test_batches_of_many_features_take_their_limit_and_history_from_moments():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 1100)), rng.normal(size=1500)
    fit = gm.descend(X, y, epochs=2, batch_size=100, tol=0)
    assert_allclose(fit.stability_limit, 1 / np.linalg.eigvalsh(np.corrcoef(X.T))[-1], rtol=1e-2)
    assert_allclose(fit.loss, gm.mse(fit, X, y))


def test_starting_points_are_matched_by_name():
    X, y = problem()
    frame = pd.DataFrame(X, columns=list("abcd"))
    exact = gm.ols(frame[list("dcba")], y)
    named = dict(zip(exact.names, exact.coef, strict=True))
    for init in exact, gm.Params(pd.Series(named), exact.intercept), named:
        fit = gm.descend(frame, y, epochs=0, tol=0, init=init)
        assert dict(zip(fit.names, fit.coef, strict=True)) == pytest.approx(named)
    with pytest.raises(ValueError, match="the label 'e', which is not a feature"):
        gm.descend(frame, y, init=named | {"e": 1.0})
