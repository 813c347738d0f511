"""Sweeps of any model, on any data."""

from gramian._api.signature import Named, takes
from gramian._models.descent.arguments import TrainArguments
from gramian._models.descent.train import fit_any
from gramian._models.entry import strict_booleans
from gramian._results.descent import Sweep


@strict_booleans
@takes(TrainArguments)
def train(given: TrainArguments, named: Named) -> Sweep:
    """``sweep`` for any model: minimise ``loss(params, batch, key)`` over a grid of settings.

    - ``loss``: a pure function of a whole batch, which returns a number or ``(number, aux)``. The
      numbers in ``aux`` join the ``metrics``, and the rest of it is the model's new state. ``key``
      is new for each update, and None when the loss is only measured.
    - ``init``: any pytree, whose floats are trained; a function of a key that returns one, so that
      seeds start apart; or an earlier result to continue. The runs compute in its precision. What
      linen, nnx or equinox calls state is carried instead. A dict of models by name is an axis, and
      ``loss`` may then be a dict too.
    - ``learning_rates``: numbers, or ``"tune"`` to search for each model and optimiser's best.
    - ``trainable``: a pytree of True and False, or a function that gives one, to freeze more.
    - ``data`` and ``validation``: any pytree of arrays with their rows first, or batches of them in
      a list or from a source that can be read again, which is mixed in a ``shuffle_buffer``.
    - ``metrics``: functions ``metric(params, batch)``, by name.
    - ``epochs`` or ``updates``: the budget. Without ``tol`` or ``patience`` a run uses all of it,
      and its status is ``NOT_CONVERGED`` unless it diverged.

    The other options are those of ``sweep``. The result's ``params`` gain the grid's axes.

    >>> def loss(params, batch, key):
    ...     return ((params["slope"] * batch["x"] - batch["y"]) ** 2).mean()
    >>> data = {"x": [1.0, 2, 3], "y": [2.0, 4, 6]}
    >>> result = gm.train(loss, {"slope": 0.0}, data, [0.001, 0.1], 20)
    >>> print(result.best, result[result.best].params["slope"].round(3))
    1 2.0
    """
    return fit_any(given, named)
