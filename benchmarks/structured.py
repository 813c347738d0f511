"""Categories, sparse matrices and many features, beside glum, scikit-learn and SciPy.

python benchmarks/structured.py [categories] [lasso] [text] [features] [growth]
"""

import sys
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from harness import machine, measure, regression, report
from scipy import linalg, sparse
from sklearn import linear_model

import gramian as gm


def table(n, levels=(900, 200, 30)):
    rng = np.random.default_rng(0)
    X, y = regression(n, 10)
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(10)])
    for j, count in enumerate(levels):
        codes = rng.integers(count, size=n)
        frame[f"g{j}"], y = pd.Categorical(codes), y + rng.standard_normal(count)[codes]
    return frame, y


def matrix(n, p, density, kind="csc"):
    """A fortieth of the columns have an effect."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, p), density=density, rng=rng, data_sampler=rng.standard_normal)
    X = X.asformat(kind)
    y = X @ (rng.standard_normal(p) * (rng.random(p) < 0.025))
    y += 0.5 * y.std() * rng.standard_normal(n)
    return X, y, np.abs(X.T @ (y - y.mean())).max() / n


def categories():
    from glum import GeneralizedLinearRegressor

    frame, y = table(500_000)
    for family, target, ours in [
        ("normal", y, lambda: gm.ols(frame, y)),
        ("binomial", (y > 1) * 1.0, lambda: gm.glm(frame, (y > 1) * 1.0, family="binomial")),
    ]:
        peer = GeneralizedLinearRegressor(family=family, alpha=0, drop_first=True)
        sides = {
            "gramian": measure(lambda ours=ours: ours().coef),
            "glum": measure(lambda peer=peer, target=target: peer.fit(frame, target).coef_),
        }
        title = f"{family}, 500,000 rows: 10 numbers, and 900, 200 and 30 levels"
        best = sides["gramian"].result
        report(title, sides, lambda coef, best=best: np.abs(coef - best).max(), "from gramian's")


def lasso_on(X, y, lam):
    def objective(coef):
        return np.var(y - X @ coef) + 2 * lam * np.abs(coef).sum()

    # scikit-learn's tol bounds the gap of half of this objective, so that is the same tolerance.
    peer = linear_model.Lasso(lam, tol=5e-7, max_iter=10_000)
    sides = {
        "gramian": measure(lambda: gm.lasso(X, y, lam).coef, 1.5),
        "scikit-learn": measure(lambda: peer.fit(X, y).coef_, 1.5),
    }
    least = min(objective(side.result) for side in sides.values())
    title = f"lasso, {X.shape[0]:,} x {X.shape[1]:,} {X.format}, {X.nnz:,} stored"
    title += f", {np.count_nonzero(sides['gramian'].result):,} chosen"
    report(title, sides, lambda coef: (objective(coef) - least) / y.var(), "excess objective")


def lasso():
    for kind in "csc", "csr":
        X, y, largest = matrix(50_000, 4000, 0.005, kind)
        lasso_on(X, y, largest / 50)


def text():
    X, y, largest = matrix(50_000, 100_000, 0.0005, "csr")
    n, lam, label = len(y), largest / 20, (y > 0) * 1.0
    lasso_on(X, y, lam)

    def gradient(coef):
        residual = y - X @ coef
        return np.linalg.norm(X.T @ (residual - residual.mean()) / n - 1e-4 * coef)

    peer = linear_model.Ridge(1e-4 * n, tol=1e-12)
    sides = {
        "gramian": measure(lambda: gm.ridge(X, y, 1e-4).coef, 1),
        "scikit-learn": measure(lambda: peer.fit(X, y).coef_, 1),
    }
    report("ridge, the same rows", sides, gradient, "gradient")

    lam = np.abs(X.T @ (label - label.mean())).max() / n / 4

    def objective(model):
        eta = X @ model[0] + model[1]
        return np.mean(np.logaddexp(0, eta) - label * eta) + lam * np.abs(model[0]).sum()

    def liblinear():
        options = {"l1_ratio": 1, "solver": "liblinear", "tol": 1e-6, "intercept_scaling": 100}
        fit = linear_model.LogisticRegression(C=1 / (n * lam), **options).fit(X, label)
        return fit.coef_[0], fit.intercept_[0]

    sides = {
        "gramian": measure(
            lambda: gm.glm(X, label, family="binomial", lam=lam, l1_ratio=1).params, 1
        ),
        "scikit-learn, liblinear": measure(liblinear, 1),
    }
    least = min(objective(side.result) for side in sides.values())
    report("logistic lasso, the same rows", sides, lambda m: objective(m) - least, "excess")


def features():
    X, y = regression(5000, 1500)

    def cholesky():
        A = X - X.mean(0)
        return linalg.cho_solve(linalg.cho_factor(A.T @ A), A.T @ y)

    sides = {"gramian": measure(lambda: gm.ols(X, y).coef, 2), "Cholesky": measure(cholesky, 2)}
    best = sides["Cholesky"].result
    report("ols, 5,000 x 1,500", sides, lambda coef: np.abs(coef - best).max(), "from Cholesky's")

    X, y = regression(300, 3000)
    for count in 20, 100:
        lams = np.logspace(-2, 3, count)
        peer = linear_model.RidgeCV(299 * lams, store_cv_results=True)
        sides = {
            "gramian": measure(
                lambda lams=lams: gm.cross_validate(X, y, lams, 0, folds="loo").mean, 1
            ),
            "RidgeCV": measure(lambda peer=peer: peer.fit(X, y).cv_results_.mean(0), 1),
        }
        best = sides["RidgeCV"].result
        title = f"leave-one-out, 300 x 3,000, {count} penalties"
        report(title, sides, lambda mse, best=best: np.abs(mse / best - 1).max(), "from RidgeCV's")


def growth():
    """The peak is of what the call allocates, beside its input."""

    def lasso_of(n, p, density):
        X, y, largest = matrix(n, p, density, "csr")
        return lambda: gm.lasso(X, y, largest / 20)

    def ols_of(n):
        frame, y = table(n)
        return lambda: gm.ols(frame, y)

    print(f"\n{'':48}{'warm, s':>10}{'peak, MB':>10}")
    for name, make, *args in [
        ("ols, 500,000 rows with categories", ols_of, 500_000),
        ("ols, 5,000,000 rows", ols_of, 5_000_000),
        ("lasso, 50,000 x 4,000, 1 million stored", lasso_of, 50_000, 4000, 5e-3),
        ("lasso, 500,000 x 40,000, 10 million stored", lasso_of, 500_000, 40_000, 5e-4),
        ("lasso, 50,000 x 100,000, 2.5 million stored", lasso_of, 50_000, 100_000, 5e-4),
    ]:
        call = make(*args)
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        start = time.perf_counter()
        call()
        print(f"{name:48}{time.perf_counter() - start:10.3f}{peak / 1e6:10.0f}", flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The best lam", gm.FitWarning)
    print(machine())
    parts = {f.__name__: f for f in (categories, lasso, text, features, growth)}
    for name in sys.argv[1:] or parts:
        parts[name]()
