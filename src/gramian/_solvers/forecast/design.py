"""The rates that minimise a forecast, by L-BFGS through its recurrence."""

import jax
import numpy as np
from jax import Array

from gramian._core.backend import compiled, xp
from gramian._solvers.forecast.curves import excess_curves
from gramian._solvers.forecast.groups import Groups, Rates
from gramian._solvers.forecast.quadratic import NoisyQuadratic

_KNOTS, _EPOCH_KNOTS, _ITERATIONS = 32, 10, 200


def design(model: NoisyQuadratic, groups: Groups, epochs: int) -> tuple[np.ndarray, np.ndarray]:
    """Update counts, and the rates at those. Between them the rate is linear.

    An epoch's noise cancels only as far as its rows count alike at its end. So the rate gets a
    shape within each epoch, and may jump between them: its knots are a grid, of epochs by places.
    """
    from scipy.optimize import minimize  # which takes a tenth of a second

    chosen = _knots(epochs, _EPOCH_KNOTS)
    places = _knots(groups.steps, max(_KNOTS // len(chosen), 3))
    across, within = (
        _interpolation(np.arange(epochs), chosen),
        _interpolation(groups.samples, places),
    )
    given = jax.device_put((model, groups, across, within))

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = _log_excess(xp.reshape(logs, (len(chosen), -1)), *given)
        return float(value), np.ravel(slope)

    # It starts from the best of a few falling schedules, since there are several minima.
    top = np.log(0.999 * model.safe_rate(groups.rows[0]))
    along = (chosen[:, None] + places / groups.steps).ravel()
    starts = [top - drop - fall * along / epochs for drop in range(0, 14, 2) for fall in (0, 3, 7)]
    start = min(starts, key=lambda logs: objective(logs)[0])
    options = {"maxiter": _ITERATIONS, "ftol": 1e-5}
    bounds = [(top - 30, top)] * len(start)
    logs = minimize(objective, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options).x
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
) -> tuple[Array, Array]:
    def value(logs: Array) -> Array:
        taken = xp.einsum("ek,gsk->egs", xp.exp(across @ logs), within)[..., None]
        rates = Rates(xp.ones(1), xp.zeros(1, int), taken.mean(2), (taken**2).mean(2))
        excess = excess_curves(model, rates, groups, xp.zeros(1), False)[0][-1, 0]
        # Nothing is gained below the rounding of the loss.
        return xp.log(excess + 1e-16 * model.directions.floor + 1e-30 * model.reference)

    return jax.value_and_grad(value)(logs)
