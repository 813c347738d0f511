"""Any models, side by side on held-out rows."""

from collections.abc import Mapping

from gramian._models.entry import entry_point
from gramian._models.options.types import Data, Integer
from gramian._models.selection.compare import comparison
from gramian._models.selection.functions import Model
from gramian._models.selection.metrics import MetricOption
from gramian._results.comparison import Comparison
from gramian._selection.folds import FoldOptions
from gramian._selection.samples import Sample


@entry_point
def compare(
    models: Mapping[str, Model],
    X: Data,
    y: Data = None,
    folds: Data = 10,
    *,
    metric: MetricOption = None,
    groups: Data = None,
    forward: bool = False,
    seed: Integer = 0,
    weights: Data = None,
    offset: Data = None,
) -> Comparison:
    """Each model's held-out error on the same folds, and how surely it differs from the best's.

    A model is a function that returns a fit, a cross-validation or ``Params``. It is called with
    the X and y of each training set, in the form in which you gave them, and with their ``weights``
    and ``offset`` if you gave any. A model that cross-validates does so within each training
    set, so its choice never sees the rows that score it.

    The folds and ``metric`` are as for ``cross_validate``. By default the metric is the models' own
    loss if they share one, and else the mean squared error.

    >>> from functools import partial
    >>> models = {"ols": gm.ols, "lasso": partial(gm.lasso, lam=50.0)}
    >>> found = gm.compare(models, *gm.datasets.diabetes())
    >>> print(found.names[found.best], found.difference[1] > 2 * found.stderr[1])
    ols True
    """
    sample = Sample(X, y, weights, offset)
    return comparison(models, sample, FoldOptions(folds, groups, forward, seed), metric)
