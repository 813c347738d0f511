"""The expected loss of descent without running it, and the schedule that minimises it."""

from typing import Literal

from gramian._api.signature import Named, takes
from gramian._core.model import Params
from gramian._data.parse import shifted
from gramian._models.descent.arguments import SweepArguments
from gramian._models.entry import entry_point, strict_booleans
from gramian._models.forecast.run import fit_design, fit_forecast
from gramian._models.options.types import Data, Integer, Labelled, Number
from gramian._results.fit import Fit
from gramian._results.forecast import Forecast, ScheduleDesign


@entry_point
@takes(SweepArguments)
def forecast(given: SweepArguments, _: Named) -> Forecast:
    """The expected curves of ``sweep(..., tol=0)`` on squared loss, without running it.

    It reads the rows twice, and after that its cost does not grow with them. For the full batch it
    is exact, and also takes moments. With a ``batch_size`` it is a model of the mean over all
    seeds, so ``seed`` adds no axis. It is differentiable in the rates and the schedules.

    The arguments and axes are those of ``sweep``. It models ``optax.sgd``, with ``momentum`` and
    ``nesterov`` for the full batch only; ridge; weights; scaling; and a start. It refuses the rest.

    >>> found = gm.forecast([0, 1, 2, 3], [1, 3, 2, 6], [0.01, 0.1, 3.0], 20, batch_size=1)
    >>> print(found.best, found.floor.round(2), gm.Status(found.status[2]).name)
    1 1.05 DIVERGED
    """
    return fit_forecast(given)


@strict_booleans
def design_schedule(
    X: Data,
    y: Data = None,
    epochs: Integer | None = None,
    *,
    batch_size: Integer | None = None,
    lam: Number = 0.0,
    standardize: bool = False,
    penalty_factor: Labelled | None = None,
    weights: Data = None,
    fit_intercept: bool = True,
    scale: bool = True,
    init: Params | Fit | Literal["mean"] | None = None,
) -> ScheduleDesign:
    """The rate and the schedule of plain descent whose ``forecast`` ends lowest after ``epochs``.

    The options are those of ``descend``: give it the same ones, and ``tol=0``. The rate keeps a
    margin below the stability limit. The search runs on the host, and cannot be traced.

    >>> x = np.linspace(-2, 2, 40)
    >>> y = x + np.cos(9 * x)
    >>> plan = gm.design_schedule(x, y, 5, batch_size=4)
    >>> run = gm.descend(x, y, plan.learning_rate, 5, batch_size=4, schedule=plan.schedule, tol=0)
    >>> print(run.loss < 1.01 * plan.floor)
    True
    """
    y, epochs = shifted(X, y, epochs)
    given = SweepArguments(
        X,
        y,
        1.0,
        epochs,
        batch_size=batch_size,
        lam=lam,
        standardize=standardize,
        penalty_factor=penalty_factor,
        weights=weights,
        fit_intercept=fit_intercept,
        scale=scale,
        init=init,
    )
    return fit_design(given)
