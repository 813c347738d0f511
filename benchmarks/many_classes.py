"""Multinomial ridge on rows like a network's embeddings, beside scikit-learn's solvers.

Arguments: "fit", "round" (uncorrelated columns), "cv" or "scale" for that one alone, then any
shapes as FEATURESxCLASSES. A peer runs at the loosest tolerance that brings its objective within
``EXCESS`` of the least. The variable PEERS names the solvers.
"""

import os
import sys
import time
import tracemalloc
import warnings

import numpy as np
from harness import Timing, measure, report
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import PredefinedSplit

import gramian as gm

ROWS, EXCESS = 20_000, 1e-10
PEERS = os.environ.get("PEERS", "newton-cg lbfgs").split()


def embeddings(n, p, classes, decay=0.5):
    """Gaussian classes, of which 60 to 80% can be told, with the spectrum j^(-2 · decay)."""
    rng = np.random.default_rng(0)
    y, means = rng.integers(classes, size=n), rng.standard_normal((classes, p))
    Z = rng.standard_normal((n, p)) + (0.8 * (2 * np.log(classes)) ** 0.5 + 0.5) / p**0.5 * means[y]
    turn = np.linalg.qr(rng.standard_normal((p, p)))[0]
    scale = np.arange(1, p + 1) ** -decay
    return (Z * scale / np.sqrt(np.mean(scale**2))) @ turn, y


def objective(X, y, coef, intercept):
    """At scikit-learn's C = 1."""
    eta = X @ coef + intercept
    return 2 * np.mean(logsumexp(eta, 1) - eta[np.arange(len(y)), y]) + (coef**2).sum() / len(y)


def once(call):
    start = time.perf_counter()
    result = call()
    return Timing(*[time.perf_counter() - start] * 2, result)


def one_fit(p, classes, decay=0.5):
    X, y = embeddings(ROWS, p, classes, decay)
    sides = {"gm.glm": measure(lambda: gm.glm(X, y, "multinomial", lam=1 / ROWS).params, 1)}
    least = objective(X, y, *sides["gm.glm"].result)

    def excess(params):
        return objective(X, y, *params) / least - 1

    # newton-cholesky forms the Hessian, and sag and saga take minutes.
    for solver in PEERS:
        for tol in (1e-6, 1e-7, 1e-8):
            model = LogisticRegression(solver=solver, tol=tol, max_iter=1000)
            side = once(lambda model=model: (model.fit(X, y).coef_.T, model.intercept_))
            if excess(side.result) <= EXCESS:
                break
        sides[f"scikit-learn, {solver}, {tol:.0e}"] = side
    report(f"Multinomial ridge: {ROWS:,} x {p}, {classes} classes", sides, excess, "excess")


def validated(p, classes):
    X, y = embeddings(ROWS, p, classes)
    ids, Cs = np.arange(ROWS) % 5, np.logspace(-4, 4, 10)

    def ours():
        return gm.cross_validate(
            X, y, 1 / (Cs * 0.8 * ROWS), 0.0, folds=ids, family="multinomial"
        ).mean

    def theirs(solver):
        options = {"scoring": "neg_log_loss", "l1_ratios": (0,), "use_legacy_attributes": False}
        model = LogisticRegressionCV(
            Cs=Cs, cv=PredefinedSplit(ids), solver=solver, tol=1e-5, max_iter=1000, **options
        )
        return -2 * model.fit(X, y).scores_.mean(0).ravel()

    sides = {"gm.cross_validate": once(ours)}
    for solver in PEERS:
        sides[f"LogisticRegressionCV, {solver}"] = once(lambda solver=solver: theirs(solver))
    title = f"Its cross-validation: {ROWS:,} x {p}, {classes} classes, 5 folds, 10 penalties"
    ours = sides["gm.cross_validate"].result
    report(title, sides, lambda mean: abs(mean / ours - 1).max(), "difference in deviance")


def scale(p, classes):
    X, y = embeddings(ROWS, p, classes)
    side = once(lambda: gm.glm(X, y, "multinomial", lam=1 / ROWS))
    tracemalloc.start()
    gm.glm(X, y, "multinomial", lam=1 / ROWS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{p} x {classes}: {side.warm:.2f} s, {peak / 1e6:.0f} MB, {side.result.status.name}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    grid = [(64, 10), (64, 100), (384, 20), (768, 10), (768, 100)]
    parts = {
        "fit": (one_fit, grid),
        "round": (lambda *shape: one_fit(*shape, decay=0), grid),
        "cv": (validated, grid),
        "scale": (scale, [(384, 10), (384, 100), (384, 1000)]),
    }
    given = [tuple(map(int, shape.split("x"))) for shape in sys.argv[2:]]
    for name in sys.argv[1:2] or parts:
        for shape in given or parts[name][1]:
            parts[name][0](*shape)
