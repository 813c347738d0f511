"""``forecast`` and ``design_schedule``: two passes, and then the curves of a grid."""

import contextlib
import operator
from dataclasses import replace

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import NUMPY, backend, run, using, xp
from gramian._core.frozen import PyTree
from gramian._core.rows import Rows
from gramian._data.checks import has_tracer, in_dtype, numbers
from gramian._data.dataset import export
from gramian._data.parse import shifted
from gramian._data.threads import narrow_blas, one_blas_thread
from gramian._data.warn import warn
from gramian._models.descent import options
from gramian._models.descent.arguments import SweepArguments
from gramian._models.descent.report import warn_of_edge
from gramian._models.entry import backend_for
from gramian._models.forecast.options import ForecastSettings, parse_settings
from gramian._models.options.penalty import parse_penalty
from gramian._models.options.training import parse_training
from gramian._results.forecast import Forecast, PiecewiseLinear, ScheduleDesign
from gramian._solvers.forecast.curves import Curves, curves
from gramian._solvers.forecast.design import design
from gramian._solvers.forecast.groups import Rates, groups_of
from gramian._solvers.forecast.quadratic import NoisyQuadratic, noisy_quadratics


def fit_forecast(given: SweepArguments) -> Forecast:
    y, rates, epochs = shifted(given.X, given.y, given.learning_rates, given.epochs)
    given = replace(given, y=y, learning_rates=rates, epochs=epochs)
    settings = parse_settings(given)
    result = _forecast_grid(settings, *_survey_rows(given, settings))
    if backend.host and result.best is None:
        warn(
            "every setting is forecast to diverge, and descent is stable below the rate "
            f"{result.stability_limit.min():.3g}: go lower"
        )
    elif backend.host and settings.grid.shape:
        loss = np.where(result._failed, np.inf, result.loss)  # an unreliable setting counts here
        warn_of_edge(result.learning_rate, loss, settings.grid.spread("optimizer"), result.best)
    return result


def fit_design(given: SweepArguments) -> ScheduleDesign:
    if has_tracer(list(vars(given).values())):
        raise TypeError("design_schedule cannot be traced: call it first, or optimise gm.forecast")
    with using(NUMPY), contextlib.ExitStack() as held:
        settings = parse_settings(given)
        for name in settings.grid.axes.names:
            raise ValueError(f"design_schedule takes one {name}, not a list")
        stack, n_rows = _survey_rows(given, settings, on_host=True)
        # The idle threads of NumPy's BLAS and of SciPy's would spin on the search's cores.
        held.enter_context(one_blas_thread(len(stack.offset[0]) <= limits.BROAD))
        model, size = jax.tree.map(lambda a: a[0], stack), settings.run_sets[0].batch_size
        counts, rates = design(model, n_rows, size, settings.epochs)
        schedule = PiecewiseLinear(counts=counts, multipliers=rates / rates.max())
        chosen = parse_settings(replace(given, learning_rates=rates.max(), schedule=schedule))
        found = vars(_forecast_grid(chosen, stack, n_rows))
    return ScheduleDesign(**found, schedule=schedule, updates=int(counts[-1]) + 1)


def _survey_rows(
    given: SweepArguments, settings: ForecastSettings, on_host: bool = False
) -> tuple[NoisyQuadratic, int]:
    """The noisy quadratic of each penalty, and the number of rows in an epoch.

    A traced rate or schedule does not reach the rows, which may then still be read on the host.
    """
    reaching = given.y, given.weights, given.lam, given.penalty_factor, given.init
    with backend_for(None if on_host else given.X, reaching):
        data = parse_training(given.X, given.y, given.weights, given.fit_intercept, given.init)
        lams = numbers("lam", given.lam, ndim=(0, 1), at_least=0).reshape(-1)
        _check_rows(data.rows, settings, len(lams))
        spec = options.parse_spec(given, data, full_batch=True)
        start = options.parse_start(data, given.init, spec)
        start = None if isinstance(given.init, str) else start
        penalty = parse_penalty(data, 0, given.standardize, given.penalty_factor)
        switches = {"scale": spec.scale, "fit_intercept": spec.fit_intercept}
        with narrow_blas(data.rows, data.rows.n_features):
            stack = data.run(noisy_quadratics, start, lams, penalty, **switches)
        count = data.rows.n_rows if has_tracer(stack.n_rows) else stack.n_rows[0]
        return stack, int(np.nan_to_num(count or 0)) or 1


def _forecast_grid(settings: ForecastSettings, stack: NoisyQuadratic, n_rows: int) -> Forecast:
    grid, stack, parts = settings.grid, in_dtype(stack), []
    for own in settings.run_sets:
        model = jax.tree.map(operator.itemgetter(own.penalty), stack)
        groups = groups_of(n_rows, own.batch_size)
        rate, schedule = (grid.flat(name)[own.places, 0] for name in ("learning_rate", "schedule"))
        rates = Rates(rate, schedule, *groups.multipliers(grid.schedules, settings.epochs))
        parts.append(run(curves, model, rates, groups, own.momentum, nesterov=own.nesterov))
    order = np.argsort(np.concatenate([own.places for own in settings.run_sets]))

    varied: PyTree = {
        name: grid.spread(name) for name, value in grid.settings.items() if np.ndim(value)
    }
    if "batch_size" in varied:
        varied["batch_size"] = np.where(varied["batch_size"], varied["batch_size"], n_rows)

    def on_grid(*leaves: Array) -> Array:
        return xp.concatenate(leaves)[order].reshape(grid.shape + leaves[0].shape[1:])

    def shared(values: Array, *changed_by: str) -> Array:
        return values if varied.keys() & changed_by else values.ravel()[0]

    found: Curves = jax.tree.map(on_grid, *parts)
    critical = found.critical_batch_size
    result = Forecast(
        loss=found.history[..., -1],
        floor=shared(found.floor, "lam"),
        status=found.status,
        learning_rate=grid.spread("learning_rate"),
        stability_limit=shared(found.stability_limit, "optimizer", "batch_size", "lam", "momentum"),
        critical_batch_size=None if critical is None else shared(critical, "lam"),
        history=found.history,
        noise=found.noise,
        _settings=varied,
        _axes=grid.axes,
    )
    return export(result)


def _check_rows(rows: Rows, settings: ForecastSettings, penalties: int) -> None:
    if any(own.batch_size for own in settings.run_sets) and not rows.rereadable:
        raise TypeError(
            "a forecast with a batch_size reads the rows twice, which a summary or an iterator "
            "does not allow: pass X and y, a list of batches, or a function that returns them"
        )
    q, k, most = rows.n_features + 1, rows.n_responses, limits.MAX_FORECAST_VALUES
    runs = max(len(own.places) for own in settings.run_sets)
    values = max(penalties * (k + 3) * q * q, runs * q * (k + 16 * limits.FORECAST_GROUPS))
    if values > most:
        raise ValueError(
            f"this forecast of {q - 1:,} features would hold {values:,} values, and the limit is "
            f"{most:,}: use fewer features, responses, penalties or rates"
        )
