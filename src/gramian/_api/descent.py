"""Batch, stochastic and mini-batch descent, alone or as a sweep."""

import dataclasses

import numpy as np

from gramian._api.signature import takes
from gramian._core.backend import backend
from gramian._core.status import Status
from gramian._data.parse import shifted
from gramian._data.warn import warn
from gramian._models.descent.arguments import DescendArguments, SweepArguments
from gramian._models.descent.run import run_grid
from gramian._models.entry import entry_point
from gramian._results.descent import Descent, Sweep
from gramian._results.glm import Linked


@entry_point
@takes(DescendArguments)
def descend(given: DescendArguments) -> Descent:
    """Minimise the objective by gradient descent: θ ← θ − η∇, or an optax optimiser's step.

    - ``learning_rate``: η. ``"auto"`` takes it from the data's curvature; with a ``batch_size`` or
      quantile loss and no ``schedule``, it also decays.
    - ``epochs``: the most passes; by default 10,000. With a ``batch_size`` it is enough to visit
      two million rows, from 100 to 10,000, and for a stream 100.
    - ``batch_size``: None for the full batch, 1 for stochastic descent. An epoch visits each row
      once, in a new order set by ``seed`` unless ``shuffle`` is off. ``shuffle_buffer`` is the
      number of a stream's rows that are mixed at a time, by default 32 MiB of them.
    - ``schedule``: a multiplier of the rate. It is a function of the number of updates so far; an
      array of one for each update, whose last value then holds; or a name, which stretches over
      the run: ``"constant"``, ``"cosine"``, ``"linear"``, ``"exponential"``, ``"inverse-time"`` or
      ``"warmup-stable-decay"``. ``warmup`` first raises it from zero, over that many updates, or
      below 1 over that share of them.
    - ``optimizer``: a factory, called as ``optimizer(rate, **optimizer_options)``.
    - ``lam``, ``l1_ratio``, ``standardize``, ``penalty_factor``, ``bounds``: as for
      ``elastic_net``, applied by proximal steps.
    - ``loss``: ``"squared"``; ``"huber"``, which is r² up to ``delta`` and 2·delta·|r| − delta²
      beyond; ``"quantile"``, the pinball loss at ``quantile``; a family of ``glm``, with its
      ``power`` or ``theta``, which starts from the mean of y and predicts through its link; or a
      pure function ``loss(params, X, y)`` that is a mean over rows.
    - ``scale``: run in centred, unit-variance coordinates. The minimiser is the same.
    - ``init``: ``Params``, a fit or coefficients by name to start from, in place of zero;
      ``"mean"`` for the mean of y; a ``Descent`` to continue, with its optimiser's state and
      counts; or any pytree, with your own loss.
    - ``tol``: stop once ``optimality`` is this small, and the objective is shown to be within a
      share √tol of the least, at most 0.5% unless ``tol`` is more. The default is 1e-3 with a
      ``batch_size``, and otherwise 1e-8, or 1e-6 for quantile loss (1e-5 and 1e-4 in float32).
      Zero runs every epoch, and warns only of divergence.
    - ``validation``: held-out ``(X, y)``, ``(X, y, weights)`` or moments. With ``patience``, stop
      when its loss has not improved for that many epochs, and return the best parameters seen.
    - ``record_path``: keep the parameters after each epoch.
    - ``updates``: a budget in place of ``epochs``. ``record_every``: the updates between entries
      of the history, in place of an epoch.
    - ``average``: score and return an average of the iterates: ``"polyak"``, of all; ``"tail"``, of
      the last half, or ``("tail", share)``; ``"exponential"``, with a decay of 0.99, or
      ``("exponential", decay)``.
    - ``metrics``: functions ``metric(params, X, y)`` by name, which are recorded on the held-out
      rows, or else the training rows.
    - ``progress``: True to show it on standard error, or a function to be told the share done.

    >>> fit = gm.descend([0, 1, 2, 3], [1, 3, 2, 6])
    >>> print(fit.coef.round(6), fit.intercept.round(6), fit.status.name)
    [1.4] 0.9 OK
    """
    options = dict(vars(given))
    rate = options.pop("learning_rate")
    rate = None if isinstance(rate, str) and rate == "auto" else rate
    options["y"], rate, options["epochs"] = shifted(given.X, given.y, rate, given.epochs)
    alone = SweepArguments(**options, learning_rates="auto" if rate is None else rate)
    fit = run_grid(alone, sweeping=False)[()]
    if backend.host:
        _warn_of(fit, given)
    return fit


