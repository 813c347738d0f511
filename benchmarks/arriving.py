"""Descent in batches at its defaults: its time against SAGA and L-BFGS, and its passes.

Arguments: "speed" or "passes"; "speed" by default. The other reads ../shared/data.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from forecast import SHARED, tables
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

import gramian as gm

ROWS, FEATURES, LAM, EXCESS = 100_000, 1_000, 1e-4, 1e-8
#: The iterations at which the search for each peer's begins.
FIRST_TRIES = {"saga": 149, "lbfgs": 455}


def data():
    """Columns of variance about 1, whose covariance has eigenvalues that fall as j^-1.5."""
    rng = np.random.default_rng(0)
    values = np.arange(1, FEATURES + 1) ** -1.5
    turn = np.linalg.qr(rng.standard_normal((FEATURES, FEATURES)))[0]
    X = rng.standard_normal((ROWS, FEATURES)) @ (np.sqrt(values / values.mean())[:, None] * turn)
    eta = X @ rng.standard_normal(FEATURES)
    return X, (2 * eta / eta.std() + rng.logistic(size=ROWS) > 0).astype(float)


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def peer(X, y, solver, count, excess_of):
    """The iterations that reach the excess, by secants on its logarithm, and their seconds."""
    tried = [(0, excess_of(gm.Params(np.zeros(FEATURES), 0.0)))]
    while tried[-1][1] > EXCESS:
        if len(tried) > 1:
            (few, high), (more, low) = tried[-2:]
            further = (more - few) * np.log(low / EXCESS) / np.log(high / low)
            count = int(1.02 * (more + further)) + 1
        model = LogisticRegression(C=1 / (ROWS * LAM), solver=solver, max_iter=count, tol=0)
        _, seconds = timed(lambda model=model: model.set_params(random_state=0).fit(X, y))
        tried.append((count, excess_of(gm.Params(model.coef_[0], model.intercept_[0]))))
    return *tried[-1], seconds


def speed():
    (X, y), options = data(), {"loss": "binomial", "lam": LAM}
    exact, newton = timed(lambda: gm.glm(X, y, "binomial", lam=LAM, l1_ratio=0))
    least = gm.objective(exact.params, X, y, **options)

    def excess_of(params):
        return gm.objective(params, X, y, **options) - least

    whole, to_ok = timed(lambda: gm.descend(X, y, batch_size=32, **options))
    epochs = int(np.argmax(whole.history - least <= EXCESS))
    fit, ours = timed(lambda: gm.descend(X, y, epochs=epochs, batch_size=32, tol=0, **options))
    print(f"\nLogistic ridge, {ROWS:,} x {FEATURES:,}, to an excess of {EXCESS:g}")
    print(f"gm.glm, to the minimum: {newton:.1f} s")
    print(f"gm.descend, to {whole.status.name}: {whole.epochs_run} epochs, {to_ok:.1f} s")
    print(f"gm.descend: {epochs} epochs, {fit.passes[-1]:.0f} passes, {ours:.1f} s", flush=True)
    for solver, first in FIRST_TRIES.items():
        count, excess, seconds = peer(X, y, solver, first, excess_of)
        times = f"{seconds:.1f} s, {seconds / ours:.1f} times as long"
        print(f"{solver}: {count} iterations, to {excess:.1e}, {times}", flush=True)


def passes():
    """To a relative excess of 1e-10, within 200 epochs: the most over five seeds."""
    problems = {name: (data, {}) for name, data in tables().items()}
    auto = pd.read_csv(SHARED / "Auto.csv", na_values="?").drop(columns="name").dropna()
    problems["Auto"] = (auto, "mpg"), {}
    problems["gasoline"] = (pd.read_csv(SHARED / "gasoline.csv"), "octane"), {"lam": 1e-4}
    problems["cancer"] = load_breast_cancer(return_X_y=True), {"loss": "binomial", "lam": 1e-3}
    print("\nPasses in batches of 1 and 32: textbook, variance-reduced, and preconditioned too")
    for name, (data, options) in problems.items():
        family, lam = options.get("loss", "gaussian"), options.get("lam", 0.0)
        least = gm.objective(gm.glm(*data, family, lam=lam, l1_ratio=0).params, *data, **options)
        cells = []
        for reduced, preconditioned in (False, False), (True, False), (True, True):
            own = {"variance_reduction": reduced, "precondition": preconditioned, **options}
            runs = gm.sweep(*data, "auto", 200, batch_size=[1, 32], seed=range(5), **own, tol=1e-12)
            reached = np.where(runs.history <= least * (1 + 1e-10), runs.passes, np.inf)
            cells.append(reached.min(-1).max(-1))
        print(f"{name:17}", *cells, flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["speed"]:
        {"speed": speed, "passes": passes}[part]()
