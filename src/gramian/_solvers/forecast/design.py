"""The rates that minimise a forecast, by L-BFGS through its recurrence."""

import jax
import numpy as np
from jax import Array

from gramian._core.backend import compiled, xp
from gramian._solvers.forecast.coarse import coarse
from gramian._solvers.forecast.curves import excess_curves
from gramian._solvers.forecast.groups import Groups, Rates, groups_of
from gramian._solvers.forecast.quadratic import NoisyQuadratic

_KNOTS, _EPOCH_KNOTS, _ITERATIONS, _STARTS, _STEP = 32, 10, 200, 21, 1e-6
#: It ends once eight iterations have gained less than this share of the excess.
_GAIN = 0.02
#: The search sees so many directions, and groups of updates in an epoch.
_DIRECTIONS, _GROUPS = 16, 6


def design(
    model: NoisyQuadratic, n_rows: int, batch_size: int, epochs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Update counts, and the rates at those. Between them the rate is linear.

    An epoch's noise cancels only as far as its rows count alike at its end. So the rate gets a
    shape within each epoch, and may jump between them: its knots are a grid, of epochs by places.
    """
    from scipy.optimize import OptimizeResult, minimize  # which takes a tenth of a second

    groups = groups_of(n_rows, batch_size, _GROUPS)
    chosen = _knots(epochs, _EPOCH_KNOTS)
    places = _knots(groups.steps, max(_KNOTS // len(chosen), 3))
    across, within = (
        _interpolation(np.arange(epochs), chosen),
        _interpolation(groups.samples, places),
    )
    top = np.log(0.999 * model.safe_rate(groups.rows[0]))
    if groups.steps > 1:
        model = coarse(model, _DIRECTIONS, 0.1 / (np.exp(top) * epochs * groups.steps))
    given = jax.device_put((model, groups, across, within))

    size = len(chosen) * len(places)

    def values(logs: np.ndarray) -> np.ndarray:
        runs = np.resize(logs, (max(size + 1, _STARTS), len(chosen), len(places)))
        return np.asarray(_log_excess(xp.asarray(runs), *given))[: len(logs)]

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        # By differences, as runs of one kernel: reverse mode takes longer to compile than all this.
        found = values(logs - _STEP * np.eye(size + 1, size, -1))
        return found[0], (found[0] - found[1:]) / _STEP

    # It starts from the best of a few falling schedules, since there are several minima.
    along = (chosen[:, None] + places / groups.steps).ravel()
    falls = [drop + fall * along / epochs for drop in range(0, 14, 2) for fall in (0, 3, 7)]
    start = top - falls[values(top - np.array(falls)).argmin()]
    reached: list[float] = []

    def watch(intermediate_result: OptimizeResult) -> None:
        reached.append(intermediate_result.fun)
        if len(reached) > 8 and reached[-9] - reached[-1] < _GAIN:
            raise StopIteration

    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    bounds = [(top - 30, top)] * len(start)
    logs = minimize(
        objective,
        start,
        method="L-BFGS-B",
        jac=True,
        bounds=bounds,
        options=options,
        callback=watch,
    ).x
    counts = np.arange(epochs)[:, None] * groups.steps + places
    return counts.ravel(), np.exp(across @ logs.reshape(len(chosen), -1)).ravel()


def _knots(length: int, most: int) -> np.ndarray:
    """Whole numbers from 0 to length − 1, closer together at the end, which matters most."""
    if length <= most:
        return np.arange(length)
    steps = np.arange(most)
    return (
        length
        - 1
        - (steps + np.rint((length - most) * (steps / (most - 1)) ** 2))[::-1].astype(int)
    )


def _interpolation(at: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The matrix (..., knots) that takes values at the knots to those ``at`` these points."""
    return np.stack([np.interp(at, knots, unit) for unit in np.eye(len(knots))], -1)


@compiled()
def _log_excess(
    logs: Array, model: NoisyQuadratic, groups: Groups, across: Array, within: Array
) -> Array:
    """Of each of some runs, from the logarithms of its rates at the knots."""
    taken = xp.einsum("rek,gsk->egsr", xp.exp(across @ logs), within)
    rates = Rates(xp.ones(len(logs)), xp.arange(len(logs)), taken.mean(2), (taken**2).mean(2))
    excess = excess_curves(model, rates, groups, xp.zeros(len(logs)), False)[0][-1]
    # Nothing is gained below the rounding of the loss.
    return xp.log(excess + 1e-16 * model.directions.floor + 1e-30 * model.reference)
