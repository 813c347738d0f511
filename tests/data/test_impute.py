"""``gm.impute`` equals filling the frame by hand, from the training rows alone."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gramian as gm
from gramian._core.schema import Column, Schema
from gramian._data.imputation import with_fills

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


FORMULA = "y ~ log(x) * g + C(n) + I(x * flag) + I(g == 'a'):I(x ** 2)"


def filled(frame, train=FRAME):
    return frame.assign(
        x=frame.x.fillna(train.x.mean()),
        n=frame.n.fillna(9),
        g=frame.g.fillna("z"),
        flag=frame.flag.astype(float).fillna(train.flag.astype(float).mean()),
    )


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_formula_reads_the_filled_columns(kind, tmp_path):
    formula = FORMULA + " + bs(sqrt(x), df=4)"
    fit, plain = (
        gm.ridge(gm.impute(kind(FRAME)), formula, 0.1),
        gm.ridge(filled(FRAME), formula, 0.1),
    )
    assert {"C(n)[(missing)]", "log(x):g[(missing)]"} < set(fit.names)
    assert_allclose(fit.coef, plain.coef)
    gm.save(fit, tmp_path / "model")
    for new in (FRAME[:1], FRAME[:9]):
        found = gm.predict(gm.load(tmp_path / "model"), kind(new))
        assert_allclose(found, gm.predict(plain, filled(new)))


def test_each_fold_fills_a_formulas_inputs_from_its_training_rows():
    found = gm.cross_validate(gm.impute(FRAME), FORMULA, 0.1, 0, folds=_i // 10)
    for k, error in enumerate(found.errors):
        train, test = FRAME[_i // 10 != k], FRAME[_i // 10 == k]
        fit = gm.ridge(filled(train, train), FORMULA, 0.1)
        assert error == pytest.approx(gm.mse(fit, filled(test, train)))


@pytest.mark.parametrize("y", ["y", "y ~ x + log(z)"])
@pytest.mark.parametrize("weights", [None, 1 + np.cos(np.arange(200)) / 3])
def test_a_constant_column_stays_constant(y, weights):
    i = np.arange(200)
    frame = pd.DataFrame({"x": np.sin(i), "z": np.where(i < 41, np.nan, 0.1)})
    frame["y"] = frame.x + np.cos(3 * i)
    with pytest.warns(gm.FitWarning):
        fit = gm.ols(gm.impute(frame), y, weights=weights)
    assert (fit.coef[1], fit.status) == (0, gm.Status.RANK_DEFICIENT)
    options = {"weights": weights, "standardize": True, "lams": 0.1, "l1_ratio": 0}
    with_it, without = (gm.cross_validate(gm.impute(frame), t, **options) for t in (y, "y ~ x"))
    assert_allclose(with_it.errors, without.errors)


def test_a_constant_stays_constant_across_batches():
    values = np.array([[np.nan], [7.0], [0.1], [0.1], [0.1]])
    batches = [(values[:2], np.array([1.0, 0.0])), *[(values[2:], np.array([0.3, 1.7, 0.9]))] * 7]
    assert with_fills(Schema((Column("z"),)), batches).columns[0].fill == (0.1,)


def test_booleans_held_as_objects_are_booleans_with_a_gap():
    objects = FRAME.assign(flag=[None if v is pd.NA else bool(v) for v in FRAME.flag])
    fit = gm.ols(gm.impute(objects), "y")
    assert fit.names[-2:] == ("flag[True]", "flag[(missing)]")
    assert_allclose(gm.predict(fit, objects), gm.predict(gm.ols(gm.impute(FRAME), "y"), FRAME))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gm.impute(np.eye(2)), "takes a pandas, Polars or Arrow frame"),
        (lambda: gm.ols(gm.impute(FRAME), "x"), "missing value|NaN"),
        (lambda: gm.ols([gm.impute(FRAME)] * 2, "y"), "not each batch"),
        (lambda: gm.ols([gm.impute(FRAME)] * 2, "y ~ x"), "not each batch"),
        (lambda: gm.ols(gm.impute(FRAME), "log(x) ~ n"), "'x' has a missing value"),
        (lambda: gm.ols(gm.impute(FRAME), "y - x ~ x"), "'x' has a missing value"),
        (lambda: gm.ols(gm.impute(FRAME), "y ~ n + offset(x)"), "'x' has a missing value"),
        (lambda: gm.predict(gm.ols(FRAME[["x", "y"]].dropna(), "y"), gm.impute(FRAME)), "without"),
        (lambda: gm.merge(*(gm.moments(gm.impute(FRAME[k::2]), "y") for k in (0, 1))), "apart"),
    ],
)
def test_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("y", ["y", "y ~ x * g"])
def test_a_few_gaps_in_text_take_the_commonest_level(kind, y):
    whole = pd.DataFrame(
        {"x": np.sin(_i), "g": np.where(_i % 3, "b", "a"), "y": np.cos(7 * _i) > 0}
    )
    gappy = kind(whole.assign(g=whole.g.mask(np.isin(_i, (1, 2)))))
    fit, expected = gm.glm(gm.impute(gappy), y), gm.glm(whole, y)
    assert fit.names == expected.names
    assert_allclose(gm.predict(fit, gappy), gm.predict(expected, whole))
