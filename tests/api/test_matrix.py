"""Every model through every operation: it works, or docs/solvers.md lists why it is refused."""

import functools
import pickle
import re
from functools import partial
from pathlib import Path

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gramian as gm
import gramian.plot

pytestmark = pytest.mark.filterwarnings("ignore::gramian.FitWarning")

rng = np.random.default_rng(0)
X = rng.standard_normal((60, 2))
ETA = X @ [0.8, -0.5]
AMOUNTS, COUNTS = ETA + rng.standard_normal(60) / 2, rng.poisson(np.exp(1 + ETA / 2))
LABELS = np.where(ETA + rng.logistic(size=60) > 0, "yes", "no")
CLASSES = np.array(list("abc"))[np.digitize(ETA + rng.logistic(size=60), [-0.7, 0.7])]
HALVES = np.arange(60) % 2

#: Each with its y, and with the options of ``cross_validate`` that have it as their one candidate.
MODELS = {
    "ols": (gm.ols, AMOUNTS, {"lams": 0}),
    "polyfit": (partial(gm.polyfit, degree=2), AMOUNTS, {"degrees": 2}),
    "ridge": (partial(gm.ridge, lam=0.1), AMOUNTS, {"lams": 0.1, "l1_ratio": 0}),
    "lasso": (partial(gm.lasso, lam=0.1), AMOUNTS, {"lams": 0.1}),
    "quantile": (partial(gm.quantile, quantile=0.7), AMOUNTS, None),
    "huber": (gm.huber, AMOUNTS, None),
    "binomial": (
        partial(gm.glm, link="cloglog"),
        LABELS,
        {"family": "binomial", "link": "cloglog"},
    ),
    "multinomial": (partial(gm.glm, family="multinomial"), CLASSES, {"family": "multinomial"}),
    "poisson": (partial(gm.glm, family="poisson"), COUNTS, {"family": "poisson"}),
    "penalised glm": (
        partial(gm.glm, family="gamma", lam=0.1),
        COUNTS + 1,
        {"family": "gamma", "lams": 0.1, "l1_ratio": 0},
    ),
    "bayes": (gm.bayes, AMOUNTS, None),
    "bayes with a family": (partial(gm.bayes, family="poisson"), COUNTS, None),
    "descend": (partial(gm.descend, epochs=200), AMOUNTS, {"epochs": 200}),
    "descend with a family": (
        partial(gm.descend, epochs=200, loss="binomial"),
        LABELS,
        {"epochs": 200, "family": "binomial"},
    ),
}


@functools.cache
def fitted(name):
    model, y, _ = MODELS[name]
    return model(X, y)


def same(fit, name, rows=X, **tolerance):
    assert_allclose(
        gm.predict(fit, rows), gm.predict(fitted(name), X), **{"atol": 1e-5} | tolerance
    )


def numbers(name):
    """y as its predictions stand for it."""
    y = MODELS[name][1]
    return y == "yes" if y is LABELS else y[:, None] == np.array(list("abc")) if y is CLASSES else y


def held_out_errors(name):
    """The mean squared error on each half, by plain refits."""
    model, y, _ = MODELS[name]
    errors = (
        gm.predict(model(X[half != HALVES], y[half != HALVES]), X[half == HALVES])
        - numbers(name)[half == HALVES]
        for half in (0, 1)
    )
    return [(error**2).sum() / 30 for error in errors]


def score(name, model, y):
    errors = gm.predict(fitted(name), X) - numbers(name)
    assert_allclose(gm.score(fitted(name), X, y).rmse, np.sqrt((errors**2).mean(0)))


def to_frame(name, model, y):
    assert np.isin(
        fitted(name).to_frame().coef,
        np.r_[fitted(name).coef.ravel(), np.ravel(fitted(name).intercept)],
    ).all()
    assert fitted(name).status.name in repr(fitted(name))


def save(name, model, y):
    gm.save(fitted(name), "model.gramian")
    same(gm.load("model.gramian"), name, atol=0)
    same(pickle.loads(pickle.dumps(fitted(name))), name, atol=0)


def formula(name, model, y):
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)
    same(model(frame, "y ~ a + b"), name, frame)


def offset(name, model, y):
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)
    fit = model(frame.assign(shift=0.0), "y ~ a + b + offset(shift)")
    same(fit, name, frame.assign(shift=0.0))
    assert (gm.predict(fit, frame.assign(shift=1.0)) > gm.predict(fitted(name), X)).all()


def impute(name, model, y):
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)
    gappy = frame.assign(a=frame.a.mask(frame.index == 3))
    filled = gappy.assign(a=gappy.a.fillna(gappy.a.mean()))
    found = gm.predict(model(gm.impute(gappy), "y ~ a + b"), gappy)
    assert_allclose(found, gm.predict(model(filled, "y"), filled), atol=1e-5)


def batches(name, model, y):
    same(model([(X[:25], y[:25]), (X[25:], y[25:])]), name)


def sparse_matrix(name, model, y):
    same(model(sparse.csr_array(X), y), name)


