import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plots.reading import crosses, line
from support import problem

import gramian as gm
from gramian import plot

X, y = problem(noise=3)
LAMS = np.geomspace(100, 1e-3, 12)


@pytest.fixture(scope="module")
def cv():
    return gm.cross_validate(X, y, LAMS, 0)


def test_the_validation_curve_shows_both_errors_and_both_choices(cv, ax):
    plot.validation_curve(cv, ax=ax)
    assert_array_equal(line(ax, "held-out").get_xydata()[::-1], np.c_[LAMS, cv.mean])
    assert_array_equal(line(ax, "training").get_ydata()[::-1], cv.train)
    assert line(ax, "best").get_xdata() == LAMS[cv.best]
    assert line(ax, "simplest within one standard error").get_xdata() == LAMS[cv.one_se]
    assert_allclose(ax.collections[0].get_paths()[0].vertices[:, 1].max(), max(cv.mean + cv.stderr))


def test_failed_and_wild_candidates_do_not_set_the_scale(cv, ax):
    mean, status = cv.mean.copy(), cv.status.copy()
    mean[:2], status[0] = [np.inf, 1e30], gm.Status.DIVERGED
    plot.validation_curve(dataclasses.replace(cv, mean=mean, status=status), ax=ax)
    assert crosses(ax) == [LAMS[0]]
    assert ax.get_ylim()[1] < 1000 * mean.min()


@pytest.mark.filterwarnings("ignore:The best lam")
def test_a_grid_has_a_line_for_each_other_setting_and_its_own_penalties(ax):
    grid = gm.cross_validate(X, y, l1_ratio=[0.0, 1.0])
    plot.validation_curve(grid, ax=ax)
    for i, label in enumerate(["l1_ratio 0", "l1_ratio 1"]):
        assert_array_equal(line(ax, label).get_xydata()[::-1], np.c_[grid.lams[i], grid.mean[i]])
    with pytest.raises(ValueError, match="against must be one of 'l1_ratio', 'lam'"):
        plot.validation_curve(grid, against="degree", ax=ax)


def test_the_learning_curve_closes_from_both_sides(ax):
    curve = gm.learning_curve(X, y, lam=0.01)
    plot.learning_curve(curve, ax=ax)
    held, train = (line(ax, label).get_ydata() for label in ("held-out", "training"))
    assert_array_equal([held, train], [curve.mean, curve.train])
    assert held[0] > held[-1] > train[-1] > train[0]


@pytest.mark.parametrize("truth", [pytest.param(None, marks=pytest.mark.slow), problem(noise=0)[1]])
def test_the_parts_add_up_to_the_error(truth, ax):
    plot.bias_variance(gm.bias_variance(X, y, LAMS, 0, truth=truth), ax=ax)
    parts = ["squared bias + noise"] if truth is None else ["squared bias"]
    total = sum(line(ax, label).get_ydata() for label in ["variance", *parts])
    noise = 0 if truth is None else line(ax, "noise").get_ydata()[0]
    assert_allclose(total + noise, line(ax, "error").get_ydata(), rtol=0.05)


def test_the_axis_names_the_metric(ax):
    curve = gm.learning_curve(X[:, :1], y > np.median(y), [25, 35], family="binomial", folds=3)
    assert plot.learning_curve(curve, ax=ax).get_ylabel() == "mean deviance"
