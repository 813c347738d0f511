"""Ridge with a penalty for each of many responses, beside RidgeCV and himalaya.

Arguments: shapes as ROWSxFEATURESxRESPONSES, or "scale" for time and memory as responses grow.
"""

import sys
import tracemalloc
import warnings

import numpy as np
from harness import measure, report
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold

import gramian as gm

ALPHAS = np.logspace(0, 6, 20)


def encoding(n, p, k):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) * np.arange(1, p + 1) ** -0.5
    return X, X @ (rng.standard_normal((p, k)) * np.geomspace(0.5, 0.01, k)) + rng.normal(
        size=(n, k)
    )


def chosen(X, Y, folds):
    """At the penalties that the peers' alphas are on the training rows."""
    rows = len(X) - 1 if isinstance(folds, str) else 0.8 * len(X)
    return gm.cross_validate(X, Y, ALPHAS / rows, 0.0, folds=folds, per_response=True)


def compare(n, p, k):
    from himalaya import kernel_ridge, ridge

    (X, Y), ids = encoding(n, p, k), np.arange(n) * 5 // n

    def by_himalaya():
        kind = ridge.RidgeCV if p <= n else kernel_ridge.KernelRidgeCV
        return kind(ALPHAS, fit_intercept=True, cv=KFold(5)).fit(X, Y).best_alphas_

    peers = {
        "RidgeCV": ("loo", lambda: RidgeCV(ALPHAS, alpha_per_target=True).fit(X, Y).alpha_),
        "himalaya": (ids, by_himalaya),
    }
    for name, (folds, peer) in peers.items():
        ours = measure(lambda folds=folds: ALPHAS[chosen(X, Y, folds).best], 0.5)
        title = f"{n:,} x {p:,}, {k:,} responses, {'5 folds' if folds is ids else 'leave-one-out'}"
        report(
            title,
            {"gm.cross_validate": ours, name: measure(peer, 0)},
            lambda alphas, ours=ours: 1 - np.isclose(alphas, ours.result).mean(),
            "share of other choices",
        )


def scale():
    for k in (2_000, 20_000):
        X, Y = encoding(2_000, 200, k)
        for folds in (5, "loo"):
            tracemalloc.start()
            side = measure(lambda X=X, Y=Y, folds=folds: chosen(X, Y, folds).status, 0)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"{k:,} responses, folds={folds}: {side.warm:.2f} s, {peak / 1e6:.0f} MB",
                flush=True,
            )
    rng = np.random.default_rng(0)
    for k in (30, 300):
        X, counts = rng.standard_normal((200, 5)), rng.poisson(5, (200, k))
        fit = measure(lambda X=X, counts=counts: gm.glm(X, counts, "poisson"), 0)
        tests = measure(lambda X=X, counts=counts, fit=fit: gm.infer(fit.result, X, counts), 0)
        print(f"{k} counts: glm {fit.warm:.2f} s, infer {tests.warm:.2f} s", flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    for given in sys.argv[1:] or ["2000x200x2000", "10000x50x500", "500x3000x1000", "scale"]:
        scale() if given == "scale" else compare(*map(int, given.split("x")))
