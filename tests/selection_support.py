"""Data and plain refits for the tests of model selection."""

import functools
import warnings

import numpy as np
from support import ridge_oracle

import gramian as gm

LAMS = np.array([10.0, 1.0, 0.1, 0.01])


def quiet(function):
    """For grids that are chosen to test numbers, and may well have their best at the edge."""

    @functools.wraps(function)
    def call(*args, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gm.FitWarning)
            return function(*args, **options)

    return call


def true_cubic(x):
    return x**3 - 2 * x + 1


def cubic(seed=0, n=120):
    x = np.linspace(-2, 2, n)
    return x, true_cubic(x) + np.random.default_rng(seed).normal(0, 0.5, n)


def ridge_refits(X, y, ids, lams=LAMS, weights=None, standardize=False, fit_intercept=True):
    """Held-out errors (folds, lams), by NumPy on each training set's own rows."""
    w = np.ones(len(y)) if weights is None else weights
    errors = []
    for fold in np.unique(ids[w > 0]):
        train, test = (ids != fold) & (w > 0), ids == fold
        variance = np.average((X - np.average(X, 0, w * train)) ** 2, 0, w * train)
        Z = X / np.sqrt(np.where(variance > 1e-28, variance, 1)) if standardize else X
        fits = (ridge_oracle(Z[train], y[train], lam, w[train], fit_intercept) for lam in lams)
        errors.append([np.average((Z[test] @ c + b - y[test]) ** 2, 0, w[test]) for c, b in fits])
    return np.array(errors)
