"""Training and held-out error against the number of training rows."""

import inspect

from gramian._core.family import FamilyName
from gramian._core.link import LinkName
from gramian._data.formula.resolve import may_be_formula
from gramian._data.parse import shifted
from gramian._models.entry import entry_point
from gramian._models.glm.options import FamilyOptions
from gramian._models.options.penalty import MAX_ITER, TOL, FitOptions
from gramian._models.options.types import Data, Integer, Interval, Labelled, Number
from gramian._models.selection.curves import exact_curve, model_curve
from gramian._models.selection.functions import Model
from gramian._models.selection.metrics import MetricOption
from gramian._results.selection import LearningCurve
from gramian._selection.folds import FoldOptions
from gramian._selection.samples import Sample


@entry_point
def learning_curve(
    X: Data,
    y: Data = None,
    sizes: Data = None,
    *,
    model: Model | None = None,
    lam: Number = 0.0,
    l1_ratio: Number = 0.0,
    degree: Integer | None = None,
    folds: Data = 10,
    groups: Data = None,
    forward: bool = False,
    seed: Integer = 0,
    weights: Data = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Labelled | None = None,
    tol: Number = TOL,
    max_iter: Integer = MAX_ITER,
    bounds: Interval | None = None,
    family: FamilyName = "gaussian",
    offset: Data = None,
    power: Number = 1.5,
    theta: Number | None = None,
    link: LinkName | None = None,
    metric: MetricOption = None,
) -> LearningCurve:
    """The error of one model on its training rows and on held-out ones, as the former grow.

    ``model`` is any function that ``compare`` takes. Without it, the model is least squares; ridge
    with ``lam``; the elastic net with ``l1_ratio`` too; and polynomial with ``degree``. The folds,
    ``family``, ``metric`` and the other options are those of ``cross_validate``. The rows must be
    in memory.

    ``sizes`` (S,) are rising numbers of rows; by default ten, up to all that every fold leaves.
    Each training set holds the smaller ones. They are drawn by ``seed``, or with ``forward`` are
    the latest rows.

    >>> x = np.linspace(-2, 2, 60)
    >>> y = x**3 - x + np.random.default_rng(0).normal(0, 0.3, 60)
    >>> curve = gm.learning_curve(x, y, [6, 18, 54], degree=3)
    >>> print(curve.train[0] < curve.train[-1] < curve.mean[-1] < curve.mean[0])
    True
    """
    y, sizes = shifted(X, y, sizes)
    sample, plan = Sample(X, y, weights, offset), FoldOptions(folds, groups, forward, seed)
    likelihood = FamilyOptions(family, power, theta, link)
    options = FitOptions(fit_intercept, standardize, penalty_factor, tol, max_iter, bounds)
    if model is None:
        return exact_curve(
            sample, sizes, (lam, l1_ratio, degree), likelihood, options, plan, metric
        )
    own = dict(options._asdict(), lam=lam, l1_ratio=l1_ratio, degree=degree, family=family)
    own |= {"power": power, "theta": theta, "link": link}
    own |= {"fit_intercept": True} if may_be_formula(y) else {}
    for name, value in own.items():
        default = inspect.signature(learning_curve).parameters[name].default
        if type(value) is not type(default) or value != default:
            raise TypeError(f"{name} is the model's own option: give it with functools.partial")
    return model_curve(model, sample, sizes, plan, metric)
