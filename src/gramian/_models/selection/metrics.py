"""The option ``metric``: a name or a function, and by default the model's own loss."""

from collections.abc import Callable, Sequence
from typing import Literal, get_args

import jax
import numpy as np

from gramian._core.backend import backend
from gramian._core.family import Family
from gramian._core.loss import Huber, Loss, Pinball
from gramian._core.rows import Rows
from gramian._data.checks import choice, has_tracer
from gramian._data.dataset import Dataset
from gramian._selection import metrics
from gramian._selection.metrics import Metric

MetricName = Literal["mse", "mae", "r2", "pinball", "deviance", "misclassification", "brier", "auc"]
#: A function is called as scikit-learn's metrics are, on y and its predicted mean.
MetricOption = MetricName | Callable[..., float] | None

_FOR_ANY: dict[str, Metric] = {
    "mse": metrics.SquaredError(),
    "mae": metrics.NamedLoss(label="mean absolute error", name="mae"),
    "r2": metrics.RSquared(),
}
_FOR_CLASSES: dict[str, Metric] = {
    "misclassification": metrics.NamedLoss(label="misclassification", name="misclassification"),
    "brier": metrics.NamedLoss(label="Brier score", name="brier"),
    "auc": metrics.AreaUnderCurve(),
}


def parse_metric(given: MetricOption, losses: Sequence[Loss], data: Dataset) -> Metric:
    """One measure for models that minimised these ``losses``, of the response in ``data``."""
    families = [loss for loss in losses if isinstance(loss, Family)]
    if callable(given):
        joint = any(family.joint for family in families)
        classes = (len(data.classes or ()) or data.rows.n_responses) if joint else None
        return _users(given, data.rows, classes)
    if given is None:
        return _own(losses)
    name = choice("metric", given, get_args(MetricName))
    if name in _FOR_CLASSES and not any(family.classifies for family in families):
        raise ValueError(f'metric="{name}" is for classes, as with family="binomial"')
    if name == "pinball":
        return _pinball([loss for loss in losses if isinstance(loss, Pinball)])
    if name == "deviance" and not all(loss.quadratic for loss in losses):
        if len(families) < len(losses) or not _alike(losses):
            raise ValueError('metric="deviance" is for models of one family: name another metric')
        return metrics.Deviance()
    return (_FOR_ANY | _FOR_CLASSES).get(name, _FOR_ANY["mse"])


def _own(losses: Sequence[Loss]) -> Metric:
    """Where the losses differ, all must predict the middle of y, and take the squared error."""
    loss = losses[0]
    if all(loss.quadratic for loss in losses):
        return _FOR_ANY["mse"]
    if _alike(losses) and isinstance(loss, Family):
        return metrics.Deviance()
    if _alike(losses):
        label = "Huber loss" if isinstance(loss, Huber) else "pinball loss"
        return metrics.FixedLoss(label=label, loss=loss)
    for loss in losses:
        if isinstance(loss, Pinball) and not has_tracer(loss) and loss.quantile != 0.5:
            raise ValueError(
                f"one model predicts the {float(loss.quantile):g} quantile and another does not, "
                'so they share no loss: name a metric, such as "pinball"'
            )
    return _FOR_ANY["mse"]


def _pinball(losses: Sequence[Pinball]) -> Metric:
    if not _alike(losses):
        raise ValueError('metric="pinball" is at one quantile, and the models predict several')
    median = Pinball(quantile=backend.dtype.type(0.5))
    return metrics.FixedLoss(label="pinball loss", loss=losses[0] if losses else median)


def _users(function: Callable[..., float], rows: Rows, classes: int | None) -> Metric:
    if not backend.host:
        raise TypeError("your own metric is called on NumPy arrays: pass NumPy data, or a name")
    if not rows.rereadable:
        raise TypeError("your own metric reads the rows again: pass a list of batches")
    return metrics.UserMetric.of(function, rows, classes)


def _alike(losses: Sequence[Loss]) -> bool:
    """The same function of the predicted mean, whatever the link."""

    def same(a: Loss, b: Loss) -> bool:
        pairs = zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
        return type(a) is type(b) and (
            has_tracer((a, b)) or all(np.array_equal(*pair) for pair in pairs)
        )

    return all(same(losses[0], loss) for loss in losses[1:])
