"""``gm.impute`` equals filling the frame by hand, from the training rows alone."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gramian as gm

_i = np.arange(40)
FRAME = pd.DataFrame(
    {
        "x": np.where(_i % 5, np.exp(np.sin(_i) * 2), np.nan),
        "n": pd.array([None if i % 7 == 1 else i % 4 for i in _i], "Int64"),
        "g": [[None, "a", "b"][i % 3] for i in _i],
        "flag": pd.array([None if i % 9 == 2 else i % 2 == 0 for i in _i], "boolean"),
        "y": np.cos(3 * _i) + _i % 3,
    }
)
KINDS = {
    "pandas": lambda frame: frame,
    "categories": lambda frame: frame.astype({"g": "category"}),
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}


def by_hand(frame, train=FRAME):
    numbers = frame[["x", "n"]].astype(float).fillna(train[["x", "n"]].astype(float).mean())
    levels = frame.g == "b", frame.g.isna(), frame.flag.fillna(False), frame.flag.isna()
    return np.column_stack([numbers, *(np.asarray(level, float) for level in levels)])


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_fit_and_saved_predictions(kind, tmp_path):
    fit, plain = gm.ols(gm.impute(kind(FRAME)), "y"), gm.ols(by_hand(FRAME), FRAME.y)
    assert fit.names == ("x", "n", "g[b]", "g[(missing)]", "flag[True]", "flag[(missing)]")
    assert_allclose(fit.coef, plain.coef)
    assert_allclose(
        gm.infer(fit, kind(FRAME), "y").stderr, gm.infer(plain, by_hand(FRAME), FRAME.y).stderr
    )
    gm.save(fit, tmp_path / "model")
    for new in (FRAME[:1], FRAME[:9]):
        found = gm.predict(gm.load(tmp_path / "model"), kind(new))
        assert_allclose(found, gm.predict(plain, by_hand(new)))


def test_an_unseen_level_gets_the_average_effect():
    fit = gm.ridge(gm.impute(FRAME), "y", 0.1)
    with pytest.warns(gm.FitWarning, match="'g' has levels that the model has not seen.*'z'"):
        found = gm.predict(fit, FRAME.assign(g="z"))
    assert found.mean() == pytest.approx(gm.predict(fit, FRAME).mean())
    assert_allclose(
        gm.predict(fit, FRAME.assign(x=None)), gm.predict(fit, FRAME.assign(x=FRAME.x.mean()))
    )


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_integer_weights_equal_repeated_rows(fit_intercept):
    weighted = gm.ols(gm.impute(FRAME), "y", weights=_i % 4, fit_intercept=fit_intercept)
    repeated = gm.ols(gm.impute(FRAME.iloc[_i.repeat(_i % 4)]), "y", fit_intercept=fit_intercept)
    assert_allclose(weighted.coef, repeated.coef)


@pytest.mark.parametrize("folds", [4, "loo"])
def test_folds_impute_from_their_training_rows(folds):
    found = gm.cross_validate(gm.impute(FRAME), "y", 0.1, 0, folds=folds, standardize=True)
    for k, error in enumerate(found.errors):
        train, test = FRAME[found.fold_ids != k], FRAME[found.fold_ids == k]
        fit = gm.ridge(by_hand(train, train), train.y, 0.1, standardize=True)
        assert error == pytest.approx(gm.mse(fit, by_hand(test, train), test.y))


def test_a_learning_curve_imputes_from_the_rows_so_far():
    # With x a constant wherever it is known, filling a gap from elsewhere would give it a slope.
    frame = FRAME[["x", "y"]].assign(x=np.where(_i < 28, np.where(_i % 2, 1, np.nan), 9))
    curves = [
        gm.learning_curve(X, "y", sizes=[10], lam=0.1, l1_ratio=0, folds=_i // 14, forward=True)
        for X in (gm.impute(frame), frame.fillna(1))
    ]
    assert_allclose(curves[0].train, curves[1].train)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gm.impute(np.eye(2)), "takes a pandas, Polars or Arrow frame"),
        (lambda: gm.ols(gm.impute(FRAME), "x"), "missing value|NaN"),
        (lambda: gm.ols([gm.impute(FRAME)] * 2, "y"), "not each batch"),
        (lambda: gm.ols(gm.impute(FRAME), "y ~ x"), "does not go with a formula"),
        (lambda: gm.predict(gm.ols(FRAME[["x", "y"]].dropna(), "y"), gm.impute(FRAME)), "without"),
        (lambda: gm.merge(*(gm.moments(gm.impute(FRAME[k::2]), "y") for k in (0, 1))), "apart"),
    ],
)
def test_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
