import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from plots.reading import line
from sklearn import calibration, metrics

import gramian as gm
from gramian import plot

_rng = np.random.default_rng(0)
X = _rng.normal(size=(300, 2))
SCORE = X[:, 0] + _rng.logistic(size=300)
WEIGHTS = _rng.integers(0, 3, 300)


def test_the_roc_curve_is_scikit_learn_s_with_weights_and_ties(ax):
    fit = gm.glm(X.round(), y := np.where(SCORE > 0, "$a$", "_b"))
    plot.roc_curve(fit, X.round(), y, weights=WEIGHTS, ax=ax)
    pairs = (y == "_b")[WEIGHTS > 0], gm.predict(fit, X.round())[WEIGHTS > 0]
    weights = {"sample_weight": WEIGHTS[WEIGHTS > 0]}
    *rates, _ = metrics.roc_curve(*pairs, drop_intermediate=False, **weights)
    area = metrics.roc_auc_score(*pairs, **weights)
    assert_allclose(line(ax, f"class _b, AUC {area:.3f}").get_xydata().T, rates)


def test_each_class_is_calibrated_against_the_rest(ax):
    frame = pd.DataFrame({"x": X[:, 0], "y": np.array([*"abc"])[np.digitize(SCORE, [-1, 1])]})
    fit = gm.glm(frame, "y ~ x", "multinomial")
    plot.calibration_curve(fit, frame, bins=5, ax=ax)
    for label, chance in zip("abc", gm.predict(fit, frame).T, strict=True):
        theirs = calibration.calibration_curve(
            frame.y == label, chance, n_bins=5, strategy="quantile"
        )
        assert_allclose(line(ax, f"class {label}").get_xydata().T, theirs[::-1])


@pytest.mark.parametrize("draw", [plot.roc_curve, plot.calibration_curve])
def test_what_has_no_classes_to_tell_apart_is_refused(ax, draw):
    with pytest.raises(TypeError, match="takes a classifier"):
        draw(gm.ols(X, SCORE), X, SCORE, ax=ax)
    with pytest.raises(ValueError, match="only one class"):
        draw(gm.glm(X, SCORE > 0), X, SCORE > 99, ax=ax)
