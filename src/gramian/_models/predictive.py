"""Predictions with intervals, from any model that has them."""

from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.family import Family, Gaussian
from gramian._core.rows import Rows
from gramian._data.block_rows import BlockRows
from gramian._data.checks import numbers
from gramian._data.dataset import export
from gramian._data.parse import check_columns
from gramian._models.glm.options import parse_inputs
from gramian._models.options.models import parse_model
from gramian._models.options.types import Data, Number
from gramian._results.fit import Fit
from gramian._results.glm_responses import check_one_response
from gramian._results.polynomial import PolynomialFit
from gramian._results.predictive import Intervals, Predictive
from gramian._results.robust import RobustFit
from gramian._solvers.evaluate import predictions


def has_intervals(model: object) -> bool:
    """Those that are conformal, or those of a ``_band`` of its own."""
    inner = model._inner if isinstance(model, PolynomialFit) else model
    return isinstance(model, Fit) and (model._calibration is not None or hasattr(inner, "_band"))


def predictive_at(model: Fit, X: Data, level: Number, offset: Data) -> Predictive:
    check_one_response(model, "predictive")
    if isinstance(model, RobustFit) and not has_intervals(model):
        raise TypeError(
            "a quantile or Huber fit has no model of the noise: for a band, use gm.conformal, or "
            "predict from gm.quantile at two quantiles"
        )
    if not has_intervals(model):
        raise TypeError(
            f"this {type(model).__name__} has no uncertainty: pass the result of "
            "gm.infer(fit, X, y), of gm.bayes or of gm.conformal"
        )
    if np.ndim(model.status):
        raise ValueError("this is a stack of models: use jax.vmap to predict from each one")
    data = parse_inputs(model, X, offset)
    probability = numbers("level", level, above=0, below=1)
    fit, vector = parse_model(model)
    check_columns(data, fit._n_inputs)
    found = data.run(_intervals, fit, probability)
    found = jax.tree.map(lambda values: values[:, 0] if vector else values, found)
    return export(Predictive(**found._asdict(), level=probability))


def _intervals(rows: Rows, fit: Fit, level: Array) -> Intervals:
    if (calibration := fit._calibration) is None:
        band: Callable[..., Intervals] = getattr(fit, "_band")  # noqa: B009
        return rows.map(lambda block: band(block.X, block.shift, level))
    # The other families are of counts and of amounts that cannot be negative.
    floor = 0 if isinstance(fit._loss, Family) and not isinstance(fit._loss, Gaussian) else -xp.inf

    def conformal(block: Block) -> Intervals:
        mean = predictions(BlockRows(block=block), fit)
        margin = calibration.spread(block.X, mean) * calibration.critical(level)
        return Intervals(mean, lower=xp.maximum(mean - margin, floor), upper=mean + margin)

    return rows.map(conformal)
