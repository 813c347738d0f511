"""Every entry point gives the in-memory answer, wherever the rows come from."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import problem, some_weights

import gramian as gm

(X, y), w = problem(), some_weights()
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=y, w=w)

SOURCES = {
    "frame": lambda: FRAME,
    "iterator": lambda: iter([FRAME[:7], FRAME[7:]]),
    "list": lambda: [FRAME[:7], FRAME[7:]],
    "dask": lambda: dd.from_pandas(FRAME, 3),
}
ONE_PASS = {
    "ols": lambda X, y, w: gm.ols(X, y, weights=w).coef,
    "infer": lambda X, y, w: gm.infer(gm.ols(FRAME, "y", weights="w"), X, y, weights=w).stderr,
    "ridge": lambda X, y, w: gm.ridge(X, y, 0.1, weights=w).coef,
    "path": lambda X, y, w: gm.path(X, y, [1, 0.1], weights=w, tol=1e-12).coef,
    "bayes": lambda X, y, w: gm.bayes(X, y, weights=w).cov,
    "sweep": lambda X, y, w: gm.sweep(X, y, [0.01, 0.1], 20, weights=w, tol=0).history,
    "k-fold": lambda X, y, w: gm.cross_validate(X, y, 0.1, 0, folds=3, weights=w).errors,
}
MORE_PASSES = {
    "polyfit": lambda X, y, w: gm.polyfit(X, y, 2, weights=w).coef,
    "sgd": lambda X, y, w: gm.descend(X, y, 0.01, 3, weights=w, batch_size=1, tol=0).coef,
    "mini-batch sweep": lambda X, y, w: (
        gm.sweep(X, y, [0.01, 0.1], 3, weights=w, batch_size=8, tol=0).history
    ),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", ONE_PASS | MORE_PASSES)
def test_the_answer_does_not_depend_on_the_source(name, source):
    call = (ONE_PASS | MORE_PASSES)[name]
    if source == "iterator" and name in MORE_PASSES:
        with pytest.raises((TypeError, ValueError), match=r"read again|new iterator"):
            call(SOURCES[source](), "y", "w")
    else:
        np.testing.assert_allclose(call(SOURCES[source](), "y", "w"), call(X, y, w), rtol=1e-8)
