"""How often each default 95% interval holds the truth, on simulated data.

A cell gives that share, averaged over the coefficients or the new rows, and in brackets the share
of data sets that were flagged by a warning or by NaN. It must cover 88 to 99%, or be flagged nine
times in ten. Arguments: the names of the trials to run, by default all.
"""

import functools
import sys
import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import signal, special, stats

import gramian as gm

DATA_SETS = 100


class Setting(NamedTuple):
    """An ``uneven`` setting breaks what classical errors assume, in a way that suits the model."""

    n: int
    effect: float = 1.0
    uneven: bool = False
    units: tuple[float, float, float] = (1.0, 1.0, 1.0)


SETTINGS = {
    "30 rows": Setting(30),
    "1,000 rows": Setting(1000),
    "weak effects": Setting(50, effect=0.1),
    "uneven noise": Setting(300, uneven=True),
    "mixed units": Setting(100, units=(1e5, 1.0, 1e-4)),
}


class Rows(NamedTuple):
    """``truth`` has the intercept first, and the noise of each row has the deviation ``spread``."""

    X: np.ndarray
    truth: np.ndarray
    spread: np.ndarray

    @property
    def mean(self):
        return self.truth[0] + self.X @ self.truth[1:]

    def y(self, rng):
        return self.mean + self.spread * rng.standard_normal(len(self.X))


def rows(rng, setting, n=None, size=1.0):
    """A normal, a 0/1 and a lognormal column, the last of which sets any uneven noise."""
    n = n or setting.n
    X = np.c_[rng.standard_normal(n), rng.permutation(n) % 2, rng.lognormal(size=n)]
    truth = size * np.r_[1, setting.effect * np.array([1, -1, 0.2]) / setting.units]
    return Rows(X * setting.units, truth, X[:, 2] if setting.uneven else np.ones(n))


def held(lower, upper, truth):
    return np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper))


def coefficients(result, truth):
    ends = [
        np.insert(getattr(result, end), 0, getattr(result, f"intercept_{end}"), 0)
        for end in ("lower", "upper")
    ]
    return held(*ends, truth)


def at_new_rows(name, model, new, rng):
    at = gm.predictive(model, new.X)
    return {
        f"{name}: mean": held(at.mean_lower, at.mean_upper, new.mean),
        f"{name}: new row": held(at.lower, at.upper, new.y(rng)),
    }


# A trial draws one data set, and says of each kind of interval whether each one held.


def ols(rng, setting):
    data = rows(rng, setting)
    y = data.y(rng)
    found = gm.infer(gm.ols(data.X, y), data.X, y)
    new = at_new_rows("ols", found, rows(rng, setting, 20), rng)
    return {"ols": coefficients(found, data.truth)} | new


def polyfit(rng, setting):
    data, new = rows(rng, setting), rows(rng, setting, 20)
    y = data.y(rng)
    found = gm.infer(gm.polyfit(data.X, y, 2, interaction_only=True), data.X, y)
    truth = np.pad(data.truth, (0, 3))
    return {"polyfit": coefficients(found, truth)} | at_new_rows("polyfit", found, new, rng)


def hc3(rng, setting):
    data = rows(rng, setting)
    y = data.y(rng)
    found = gm.infer(gm.ols(data.X, y), data.X, y, cov_type="HC3")
    return {"HC3": coefficients(found, data.truth)}


