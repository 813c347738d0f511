"""A forecast beside the sweep over 20 seeds that it stands for, and its error on real tables.

Arguments: "speed" and "search", the defaults; or "error" or "design", which read ../shared/data.
"""

import sys
import time
from pathlib import Path

import numpy as np
import optax
import pandas as pd
from harness import Timing, measure, regression, report

import gramian as gm

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
RATES, EPOCHS = np.geomspace(1e-5, 0.4, 19), 20


def speed():
    """The stochastic sweep of descent.py."""
    X, y = regression(200_000, 50)
    rates, options = np.geomspace(1e-6, 5e-3, 64) / np.mean(X**2), {"batch_size": 1, "scale": False}
    ours = measure(lambda: gm.forecast(X, y, rates, 5, **options))
    times = []
    for seeds in ([0], range(20)):  # one seed compiles all that twenty need
        start = time.perf_counter()
        runs = gm.sweep(X, y, rates, 5, seed=list(seeds), tol=0, **options)
        times.append(time.perf_counter() - start)
    floor, mean = ours.result.floor, runs.loss.mean(-1)

    def error(result):
        loss = result.loss.reshape(len(rates), -1).mean(1)
        return np.abs((loss - floor) / (mean - floor) - 1).max()

    sides = {"gm.forecast": ours, "gm.sweep, 20 seeds": Timing(np.nan, times[1], runs)}
    title = "Forecast: 200,000 x 50, 64 rates, 5 epochs of single rows"
    report(title, sides, error, "largest relative error of the excess loss")


def design_speed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4096, 256)) / np.arange(1, 257) ** 0.5
    y = X @ rng.normal(size=256) + rng.normal(size=4096)
    sides = {"gm.design_schedule": measure(lambda: gm.design_schedule(X, y, 20, batch_size=32))}
    title = "Designed schedule: 4,096 x 256, 20 epochs in batches of 32"
    report(title, sides, lambda plan: plan.loss - plan.floor, "excess loss")


def tables():
    housing = pd.read_csv(SHARED / "housing.csv").dropna()
    return {
        "diabetes": (pd.read_csv(Path(gm.__file__).parent / "data/diabetes.csv"), "progression"),
        "wine": (pd.read_csv(SHARED / "winequality-red.csv", sep=";"), "quality"),
        "housing, numbers": (housing.drop(columns="ocean_proximity"), "median_house_value"),
        "housing": (housing, "median_house_value"),
    }


def usual(updates):
    return {
        "constant": None,
        "cosine": optax.cosine_decay_schedule(1.0, updates),
        "linear": optax.linear_schedule(1.0, 0.0, updates),
        "exponential": optax.exponential_decay(1.0, updates, 1e-3),
        "inverse-time": lambda t: 1 / (1 + 10 * t / updates),
    }


def runs(data, rates, size, schedule, seeds):
    return gm.sweep(*data, rates, EPOCHS, batch_size=size, schedule=schedule, seed=[*seeds], tol=0)


def error():
    print("\nForecast against the mean of 40 seeds; constant and cosine; settings within 20%")
    for name, data in tables().items():
        for size in (1, 32):
            both = dict([*usual(EPOCHS * -(-len(data[0]) // size)).items()][:2])
            found = gm.forecast(*data, RATES, EPOCHS, batch_size=size, schedule=both)
            excess = runs(data, RATES, size, both, range(40)).loss.mean(-1) - found.floor
            expected = found.loss - found.floor
            miss, ok = np.abs(expected / excess - 1), found.status == gm.Status.OK
            stable = miss[found.stability_limit > RATES]
            regret = excess[expected.argmin(0), [0, 1]] / excess.min(0)
            print(
                f"{name:17} batch {size:2}: stable {np.sum(stable < 0.2)}/{stable.size}, "
                f"OK {np.sum(miss[ok] < 0.2)}/{ok.sum()} (worst {miss[ok].max():.0%}), "
                f"its best rate ends at {regret.max():.2f} times the best",
                flush=True,
            )


def design():
    print("\nDesigned schedule against the best of 19 rates by 5 schedules, on 40 fresh seeds")
    for name, data in tables().items():
        for size in (1, 32):
            plan = gm.design_schedule(*data, EPOCHS, batch_size=size)
            schedules, fresh = usual(plan.updates), range(100, 140)
            grid = runs(data, RATES, size, schedules, range(10)).loss.mean(-1)
            rate, schedule = np.unravel_index(grid.argmin(), grid.shape)
            rival = runs(data, RATES[rate], size, [*schedules.values()][schedule], fresh)
            ours = runs(data, plan.learning_rate, size, plan.schedule, fresh)
            theirs, own, expected = (r.loss.mean() - plan.floor for r in (rival, ours, plan))
            print(
                f"{name:17} batch {size:2}: {theirs / own:.2f} times lower than "
                f"{[*schedules][schedule]}; forecast / run {expected / own:.2f}; "
                f"{np.sum(ours.status >= gm.Status.DIVERGED)} diverged",
                flush=True,
            )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "search"]:
        {"speed": speed, "search": design_speed, "error": error, "design": design}[part]()
