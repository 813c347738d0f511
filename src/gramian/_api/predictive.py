"""Predictions with intervals, from least-squares inference or from a posterior."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from gramian._boundary.models import open_model, schema_of
from gramian._boundary.open import check_columns, open_features
from gramian._core.block import Block
from gramian._core.precision import kernel
from gramian._core.rows import Rows
from gramian._core.tails import critical_value
from gramian._results.fit import Fit
from gramian._results.predictive import Predictive

__all__ = ["Predictive", "predictive"]


def predictive(model: Fit, X: Any, *, level: Any = 0.95) -> Predictive:
    """The mean, deviation and intervals at new rows, from the result of ``infer`` or ``bayes``.

    After ``infer`` these are Student's confidence and prediction intervals, and after ``bayes``
    credible intervals. The noise is that of a row of average weight.

    >>> x, y = [0, 1, 2, 3], [1, 3, 2, 6]
    >>> at = gm.predictive(gm.infer(gm.ols(x, y), x, y), [4])
    >>> print(at.mean, at.std.round(3), at.upper.round(3))
    [6.5] [2.291] [16.359]
    """
    if not (hasattr(model, "_spread") and hasattr(model, "noise_std")):
        raise TypeError(
            f"this {type(model).__name__} has no uncertainty: pass the result of "
            "gm.infer(fit, X, y) or of gm.bayes"
        )
    if np.ndim(model.status):
        raise ValueError("this is a stack of models: use jax.vmap to predict from each one")
    with open_features(X, model, level, schema=schema_of(model)) as data:
        level = data.numbers("level", level, above=0, below=1)
        fit, vector = open_model(data, model)
        check_columns(data, fit._n_inputs)
        fields = data.run(_intervals, fit, level)
        fields = {name: values[:, 0] if vector else values for name, values in fields.items()}
        return data.leave(Predictive(**fields, level=level))


def _intervals(rows: Rows, model: Any, level: Array) -> dict[str, Array]:
    critical = _critical(level, getattr(model, "_degrees_of_freedom", None))
    return rows.map(_block_intervals, model, critical)


_critical = kernel()(critical_value)


@kernel()
def _block_intervals(block: Block, model: Any, critical: Array) -> dict[str, Array]:
    mean, mean_std = jnp.broadcast_arrays(*model._spread(block.X))
    std = jnp.hypot(mean_std, model.noise_std)
    return {
        "mean": mean,
        "std": std,
        "lower": mean - critical * std,
        "upper": mean + critical * std,
        "mean_std": mean_std,
        "mean_lower": mean - critical * mean_std,
        "mean_upper": mean + critical * mean_std,
    }
