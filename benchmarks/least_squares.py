"""Least squares beside scikit-learn, glum and statsmodels: time, accuracy and extra memory.

Arguments: any of "main", "small", "memory" and "shapes"; all but the last by default.
"""

import multiprocessing
import resource
import sys
from functools import partial

import numpy as np
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from harness import measure, regression, report
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, Ridge

import gramian as gm

SIDES = {
    "gm.ols": lambda X, y: gm.ols(X, y).coef,
    "LinearRegression": lambda X, y: LinearRegression().fit(X, y).coef_,
    "Ridge(0, solver='cholesky')": lambda X, y: Ridge(0, solver="cholesky").fit(X, y).coef_,
    "glum": lambda X, y: GeneralizedLinearRegressor(alpha=0).fit(X, y).coef_,
    "statsmodels OLS": lambda X, y: sm.OLS(y, sm.add_constant(X)).fit().params[1:],
}


def compare(title, X, y, sides=5, budget=2.0, turns=1):
    """With several ``turns`` the sides alternate, so that the machine's drift favours none."""
    calls = {name: partial(fit, X, y) for name, fit in list(SIDES.items())[:sides]}
    runs = [{name: measure(call, budget) for name, call in calls.items()} for _ in range(turns)]
    timings = runs[0]
    for name, timing in timings.items():
        timing.warm = np.median([run[name].warm for run in runs])
    # The tests hold this route to NIST's certified values and to mpmath.
    exact, scale = gm.ols(X, y, method="qr").coef, X.std(0)

    def error(coef):
        return np.linalg.norm(scale * (coef - exact)) / np.linalg.norm(scale * exact)

    report(f"Least squares, {title}: {len(X):,} x {X.shape[1]:,}", timings, error, "coef error")
    floor = measure(lambda: X.T @ X, budget / 2).warm
    print(f"{'X.T @ X alone':44}{floor:10.4f}{floor / timings['gm.ols'].warm:8.1f}x")


def main():
    compare("normal", *regression(500_000, 100))


def small():
    compare("diabetes", *load_diabetes(return_X_y=True, scaled=False), turns=7)


def shapes():
    for kind in ("correlated", "scaled"):
        compare(kind, *regression(200_000, 100, kind), 4, 0.5)
    X, y = regression(200_000, 100)
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    compare("two columns nearly equal, so refined", X, y, 4, 0.5)
    for shape in (2_000_000, 10), (5_000, 50), (20_000, 500), (5_000, 1_500):
        compare("normal", *regression(*shape), 4, 0.5)


def extra_memory(name):
    """The rise of this process's peak over that with the data alone, as a share of X."""
    SIDES[name](*regression(2_000, 100))
    X, y = regression(500_000, 100)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    SIDES[name](X, y)
    rise = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return rise * (1 if sys.platform == "darwin" else 1024) / X.nbytes


def memory():
    print("\nExtra peak memory over the size of X: 500,000 x 100, each side in a fresh process")
    # A child of the fork server does not inherit this process's peak.
    with multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as pool:
        for name, share in zip(SIDES, pool.imap(extra_memory, SIDES), strict=True):
            print(f"{name:34}{share:10.3f}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (main, small, memory, shapes)}
    for name in sys.argv[1:] or ["main", "small", "memory"]:
        parts[name]()
