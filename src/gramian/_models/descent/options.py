"""The checks of the options of ``descend`` and ``sweep`` that concern the model and its rows."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gramian._core.backend import backend
from gramian._core.family import FAMILIES, Family
from gramian._core.loss import LOSSES, Loss, loss_named
from gramian._core.model import Params
from gramian._core.rows import Rows, SummaryRows
from gramian._core.summary import Summary
from gramian._data.checks import choice, in_dtype, integer, is_zero, numbers
from gramian._data.dataset import Dataset
from gramian._data.host import HostRows
from gramian._data.kinds import is_frame, is_series, is_stream
from gramian._data.messages import READ_AGAIN
from gramian._data.parse import check_columns, parse_data
from gramian._models.descent.arguments import RunArguments, SweepArguments
from gramian._models.glm.options import FamilyOptions, check_labels, parse_glm_rows, with_indicators
from gramian._models.options.labels import by_feature, by_response
from gramian._models.options.models import parse_model, schema_of
from gramian._models.options.training import parse_training
from gramian._models.options.types import Integer
from gramian._results.descent import Descent
from gramian._results.fit import Fit
from gramian._solvers.descent.models import PyTree
from gramian._solvers.descent.problem import Stopping
from gramian._solvers.descent.survey import ModelSpec


def parse_loss(given: SweepArguments) -> Loss | None:
    """None for the user's own."""
    delta = numbers("delta", given.delta, above=0)
    quantile = numbers("quantile", given.quantile, above=0, below=1)
    name = None if callable(given.loss) else choice("loss", given.loss, [*LOSSES, *FAMILIES])
    if name is not None and name in FAMILIES:
        family = FamilyOptions(name, given.power, given.theta, given.link).family()
        if family.bounded and given.init is None and not given.fit_intercept:
            raise ValueError(
                f"coefficients of zero are on the boundary of the {family.link.name} link's range: "
                "give an init, or fit an intercept"
            )
        return loss_named("squared") if family.quadratic else family
    if given.link is not None:
        raise TypeError('link is for a loss that is a family, such as "binomial" or "gaussian"')
    if name is not None:
        return loss_named(name, delta=delta, quantile=quantile)
    if isinstance(given.learning_rates, str) and not given.tunes:
        raise ValueError("the curvature of your own loss is unknown: give a learning_rate")
    return None


def parse_rows(given: SweepArguments, loss: Loss | None) -> Dataset:
    X, y, weights, init = given.X, given.y, given.weights, given.init
    if not isinstance(loss, Family):
        return parse_training(X, y, weights, given.fit_intercept, init)
    known = schema_of(init), getattr(init, "classes", None)
    data = parse_glm_rows(X, y, weights, None, loss, given.fit_intercept, *known)
    return with_indicators(data, loss)


def check_no_offset(data: Dataset, loss: Loss | None) -> None:
    """One that has been taken from y suits only a loss of the residual."""
    if data.rows.has_offset or (loss is None and data.schema and data.schema.has_offset):
        raise TypeError(
            "descent takes offset() only under the squared, Huber and quantile losses: for a "
            "family, use gm.glm"
        )


def check_passes(rows: Rows, loss: Loss | None, batched: bool) -> None:
    quadratic = loss is not None and loss.quadratic
    if not rows.rereadable and (batched or not quadratic):
        what = "a batch_size" if quadratic else "this loss"
        if isinstance(rows, SummaryRows):
            raise TypeError(f"{what} needs the rows themselves: pass X and y, not their summary")
        raise ValueError(
            f"{what} reads the rows in every epoch, and an iterator is spent after one pass: "
            + READ_AGAIN
        )


def metric_rows(rows: Rows) -> tuple[Array, Array, Array]:
    """The X, y and weights that metrics take."""
    if rows.n_rows is None:
        raise TypeError(
            "metrics take their rows whole: give validation=(X, y) as arrays or a frame"
        )
    return (next(rows.pieces(rows.n_rows)) if isinstance(rows, HostRows) else rows.whole())[:3]


