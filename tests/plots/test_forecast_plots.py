import numpy as np
import pytest
from matplotlib.figure import Figure
from support import problem

import gramian as gm
from gramian import plot

X, y = problem()


def test_the_forecast_is_drawn_over_the_mean_of_the_seeds(ax):
    rates = [0.01, 0.05, 3.0]
    found = gm.forecast(X, y, rates, 6, batch_size=4)
    runs = gm.sweep(X, y, rates, 6, batch_size=4, seed=[0, 1], tol=0)
    ax = plot.forecast_curves(found, runs, ax=ax)
    drawn = [line.get_ydata() for line in ax.lines]
    for values in (found.history[1], runs.history[1].mean(0)[:0:-1]):
        assert any(np.array_equal(values - found.floor, line) for line in drawn)
    assert {"measured", "forecast to diverge"} <= {
        t.get_text() for t in ax.get_legend().get_texts()
    }
    assert ax.get_ylim()[1] < 100 * found.history[0, 0]
    with pytest.raises(ValueError, match="the same settings and epochs"):
        plot.forecast_curves(gm.forecast(X, y, rates, 5), runs, ax=ax)


def test_the_designed_rate_lies_under_the_limit(ax):
    plan = gm.design_schedule(X, y, 12, scale=False)
    rates, limit = plot.designed_schedule(plan, ax=ax).lines
    np.testing.assert_allclose(rates.get_ydata(), plan.learning_rate * plan.schedule(np.arange(12)))
    assert rates.get_ydata().max() < limit.get_ydata()[0] == plan.stability_limit
    assert len(plot.forecast_curves(plan, ax=Figure().subplots()).lines) == 1
    with pytest.raises(TypeError, match=r"gm\.design_schedule"):
        plot.designed_schedule(gm.forecast(X, y, 0.1, 2))
