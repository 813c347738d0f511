"""Any models on the same folds, and the learning curve of any model."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from selection_support import quiet
from support import problem, some_weights

import gramian as gm

X, Y = problem(noise=4)
W, i = some_weights(), np.arange(60)
MODELS = {"ridge": partial(gm.ridge, lam=3.0), "ols": gm.ols}
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": np.array(list("pqr"))[i % 3], "y": Y})


@pytest.mark.parametrize(
    "options",
    [{}, {"weights": W, "seed": 3}, {"folds": 3, "forward": True}, {"folds": 4, "groups": i // 5}],
)
def test_the_folds_and_errors_are_those_of_cross_validate(options):
    found = gm.compare(MODELS, X, Y, **options)
    cv = quiet(gm.cross_validate)(X, Y, [3.0, 0], 0, **options)
    assert_array_equal(found.fold_ids, cv.fold_ids)
    assert_allclose(found.errors, cv.errors)
    assert_allclose(found.mean, cv.mean)
    assert found.best == cv.best


def test_the_standard_error_is_that_of_the_difference_from_the_best():
    found = gm.compare(MODELS, X, Y, metric="r2")
    apart = found.errors[:, 0] - found.errors[:, 1]
    assert (found.names[found.best], found.metric) == ("ols", "R²")
    assert_allclose(found.difference, [apart.mean(), 0])
    assert_allclose(found.stderr, [apart.std(ddof=1) / 10**0.5, 0])
    assert found.to_frame().model.tolist() == ["ridge", "ols"]


@pytest.mark.parametrize(
    "rows",
    [
        (X.tolist(), Y.tolist()),
        (sparse.coo_array(X), Y),
        (pl.DataFrame(X), pl.Series(Y)),
        (pd.DataFrame(X, i[::-1]).assign(y=Y), "y"),
        ([(X[:25], Y[:25]), (X[25:], Y[25:])],),
    ],
)
def test_any_container_gives_the_same(rows):
    assert_allclose(gm.compare(MODELS, *rows).errors, gm.compare(MODELS, X, Y).errors)


def test_it_is_traced():
    def mean(X):
        return gm.compare({"ridge": partial(gm.ridge, lam=3.0, method="normal")}, X, Y, 2).mean

    assert_allclose(jax.jit(mean)(jnp.asarray(X)), mean(X), rtol=1e-5)


def test_a_model_that_cross_validates_is_nested():
    seen = []

    def tuned(X, y):
        seen.append(set(y))
        return gm.cross_validate(X, y, l1_ratio=0, folds=3)

    found = gm.compare({"tuned": tuned}, X, Y, 3)
    assert seen == [set(Y[found.fold_ids != fold]) for fold in range(3)]
    test = found.fold_ids == 1
    expected = gm.mse(tuned(X[~test], Y[~test]).fit, X[test], Y[test])
    assert found.errors[1, 0] == pytest.approx(expected)


def test_formulas_compete_and_a_group_is_no_feature():
    models = {f: lambda X, y, f=f: gm.ols(X, f) for f in ("y ~ a", "y ~ .")}
    found = gm.compare(models, FRAME, "y", 3, groups="g")
    expected = gm.cross_validate(FRAME[["a", "b"]], Y, 0, folds=3, groups=FRAME.g)
    assert_allclose(found.errors[:, 1], expected.errors)
    models["log"] = lambda X, y: gm.ols(X, "log(y + 100) ~ a")
    with pytest.raises(ValueError, match="different responses"):
        gm.compare(models, FRAME, "y")


@pytest.mark.parametrize("y", ["y", "y ~ a + g"])
def test_a_level_of_one_row_is_scored_as_cross_validate_does(y):
    frame = FRAME.assign(g=FRAME.g.mask(i == 7, "z"))
    found = gm.compare({"ridge": MODELS["ridge"]}, frame, y)
    assert_allclose(found.errors[:, 0], gm.cross_validate(frame, y, 3.0, 0).errors)


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_classifiers_get_stratified_folds_and_their_deviance(family):
    y = np.where(np.median(Y) < Y, "yes", "no")
    y[0] = "rare" if family == "multinomial" else y[0]
    y = np.where(i == 1, "so", y) if family == "multinomial" else y
    found = gm.compare({"glm": partial(gm.glm, family=family, lam=0.1)}, X, y, 4)
    cv = gm.cross_validate(X, y, 0.1, 0, folds=4, family=family, tol=1e-12)
    assert_array_equal(found.fold_ids, cv.fold_ids)
    assert_allclose(found.errors[:, 0], cv.errors, rtol=1e-6)


def test_the_default_metric_is_a_loss_that_all_share():
    upper = partial(gm.quantile, quantile=0.9)
    assert gm.compare({"q": upper}, X, Y, 2).metric == "pinball loss"
    mixed = {"ols": gm.ols, "huber": gm.huber, "median": gm.quantile}
    assert gm.compare(mixed, X, Y, 2).metric == "mean squared error"
    with pytest.raises(ValueError, match=r"0\.9 quantile"):
        gm.compare({"ols": gm.ols, "q": upper}, X, Y, 2)
    assert gm.compare({"ols": gm.ols, "q": upper}, X, Y, 2, metric="pinball").best == 1


def test_one_warning_stands_for_all_folds_and_a_failed_model_is_not_best():
    models = {"plain": gm.glm, "ridge": partial(gm.glm, lam=1.0)}
    with pytest.warns(gm.FitWarning, match="'plain' warned in .* no maximum") as caught:
        found = gm.compare(models, X, X[:, 0] > 0, 3, metric="auc")
    assert (len(caught), found.status[0], found.best) == (1, gm.Status.DIVERGED, 1)


@pytest.mark.parametrize(
    ("models", "rows", "message"),
    [
        ([gm.ols], (X, Y), "dict of functions"),
        ({"fit": gm.ols(X, Y)}, (X, Y), "must be a function"),
        ({"path": gm.path}, (X, Y), "grid of 100 fits"),
        ({"glm": gm.glm}, (X, np.c_[i % 2, i % 3 > 0]), "GLM of one response"),
        ({"none": lambda X, y: None}, (X, Y), "returned a NoneType"),
        (MODELS, (X, Y[1:]), "60 rows but y has 59"),
        (MODELS, (gm.moments(X, Y),), "from its own rows"),
        (MODELS, (iter([(X, Y)]),), "read again"),
    ],
)
def test_bad_input_is_named(models, rows, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gm.compare(models, *rows)


def test_the_curve_of_a_function_is_that_of_the_same_options():
    options = {"sizes": [15, 30], "weights": W, "folds": 3, "seed": 1}
    found = gm.learning_curve(X, Y, model=MODELS["ridge"], **options)
    expected = gm.learning_curve(X, Y, lam=3.0, **options)
    assert_allclose([found.mean, found.train], [expected.mean, expected.train])
    with pytest.raises(TypeError, match="lam is the model's own option"):
        gm.learning_curve(X, Y, model=gm.ridge, lam=3.0)


def test_a_curve_ends_at_the_comparison():
    curve = gm.learning_curve(X, Y, model=gm.huber, folds=3)
    assert curve.sizes[-1] == 40
    assert_allclose(curve.mean[-1], gm.compare({"huber": gm.huber}, X, Y, 3).mean[0])
