"""Whole runs of the command, each over a process that only imports what it needs.

Every process is fresh and has no compilation cache. The cases take turns, so that they meet the
same noise.
"""

import statistics
import sys
import tempfile
from importlib import resources

from scale import gramian, measure

ROUNDS = 3
#: How many times the bare imports a study may take.
LIMIT = 3
DIABETES = str(resources.files("gramian") / "data" / "diabetes.csv")
CASES = {
    "imports": [sys.executable, "-c", "import jax, optax, pyarrow, matplotlib.pyplot"],
    "gramian --help": gramian("--help"),
    "gramian fit": gramian("fit", DIABETES, "--target", "progression"),
    "gramian study": gramian("study"),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rounds = [[measure(case, folder)[0] for case in CASES.values()] for _ in range(ROUNDS)]
    seconds = dict(zip(CASES, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    print(f"\n{f'diabetes, median of {ROUNDS} processes':34}{'time, s':>10}{'ratio':>9}")
    for name, time in seconds.items():
        print(f"{name:34}{time:10.2f}{time / seconds['imports']:8.2f}x")
    verdict = "within" if seconds["gramian study"] <= LIMIT * seconds["imports"] else "NOT within"
    print(f"The study is {verdict} {LIMIT} times the imports.")
