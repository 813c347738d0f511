"""Labels, offsets and bad responses, from every kind of data."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from support import problem

import gramian as gm

X, _y = problem(noise=8)
YES, CODES, OFFSET = _y > 2, _y.argsort().argsort() // 20, np.sin(np.arange(60))
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=np.where(YES, "yes", "no"), offset=OFFSET)
SOURCES = {
    "pandas": FRAME,
    "polars": pl.from_pandas(FRAME),
    "arrow": pa.table(FRAME),
    "stream": [FRAME[:7], FRAME[7:]],
    "dask": dd.from_pandas(FRAME, 3),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_text_labels_and_an_offset_by_name(source):
    fit, plain = gm.glm(source, "y", offset="offset"), gm.glm(X, YES * 1.0, offset=OFFSET)
    assert (fit.classes, fit.names, plain.classes) == (("no", "yes"), tuple("abcd"), None)
    assert_allclose(fit.coef, plain.coef, rtol=1e-10)
    assert_allclose(gm.predict(fit, source, offset="offset"), gm.predict(plain, X, offset=OFFSET))


@pytest.mark.parametrize(
    ("y", "classes", "sign"),
    [
        (YES, (False, True), 1),
        (YES * 2 - 1, (-1, 1), 1),
        (YES + 1.0, (1, 2), 1),
        (list(FRAME.y), ("no", "yes"), 1),
        (pd.Series(pd.Categorical(FRAME.y, ["maybe", "yes", "no"])), ("yes", "no"), -1),
    ],
)
def test_the_second_class_is_the_success(y, classes, sign):
    fit = gm.glm(X, y)
    assert fit.classes == classes
    assert_allclose(sign * fit.coef, gm.glm(X, YES * 1.0).coef, rtol=1e-10)


def test_classes_that_only_some_parts_hold():
    X_, y = X[CODES.argsort()], np.sort(CODES) * 10
    whole = gm.glm(X_, y, "multinomial")
    stream = gm.glm([(X_[:20], y[:20]), (X_[20:], y[20:])], family="multinomial")
    cluster = gm.glm(da.from_array(X_, 20), da.from_array(y, 20), "multinomial")
    assert whole.classes == stream.classes == cluster.classes == (0, 10, 20)
    assert_allclose([stream.coef, cluster.coef], [whole.coef] * 2, rtol=1e-9)


def test_a_fit_with_an_offset_asks_for_one():
    fit = gm.glm(da.from_array(X, 25), da.from_array(CODES, 25), "poisson", offset=OFFSET)
    assert_allclose(fit.coef, gm.glm(X, CODES, "poisson", offset=OFFSET).coef, rtol=1e-10)
    assert_allclose(gm.predict(fit, X, offset=0), np.exp(X @ fit.coef + fit.intercept))
    with pytest.raises(TypeError, match="had an offset"):
        gm.predict(fit, X)
    with pytest.raises(TypeError, match="offset is for a fit with a family"):
        gm.predict(gm.ols(X, CODES), X, offset=OFFSET)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, np.r_[YES[:9], 3, YES[10:]]), {}, r"y is 3.0 at row 9, .*from 0 to 1"),
        ((X, np.r_[CODES[:5], -1, CODES[6:]], "poisson"), {}, "y is -1.0 at row 5"),
        (([(X, CODES + 1), (X, 0 * CODES)], None, "gamma"), {}, "at row 60, .* positive"),
        ((X, np.r_[np.nan, YES[1:]]), {}, "missing value at row 0"),
        ((X, list("abc") * 20), {}, "more than two classes.*multinomial"),
        ((X, ["a"] * 60), {}, "only the class 'a'"),
        ((X, OFFSET, "multinomial"), {}, "amounts rather than classes"),
        ((X, np.c_[YES, 3 * YES]), {}, "trials as weights"),
        ((X, YES, "logit"), {}, "family must be one of"),
        ((X, CODES, "tweedie"), {"power": 3}, "power must be below 2"),
        ((X, CODES, "poisson"), {"theta": 3}, "theta is for"),
        ((X, CODES, "poisson"), {"offset": OFFSET[1:]}, "offset has 59 values"),
        ((X, CODES, "multinomial"), {"offset": OFFSET}, "all classes"),
        ((gm.moments(X, CODES), None, "poisson"), {}, "reads the rows again"),
        ((FRAME[["a"]], FRAME.y[::-1]), {}, "in another order"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gm.glm(*arguments, **options)