@entry_point
@takes(SweepArguments)
def sweep(given: SweepArguments) -> Sweep:
    """``descend`` vmapped over a grid of settings. Each run equals the single run.

    The options are those of ``descend``. Each of these that is given as a list adds an axis, in
    this order: ``optimizer``, ``batch_size``, ``learning_rates``, ``schedule``, ``lam``,
    ``l1_ratio``, the numeric ``optimizer_options``, and ``seed``. A run that diverges is marked
    and frozen.

    - ``optimizer`` and ``schedule`` may be dicts, by name. ``learning_rates`` and
      ``optimizer_options`` may then hold an entry for each optimiser.
    - ``paired``: the lists other than ``seed`` give one value each to a run, on one axis, "run".
    - ``init``: with a ``Sweep`` and no ``learning_rates``, continue its runs at their own settings.
    - ``best_by``: the metric that ``best`` goes by. ``maximize``: whether more of it is better.
    - ``devices``: a list of them or a count, to share out the runs.

    >>> result = gm.sweep([0, 1, 2, 3], [1, 3, 2, 6], [0.01, 0.3, 3.0], epochs=50)
    >>> print(result.best, [gm.Status(code).name for code in result.status])
    1 ['NOT_CONVERGED', 'OK', 'DIVERGED']
    """
    y, rates, epochs = shifted(given.X, given.y, given.learning_rates, given.epochs)
    result = run_grid(dataclasses.replace(given, y=y, learning_rates=rates, epochs=epochs), True)
    warn_if_all_failed(result)
    return result


def warn_if_all_failed(result: Sweep) -> None:
    if backend.host and np.all(result.status >= Status.DIVERGED):
        lowest = np.min(result.learning_rate)
        warn(f"every run diverged, down to the rate {lowest:.3g}{_limit(result)}: go lower")


def _warn_of(fit: Descent, given: DescendArguments) -> None:
    pace = f"at the rate {fit.learning_rate:.3g}{_limit(fit)}"
    if fit.status == Status.DIVERGED:
        warn(f"descent diverged {pace}: lower it")
    elif given.tol is not None and given.tol == 0:
        return
    elif fit.status == Status.RANK_DEFICIENT:
        warn(
            "the minimiser is not unique, so these coefficients depend on init and scale: drop "
            "dependent columns, add a penalty, or take the shortest from gm.ols"
        )
    elif fit.status == Status.NOT_CONVERGED:
        found = f"its optimality is {fit.optimality:.1e}"
        if fit.excess is not None and np.isfinite(fit.excess):
            found += f", but its loss of {fit.loss:.3g} may be {fit.excess:.2g} above the least"
        if len(fit.history) > 1 and fit.updates[-1] == fit.updates[-2]:
            remedy = "no bound shows that this is a minimum, so lower tol or start elsewhere"
        elif given.batch_size is not None:
            remedy = "run more epochs under a decaying schedule, or raise tol"
        else:
            remedy = "run more epochs, or " + ("add momentum" if given.scale else "use scale=True")
        if isinstance(fit, Linked):
            remedy += ". gm.glm tells whether the likelihood has a maximum at all"
        warn(f"descent did not converge in {fit.epochs_run} epochs {pace}; {found}: {remedy}")


def _limit(fit: Descent) -> str:
    if fit.stability_limit is None:
        return ""
    return f" (plain full-batch descent is stable below {fit.stability_limit:.3g})"