def clustered_rows(rng, setting, size=1.0):
    """Clusters of about five rows share a treatment and half of their noise.

    Uneven ones have lognormal sizes, and only two are treated.
    """
    data, count = rows(rng, setting, size=size), min(setting.n // 5, 50)
    shares = rng.lognormal(size=count) if setting.uneven else np.ones(count)
    groups = np.r_[np.arange(count), rng.choice(count, setting.n - count, p=shares / shares.sum())]
    data.X[:, 1] = groups < (2 if setting.uneven else count / 2)
    return data, groups, rng.standard_normal(count)[groups]


def cluster(rng, setting):
    data, groups, shared = clustered_rows(rng, setting)
    y = data.y(rng) + shared
    found = gm.infer(gm.ols(data.X, y), data.X, y, cov_type="cluster", groups=groups)
    at, pairs = gm.predictive(found, data.X), [np.delete(np.eye(4)[1:], j, 0) for j in range(3)]
    joint = np.array([gm.wald(found, pair, pair @ data.truth).pvalue for pair in pairs])
    return {
        "cluster": coefficients(found, data.truth),
        "cluster: mean": held(at.mean_lower, at.mean_upper, data.mean),
        "cluster: tests of pairs": held(0 * joint, 0.95, 1 - joint),
    }


def poisson_cluster(rng, setting):
    data, groups, shared = clustered_rows(rng, setting, size=0.5)
    data.X[:, 2] = np.minimum(data.X[:, 2], 10 * setting.units[2])
    y = rng.poisson(np.exp(data.mean + 1 + 0.4 * shared - 0.08))
    found = gm.infer(gm.glm(data.X, y, "poisson"), data.X, y, cov_type="cluster", groups=groups)
    return {"cluster, Poisson": coefficients(found, data.truth + np.eye(4)[0])}


def hac(rng, setting):
    """The noise and one column are AR(1) series: at 0.5, or if uneven at 0.8."""
    data, rho = rows(rng, setting), 0.8 if setting.uneven else 0.5
    series = signal.lfilter([1], [1, -rho], rng.standard_normal((2, setting.n + 50)))[:, 50:]
    data.X[:, 0] = series[0] * setting.units[0]
    y = data.mean + series[1]
    return {"HAC": coefficients(gm.infer(gm.ols(data.X, y), data.X, y, cov_type="HAC"), data.truth)}


def robust(rng, setting, tau=None):
    """The noise is Student's on 3 degrees of freedom."""
    data = rows(rng, setting)
    y = data.mean + data.spread * rng.standard_t(3, setting.n)
    if tau is None:
        return {"huber": coefficients(gm.huber(data.X, y), data.truth)}
    shift = np.eye(4)[3] / setting.units[2] if setting.uneven else np.eye(4)[0]
    truth = data.truth + stats.t.ppf(tau, 3) * shift
    return {f"quantile {tau}": coefficients(gm.quantile(data.X, y, tau), truth)}


def response(rng, family, eta, spread, uneven):
    """y and its weights. Uneven counts are overdispersed, and uneven amounts vary as ``spread``."""
    n, mean, dispersion = len(eta), np.exp(eta), np.minimum(spread, 4) ** 2 / 4
    match family:
        case "gaussian":
            return eta + spread * rng.standard_normal(n), None
        case "binomial" | "probit":
            chance = special.expit(eta) if family == "binomial" else special.ndtr(eta)
            if uneven:
                return rng.binomial(10, rng.beta(3 * chance, 3 - 3 * chance)) / 10, np.full(n, 10)
            return rng.binomial(1, chance), None
        case "poisson":
            return rng.poisson(mean * (rng.gamma(2, 0.5, n) if uneven else 1)), None
        case "negative_binomial":
            return rng.poisson(mean * rng.gamma(0.5 / dispersion, 2 * dispersion)), None
        case "gamma":
            return mean * rng.gamma(1 / dispersion, dispersion), None
        case "tweedie":
            amounts = rng.poisson(2 * mean**0.5 / (4 * dispersion))
            return rng.gamma(amounts, 2 * dispersion * mean**0.5), None


def linked_rows(rng, setting, family):
    data = rows(rng, setting, size=0.4)
    data.X[:, 2] = np.minimum(data.X[:, 2], 10 * setting.units[2])
    data.truth[0] = 0 if family in ("binomial", "probit") else 1
    return data, *response(rng, family, data.mean, data.spread, setting.uneven)


def with_means(name, found, data, family):
    link = {"gaussian": np.array, "binomial": special.logit, "probit": special.ndtri}
    link, at = link.get(family, np.log), gm.predictive(found, data.X[:20])
    means = held(link(at.mean_lower), link(at.mean_upper), data.mean[:20])
    return {name: coefficients(found, data.truth), f"{name}: mean": means}


def glm(rng, setting, family):
    data, y, weights = linked_rows(rng, setting, family)
    found = gm.infer(gm.glm(data.X, y, family, weights=weights), data.X, y, weights=weights)
    return with_means(family, found, data, family)


def class_rows(rng, setting):
    data = rows(rng, setting, size=0.3)
    return data, (np.outer(data.mean, [0, 1, -1]) + rng.gumbel(size=(setting.n, 3))).argmax(1)


def multinomial(rng, setting):
    data, y = class_rows(rng, setting)
    found = gm.infer(gm.glm(data.X, y, "multinomial"), data.X, y)
    return {"multinomial": coefficients(found, np.outer(data.truth, [0, 1, -1]))[:, 1:]}


def bayes(rng, setting, prior="gaussian"):
    data, name = rows(rng, setting), "bayes" if prior == "gaussian" else "bayes, Laplace"
    post = gm.bayes(data.X, data.y(rng), prior=prior)
    new = at_new_rows(name, post, rows(rng, setting, 20), rng)
    return {name: coefficients(post, data.truth)} | new


def bayes_few(rng, setting):
    """A quarter of the setting's rows: 8 for the first."""
    data = rows(rng, setting, (setting.n + 3) // 4)
    return {"bayes, a quarter of the rows": coefficients(gm.bayes(data.X, data.y(rng)), data.truth)}


def bayes_glm(rng, setting, family):
    data, y, weights = linked_rows(rng, setting, family)
    post = gm.bayes(data.X, y, family=family, weights=weights)
    return with_means(f"bayes, {family}", post, data, family)


def bayes_multinomial(rng, setting):
    data, y = class_rows(rng, setting)
    post = gm.bayes(data.X, y, family="multinomial")
    at, truth = gm.predictive(post, data.X[:20]), np.outer(data.mean[:20], [0, 1, -1])
    means = held(at.mean_lower, at.mean_upper, special.softmax(truth, 1))
    return {"bayes, multinomial: mean": means}


FAMILIES = "gaussian", "binomial", "probit", "poisson", "negative_binomial", "gamma", "tweedie"


def conformal(rng, setting):
    data, new = rows(rng, setting), rows(rng, setting, 50)
    at = gm.predictive(gm.conformal(gm.ols, data.X, data.y(rng), folds=5), new.X)
    return {"conformal: new row": held(at.lower, at.upper, new.y(rng))}


TRIALS = {
    "conformal": conformal,
    "ols": ols,
    "polyfit": polyfit,
    "hc3": hc3,
    "cluster": cluster,
    "poisson_cluster": poisson_cluster,
    "hac": hac,
    "median": functools.partial(robust, tau=0.5),
    "quantile": functools.partial(robust, tau=0.9),
    "huber": robust,
    **{family: functools.partial(glm, family=family) for family in FAMILIES},
    "multinomial": multinomial,
    "bayes": bayes,
    "bayes_few": bayes_few,
    "bayes_laplace": functools.partial(bayes, prior="laplace"),
    **{f"bayes_{f}": functools.partial(bayes_glm, family=f) for f in ("binomial", "poisson")},
    "bayes_multinomial": bayes_multinomial,
}


class Cell(NamedTuple):
    covered: float
    flagged: float

    @property
    def passes(self):
        return 0.875 <= self.covered < 0.995 or self.flagged >= 0.9

    def __str__(self):
        covered = "–" if np.isnan(self.covered) else f"{100 * self.covered:.0f}"
        flagged = f" ({100 * self.flagged:.0f})" if self.flagged >= 0.005 else ""
        return covered + flagged + " ✗" * (not self.passes)


def simulate(trial, setting, data_sets=DATA_SETS):
    """A ``Cell`` for each kind of interval. A data set that is refused counts as flagged."""
    rng, found, flags = np.random.default_rng(0), defaultdict(list), 0
    for _ in range(data_sets):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", gm.FitWarning)
            try:
                intervals = trial(rng, setting)
            except ValueError:
                if not caught:  # infer refuses only a fit that has warned
                    raise
                intervals = {}
        warned = any(warning.category is gm.FitWarning for warning in caught)
        flags += warned or any(np.isnan(own).all() for own in intervals.values())
        for name, own in intervals.items():
            found[name] += [] if np.isnan(own).all() else [np.nanmean(own)]
    return {
        name: Cell(np.mean(shares) if shares else np.nan, flags / data_sets)
        for name, shares in found.items()
    }


if __name__ == "__main__":
    print(f"| interval | {' | '.join(SETTINGS)} |\n{'|---' * (len(SETTINGS) + 1)}|")
    for name in sys.argv[1:] or TRIALS:
        cells = [simulate(TRIALS[name], setting) for setting in SETTINGS.values()]
        for kind in cells[0]:
            print(f"| {kind} | {' | '.join(str(own[kind]) for own in cells)} |", flush=True)
