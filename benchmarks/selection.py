"""Leave-one-out ridge and 10-fold lasso, beside scikit-learn.

Arguments: "ridge" or "lasso" for that one alone, and "more" for other shapes and kinds of data.
"""

import sys
import warnings

import numpy as np
from harness import measure, regression, report
from lasso_data import grid, sparse_regression
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import PredefinedSplit

import gramian as gm

warnings.simplefilter("ignore", gm.FitWarning)


def leave_one_out(n, p, kind="normal"):
    X, y = regression(n, p, kind)
    lams = np.geomspace(1e2, 1e-6, 100)

    def ours():
        return gm.cross_validate(X, y, lams, 0, folds="loo").errors

    def theirs():
        # With equal weights, each training set's penalty on the summed loss is lam · (n − 1).
        return RidgeCV(lams * (n - 1), store_cv_results=True).fit(X, y).cv_results_

    def refit(row, lam):
        A, b = np.delete(X, row, 0), np.delete(y, row)
        mean, scale = A.mean(0), A.std(0)
        A = (A - mean) / scale
        coef = np.linalg.solve(A.T @ A + np.diag(lam * (n - 1) / scale**2), (b - b.mean()) @ A)
        return (y[row] - b.mean() - (X[row] - mean) / scale @ coef) ** 2

    sides = {"gramian": measure(ours), "RidgeCV": measure(theirs)}
    rows, places = [0, 1, 2], [0, 50, 99]
    exact = np.array([refit(row, lams[place]) for row, place in zip(rows, places, strict=True)])
    report(
        f"leave-one-out ridge: {n:,} x {p:,} {kind}, 100 penalties",
        sides,
        lambda errors: np.abs(errors[rows, places] / exact - 1).max(),
        "relative error against three refits",
    )


def ten_fold(n, p, rho=0.5, scaled=False):
    X, y = sparse_regression(n, p, rho)
    X *= np.logspace(-1, 1, p) if scaled else 1
    lams, ids = grid(X, y, 1e-3 if n > p else 1e-2), np.random.default_rng(0).permutation(n) % 10

    def ours(tol=1e-6):
        return gm.cross_validate(X, y, lams, folds=ids, tol=tol).errors

    def theirs():
        # Its gap is that of half our objective, against the whole of the null one.
        model = LassoCV(alphas=lams, cv=PredefinedSplit(ids), tol=5e-7, max_iter=100_000)
        return model.fit(X, y).mse_path_.T

    sides = {"gramian": measure(ours), "LassoCV": measure(theirs)}
    exact = ours(1e-11)
    report(
        f"10-fold lasso: {n:,} x {p:,}{' scaled' * scaled}, correlation {rho}, 100 penalties",
        sides,
        lambda errors: np.abs(errors / exact - 1).max(),
        "relative error of a fold's MSE, against ours at a gap of 1e-11",
    )


if __name__ == "__main__":
    more = "more" in sys.argv
    if "lasso" not in sys.argv:
        others = [(30_000, 100, "correlated"), (30_000, 100, "scaled"), (200_000, 10), (5000, 500)]
        for case in [*others, (300, 3000)] if more else [(100_000, 100)]:
            leave_one_out(*case)
    if "ridge" not in sys.argv:
        others = [(5000, 200, 0.95), (5000, 200, 0.5, True), (200_000, 50), (500, 30), (200, 1000)]
        for case in others if more else [(20_000, 500)]:
            ten_fold(*case)
