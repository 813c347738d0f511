"""Lasso paths on wide data, with every side held to one duality gap that is computed here.

Arguments: indices of ``SHAPES``; 0 by default.

adelie needs NumPy 1, so it runs under the Python that ``ADELIE_PYTHON`` names.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from celer import celer_path
from harness import Timing, measure, report
from lasso_data import duality_gaps, grid, sparse_regression
from sklearn.linear_model import lasso_path

import gramian as gm

GAP = 1e-6

#: Rows, features, the correlation of neighbouring columns, and the ratio of the columns' scales.
SHAPES = [
    (500, 10_000, 0.5, 1),
    (200, 30_000, 0.9, 1),
    (500, 10_000, 0.5, 1e4),
    (1500, 5000, 0.5, 1),
]


def centred(X, y):
    """These two peers fit no intercept on a path, and want columns contiguous."""
    return np.subtract(X, X.mean(0), order="F"), y - y.mean()


def celer(X, y, lams):
    # celer compares the gap of MSE / 2 with tol times the null MSE. Its own dual point is an
    # extrapolated one, so the plain gap that is printed for it can be larger.
    return celer_path(*centred(X, y), "lasso", alphas=lams, tol=GAP / 2, max_iter=100)[1].T


def scikit_learn(X, y, lams):
    # Its gap and its tolerance are scaled as celer's are.
    return lasso_path(*centred(X, y), alphas=lams, tol=GAP / 2, max_iter=100_000)[1].T


def adelie(python, X, y, lams):
    """adelie does not stop on a gap, so it is timed at the loosest tolerance that reaches ours."""
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "given.npz"), Path(folder, "result.npz")
        np.savez(given, X=X, y=y, lams=lams, gap=GAP)
        script = Path(__file__).with_name("adelie_path.py")
        subprocess.run([python, script, given, result], check=True)
        with np.load(result) as saved:
            timing = Timing(float(saved["first"]), float(saved["warm"]), saved["coef"])
            return {f"adelie, tol={saved['tol']:.0e}": timing}


def compare(n, p, rho, spread):
    X, y = sparse_regression(n, p, rho)
    X *= np.random.default_rng(0).permutation(np.geomspace(1, spread, p))
    lams = grid(X, y, 1e-2)
    sides = {
        "gm.path": measure(lambda: gm.path(X, y, lams, tol=GAP).coef),
        "celer": measure(lambda: celer(X, y, lams)),
    }
    if python := os.environ.get("ADELIE_PYTHON"):
        sides |= adelie(python, X, y, lams)
    else:
        print("adelie is left out: set ADELIE_PYTHON to a Python that has it")
    if (n, p, rho, spread) == SHAPES[0]:  # it is many times slower than the other two
        sides["scikit-learn"] = measure(lambda: scikit_learn(X, y, lams))
    title = f"Wide lasso path: {n:,} x {p:,}, neighbours correlated at {rho}"
    title += f", scales from 1 to {spread:g}" * (spread > 1) + ", 100 penalties"
    report(title, sides, lambda coef: duality_gaps(X, y, lams, coef).max(), "largest gap")


if __name__ == "__main__":
    for index in map(int, sys.argv[1:]) if sys.argv[1:] else [0]:
        compare(*SHAPES[index])
