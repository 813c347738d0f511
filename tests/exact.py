"""Exact answers: NIST's certified regressions, and least squares in 150 digits."""

import decimal
import re
from typing import NamedTuple

import numpy as np

#: The degree of each set's polynomial; None where the model is linear in its columns.
NIST = {"Norris": None, "Pontius": 2, "NoInt1": None, "NoInt2": None, "Filip": 10, "Longley": None}
NIST |= {f"Wampler{i}": 5 for i in range(1, 6)}


class Certified(NamedTuple):
    """``values`` and ``stderr`` begin with the intercept's, where the model has one."""

    X: np.ndarray
    y: np.ndarray
    fit_intercept: bool
    values: np.ndarray
    stderr: np.ndarray
    noise_std: float
    r2: float


def read_nist(path):
    text, table = path.read_text(), np.loadtxt(path, skiprows=60)
    names, *columns = zip(*re.findall(r"^ +(B\d+) +(\S+) +(\S+)", text, re.MULTILINE), strict=True)
    measures = (re.search(rf"{label} +([\d.E+-]+)", text)[1] for label in ("Deviation", "Squared"))
    return Certified(
        table[:, 1:],
        table[:, 0],
        names[0] == "B0",
        *np.array(columns, float),
        *map(float, measures),
    )


def digits(found, exact):
    """The fewest correct digits in any entry that is not zero, from 0 to 15."""
    found, exact = np.ravel(found), np.ravel(exact)
    error = np.abs(found[exact != 0] / exact[exact != 0] - 1).max()
    return float(-np.log10(np.clip(error, 1e-15, 1))) + 0


def values(fit, fit_intercept=True):
    return np.append(fit.intercept, fit.coef)[1 - fit_intercept :]


def stderrs(inference, fit_intercept=True):
    return np.append(inference.intercept_stderr, inference.stderr)[1 - fit_intercept :]


def precise(array):
    return np.vectorize(decimal.Decimal, otypes=[object])(np.asarray(array, float))


def inverted(gram):
    """By Gauss-Jordan elimination, which needs no pivoting where ``gram`` is positive definite."""
    both = np.c_[gram, precise(np.eye(len(gram)))]
    for i in range(len(gram)):
        row = both[i] / both[i, i]
        both -= np.outer(both[:, i], row)
        both[i] = row
    return both[:, len(gram) :]


def exact_fit(X, y, weights=None, fit_intercept=True, terms=None):
    """(values, stderr), the intercept's first. ``terms`` maps X to the columns of the model."""
    A, b = precise(X), precise(y)
    w = precise(np.ones(len(y)) if weights is None else weights)
    with decimal.localcontext(prec=150):
        columns = terms(A) if terms else A.T
        A = np.column_stack([np.ones(len(y), int)] * fit_intercept + [*columns])
        inverse = inverted((A.T * w) @ A)
        solution = inverse @ (A.T @ (w * b))
        rss = float(w @ (b - A @ solution) ** 2)
    dof = np.count_nonzero(w) - len(solution)
    variance = rss / dof if dof else np.nan
    return solution.astype(float), np.sqrt(variance * np.diag(inverse).astype(float))


def conditioned(seed, condition, noise, n=60, p=4):
    """X of about this condition number, with columns in very different units, and y."""
    rng = np.random.default_rng(seed)
    U, V = (np.linalg.qr(rng.standard_normal((rows, p)))[0] for rows in (n, p))
    X = (U * np.geomspace(1, 1 / condition, p)) @ V * n**0.5 + rng.uniform(-2, 2, p)
    y = X @ rng.uniform(1, 2, p) + 1.5 + noise * rng.standard_normal(n)
    return X * 10 ** rng.uniform(-6, 6, p), y
