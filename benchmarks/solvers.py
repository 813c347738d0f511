"""Which method when: time to a fixed accuracy, as rows grow and as features grow.

Argument: where to write the plot; solvers.png by default.
"""

import sys
import time

import numpy as np
from harness import correlate, measure
from matplotlib.figure import Figure

import gramian as gm

#: A fit is accurate once its MSE is within this share of the least.
ACCURACY = 1e-2
#: A search for the epochs that are needed gives up once a part of it takes this many seconds,
#: and twice as long as the normal equation.
PATIENCE = 1.0
BATCH_SIZES = {"batch": None, "mini-batch": 64, "stochastic": 1}
SHAPES = {
    "rows, with 50 features": [(n, 50) for n in (1_000, 10_000, 100_000, 1_000_000)],
    "features, with 20,000 rows": [(20_000, p) for p in (10, 100, 500, 2_000)],
}


def data(n, p):
    """Neighbouring columns correlated at 0.5, deviations from 1 to 100, and R² of 0.9."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((p, n)).T
    correlate(X, 0.5)
    signal = X @ rng.standard_normal(p)
    y = signal + signal.std() / 3 * rng.standard_normal(n)
    return np.ascontiguousarray(X * np.geomspace(1, 100, p)), y


def epochs_needed(X, y, goal, patience, options):
    """At the automatic rate, from one run that is continued in ever longer parts."""
    run, done, more, spent = gm.descend(X, y, epochs=1, **options), 0, 1, 0
    while not (run.history <= goal).any():
        if spent > patience and done > 1:
            return None
        done, more = done + more, 4 * more
        start = time.perf_counter()
        run = gm.descend(X, y, epochs=more, init=run, **options)
        spent = time.perf_counter() - start
    return done + int(np.argmax(run.history <= goal))


def times(n, p):
    X, y = data(n, p)
    exact = measure(lambda: gm.ols(X, y, method="normal"), 0.5)
    goal = (1 + ACCURACY) * gm.mse(exact.result, X, y)
    found = {("normal equation", True): (exact.warm, None)}
    for name, size in BATCH_SIZES.items():
        for scale in (True, False):
            options = {"batch_size": size, "scale": scale, "tol": 0}
            options |= {"variance_reduction": False, "precondition": False}
            epochs = epochs_needed(X, y, goal, max(PATIENCE, 2 * exact.warm), options)
            if epochs is not None:
                timing = measure(lambda e=epochs, o=options: gm.descend(X, y, epochs=e, **o), 0.5)
                found[name, scale] = timing.warm, epochs
    return found


def cell(found, key):
    if key not in found:
        return "not reached"
    seconds, epochs = found[key]
    return f"{seconds:.3g}" + (f" ({epochs:,})" if epochs else "")


def main(path):
    keys = [("normal equation", True), *((k, s) for s in (True, False) for k in BATCH_SIZES)]
    labels = [name + ", unscaled" * (not scale) for name, scale in keys]
    colours = {name: f"C{i}" for i, name in enumerate(["normal equation", *BATCH_SIZES])}
    figure = Figure((9, 3.8), layout="constrained")
    print(f"\nSeconds (epochs) to an MSE within {ACCURACY:.0%} of the least")
    print(f"{'':16}" + "".join(f"{label:>22}" for label in labels))
    for axis, (ax, title) in enumerate(
        zip(figure.subplots(1, 2, sharey=True), SHAPES, strict=True)
    ):
        results = []
        for n, p in SHAPES[title]:
            results.append(times(n, p))
            cells = "".join(f"{cell(results[-1], key):>22}" for key in keys)
            print(f"{f'{n:,} x {p:,}':16}{cells}", flush=True)
        sizes = [shape[axis] for shape in SHAPES[title]]
        for key, label in zip(keys, labels, strict=True):
            seconds = [found.get(key, [np.nan])[0] for found in results]
            if not np.isnan(seconds).all():
                style = "o-" if key[1] else "x:"
                ax.loglog(sizes, seconds, style, color=colours[key[0]], label=label)
        ax.set_xlabel(title)
    figure.axes[0].set_ylabel(f"seconds to within {ACCURACY:.0%} of the least MSE")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "solvers.png")
