"""The measures of a classifier and of a model of counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from support import brier_of_classes, problem, some_weights

import gramian as gm
from gramian._solvers import auc

X, Y = problem(noise=4)
W, CODES = some_weights(), Y.argsort().argsort() // 22


@pytest.mark.parametrize(
    ("y", "options"),
    [(CODES > 0, {}), (CODES > 0, {"link": "cloglog"}), (CODES, {"family": "multinomial"})],
)
def test_a_classifier_has_scikit_learns_measures(y, options, place):
    fit = gm.glm(X.round(), y, lam=0.1, **options)
    found = gm.score(fit, place(X.round()), y, weights=W)
    p, w = gm.predict(fit, X.round()), {"sample_weight": W}
    chosen = p.argmax(1) if p.ndim == 2 else p > 0.5
    expected = {
        "accuracy": metrics.accuracy_score(y, chosen, **w),
        "baseline_accuracy": np.bincount(y, W).max() / W.sum(),
        "log_loss": metrics.log_loss(y, p, **w),
        "brier": (brier_of_classes if p.ndim == 2 else metrics.brier_score_loss)(y, p, **w),
        "auc": metrics.roc_auc_score(y, p, multi_class="ovr", **w),
        "confusion": metrics.confusion_matrix(y, chosen, **w),
    }
    for name, value in expected.items():
        assert_allclose(getattr(found, name), value, err_msg=name)
    assert "auc" in found.to_frame()


def test_proportions_count_as_their_trials():
    x, yes, trials = np.arange(4.0), np.array([1, 2, 4, 4]), np.array([5, 4, 6, 5])
    fit = gm.glm(x, yes / trials, weights=trials)
    single = (
        np.repeat(np.r_[x, x], counts := np.r_[yes, trials - yes]),
        np.repeat(np.arange(8) < 4, counts),
    )
    grouped, expected = gm.score(fit, x, yes / trials, weights=trials), gm.score(fit, *single)
    for name in ("accuracy", "log_loss", "brier", "auc", "confusion"):
        assert_allclose(getattr(grouped, name), getattr(expected, name), err_msg=name)


def test_a_path_has_them_for_each_fit():
    path = gm.path(X, CODES, [0.1, 0.01], family="multinomial")
    found, last = gm.score(path, X, CODES), gm.score(path[1], X, CODES)
    assert_allclose([found.auc[1], found.accuracy[1]], [last.auc, last.accuracy])
    assert_allclose(found.confusion[1], last.confusion)


def test_a_long_stream_is_ranked_in_bounded_memory(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600_000).round(1)
    y = rng.random(len(x)) < 1 / (1 + np.exp(-x))
    fit, parts = gm.glm(x[:99], y[:99]), zip(np.split(x, 6), np.split(y, 6), strict=True)
    monkeypatch.setattr(auc, "_EXACT_SCORES", 0)
    assert gm.score(fit, list(parts)).auc == pytest.approx(metrics.roc_auc_score(y, x), abs=1e-4)


def test_other_models_have_their_own_loss():
    counts = gm.glm(X, CODES, "poisson")
    found = gm.score(counts, X, CODES)
    assert found.deviance == pytest.approx(
        metrics.mean_poisson_deviance(CODES, gm.predict(counts, X))
    )
    assert found.accuracy is gm.score(gm.ols(X, Y), X, Y).deviance is None
    upper = gm.quantile(X, Y, 0.9)
    assert gm.score(upper, X, Y).pinball == pytest.approx(upper.loss)
