"""A user's model, ``Params`` or a fit, on its way in."""

import dataclasses
from typing import Any

import numpy as np

from gramian._boundary.side import Side
from gramian._core.model import Params
from gramian._core.record import add_response_axis
from gramian._core.schema import Schema
from gramian._results.fit import Fit


def schema_of(model: Any) -> Schema | None:
    return getattr(model, "_schema", None)


def open_model(side: Side, model: Any) -> tuple[Any, bool]:
    """The model as a ``Fit`` that has a response axis, and whether that axis was added."""
    if isinstance(model, Params):
        coef = side.numbers("params.coef", model.coef, ndim=(1, 2))
        intercept = side.numbers("params.intercept", model.intercept, ndim=(0, 1))
        if intercept.shape not in ((), coef.shape[1:]):
            raise ValueError(
                f"params.coef has shape {coef.shape}, so params.intercept must have shape "
                f"{coef.shape[1:]}, not {intercept.shape}"
            )
        intercept = intercept + np.zeros(coef.shape[1:], side.dtype)
        model = Fit(coef=coef, intercept=intercept, status=np.int32(0))
    if not isinstance(model, Fit):
        raise TypeError(f"expected gm.Params or a fit, not {type(model).__name__}")
    model = side.enter(dataclasses.replace(model, _schema=None))
    return (add_response_axis(model), True) if model._vector else (model, False)
