"""The table under study: all its rows for what moments can do, and a sample for the rest."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import gramian as gm
from _gramian_cli import limits
from _gramian_cli.arguments import Likelihood
from _gramian_cli.tables.table import Table
from gramian._for_command import Dataset, null_curvature


class Arrays(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None = None


@dataclass
class StudyData:
    table: Table
    #: The file as the user named it, or None for the diabetes data.
    file: str | None
    #: The rows ``[::step]``.
    sample: Arrays
    step: int
    moments: gm.Moments
    family: Likelihood
    #: Least squares on all rows, or another loss's minimiser on the sample; and its loss there.
    exact: gm.Fit
    floor: float
    #: The loss of predicting the mean, and its curvature there over that of squared loss.
    variance: float
    curvature: float = 1

    @property
    def features(self) -> tuple[str, ...]:
        return self.table.schema.features

    @property
    def linear(self) -> bool:
        return self.family == "gaussian"

    @property
    def measure(self) -> str:
        return "MSE" if self.linear else "deviance"

    @property
    def reference(self) -> str:
        return "closed form" if self.linear else "Newton solution"

    @property
    def family_options(self) -> dict[str, float]:
        """Deviances at different thetas do not compare, so every fit takes the same one."""
        theta = getattr(self.exact, "theta", None)
        return {} if theta is None else {"theta": float(theta)}

    @property
    def descent_options(self) -> dict[str, str | float]:
        """From zero, a log link's first gradient is as large as y."""
        return {} if self.linear else {"loss": self.family, **self.family_options, "init": "mean"}

    @property
    def deviations(self) -> np.ndarray:
        return np.sqrt(np.diag(self.moments.xx) / self.moments.weight)


def check_table(table: Table) -> None:
    if table.rows_used < limits.MIN_STUDY_ROWS:
        raise ValueError(
            f"A study needs {limits.MIN_STUDY_ROWS} rows to hold some out, and there are "
            f"{table.rows_used}. gramian fit takes any number."
        )
    if (width := len(table.schema.features)) > limits.MAX_STUDY_FEATURES:
        raise ValueError(
            f"A study takes at most {limits.MAX_STUDY_FEATURES:,} features, and there are "
            f"{width:,}. Choose some with --columns or --exclude, or run gramian fit --model lasso."
        )


def study_data(table: Table, file: str | None, data: Dataset, family: Likelihood) -> StudyData:
    moments = gm.moments(data)
    if moments.yy == 0:
        raise ValueError(
            f"Column {table.schema.target!r} is constant: there is nothing to predict."
        )
    if moments.count < limits.MIN_STUDY_ROWS:
        raise ValueError(f"A study needs {limits.MIN_STUDY_ROWS} rows of positive weight.")
    step = _step(table.rows_used, len(table.schema.features))
    sample = _every(table, step)
    if family == "gaussian":
        exact, variance = gm.ols(data), float(moments.yy / moments.weight)
        floor = float(gm.mse(exact, data))
        return StudyData(table, file, sample, step, moments, family, exact, floor, variance)
    solution = _newton(sample, family, table.schema.target)
    return StudyData(table, file, sample, step, moments, family, *solution)


def _newton(
    sample: Arrays, family: Likelihood, target: object
) -> tuple[gm.GLMFit, float, float, float]:
    X, y, weights = sample
    exact, theta = gm.glm(X, y, family, weights=weights), None
    if exact.status >= gm.Status.NOT_CONVERGED:
        raise ValueError(
            f"The {family} loss has no minimum that descent could be measured against (the fit is "
            f"{exact.status.name}), as when the features separate the values of {target!r}. "
            f"gramian fit --family {family} names the columns: leave them out with --exclude."
        )
    if exact.theta is not None:  # rounded, so that the calls in the advice repeat the study
        theta = float(f"{exact.theta:.3g}")
        exact = gm.glm(X, y, family, weights=weights, theta=theta)
    flat = gm.glm(X[:, :0], y, family, weights=weights, theta=theta)
    return exact, float(exact.mean_deviance), float(flat.mean_deviance), null_curvature(flat)


def _step(rows: int, width: int) -> int:
    """A prime, so that it seldom keeps time with a cycle in the rows."""
    fewest, most = limits.SAMPLE_ROWS
    least = -(-rows // min(most, max(fewest, limits.SAMPLE_VALUES // width)))
    return next(
        step
        for step in itertools.count(least)
        if all(step % factor for factor in range(2, math.isqrt(step) + 1))
    )


def _every(table: Table, step: int) -> Arrays:
    parts, seen = [], 0
    for batch in table:
        parts.append([part[-seen % step :: step].copy() for part in batch])
        seen += len(batch[1])
    return Arrays(*map(np.concatenate, zip(*parts, strict=True)))
