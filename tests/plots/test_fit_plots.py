import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plots.reading import crosses, line, texts
from support import problem

import gramian as gm
from gramian import plot

X, y = problem()
NAMES = ["_id", r"$\broken{$", "$5 to $10", r"<b>a\$b</b>"]
FRAME = pd.DataFrame(X, columns=NAMES).assign(**{"$y$": y})


def test_paths_show_every_name_as_written(ax):
    path = gm.path(FRAME, "$y$")
    plot.coefficient_paths(path, ax=ax)
    assert_array_equal(line(ax, " _id").get_xydata()[::-1], np.c_[path.lams, path.coef[:, 0]])
    assert set(NAMES) <= texts(ax)
    ax.legend(loc="lower left")
    assert set(NAMES) <= texts(ax)


def test_a_long_path_names_ten_and_keeps_a_zero_penalty(ax):
    wider = np.c_[X, X**2, X**3, X[:, 0]]
    with pytest.warns(gm.FitWarning, match="dependent"):
        plot.coefficient_paths(gm.path(wider, y, [0, 0.1, 1], 0), ax=ax)
    assert "3 more" in texts(ax)
    assert (ax.get_xscale(), crosses(ax)) == ("symlog", [0])


def test_the_band_is_the_predictive_interval_with_other_features_at_their_means(ax):
    post = gm.bayes(FRAME, "$y$")
    plot.predictive_band(post, FRAME, "$y$", feature=NAMES[1], level=0.8, ax=ax)
    grid, mean = line(ax, "fit, other features at their means").get_data()
    at = np.tile(X.mean(0), (len(grid), 1))
    at[:, 1] = grid
    band = gm.predictive(post, at, level=0.8)
    assert_allclose(mean, band.mean)
    for area, edges in zip(ax.collections, [band.mean_upper, band.upper], strict=True):
        assert_allclose(area.get_paths()[0].vertices[:, 1].max(), edges.max())
    x, heights = ax.lines[-1].get_data()
    assert_allclose(heights - np.interp(x, grid, mean), y - gm.predict(post, X))
    assert {NAMES[1], "80% interval for the mean"} <= texts(ax)


def test_residuals_of_one_response(ax):
    X, Y = problem(k=2)
    params = gm.Params(np.arange(8.0).reshape(4, 2), np.ones(2))
    plot.residuals(params, X, Y, response=1, ax=ax)
    fitted = X @ params.coef[:, 1] + 1
    assert_allclose(ax.lines[1].get_xydata(), np.c_[fitted, Y[:, 1] - fitted])
    assert_allclose(line(ax, "local mean").get_ydata().mean(), np.mean(Y[:, 1] - fitted))


def test_mistakes_are_named(ax):
    post = gm.bayes(FRAME, "$y$")
    with pytest.raises(ValueError, match="pick one, as in feature='_id'"):
        plot.predictive_band(post, FRAME, ax=ax)
    with pytest.raises(ValueError, match="feature must be one of"):
        plot.predictive_band(post, FRAME, feature="id", ax=ax)
    with pytest.raises(TypeError, match="no uncertainty"):
        plot.predictive_band(gm.lasso(X, y, 0.1), X, feature=0, ax=ax)
    with pytest.raises(ValueError, match="response must be below 1"):
        plot.residuals(post, X, y, response=1, ax=ax)
    with pytest.raises(TypeError, match="need the rows"):
        plot.residuals(post, gm.moments(X, y), ax=ax)
    with pytest.raises(ValueError, match="grid of fits"):
        plot.residuals(gm.path(X, y), X, y, ax=ax)
    assert not ax.lines


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_the_band_of_a_family_is_that_of_its_mean(family):
    x, labels = np.arange(12.0), np.array(list("aabaabbabbbb"))
    model = gm.infer(gm.glm(x, labels, family), x, labels)
    ax = plot.predictive_band(model, x, labels, response=int(family == "multinomial"))
    (band,), (curve, points) = ax.collections, ax.lines
    at = gm.predictive(gm.infer(gm.glm(x, labels), x, labels), curve.get_xdata())
    assert np.allclose(curve.get_ydata(), at.mean)
    assert np.isclose(band.get_paths()[0].vertices[:, 1].min(), at.mean_lower.min())
    assert (points.get_ydata() == (labels == "b")).all()
    assert ax.get_ylabel() == "probability of b"
