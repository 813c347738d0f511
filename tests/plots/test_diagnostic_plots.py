import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from plots.reading import line, texts
from scipy import stats

import gramian as gm
from gramian import plot

STACK = sm.datasets.stackloss.load_pandas().data
FORMULA = "STACKLOSS ~ ."
THEIRS = sm.OLS(STACK.STACKLOSS, sm.add_constant(STACK.iloc[:, 1:])).fit()
RESIDUAL = THEIRS.get_influence().resid_studentized_internal


def points(ax):
    return max((each.get_xydata() for each in ax.lines if each.get_linestyle() == "None"), key=len)


def test_qq_pairs_residuals_with_normal_quantiles(ax):
    plot.qq(gm.infer(gm.ols(STACK, FORMULA), STACK), STACK, ax=ax)
    expected = np.c_[stats.norm.ppf((np.arange(21) + 0.5) / 21), np.sort(RESIDUAL)]
    assert_allclose(np.sort(points(ax), 0), expected)
    assert {text.get_text() for text in ax.texts} == {"20", "3", "2"}


def test_scale_location_shows_the_root_against_the_prediction(ax):
    plot.scale_location(gm.ols(STACK, FORMULA), STACK, ax=ax)
    assert_allclose(points(ax), np.c_[THEIRS.fittedvalues, np.sqrt(abs(RESIDUAL))])


def test_leverage_has_the_contours_of_cooks_distance(ax):
    plot.leverage(gm.ols(STACK, FORMULA), STACK, ax=ax)
    assert_allclose(points(ax), np.c_[THEIRS.get_influence().hat_matrix_diag, RESIDUAL])
    h, residual = line(ax, "Cook's distance 0.5").get_xydata()[:200].T
    assert_allclose(residual**2 * h / (1 - h) / 4, 0.5)
    assert ax.texts[0].get_text() == str(THEIRS.get_influence().cooks_distance[0].argmax())


def test_rows_without_a_residual_are_left_out(ax):
    frame = STACK.assign(lone=np.arange(21) == 0, w=np.arange(21) != 1)
    plot.qq(gm.ols(frame, FORMULA, weights="w"), frame, weights="w", ax=ax)
    assert len(points(ax)) == 19
    assert "not shown: 1 of leverage 1" in texts(ax)
    with pytest.raises(TypeError, match="these statistics do not hold"):
        plot.qq(gm.ridge(STACK, FORMULA, 1.0), STACK, ax=ax)


@pytest.mark.parametrize("source", ["rows", "weighted", "moments"])
def test_standardised_paths_do_not_depend_on_units(ax, source):
    w = np.ones(21) if source == "rows" else np.arange(1.0, 22)
    path = gm.path(STACK, "STACKLOSS", standardize=True, weights=w)
    given = {
        "rows": {"X": STACK},
        "weighted": {"X": STACK, "weights": w},
        "moments": {"X": gm.moments(STACK, "STACKLOSS", weights=w)},
    }
    plot.coefficient_paths(path, ax=ax, **given[source])
    deviation = np.sqrt(np.cov(STACK.AIRFLOW, aweights=w, ddof=0))
    assert_allclose(line(ax, "AIRFLOW").get_ydata()[::-1], path.coef[:, 0] * deviation)


def test_the_band_of_a_formula_follows_a_column(ax):
    frame = STACK.assign(kind=list("aab") * 7)
    model = gm.infer(gm.ols(frame, "log(STACKLOSS) ~ poly(AIRFLOW, 2) + kind + ACIDCONC"), frame)
    plot.predictive_band(model, frame, feature="AIRFLOW", ax=ax)
    x, curve = ax.lines[0].get_xydata().T
    held = pd.DataFrame({"AIRFLOW": x, "kind": "a", "ACIDCONC": frame.ACIDCONC.median()})
    assert_allclose(curve, gm.predict(model, held))
    assert_allclose(points(ax)[:, 0], frame.AIRFLOW)


@pytest.mark.parametrize("draw", [plot.residuals, plot.scale_location])
def test_a_family_is_drawn_against_its_mean(draw):
    X, counts, offset = STACK[["AIRFLOW"]], STACK.STACKLOSS, np.log(STACK.WATERTEMP)
    fit = gm.glm(X, counts, "poisson", offset=offset)
    drawn = points(draw(fit, X, counts, offset=offset))
    assert_allclose(drawn[:, 0], gm.predict(fit, X, offset=offset))
    labels = np.where(counts % 2, "odd", "even")
    fit = gm.glm(X, labels)
    assert_allclose(points(draw(fit, X, labels))[:, 0], gm.predict(fit, X))
