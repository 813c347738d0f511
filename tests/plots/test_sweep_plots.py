import numpy as np
import optax
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from plots.reading import crosses, line, texts
from support import problem

import gramian as gm
from gramian import plot

X, y = problem()
FLOOR = gm.mse(gm.ols(X, y), X, y)
RATES = [0.001, 0.003, 0.01, 0.03, 50.0]


@pytest.fixture(scope="module")
def seeded():
    schedules = ["constant", "cosine"]
    return gm.sweep(X, y, RATES, 12, batch_size=[4, 16], schedule=schedules, seed=range(3), tol=0)


def test_curves_are_means_over_the_seeds_in_bands(seeded, ax):
    plot.loss_curves(seeded[0, :, 1], floor=FLOOR, ax=ax)
    excess = seeded.history[0, 0, 1] - FLOOR
    assert_allclose(ax.lines[0].get_xydata(), np.c_[np.arange(13), excess.mean(0)])
    assert len(ax.collections) == 4
    last = [height for x, height in ax.collections[0].get_paths()[0].vertices if x == 12]
    assert_allclose(np.ptp(last), 2 * excess[:, -1].std(ddof=1) / 3**0.5)
    assert ax.figure.axes[1].get_ylabel() == "learning rate"


def test_each_seed_labels_and_updates(seeded, ax):
    plot.loss_curves(seeded[0, :2, 0], bands=False, ax=ax)
    assert (sum(len(c.get_xdata()) > 1 for c in ax.lines), len(ax.collections)) == (6, 0)
    plot.loss_curves({"small": seeded[0, 1, 0]}, against="updates", ax=ax)
    assert_array_equal(line(ax, "small").get_xdata(), seeded.updates[0, 1, 0, 0])
    with pytest.raises(TypeError, match="one setting"):
        plot.loss_curves({"all": seeded}, ax=ax)


def test_passes_and_a_logarithmic_history(ax):
    options = {"batch_size": 15, "variance_reduction": True, "record_every": ("log", 2)}
    run = gm.descend(X, y, 0.1, 3, tol=0, **options)
    plot.loss_curves({"run": run}, against="passes", ax=ax)
    assert_array_equal(run.updates, [0, 1, 3, 10, 12])
    assert_array_equal(line(ax, "run").get_xdata(), [0, 1.25, 1.75, 5.5, 6])
    assert (ax.get_xlabel(), ax.get_xscale()) == ("passes", "log")


def test_the_star_is_on_the_best_mean(seeded, ax):
    plot.final_loss(seeded, ax=ax)
    summary = seeded.over_seeds()
    assert_allclose(line(ax, "best").get_xydata(), [[RATES[summary.best[1]], summary.mean.min()]])
    assert (len(ax.collections), crosses(ax)) == (4, [50] * 4)


def test_the_star_is_on_the_curve_that_chose_it(ax):
    result = gm.sweep(X, y, [0.01, 0.03, 0.3], 8, validation=(X, 0.3 * y))
    assert result.best != result.loss.argmin()
    plot.final_loss(result, ax=ax)
    curve, star = ax.figure.axes[1].lines
    assert_array_equal(ax.lines[0].get_ydata(), result.loss)
    assert_array_equal(curve.get_ydata(), result.validation_loss)
    assert_array_equal(star.get_xydata(), curve.get_xydata()[[result.best]])
    assert "best by held-out loss" in texts(ax)


def test_a_metric_that_is_maximised(ax):
    metrics = {"$fit$": lambda p, X, y: -((X @ p.coef + p.intercept - y) ** 2).mean()}
    result = gm.sweep(X, y, [0.01, 0.1], 8, metrics=metrics, best_by="$fit$", maximize=True)
    plot.final_loss(result, measure="$fit$", ax=ax)
    assert line(ax, "best").get_ydata() == result.metrics["$fit$"].max()
    assert "final $fit$" in texts(ax)


def test_a_heat_map_takes_the_best_of_the_other_settings(seeded, ax):
    plot.heat_map(seeded, y="schedule", floor=FLOOR, ax=ax)
    expected = seeded.over_seeds().mean.min(0).T - FLOOR
    assert_allclose(ax.images[0].get_array().filled(np.inf), expected)
    assert expected[*line(ax, "best").get_xydata()[0, ::-1].astype(int)] == expected.min()
    assert crosses(ax) == [4, 4]
    assert {"constant", "cosine", "0.003"} <= texts(ax)
    with pytest.raises(ValueError, match="two settings that vary"):
        plot.heat_map(seeded[0, :, 0], ax=ax)


def test_optimisers_with_their_own_rates_and_paired_settings(ax):
    rates = {"sgd": [0.01, 0.1], "adam": [0.1, 1.0]}
    result = gm.sweep(X, y, rates, 8, optimizer={"sgd": optax.sgd, "adam": optax.adam})
    plot.final_loss(result, ax=ax)
    assert_array_equal(line(ax, "adam").get_xydata(), np.c_[rates["adam"], result.loss[1]])
    cells = plot.heat_map(result, ax=Figure().subplots()).images[0].get_array()
    assert_array_equal(cells.mask, [[0, 0, 1], [1, 0, 0]])
    assert {"rate 1", "adam"} <= texts(plot.loss_curves(result, ax=Figure().subplots()))
    paired = gm.sweep(X, y, [0.1, 0.01], 8, lam=[0.0, 1.0], paired=True)
    dots = plot.final_loss(paired, ax=Figure().subplots()).lines[0]
    assert_array_equal(dots.get_xydata(), np.c_[[0.01, 0.1], paired.loss[::-1]])


def test_steps_to_a_target(seeded, ax):
    target = 1.01 * seeded.over_seeds().mean[1].min()
    plot.steps_to_target(seeded, target, ax=ax)
    fewest = seeded.steps_to(target).mean(-1).min((1, 2))
    assert_allclose(ax.lines[0].get_xydata(), np.c_[[4, 16], fewest])
    assert_allclose(line(ax, "perfect scaling").get_ydata(), fewest[0] / np.array([1, 4]))
    assert crosses(plot.steps_to_target(seeded, 0, ax=Figure().subplots())) == [4, 16]
    with pytest.raises(ValueError, match="one batch size"):
        plot.steps_to_target(gm.sweep(X, y, [0.1], 8), 1, ax=ax)
