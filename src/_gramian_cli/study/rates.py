"""The study's first part: rates and schedules for each kind of descent, against the closed form."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import optax

import gramian as gm
from _gramian_cli.study.dataset import StudyData
from gramian._data.dataset import Dataset

_MANTISSAS = (1, 1.5, 2.2, 3.3, 4.7, 6.8)
_DECADES = 4


@dataclass
class RateTrial:
    """One kind of descent, over the grid (rate, schedule). The first schedule is constant."""

    kind: str
    batch_size: int | None
    updates: int
    #: It read the rows ``[::step]``, on which least squares has the MSE ``floor``.
    step: int
    rows: int
    floor: float
    sweep: gm.Sweep
    #: The distance from least squares over its length, in standardised units; NaN if not unique.
    coef_error: np.ndarray

    @property
    def excess(self) -> np.ndarray:
        return np.maximum(self.sweep.loss - self.floor, 0)

    @property
    def failed(self) -> np.ndarray:
        return np.asarray(self.sweep.status >= gm.Status.DIVERGED)

    def best(self, decayed: bool) -> tuple[int, int] | None:
        """Of the runs that tie to rounding, the one that came close soonest.

        A run that blew up and was then saved by its schedule is no advice to give.
        """
        steady = self.sweep.history.max(-1) <= 10 * self.sweep.history[..., 0]
        allowed = steady & ~self.failed & ((np.arange(self.failed.shape[1]) > 0) == decayed)
        if not allowed.any():
            return None
        close = self.sweep.loss[allowed].min() + 1e-14 * self.sweep.history[0, 0, 0]
        waits = (self.sweep.history > close).sum(-1)
        tied = allowed & (self.sweep.loss <= close)
        rate, schedule = np.unravel_index(np.where(tied, waits, np.inf).argmin(), tied.shape)
        return int(rate), int(schedule)

    def schedule_name(self, run: tuple[int, int]) -> str:
        return str(self.sweep.axes["schedule"][run[1]])

    def schedule_call(self, run: tuple[int, int]) -> str | None:
        return _decays(self.updates)[self.schedule_name(run)][1] if run[1] else None


def rate_trials(
    dataset: StudyData, data: Dataset | gm.Moments, epochs: int, seed: int, pool: Executor
) -> list[RateTrial]:
    """Batch descent on ``data``, and beside it in the pool the other kinds, on the sample."""
    # No epochs of a grid of the batch trial's shape, which then shares its compiled code.
    limit = gm.sweep(data, None, _rates(1), 0, schedule=_schedules(1), tol=0).stability_limit
    assert limit is not None
    X, y, weights = dataset.sample
    exact, floor = dataset.exact, dataset.floor
    if dataset.step > 1:
        exact = gm.ols(X, y, weights=weights)
        floor = gm.mse(exact, X, y, weights=weights)
    count = len(y if weights is None else y[weights > 0])

    def stochastic(kind: str, size: int) -> RateTrial:
        updates = epochs * -(-count // size)
        rates = _rates(1 / (1 / limit + _row_curvature(dataset) / size))
        options: Any = {"batch_size": size, "schedule": _schedules(updates), "seed": seed}
        sweep = gm.sweep(X, y, rates, epochs, weights=weights, tol=0, **options)
        error = _coef_error(sweep, exact, dataset)
        return RateTrial(kind, size, updates, dataset.step, len(y), float(floor), sweep, error)

    others = pool.map(stochastic, ("mini-batch", "stochastic"), (mini_batch_size(count), 1))
    sweep = gm.sweep(data, None, _rates(limit), epochs, schedule=_schedules(epochs), tol=0)
    error, rows = _coef_error(sweep, dataset.exact, dataset), dataset.table.rows_used
    return [RateTrial("batch", None, epochs, 1, rows, dataset.floor, sweep, error), *others]


def _row_curvature(dataset: StudyData) -> float:
    """Half the curvature of a row, which a batch averages out: the mean, unless one is extreme."""
    X, _, weights = dataset.sample
    Z = (X - dataset.moments.x_mean) / np.where(dataset.deviations > 0, dataset.deviations, 1)
    relative = 1 if weights is None else weights / weights[weights > 0].mean()
    return max(X.shape[1] + 1, np.max(relative * (1 + (Z * Z).sum(1))) / 4)


def mini_batch_size(rows: int) -> int:
    return min(32, max(2, rows // 4))


def _decays(updates: int) -> dict[str, tuple[Any, str]]:
    """Each schedule, and the Python that makes it."""
    knee = updates / 10
    return {
        "cosine": (
            optax.cosine_decay_schedule(1.0, updates),
            f"optax.cosine_decay_schedule(1.0, {updates})",
        ),
        "inverse-time": (lambda t: 1 / (1 + t / knee), f"lambda t: 1 / (1 + t / {knee})"),
        "exponential": (
            optax.exponential_decay(1.0, updates, 0.001),
            f"optax.exponential_decay(1.0, {updates}, 0.001)",
        ),
    }


def _schedules(updates: int) -> dict[str, Any]:
    return {"constant": None} | {name: pair[0] for name, pair in _decays(updates).items()}


def _rates(edge: float) -> list[float]:
    """Round rates, up to about three times the one at which descent should turn unstable."""
    top = int(np.floor(np.log10(3 * edge)))
    rates = [float(f"{m}e{power}") for power in range(top - _DECADES, top + 1) for m in _MANTISSAS]
    return [rate for rate in rates if rate <= 3 * edge][-_DECADES * len(_MANTISSAS) :]


def _coef_error(sweep: gm.Sweep, exact: Any, dataset: StudyData) -> np.ndarray:
    length = np.linalg.norm(exact.coef * dataset.deviations)
    if exact.status != gm.Status.OK or length == 0:
        return np.full(sweep.loss.shape, np.nan)
    with np.errstate(over="ignore"):
        return np.linalg.norm((sweep.coef - exact.coef) * dataset.deviations, axis=-1) / length
