"""Time and peak memory at 1 and 10 million rows: the command line on files, and streams.

Each figure is one cold process, from its start to its end, with no compilation cache. The command
stands beside Polars with scikit-learn, written in two ways. Usage: ``scale.py [WORD ...]`` runs the
cases whose names hold one of the words, or all. The tables are kept in the folder that
``SCALE_TABLES`` names, if it is set. Needs POSIX.
"""

import os
import pickle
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

    textbook = {"variance_reduction": False, "precondition": False}
    return gm.descend(lambda: batches(rows), epochs=1, batch_size=1, tol=0, **textbook).coef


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
    import polars as pl

    rng, gap = np.random.default_rng(0), "\n" if "lines" in path else " "
    table = pl.DataFrame({f"x{j}": rng.random(rows).round(6) for j in range(FEATURES)})
    towns = pl.Series([f"town{gap}{letter}" for letter in "abc"]).gather(np.arange(rows) % 3)
    y = (table["x0"] + 2 * table["x1"] + rng.random(rows)).round(6)
    table = table.with_columns(town=towns, y=y)
    table.write_csv(path) if path.endswith(".csv") else table.write_parquet(path)


def peer(verb, path, pipeline):
    """With ``pipeline`` scikit-learn encodes the text, and its model remembers the levels.

    Without, Polars does, which is faster, but holds only while every file has the same levels.
    """
    import polars as pl
    from sklearn.linear_model import LinearRegression

    table = pl.read_csv(path) if path.endswith(".csv") else pl.read_parquet(path)
    X, model, saved = table.drop("y"), LinearRegression(), Path(f"peer-{pipeline}")
    if pipeline:
        from sklearn.compose import make_column_transformer
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder

        towns = OneHotEncoder(drop="first"), ["town"]
        model = make_pipeline(make_column_transformer(towns, remainder="passthrough"), model)
    else:
        X = X.to_dummies("town", drop_first=True)
    if verb == "fit":
        saved.write_bytes(pickle.dumps(model.fit(X, table["y"])))
    else:
        predicted = pickle.loads(saved.read_bytes()).predict(X)
        pl.DataFrame({"prediction": predicted}).write_csv("predictions.csv")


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
PREDICT = "predict", "--out", "predictions.csv"
COMMANDS = {
    "fit CSV": (FIT, "table.csv"),
    "fit Parquet": (FIT, "table.parquet"),
    "predict CSV": ((*PREDICT, "plain"), "table.csv"),
    "predict Parquet": ((*PREDICT, "plain"), "table.parquet"),
    "intervals, CSV": ((*PREDICT, "intervals"), "table.csv"),
    "two-line cells, CSV": (FIT, "lines.csv"),
    "lasso by 10 folds, Parquet": ((*FIT, "--model", "lasso"), "table.parquet"),
    "sgd, Parquet": ((*FIT, "--model", "sgd"), "table.parquet"),
}
#: The peers have no intervals, so the model that predicts beside them has none either.
COMPARED = "fit CSV", "fit Parquet", "predict CSV", "predict Parquet"
STREAMS = {
    "stream ols": exact,
    "stream descend, one epoch": descent,
    "stream SGDRegressor.partial_fit": partial_fit,
}


def table_file(rows, file, folder):
    path = Path(os.environ.get("SCALE_TABLES", folder)).resolve() / f"{rows}-{file}"
    if not path.exists():
        measure(call(write_table, rows, str(path)), folder)
    return str(path)


def save_models(folder):
    small = table_file(1000, "table.csv", folder)
    measure(gramian(*FIT, "--save", "intervals", small), folder)
    measure(gramian(*FIT, "--model", "ridge", "--lam", "0", "--save", "plain", small), folder)
    for pipeline in (True, False):
        measure(call(peer, "fit", small, pipeline), folder)


def compare(name, seconds, folder):
    (verb, *_), file = COMMANDS[name]
    for pipeline, way in ((True, "OneHotEncoder"), (False, "to_dummies")):
        path = table_file(ROWS[-1], file, folder)
        theirs, peak, _ = measure(call(peer, verb, path, pipeline), folder)
        figures = f"{theirs:14.1f}{peak:22.0f}{'':10}gramian is {theirs / seconds:.2f}x as fast"
        print(f"{'  Polars, sklearn, ' + way:34}{figures}", flush=True)


def run(name, rows, folder):
    """Seconds, peak MB, and for a stream the largest error in a coefficient."""
    if name in STREAMS:
        seconds, peak, output = measure(call(STREAMS[name], rows), folder)
        return seconds, peak, np.abs(np.array(output.split(), float) - reference(rows)).max()
    arguments, file = COMMANDS[name]
    if arguments[0] == "predict" and not (folder / "plain").exists():
        save_models(folder)
    return *measure(gramian(*arguments, table_file(rows, file, folder)), folder)[:2], None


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
            if name in COMPARED:
                compare(name, T, Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
