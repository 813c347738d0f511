"""Run the named benchmarks, or the main ones, each in a process of its own.

A fresh process keeps one workload's compilation out of another's first call.
"""

import subprocess
import sys
from pathlib import Path

from harness import machine

MAIN = [
    *("descent", "sweeps", "least_squares", "selection", "wide_lasso"),
    *("train", "forecast", "glm", "quantile", "structured"),
    *("many_classes", "many_responses"),
    *("first_session", "command"),
]

if __name__ == "__main__":
    print(machine(), flush=True)
    for name in sys.argv[1:] or MAIN:
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
