"""What a new user waits for, each side in a fresh process, after its imports and with no cache.

Arguments: "session" for a dozen ordinary calls on the diabetes data, "large" for a first ``ols``
on 500,000 x 100, and "widths" for the mapped regions after 300 widths; all by default.
"""

import multiprocessing
import statistics
import sys
import time
import warnings
from pathlib import Path

import numpy as np

PROCESSES = 5
WIDTHS = (10, 9, 5)


def diabetes():
    table = Path(__file__).parents[1] / "src/gramian/data/diabetes.csv"
    data = np.loadtxt(table, delimiter=",", skiprows=1)
    return data[:, :-1], data[:, -1]


def our_session():
    import gramian as gm

    def calls(X, y):
        for width in WIDTHS:
            str(gm.infer(gm.ols(X[:, :width], y), X[:, :width], y))
        gm.predict(gm.ridge(X, y, 0.1), X)
        gm.lasso(X, y, 1.0)
        gm.cross_validate(X, y)
        gm.polyfit(X[:, 2], y, 3)
        gm.bayes(X, y)

    return calls, diabetes()


def their_session():
    import statsmodels.api as sm
    from sklearn import linear_model as lm
    from sklearn.preprocessing import PolynomialFeatures

    def calls(X, y):
        for width in WIDTHS:
            str(sm.OLS(y, sm.add_constant(X[:, :width])).fit().summary())
        lm.Ridge(0.1 * len(y)).fit(X, y).predict(X)
        lm.Lasso(1.0).fit(X, y)
        lm.LassoCV(cv=10).fit(X, y)
        lm.LinearRegression().fit(PolynomialFeatures(3).fit_transform(X[:, 2:3]), y)
        lm.BayesianRidge().fit(X, y)

    return calls, diabetes()


def tall():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500_000, 100))
    return X, np.einsum("ij,j->i", X, rng.standard_normal(100)) + rng.standard_normal(len(X))


def our_large():
    import gramian as gm

    return gm.ols, tall()


def their_large():
    from sklearn.linear_model import LinearRegression

    return LinearRegression().fit, tall()


def first_and_second(prepare):
    calls, data = prepare()
    warnings.simplefilter("ignore")
    times = [time.perf_counter()]
    for _ in range(2):
        calls(*data)
        times.append(time.perf_counter())
    return np.diff(times)


def mapped_regions(to_jax):
    import jax.numpy as jnp

    import gramian as gm

    warnings.simplefilter("ignore")
    rng, most = np.random.default_rng(0), 0
    for width in range(1, 101 if to_jax else 301):
        X, y = rng.standard_normal((400, width)), rng.standard_normal(400)
        if to_jax:
            gm.ols(jnp.asarray(X), jnp.asarray(y))
        else:
            gm.ols(X, y), gm.lasso(X, y, 0.05), gm.bayes(X, y), gm.mse(gm.Params(X[0], 0), X, y)
        most = max(most, len(Path("/proc/self/maps").read_text().splitlines()))
    return most


def fresh(function, argument):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, [argument])


def compare(title, ours, theirs, processes=PROCESSES):
    runs = [[fresh(first_and_second, side) for side in (ours, theirs)] for _ in range(processes)]
    ratios = sorted(peer[0] / own[0] for own, peer in runs)
    print(f"\n{title}, median of {processes} processes\n{'':12}{'first, s':>10}{'second, s':>11}")
    for name, (first, second) in zip(("gramian", "peer"), np.median(runs, 0), strict=True):
        print(f"{name:12}{first:10.3f}{second:11.3f}")
    print(f"first-call ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["session", "large", "widths"]
    if "session" in wanted:
        compare(
            "A session on diabetes, beside statsmodels and scikit-learn", our_session, their_session
        )
    if "large" in wanted:
        compare("ols on 500,000 x 100, beside LinearRegression", our_large, their_large, 3)
    if "widths" in wanted and sys.platform == "linux":
        print(f"\nMost mapped regions over 300 widths: {fresh(mapped_regions, False):,}")
        print(f"The same over 100 widths of JAX arrays: {fresh(mapped_regions, True):,}")
