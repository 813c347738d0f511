"""Batch, stochastic and mini-batch descent, alone or as a sweep."""

from gramian._api.signature import Named, takes
from gramian._models.descent.arguments import DescendArguments, SweepArguments
from gramian._models.descent.run import fit_descent, fit_sweep
from gramian._models.entry import entry_point
from gramian._results.descent import Descent, Sweep


@entry_point
@takes(DescendArguments)
def descend(given: DescendArguments, named: Named) -> Descent:
    """Minimise the objective by gradient descent: θ ← θ − η∇, or an optax optimiser's step.

    - ``learning_rate``: η. ``"auto"`` takes it from the data's curvature. It also decays, under
      quantile loss or in batches without ``variance_reduction``, unless you give a ``schedule``.
    - ``epochs``: the most passes; by default 10,000. With a ``batch_size`` it is enough to visit
      two million rows, from 100 to 10,000, and for a stream 100.
    - ``batch_size``: None for the full batch, 1 for stochastic descent. An epoch visits each row
      once, in a new order set by ``seed`` unless ``shuffle`` is off. ``shuffle_buffer`` is the
      number of a stream's rows that are mixed at a time, by default 32 MiB of them.
    - ``variance_reduction``: correct each batch's gradient by the full one at a snapshot, which is
      taken in each epoch (SVRG). ``precondition``: multiply the steps by the inverse of a low-rank
      sketch of the Hessian, under which a rate of 1 is Newton's. Both need a smooth loss. They are
      on with a ``batch_size``, unless you give a rate, a schedule, an optimiser or an ``average``.
      With either and the automatic rate, a run starts at the mean of y.
    - ``schedule``: a multiplier of the rate. It is a function of the number of updates so far; an
      array of one for each update, whose last value then holds; or a name, which stretches over
      the run: ``"constant"``, ``"cosine"``, ``"linear"``, ``"exponential"``, ``"inverse-time"`` or
      ``"warmup-stable-decay"``. ``(name, updates)`` gives it a length, for a run in parts.
      ``warmup`` first raises it from zero, over that many updates, or below 1 over that share.
    - ``optimizer``: a factory, called as ``optimizer(rate, **optimizer_options)``. Its weight
      decay spares the intercept, unless it has a mask.
    - ``lam``, ``l1_ratio``, ``standardize``, ``penalty_factor``, ``bounds``: as for
      ``elastic_net``, applied by proximal steps.
    - ``loss``: ``"squared"``; ``"huber"``, which is r² up to ``delta`` and 2·delta·|r| − delta²
      beyond; ``"quantile"``, the pinball loss at ``quantile``; a family of ``glm``, with its
      ``link`` and ``power`` or ``theta``, which starts from the mean of y and predicts it; or a
      pure function ``loss(params, X, y)`` that is a mean over rows.
    - ``scale``: run in centred, unit-variance coordinates. The minimiser is the same.
    - ``init``: ``Params``, a fit or coefficients by name to start from, in place of zero;
      ``"mean"`` for the mean of y; a ``Descent`` to continue, with its optimiser's state, its
      counts and every option that is not given again; or any pytree, with your own loss.
    - ``tol``: stop once ``optimality`` is this small, and the objective is shown to be within a
      share √tol of the least, at most 0.5% unless ``tol`` is more. The default is 1e-8, or 1e-6
      for quantile loss (1e-5 and 1e-4 in float32), but 1e-3 in batches without
      ``variance_reduction``. Zero runs every epoch, and warns only of divergence.
    - ``validation``: held-out ``(X, y)``, ``(X, y, weights)`` or moments. With ``patience``, stop
      when its loss has not improved for that many epochs, and return the best parameters seen.
    - ``record_path``: keep the parameters after each epoch.
    - ``updates``: a budget in place of ``epochs``. ``record_every``: the updates between entries
      of the history, in place of an epoch; or ``"log"`` for ten entries in each tenfold of
      updates, or ``("log", entries)``.
    - ``average``: score and return an average of the iterates: ``"polyak"``, of all; ``"tail"``, of
      the last half, or ``("tail", share)``; ``"exponential"``, with a decay of 0.99, or
      ``("exponential", decay)``.
    - ``metrics``: functions ``metric(params, X, y)`` by name, which are recorded on the held-out
      rows, or else the training rows. One with a parameter ``weights`` is given theirs.
    - ``progress``: True to show it on standard error, or a function to be told the share done.
    - ``checkpoint``: a file in which the run saves itself, at intervals and on Ctrl-C. The same
      call resumes from it, and any other is refused.

    >>> fit = gm.descend([0, 1, 2, 3], [1, 3, 2, 6])
    >>> print(fit.coef.round(6), fit.intercept.round(6), fit.status.name)
    [1.4] 0.9 OK
    """
    return fit_descent(given, named)


@entry_point
@takes(SweepArguments)
def sweep(given: SweepArguments, named: Named) -> Sweep:
    """``descend`` vmapped over a grid of settings. Each run equals the single run.

    The options are those of ``descend``. Each of these that is given as a list adds an axis, in
    this order: ``optimizer``, ``batch_size``, ``variance_reduction``, ``precondition``,
    ``learning_rates``, ``schedule``, ``lam``, ``l1_ratio``, the numeric ``optimizer_options``, and
    ``seed``. A run that diverges is marked and frozen, and a best rate at an end of its grid is
    warned of.

    - ``learning_rates``: ``"tune"`` searches for the best rate of each optimiser and batch size, on
      the mean over the seeds, in four rounds of eight. The result holds all 32, in order.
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
    return fit_sweep(given, named)
