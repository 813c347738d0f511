"""Cross-validated sweeps against a sweep on each training set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from selection_support import quiet
from support import problem

import gramian as gm

RATES = [0.01, 0.2, 50.0]
SCHEDULES = {"constant": None, "halved": [1.0, 0.5]}


@pytest.mark.parametrize(
    "options", [{"schedule": SCHEDULES}, pytest.param({"batch_size": 8}, marks=pytest.mark.slow)]
)
def test_runs_equal_sweeps_of_the_training_rows(options):
    X, y = problem()
    cv = gm.cross_validate(X, y, folds=3, learning_rates=RATES, epochs=20, **options)
    for fold, errors in enumerate(cv.errors):
        test = cv.fold_ids == fold
        runs = gm.sweep(X[~test], y[~test], RATES, 20, **options)
        assert_allclose(errors[:2], gm.mse(runs, X[test], y[test])[:2], rtol=1e-9)
    assert (cv.status[2] == gm.Status.DIVERGED).all()
    assert cv.fit.learning_rate == 0.2
    assert_allclose(cv.fit.coef, gm.sweep(X, y, RATES, 20, **options)[cv.best].coef)
    assert cv.one_se == cv.best
    assert next(iter(cv.axes)) == cv.to_frame().columns[0] == "learning_rate"


def test_penalties_and_streams():
    X, y = problem()
    options = {"lams": [0.01, 1.0], "learning_rates": [0.1, 0.2, 0.3], "epochs": 500}
    cv = quiet(gm.cross_validate)(iter([(X[:25], y[:25]), (X[25:], y[25:])]), **options)
    exact = quiet(gm.cross_validate)(X, y, [0.01, 1.0])
    assert_allclose(cv.mean, np.tile(exact.mean, (3, 1)), rtol=1e-6)


def test_if_every_run_diverges_there_is_no_best():
    with pytest.warns(gm.FitWarning, match="diverged|Every candidate failed"):
        cv = gm.cross_validate(
            *problem(), learning_rates=[40, 50, 60], epochs=20, schedule=SCHEDULES
        )
    assert cv.best is cv.one_se is cv.fit is None
    assert "DIVERGED" in repr(cv)