def parse_spec(given: SweepArguments, data: Dataset, full_batch: bool) -> ModelSpec:
    init, own_loss = given.init, callable(given.loss)
    if isinstance(init, str):
        choice("init", init, ["mean"])
        if not given.fit_intercept:
            raise ValueError('init="mean" sets the intercept, but fit_intercept is False')
    linear = isinstance(init, str | None) or (
        isinstance(init, Params | Fit) and init.coef is not None
    )
    linear |= not own_loss and _is_coef(init)
    if not linear and not own_loss:
        raise TypeError(
            f"init must be gm.Params, a fit or coefficients by name, not {type(init).__name__}: "
            "only your own loss can take other parameters"
        )
    if not linear and not is_zero(given.lam):
        raise ValueError("lam applies to gm.Params: add a penalty on your own pytree to your loss")
    if not linear and given.bounds is not None:
        raise ValueError("bounds apply to gm.Params: transform your own parameters in your loss")
    switches = bool(given.fit_intercept), bool(given.scale)
    return ModelSpec(linear, data.vector, *switches, full_batch)


def default_tol(loss: Loss | None, batched: bool) -> float:
    double, single = (1e-8, 1e-5) if loss is None or loss.smooth else (1e-6, 1e-4)
    return 1e-3 if batched else double if backend.dtype == np.float64 else single


def parse_stopping(given: RunArguments, default: float) -> Stopping:
    if given.patience is not None and given.validation is None:
        raise ValueError("patience stops on held-out loss, so it needs validation=(X, y)")
    tol = numbers("tol", default if given.tol is None else given.tol, at_least=0)
    used = tol + (tol == 0) * np.asarray(default, backend.dtype)
    return Stopping(used, tol > 0, optional_integer("patience", given.patience))


def parse_start(data: Dataset, init: PyTree, spec: ModelSpec) -> PyTree:
    """The first parameters. For a sweep that is continued, those of its first run."""
    p, k = data.rows.n_features, data.rows.n_responses
    if isinstance(init, Descent):
        init = jax.tree.map(lambda leaf: leaf[(0,) * np.ndim(init.status)], init.params)
    if not spec.linear:
        return jax.tree.map(lambda leaf: numbers("init", leaf, ndim=None), init)
    if isinstance(init, str | None):
        return in_dtype(Params(np.zeros((p, k)), np.zeros(k)))
    init = Params(init, 0.0) if _is_coef(init) else init
    coef = by_feature("init.coef", init.coef, data)
    fit, _ = parse_model(Params(coef, by_response("init.intercept", init.intercept, data)))
    if fit.coef.shape != (p, k):
        shape = (p,) if data.vector else (p, k)
        raise ValueError(f"init.coef must have shape {shape}, not {np.shape(coef)}")
    if backend.host and not spec.fit_intercept and fit.intercept.any():
        raise ValueError("init has an intercept, but fit_intercept is False")
    return Params(fit.coef, fit.intercept * spec.fit_intercept)


def parse_held_out(data: Dataset, validation: object, loss: Loss | None = None) -> Rows | None:
    """Held-out rows, on the backend of the training rows."""
    if validation is None:
        return None
    if not isinstance(validation, tuple):
        if not (isinstance(validation, Summary | Dataset) or is_stream(validation)):
            raise TypeError("validation must be a tuple (X, y) or (X, y, weights), or moments")
        validation = (validation,)
    if not 1 <= len(validation) <= 3:
        raise TypeError(
            f"validation must be (X, y) or (X, y, weights), not {len(validation)} items"
        )
    X, y, weights = (*validation, None, None)[:3]
    if isinstance(X, Summary):
        X = in_dtype(X)
    elif isinstance(X, np.ndarray | jax.Array) or (isinstance(X, list) and not is_stream(X)):
        X = np.asarray(X) if backend.host else jnp.asarray(X, backend.dtype)
    try:
        if not backend.host and is_stream(X):
            raise TypeError("beside JAX training data, it must be arrays or moments")
        if isinstance(loss, Family):
            held = parse_glm_rows(X, y, weights, None, loss, True, data.schema, data.classes)
            check_labels(held, data.classes, data.rows.n_responses)
            held = with_indicators(held, loss)
        else:
            held = parse_data(X, y, weights, data.schema)
        check_columns(held, data.rows.n_features)
        if held.rows.n_responses != data.rows.n_responses:
            raise ValueError(f"y has {held.rows.n_responses} responses, unlike the training y")
    except (TypeError, ValueError) as error:
        raise type(error)(f"in validation: {error}") from None
    return held.rows


def _is_coef(init: object) -> bool:
    """Whether it is coefficients by name, with no intercept."""
    return isinstance(init, Mapping) or is_series(init) or is_frame(init)


def optional_integer(name: str, value: Integer | None) -> int | None:
    return None if value is None else integer(name, value, 1)
