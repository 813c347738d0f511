"""``learning_rates="tune"``: a few rounds of one sweep, each at the rates that the last suggest.

Every setting of the axes before the rate's has rates of its own. They are held as logarithms.
"""

from collections.abc import Callable

import jax
import numpy as np
import optax

from gramian._data.checks import has_tracer
from gramian._models.descent.grid import TUNED_RATES, Grid
from gramian._results.descent import Sweep
from gramian._results.ranking import space
from gramian._solvers.descent.models import LinearModel, Model
from gramian._solvers.descent.outcome import Outcome

ROUNDS = 4


def tuned(
    grid: Grid,
    model: Model,
    run: Callable[[Grid, int], Outcome],
    result: Callable[[Grid, Outcome], Sweep],
) -> Sweep:
    """``run`` takes the number of its round too."""
    axis, tried, parts = grid.axes.names.index("learning_rate"), [], []
    logs = _first(grid, model)
    for number in range(ROUNDS):
        tried.append(logs)
        parts.append(run(grid.with_rates(10**logs), number))
        if has_tracer(parts[-1]):
            raise TypeError(
                '"tune" cannot be traced: tune first, and then sweep the rates it found'
            )
        logs = np.concatenate(tried, -1)
        order = np.argsort(logs)
        logs = np.take_along_axis(logs, order, -1)

        def merged(*leaves: np.ndarray, order: np.ndarray = order) -> np.ndarray:
            xp, places = space(leaves[0]), np.indices(order.shape, sparse=True)
            return xp.concatenate(leaves, axis)[*places[:-1], order]

        sweep = result(grid.with_rates(10**logs), jax.tree.map(merged, *parts))
        if number < ROUNDS - 1:
            failures, mean = map(np.asarray, sweep._setting_cost)
            cost = np.where(failures > 0, np.inf, mean).reshape(*logs.shape, -1).min(-1)
            logs = np.vectorize(_next, signature="(m),(m)->(n)")(logs, cost)
    return sweep


def _first(grid: Grid, model: Model) -> np.ndarray:
    """Down from about the rate at which a run is unstable, or is all noise."""
    shape = grid.shape[: grid.axes.names.index("learning_rate")]

    def own(name: str) -> np.ndarray:
        values = grid.spread(name) if name in grid.settings else np.zeros(grid.shape, int)
        return np.asarray(values).reshape(*shape, -1)[..., :1]

    top, span = np.array(10.0), np.array(6.0)
    if isinstance(model, LinearModel) and not has_tracer(model):
        plain = np.array([one.optimizer.factory is optax.sgd for one in grid.optimizers])
        plain, curvature = plain[own("optimizer")], model.max_curvature * model.relative_curvature
        # An adaptive optimiser steps by about its rate, in the units of θ.
        top = np.where(own("precondition"), 3, 3 / float(curvature))
        top = np.where(plain, top, 10 * float(model.y_spread.max() + model.y_level))
        span = np.where(plain, 4.2, 6)
    return np.log10(top) + span * np.linspace(-1, 0, TUNED_RATES) + np.zeros((*shape, 1))


def _next(logs: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Beyond an end that is the best so far, and in the gaps that are wide or beside good rates."""
    steps = 1 + np.arange(TUNED_RATES)
    if not np.isfinite(cost).any():
        return logs[0] - steps
    # Rates that are too low to move at all tie, so a tie goes to the higher.
    ranks = np.argsort(np.lexsort((-logs, cost)))
    beyond = {0: logs[0] - 0.8 * steps, len(logs) - 1: logs[-1] + 0.8 * steps}
    outer = beyond.get(int(ranks.argmin()), logs[:0])[: TUNED_RATES // 2]

    gaps, counts = np.diff(logs), np.ones(len(logs) - 1, int)
    usable = np.isfinite(np.minimum(cost[:-1], cost[1:]))
    # A gap's claim to new rates halves with each rate that is better than both its ends.
    claims = usable * gaps * 0.5 ** np.minimum(ranks[:-1], ranks[1:])
    for _ in range(TUNED_RATES - len(outer)):
        counts[np.argmax(claims / counts)] += 1
    inner = (
        low + gap * np.arange(1, n) / n for low, gap, n in zip(logs, gaps, counts, strict=False)
    )
    return np.concatenate([outer, *inner])
