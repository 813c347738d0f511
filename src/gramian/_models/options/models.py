"""A user's model, ``Params`` or a fit, on its way in."""

import operator
from typing import Any

import numpy as np

from gramian._core.backend import backend
from gramian._core.model import LinkedParams, Params
from gramian._core.record import add_response_axis
from gramian._core.rows import SummaryRows
from gramian._core.schema import Schema
from gramian._data.checks import in_dtype, is_zero, numbers
from gramian._data.dataset import Dataset
from gramian._data.parse import check_columns, parse_data
from gramian._models.options.types import Data
from gramian._results.fit import Fit
from gramian._results.glm import Linked
from gramian._results.glm_responses import SeparateResponses
from gramian._results.selection import CrossValidation


def schema_of(model: object) -> Schema | None:
    return getattr(model, "_schema", None)


def parse_rows_for(model: object, X: Data, y: Data, weights: Data = None) -> Dataset:
    """Rows to score a model on, encoded as it takes them."""
    return parse_data(X, y, weights, schema_of(model), width=width_of(model))


def check_residuals(model: object) -> None:
    """Refuse a model whose residuals cannot be had from X and y as they are."""
    if isinstance(model, Linked) and (model._offset or model.classes):
        raise TypeError(
            f"a {model.family} fit with labels or an offset has no squared error here: use gm.score"
        )


def width_of(model: Any) -> int | None:
    """The only clue that bare ``Params`` with no intercept give to how a frame was encoded."""
    bare = isinstance(model, Params) and is_zero(model.intercept)
    return operator.length_hint(model.coef) if bare else None


def parse_model(model: Any) -> tuple[Any, bool]:
    """The model as a ``Fit`` that has a response axis, and whether that axis was added."""
    if isinstance(model, Params):
        coef = numbers("params.coef", model.coef, ndim=(1, 2))
        intercept = numbers("params.intercept", model.intercept, ndim=(0, 1))
        if intercept.shape not in ((), coef.shape[1:]):
            raise ValueError(
                f"params.coef has shape {coef.shape}, so params.intercept must have shape "
                f"{coef.shape[1:]}, not {intercept.shape}"
            )
        intercept = intercept + np.zeros(coef.shape[1:], backend.dtype)
        fit = Fit(coef=coef, intercept=intercept, status=np.int32(0))
        model = (
            Linked(**vars(fit), _family=model.family) if isinstance(model, LinkedParams) else fit
        )
    model = model._joined if isinstance(model, SeparateResponses) else model
    if not isinstance(model, Fit):
        hint = ": pass its .fit" * isinstance(model, CrossValidation)
        raise TypeError(f"expected gm.Params or a fit, not {type(model).__name__}{hint}")
    model = in_dtype(model._replace(_schema=None))
    return (add_response_axis(model), True) if model._vector else (model, False)


def parse_scored_model(data: Dataset, model: Params | Fit) -> tuple[Fit, bool]:
    """``parse_model``, for a model that must take these rows and give their responses."""
    fit, vector = parse_model(model)
    check_residuals(fit)
    if isinstance(fit, Linked) and isinstance(data.rows, SummaryRows):
        raise TypeError(f"a {fit.family} fit is scored on the rows: pass X and y, not moments")
    check_columns(data, fit._n_inputs)
    check_responses(data.rows.n_responses, fit)
    return fit, vector


def check_responses(count: int, fit: Fit) -> None:
    """That y has the responses of a fit, which has their axis."""
    if count != (own := fit.intercept.shape[-1]):
        raise ValueError(f"y has {count} responses but the model has {own}")