def weights(name, model, y):
    padded = np.r_[X, 9 * X[:4]], np.r_[y, y[4:8]]
    same(model(*padded, weights=np.arange(64) < 60), name)


def cross_validate(name, model, y):
    options = MODELS[name][2]
    if options is None:  # it has no penalty to choose, and is cross-validated by compare
        return compare(name, model, y)
    options = ({"lams": 0} if "family" in options else {}) | options
    found = gm.cross_validate(X, y, folds=HALVES, metric="mse", **options)
    assert_allclose(found.errors, held_out_errors(name), rtol=1e-3)


def compare(name, model, y):
    found = gm.compare({name: model}, X, y, HALVES, metric="mse")
    assert_allclose(found.errors[:, 0], held_out_errors(name))
    assert np.isfinite(gm.compare({name: model}, X, y, HALVES).mean).all()


def learning_curve(name, model, y):
    curve = gm.learning_curve(X, y, [30], model=model, folds=HALVES, metric="mse")
    assert_allclose(curve.errors[:, 0], held_out_errors(name))


def conformal(name, model, y):
    at = gm.predictive(gm.conformal(model, X, y, HALVES), X, level=0.8)
    assert_array_equal(at.mean, gm.predict(fitted(name), X))
    assert 0.7 < ((at.lower <= y) & (y <= at.upper)).mean() < 1


def infer(name, model, y):
    for options in ({}, {"cov_type": "HC1"}, {"cov_type": "cluster", "groups": np.arange(60) // 2}):
        table = gm.infer(fitted(name), X, y, **options).to_frame()
        assert ((table.lower < table.coef) & (table.coef < table.upper)).all()


def wald(name, model, y):
    assert 0 < gm.wald(gm.infer(fitted(name), X, y), np.eye(len(fitted(name).coef))).pvalue < 0.1


def anova(name, model, y):
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)
    assert 0 < gm.anova(model(frame, "y ~ b"), model(frame, "y ~ a + b"), X=frame).pvalue < 0.1


def influence(name, model, y):
    assert gm.influence(fitted(name), X, y).leverage.sum() == pytest.approx(
        len(fitted(name).coef) + 1
    )


def predictive(name, model, y):
    at = gm.predictive(fitted(name) if "bayes" in name else gm.infer(fitted(name), X, y), X)
    assert ((at.mean_lower < at.mean) & (at.mean < at.mean_upper)).all()


def sample(name, model, y):
    assert_allclose(gm.sample(fitted(name), 2000).coef.mean(0), fitted(name).coef, atol=0.02)


def update(name, model, y):
    same(gm.update(model(X[:25], y[:25]), X[25:], y[25:]), name)


def plot_residuals(name, model, y):
    ax = gramian.plot.residuals(fitted(name), X, y, ax=matplotlib.figure.Figure().subplots())
    mean, observed = (a.reshape(60, -1)[:, 0] for a in (gm.predict(fitted(name), X), numbers(name)))
    assert_allclose(ax.lines[1].get_xydata(), np.c_[mean, observed - mean])


OPERATIONS = {
    check.__name__: check
    for check in (
        score,
        to_frame,
        save,
        formula,
        offset,
        impute,
        batches,
        sparse_matrix,
        weights,
        cross_validate,
        compare,
        learning_curve,
        conformal,
        infer,
        wald,
        anova,
        influence,
        predictive,
        sample,
        update,
        plot_residuals,
    )
}

#: What the message of a refusal says, by the words with which the manual's reason begins.
MESSAGES = {
    "A penalty or a prior": "statistics do not hold|has a penalty",
    "Descent stops": "statistics do not hold",
    "They rank": "rows in memory",
    "They assume no": "no model of the noise|assumes what classical|influence is for",
    "An offset would": "all classes",
    "A row has": "no one leverage",
    "Its steps": "descent takes offset",
    "Its intervals": "predicts classes",
    "Only a posterior": "result of gm.bayes",
    "No summary": "no summary stands",
}


def refusals():
    """From the table in the manual: the message for each operation and model."""
    page = (Path(__file__).parents[2] / "docs" / "solvers.md").read_text("utf-8")
    table = page.split("## What works with what")[1].split("\n## ")[0]
    listed = {}
    for operations, models, reason in re.findall(r"^\| (`.*) \| (.*) \| (.*) \|$", table, re.M):
        (message,) = (text for start, text in MESSAGES.items() if reason.startswith(start))
        others = [name for name in MODELS if "bayes" not in name]
        for model in others if models == "all but bayes" else models.split(", "):
            for operation in re.findall(r"`(\w+)", operations):
                listed[operation, model] = message
    return listed


REFUSALS = refusals()


@pytest.mark.parametrize("operation", OPERATIONS)
def test_every_model_works_or_is_refused_for_a_listed_reason(operation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (model, y, _) in MODELS.items():
        if (message := REFUSALS.get((operation, name))) is None:
            OPERATIONS[operation](name, model, y)
            continue
        with pytest.raises((TypeError, ValueError), match=message):
            OPERATIONS[operation](name, model, y)


def test_the_manual_lists_only_what_is_tested():
    assert all(operation in OPERATIONS and model in MODELS for operation, model in REFUSALS)
