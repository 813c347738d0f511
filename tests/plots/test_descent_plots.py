import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plots.reading import crosses, line, texts
from support import problem, ridge_oracle

import gramian as gm
from gramian import plot

X, y = problem()
BEST = gm.Params(*ridge_oracle(X, y))
FLOOR = np.mean((X @ BEST.coef + BEST.intercept - y) ** 2)
RATES = [0.3, 5.0, 0.01]
SCHEDULES = {"_plain": None, r"$\half$": [0.5]}


@pytest.fixture(scope="module")
def sweep():
    return gm.sweep(X, y, RATES, 80, schedule=SCHEDULES, tol=0, record_path=True)


def test_curves_are_the_excess_and_divergence_does_not_set_the_scale(sweep, ax):
    assert plot.loss_curves(sweep, floor=FLOOR, ax=ax) is ax
    curves = [c.get_ydata() for c in ax.lines if len(c.get_ydata()) > 1]
    assert len(curves) == 6
    assert_allclose(curves[0], sweep.history[2, 0] - FLOOR)
    assert all((curve > 0).all() for curve in curves)  # also those that reach the floor
    assert (ax.get_yscale(), len(crosses(ax))) == ("log", 2)
    assert sweep.history.max() > 1e10 > 1e4 * sweep.history[0, 0, 0] > ax.get_ylim()[1]
    assert {*SCHEDULES, "rate 0.3", "diverged"} <= texts(ax)


def test_runs_by_label_and_many_rates(sweep, ax):
    plot.loss_curves({"slow": sweep[2, 0], "fast": sweep[0, 0]}, ax=ax)
    assert_array_equal(line(ax, "slow").get_ydata(), sweep.history[2, 0])
    plot.loss_curves(gm.sweep(X, y, np.geomspace(0.01, 0.3, 9), 5), ax=ax)
    assert ax.figure.axes[1].get_ylabel() == "learning rate"


def test_final_loss_marks_the_limit_the_best_and_the_diverged(sweep, ax):
    plot.final_loss(sweep, ax=ax)
    rates, loss = line(ax, " _plain").get_data()
    assert_array_equal(rates, sorted(RATES))
    assert_array_equal(loss, [sweep.loss[2, 0], sweep.loss[0, 0], np.nan])
    assert crosses(ax) == [5, 5]
    assert line(ax, "full-batch stability limit").get_xdata()[0] == sweep.stability_limit
    assert line(ax, "best").get_ydata() == sweep.loss[sweep.best]
    assert ax.get_xlim()[1] > 5


def test_a_sweep_that_diverged_everywhere_can_be_drawn(ax):
    with pytest.warns(gm.FitWarning):
        lost = gm.sweep(X, y, [5.0, 50.0, 1e200], 80, schedule=SCHEDULES, tol=0, record_path=True)
    assert len(crosses(plot.loss_curves(lost, ax=ax.twiny()))) == 6
    assert len(crosses(plot.final_loss(lost, ax=ax))) == 6


def test_held_out_loss(ax):
    result = gm.sweep(X, y, [0.01, 0.1], 5, validation=(X, y + 1))
    plot.final_loss(result, validation=True, ax=ax)
    assert_array_equal(ax.lines[0].get_ydata(), result.validation_loss)


def test_paths_lie_on_true_contours(sweep, ax):
    runs = {"good": sweep[0, 0], "bad": sweep[1, 0]}
    plot.descent_paths(runs, gm.moments(X, y), features=(3, 1), ax=ax)
    assert_array_equal(line(ax, "good").get_xydata(), sweep.path.coef[0, 0][:, [3, 1]])
    assert_allclose(line(ax, "least squares").get_xydata()[0], BEST.coef[[3, 1]])
    assert np.abs(line(ax, "bad (diverged)").get_xydata()).max() > 100 * np.abs(ax.axis()).max()
    ring = ax.collections[0].get_paths()[6].vertices
    coef = np.tile(BEST.coef, (len(ring), 1))
    coef[:, [3, 1]] = ring
    errors = (X @ coef.T - y[:, None]).var(0)
    assert_allclose(errors, errors.mean(), rtol=2e-3)


def test_one_feature_is_drawn_against_the_intercept(ax):
    run = gm.descend(X[:, 0], y, record_path=True)
    plot.descent_paths(run, X[:, 0], y, ax=ax)
    assert ax.get_xlabel() == "intercept"
    assert_allclose(line(ax, "least squares").get_xydata()[0], np.polyfit(X[:, 0], y, 1)[::-1])
    assert_allclose(line(ax, "descent").get_xydata()[-1], [run.intercept, *run.coef])


def test_mistakes_are_named(sweep, ax):
    with pytest.raises(TypeError, match=r"gm\.sweep, not Descent"):
        plot.final_loss(sweep[0, 0], ax=ax)
    with pytest.raises(ValueError, match="no held-out loss"):
        plot.loss_curves(sweep, validation=True, ax=ax)
    with pytest.raises(ValueError, match="floor must be"):
        plot.loss_curves(sweep, floor=np.ones(7), ax=ax)
    with pytest.raises(TypeError, match="pick one run"):
        plot.descent_paths(sweep, X, y, ax=ax)
    with pytest.raises(ValueError, match="record_path"):
        plot.descent_paths(gm.descend(X, y), X, y, ax=ax)
    with pytest.raises(ValueError, match="two different"):
        plot.descent_paths(sweep[0, 0], X, y, features=(1, "x1"), ax=ax)
    assert not ax.lines


def test_pyplot_loads_only_for_new_axes_and_missing_extras_are_named(sweep, tmp_path):
    gm.save(sweep, tmp_path / "sweep")
    script = """
import importlib, os, sys, pytest, gramian as gm
for extra, needed in (("plot", "matplotlib"), ("sklearn", "sklearn")):
    sys.modules[needed] = None
    with pytest.raises(ImportError, match=rf"gramian\\[{extra}\\]"):
        importlib.import_module(f"gramian.{extra}")
    del sys.modules[needed]
os.environ["MPLBACKEND"] = "agg"
from gramian import plot
from matplotlib.figure import Figure
plot.loss_curves(gm.load(sys.argv[1]), ax=Figure().subplots())
assert "matplotlib.pyplot" not in sys.modules
assert plot.loss_curves(gm.load(sys.argv[1])) is sys.modules["matplotlib.pyplot"].gca()
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "sweep"], check=True)
