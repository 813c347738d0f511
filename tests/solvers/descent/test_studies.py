"""What a study of optimisers needs of a sweep: axes, schedules, seeds, slices and budgets."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import problem

import gramian as gm

OPTIMIZERS = {"sgd": optax.sgd, "adam": optax.adam}
RATES = {"sgd": [0.01, 0.05, 40.0], "adam": [0.02, 0.2, 0.5]}
STUDY = {
    "optimizer": OPTIMIZERS,
    "optimizer_options": {"sgd": {"momentum": 0.5}},
    "batch_size": [8, None],
    "schedule": ["constant", "linear"],
    "seed": [3, 4],
    "tol": 0,
}


@pytest.fixture(scope="module")
def study():
    return gm.sweep(*problem(), RATES, 6, **STUDY)


def single(result, index, epochs=6, **options):
    at = {name: values[index] for name, values in result.settings.items()}
    momentum, name = at.pop("momentum"), at["optimizer"]
    at |= {"optimizer": OPTIMIZERS[name], "schedule": str(at["schedule"])}
    options["optimizer_options"] = {"momentum": momentum} if name == "sgd" else None
    return gm.descend(*problem(), epochs=epochs, tol=0, **at, **options)


@pytest.mark.filterwarnings("ignore:descent diverged")
def test_each_run_of_a_study_equals_the_single_run(study):
    assert list(study.axes) == ["optimizer", "batch_size", "learning_rate", "schedule", "seed"]
    assert (study.axes["optimizer"], list(study.axes["batch_size"])) == (("sgd", "adam"), [8, 60])
    assert_array_equal(study.axes["learning_rate"], list(RATES.values()))
    for index in np.ndindex(study.shape):
        alone = single(study, index)
        assert_allclose(study.history[index], alone.history, rtol=1e-10)
        assert study[index].opt_state.keys() == alone.opt_state.keys()
    assert study[1, 0, 0, 0, 0].opt_state["0.mu.coef"].shape == (4,)
    row = study.to_frame().set_index("loss").loc[study.loss[1, 0, 2, 1, 1]]
    assert list(row[:5]) == ["adam", 8, 0.5, "linear", 4]


def test_named_schedules_stretch_over_each_run():
    total, ramp = 40, 4
    t = np.arange(total)
    u = np.maximum(t - ramp, 0) / (total - ramp)
    with jax.enable_x64(True):
        cosine = np.asarray(optax.warmup_cosine_decay_schedule(0.0, 1.0, ramp, total)(t))
    shapes = {"constant": 1, "linear": 1 - u, "exponential": 0.01**u}
    shapes |= {"inverse-time": 1 / (1 + 99 * u), "warmup-stable-decay": np.minimum(1, 5 - 5 * u)}
    arrays = {name: np.minimum(t / ramp, 1) * shape for name, shape in shapes.items()}
    arrays["cosine"] = cosine
    options = {"batch_size": 8, "tol": 0}
    expected = gm.sweep(*problem(), 0.05, 5, schedule=arrays, **options)
    for warmup in 0.1, 4:
        named = gm.sweep(*problem(), 0.05, 5, schedule=list(arrays), warmup=warmup, **options)
        assert named.axes == expected.axes
        assert_allclose(named.history, expected.history, rtol=1e-7)


def test_seeds_are_replicates(study):
    summary, sound = study.over_seeds(), (study.status < gm.Status.DIVERGED).all(-1)
    assert_allclose(summary.mean[sound], study.loss.mean(-1)[sound])
    assert_allclose(summary.stderr[sound], study.loss.std(-1, ddof=1)[sound] / 2**0.5, atol=1e-15)
    assert_allclose(summary.history, study.history.mean(-2))
    assert summary.mean[summary.best] == summary.mean.min()
    assert list(summary.axes) == list(study.axes)[:-1]
    table = summary.to_frame()
    assert (len(table), table["diverged"].sum()) == (24, (study.status == 4).sum())

    # The luckiest seed of a setting that diverges on another does not carry it.
    status = study.status.copy()
    status[(*summary.best, 0)] = gm.Status.DIVERGED
    assert study._replace(status=status).over_seeds().best != summary.best


@pytest.mark.parametrize(
    ("index", "axes"),
    [
        (np.s_[1], "batch_size learning_rate schedule seed"),
        (np.s_[..., ::-1, 0], "optimizer batch_size learning_rate schedule"),
        (np.s_[:, 0, [2, 0]], "optimizer learning_rate schedule seed"),
        (np.s_[0, :, [True, False, True]], "learning_rate batch_size schedule seed"),
        (np.s_[[0, 1, 1], [1, 0, 0], [2, 2, 0]], "run schedule seed"),
        (np.ix_([1, 0], [0], [0, 1, 2]), "optimizer batch_size learning_rate schedule seed"),
        (np.arange(48).reshape(2, 2, 3, 2, 2) % 7 == 0, "run"),
    ],
)
def test_results_index_as_arrays_do(study, index, axes):
    part = study[index]
    assert (list(part.axes), part.shape) == (axes.split(), study.loss[index].shape)
    assert_array_equal(part.history[..., 1], study.history[..., 1][index])
    assert_array_equal(part.to_frame()["optimizer"], study.settings["optimizer"][index].ravel())
    assert part[part.best].loss == part.loss[part.status < gm.Status.DIVERGED].min()


def test_bad_indices_are_refused(study):
    for index in 2, [0, 5], (0,) * 6, 0.5, None:
        with pytest.raises(IndexError):
            study[index]


def test_successive_halving_continues_the_best_settings(tmp_path):
    options = STUDY | {"schedule": None}
    first, whole = (gm.sweep(*problem(), RATES, epochs, **options) for epochs in (2, 6))
    gm.save(first, tmp_path / "study")
    for few in first.over_seeds().top(5), first.top(3):
        rest = gm.sweep(*problem(), epochs=4, init=gm.load(tmp_path / "study")[few], **options)
        assert_allclose(rest.history, whole[few].history[..., 2:], rtol=1e-10)
        assert_array_equal(rest.updates, whole[few].updates[..., 2:])
    assert_array_equal(gm.sweep(*problem(), epochs=4, init=first[few]).history, rest.history)
    with pytest.raises(ValueError, match="repeat that option"):
        gm.sweep(*problem(), epochs=4, init=first[few], optimizer=optax.sgd)


def test_with_seeds_the_best_is_a_run_of_the_best_setting():
    runs = gm.sweep(*problem(), [0.01, 0.02, 0.03], 1, batch_size=8, seed=[0, 1], tol=0)
    status = np.array([[0, 0], [0, 0], [0, gm.Status.DIVERGED]])
    runs = runs._replace(loss=np.array([[1.0, 9], [4, 3], [2, 2]]), status=status)
    assert (runs.best, runs.over_seeds().best) == ((1, 1), 1)
    assert runs.loss[runs.top(9)].tolist() == [3, 4, 1, 9, 2]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("run", [partial(gm.sweep, tol=0), gm.forecast])
def test_a_best_rate_at_an_end_of_its_grid_is_warned_of(run):
    for rates, end in ([0.003, 0.001, 0.002], "highest"), ([0.6, 0.7, 0.9], "lowest"):
        with pytest.warns(gm.FitWarning, match=f"the best rate, {rates[0]}, is the {end}") as got:
            run([0, 1, 2, 3], [1, 3, 2, 6], rates, 3)
        assert len(got) == 1
    assert run([0, 1, 2, 3], [1, 3, 2, 6], [0.1, 0.4, 0.9], 3).best == 1


def test_paired_settings_are_the_diagonal_of_their_grid(study):
    rates, names = [0.05, 0.2, 0.01], ["linear", "constant", "linear"]
    lists = {"optimizer": [optax.sgd, optax.adam, optax.sgd], "batch_size": [8, 8, None]}
    result = gm.sweep(*problem(), rates, 6, paired=True, **STUDY | lists | {"schedule": names})
    assert list(result.axes) == ["run", "seed"]
    assert_allclose(result.history, study.history[[0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1]])


@pytest.mark.parametrize("kind", ["arrays", "stream", "jax"])
def test_a_budget_and_a_history_in_updates(kind):
    X, y = problem()
    data = {"arrays": (X, y), "stream": ([(X[:25], y[:25]), (X[25:], y[25:])], None)}
    data["jax"] = jnp.asarray(X), y
    options = {"batch_size": 8, "tol": 0, "schedule": lambda t: 1 / (1 + t / 9)}
    each = gm.descend(X, y, 0.05, updates=24, record_every=1, **options)
    assert_allclose(each.history[::8], gm.descend(X, y, 0.05, 3, **options).history)
    first = gm.descend(*data[kind], 0.05, updates=11, record_every=5, **options)
    rest = gm.descend(*data[kind], 0.05, updates=11, record_every=5, init=first, **options)
    assert (first.updates.tolist(), rest.updates.tolist()) == ([0, 5, 10, 11], [11, 16, 21, 22])
    for part in first, rest:
        assert_allclose(part.history, each.history[part.updates], rtol=1e-5)


def test_steps_to_a_target_and_the_long_table():
    result = gm.sweep(
        *problem(), [0.05, 40], updates=50, record_every=4, batch_size=[8, None], tol=0
    )
    assert result.history.shape == (2, 2, 14)
    assert_allclose(result.loss[1, 0], gm.descend(*problem(), 0.05, 50, tol=0).loss)
    table = result.history_frame()
    reached = table[table["loss"] <= 1].groupby("batch_size")["updates"].min()
    assert_array_equal(result.steps_to(1), np.c_[reached, [np.inf] * 2])
    assert result[0, 0].steps_to(0) == np.inf
    ends = table.groupby(["batch_size", "learning_rate"]).last()
    assert (ends["epoch"].iloc[0], len(ends)) == (50 / 8, 4)
    assert len(table) < result.history.size


@pytest.mark.parametrize("batch_size", [None, 1, 8])
def test_averaged_iterates(batch_size):
    run = lambda **more: gm.descend(*problem(), 0.05, batch_size=batch_size, tol=0, **more)  # noqa: E731
    path = run(updates=20, record_every=1, record_path=True).path.coef[1:]
    t = np.arange(20)
    for average, weights in ("polyak", t >= 0), ("tail", t >= 10), (("exponential", 0.9), 0.9**-t):
        fit = run(updates=20, average=average)
        assert_allclose(fit.coef, np.average(path, 0, weights), rtol=1e-10)
        assert_allclose(fit.loss, gm.mse(fit, *problem()))
    rest = run(updates=13, average="polyak", init=run(updates=7, average="polyak"))
    assert_allclose(rest.coef, path.mean(0), rtol=1e-10)


def test_a_start_at_the_mean():
    X, y = problem()
    assert_allclose(gm.descend(X, y + 1e3, epochs=0, tol=0, init="mean").loss, y.var())


def test_best_goes_by_a_metric():
    X, y = problem()

    def r2(params, X, y):
        return 1 - jnp.mean((X @ params.coef + params.intercept - y) ** 2) / y.var()

    options = {"metrics": {"r2": r2}, "validation": (X[40:], y[40:]), "best_by": "r2", "tol": 0}
    result = gm.sweep(X[:40], y[:40], [0.01, 0.2], 9, maximize=True, **options)
    assert_allclose(result.metric_history["r2"], 1 - result.validation_history / y[40:].var())
    assert (result.best, gm.sweep(X[:40], y[:40], [0.01, 0.2], 9, **options).best) == (1, 0)
    assert result.steps_to(0.9)[1] == np.argmax(result.metric_history["r2"][1] >= 0.9)
    assert_array_equal(result.to_frame()["r2"], result.metrics["r2"])


def test_progress(capsys):
    shares = []
    gm.sweep(*problem(), RATES, 70, progress=shares.append, **STUDY)
    assert (len(set(shares)) > 8, shares[-1]) == (True, 1)
    assert all(a <= b for a, b in itertools.pairwise(shares))
    gm.descend(*problem(), progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.heavy
@pytest.mark.slow
def test_a_study_under_jit(study):
    X, y = problem()
    result = jax.jit(lambda X: (r := gm.sweep(X, y, RATES, 6, **STUDY), r[r.best].loss))(X)
    assert_allclose(result[0].history[:, :, :2], study.history[:, :, :2], rtol=1e-3)
    assert result[1] == result[0].loss.min()
    assert_array_equal(result[0].over_seeds().best, study.over_seeds().best)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": "cosin"}, "schedule must be one of 'constant', 'cosine'"),
        ({"updates": 5}, "as epochs or as updates"),
        ({"learning_rates": {"sgd": [1]}}, "keys must be the names"),
        (
            {"learning_rates": {"sgd": [1], "adam": [1, 2]}, "optimizer": OPTIMIZERS},
            "as many values",
        ),
        ({"optimizer": OPTIMIZERS, "optimizer_options": {"adm": {}}}, "'adm', which is not an"),
        ({"lam": [1, 2, 3], "paired": True}, "learning_rate has 2 and lam has 3"),
        ({"average": "mean"}, "average must be one of"),
        ({"best_by": "accuracy"}, "best_by must be one of 'loss'"),
        ({"seed": range(10**9)}, "the limit is 1,000,000"),
        ({"batch_size": range(1, 300)}, "the limit is 256 pairs"),
        ({"batch_size": 1, "epochs": 10**6, "record_every": 1}, "the limit is 100,000,000"),
        ({"init": "mean", "fit_intercept": False}, "sets the intercept"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gm.sweep(*problem(), **{"learning_rates": [0.1, 0.2], "epochs": 3} | options)
