"""Time and peak memory at 1 and 10 million rows: the command line on files, and streams.

Each figure is one cold process, from its start to its end, with no compilation cache. Usage:
``scale.py [WORD ...]`` runs the cases whose names hold one of the words, or all. Needs POSIX.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROWS = 1_000_000, 10_000_000
BATCH, FEATURES = 50_000, 5
COEF = np.arange(1.0, FEATURES + 1)


def batches(rows):
    rng = np.random.default_rng(0)
    for _ in range(rows // BATCH):
        X = rng.standard_normal((BATCH, FEATURES))
        yield X, X @ COEF + 1 + rng.standard_normal(BATCH)


def exact(rows):
    import gramian as gm

    return gm.ols(batches(rows)).coef


def descent(rows):
    import gramian as gm

    return gm.descend(lambda: batches(rows), epochs=1, batch_size=1, tol=0).coef


def partial_fit(rows):
    from sklearn.linear_model import SGDRegressor

    model = SGDRegressor(penalty=None, random_state=0)
    for X, y in batches(rows):
        model.partial_fit(X, y)
    return model.coef_


def reference(rows):
    """Least squares by NumPy, which the streams' errors are measured from."""
    gram = 0
    for X, y in batches(rows):
        A = np.column_stack([X, np.ones(len(y)), y])
        gram += A.T @ A
    return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])[:-1]


def write_table(rows, path):
    """Numbers and a text column, whose cells have two lines where the file's name says so."""
    import duckdb

    features = ", ".join(f"round(random(), 6) AS x{j}" for j in range(FEATURES))
    gap = "\n" if "lines" in path else " "
    duckdb.sql(
        f"COPY (SELECT *, round(x0 + 2 * x1 + random(), 6) AS y FROM (SELECT {features},"
        f" 'town{gap}' || chr((97 + i % 3)::INT) AS town FROM range({rows}) t(i))) TO '{path}'"
    )


def call(function, *arguments):
    """A process that prints ``function(*arguments)``."""
    code = f"import scale; print(*scale.np.ravel(scale.{function.__name__}(*{arguments!r})))"
    return [sys.executable, "-c", code]


def gramian(*arguments):
    return [sys.executable, "-c", "from _gramian_cli import main; main()", *arguments]


def measure(command, folder):
    """Seconds, peak resident MB and standard output. This process stays small, as a child's peak
    starts from its parent's."""
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    env = os.environ | {"PYTHONPATH": path, "JAX_COMPILATION_CACHE_DIR": ""}
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, peak, output


FIT = "fit", "--target", "y", "--json"
PREDICT = "predict", "--out", "predictions.csv", "model"
COMMANDS = {
    "fit CSV": (FIT, "table.csv"),
    "fit CSV, two-line cells": (FIT, "lines.csv"),
    "fit Parquet": (FIT, "table.parquet"),
    "fit lasso by 10 folds, Parquet": ((*FIT, "--model", "lasso"), "table.parquet"),
    "fit sgd, Parquet": ((*FIT, "--model", "sgd"), "table.parquet"),
    "predict CSV": (PREDICT, "table.csv"),
    "predict Parquet": (PREDICT, "table.parquet"),
}
STREAMS = {
    "stream ols": exact,
    "stream descend, one epoch": descent,
    "stream SGDRegressor.partial_fit": partial_fit,
}


def run(name, rows, folder):
    """Seconds, peak MB, and for a stream the largest error in a coefficient."""
    if name in STREAMS:
        seconds, peak, output = measure(call(STREAMS[name], rows), folder)
        return seconds, peak, np.abs(np.array(output.split(), float) - reference(rows)).max()
    arguments, file = COMMANDS[name]
    if not (folder / f"{rows}-{file}").exists():
        measure(call(write_table, rows, f"{rows}-{file}"), folder)
    if arguments == PREDICT and not (folder / "model").exists():
        measure(call(write_table, 1000, "small.csv"), folder)
        measure(gramian(*FIT, "--save", "model", "small.csv"), folder)
    return *measure(gramian(*arguments, f"{rows}-{file}"), folder)[:2], None


def main(words):
    print(f"\n{' and '.join(f'{rows:,}' for rows in ROWS)} rows of {FEATURES} numeric features")
    print(f"{'':34}{'time, s':>14}{'ratio':>8}{'peak, MB':>14}{'ratio':>8}  distance from exact")
    with tempfile.TemporaryDirectory() as folder:
        for name in COMMANDS | STREAMS:
            if words and not any(word in name for word in words):
                continue
            runs = (run(name, rows, Path(folder)) for rows in ROWS)
            (t, T), (m, M), errors = zip(*runs, strict=True)
            distances = "".join(f"  {error:.1e}" for error in errors if error is not None)
            figures = f"{t:7.1f}{T:7.1f}{T / t:7.1f}x{m:7.0f}{M:7.0f}{M / m:7.2f}x"
            print(f"{name:34}{figures}{distances}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
