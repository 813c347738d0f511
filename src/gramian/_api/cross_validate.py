"""Cross-validation over penalties, degrees and the settings of descent."""

import inspect
from collections.abc import Iterable
from typing import Literal, Unpack

from gramian._core.family import FamilyName
from gramian._core.link import LinkName
from gramian._data.parse import shifted
from gramian._models.entry import entry_point
from gramian._models.glm.options import FamilyOptions
from gramian._models.options.penalty import MAX_ITER, TOL, FitOptions
from gramian._models.options.types import Data, Integer, Interval, Labelled, Number, Numbers
from gramian._models.selection.descent import DescentOptions, check_names
from gramian._models.selection.grids import SearchOptions, cross_validation
from gramian._models.selection.metrics import MetricOption
from gramian._results.selection import CrossValidation
from gramian._selection.folds import FoldOptions
from gramian._selection.samples import Sample


@entry_point
def cross_validate(
    X: Data,
    y: Data = None,
    lams: Numbers | None = None,
    l1_ratio: Numbers | None = None,
    degrees: Iterable[Integer] | Integer | None = None,
    folds: Data = 10,
    *,
    groups: Data = None,
    forward: bool = False,
    seed: Integer = 0,
    weights: Data = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Labelled | None = None,
    tol: Number | None = None,
    max_iter: Integer = MAX_ITER,
    learning_rates: Numbers | Literal["auto"] | None = None,
    bounds: Interval | None = None,
    family: FamilyName = "gaussian",
    offset: Data = None,
    power: Number = 1.5,
    theta: Number | None = None,
    link: LinkName | None = None,
    metric: MetricOption = None,
    extend: bool | None = None,
    per_response: bool = False,
    **descent: Unpack[DescentOptions],
) -> CrossValidation:
    """The held-out error of each candidate on the same folds, and the best one refitted.

    Each of ``degrees``, ``l1_ratio`` and ``lams`` that is a list adds an axis, in that order. The
    defaults are those of ``path``, the lasso at 100 penalties; but ``degrees`` alone are fitted by
    ``polyfit``, and ``lams=0`` is least squares. A penalty acts on a polynomial's monomials.

    - ``folds``: a number, for a shuffle by ``seed``; an id for each row; or ``"loo"``, to leave
      out one row at a time, which for least squares and ridge without ``bounds`` costs about
      two fits.
    - ``groups``, (n,) or a column's name: rows of one group stay in one fold. With ``"loo"`` each
      group is a fold.
    - ``forward``: train only on earlier rows, or on those of lower fold ids.
    - ``learning_rates``, or any of ``epochs``, ``batch_size``, ``schedule``, ``optimizer``,
      ``optimizer_options``, ``loss``, ``delta``, ``quantile``, ``scale``, ``shuffle`` and
      ``devices``: the candidates are then the runs of ``sweep``, unpenalised without ``lams``.
    - ``family``, ``link``, ``offset``, ``power`` and ``theta``: the candidates are fits of ``glm``.
      Folds that are shuffled then share out each class evenly.
    - ``metric``: by default the loss that the candidates minimise. It may be ``"mse"``, ``"mae"``,
      ``"r2"``, ``"pinball"``, ``"deviance"``, ``"misclassification"``, ``"brier"``, ``"auc"``, or
      a function of y and its predicted mean, such as one of scikit-learn's. A function is
      maximised if it rates a perfect prediction above a poor one.
    - ``extend``: while the best penalty, degree or rate is at an end of its axis, add values
      there, for as long as that helps. By default only the automatic grid of penalties grows.
    - ``per_response``: keep each response's errors, on a last axis, and choose for each.
      ``cv.lams[cv.best]`` is then (k,), and ``cv.fit`` has those penalties.
    - The other options are those of ``elastic_net``. Means and scales come from the training rows.

    ``X`` may be batches or a Dask collection. It warns if the best is at the edge of the grid.

    >>> x = np.linspace(-2, 2, 60)
    >>> y = x**3 - x + np.random.default_rng(0).normal(0, 0.3, 60)
    >>> cv = gm.cross_validate(x, y, degrees=range(1, 9))
    >>> print(cv.degrees[cv.one_se], cv.errors.shape)
    3 (10, 8)
    """
    check_names(descent, inspect.signature(cross_validate).parameters if descent else ())
    if l1_ratio is None:
        y, lams, l1_ratio = shifted(X, y, lams, None)
    else:
        y, lams = shifted(X, y, lams)
    grid = SearchOptions(
        lams,
        l1_ratio,
        degrees,
        learning_rates,
        descent,
        FamilyOptions(family, power, theta, link),
        FitOptions(fit_intercept, standardize, penalty_factor, TOL, max_iter, bounds),
        tol,
        FoldOptions(folds, groups, forward, seed),
        metric,
        extend,
        per_response,
    )
    return cross_validation(Sample(X, y, weights, offset), grid)
