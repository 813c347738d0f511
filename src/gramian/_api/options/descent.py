"""The options of ``descend`` and ``sweep`` that all lanes share, checked."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gramian._api.options.grid import is_auto
from gramian._api.options.models import open_model
from gramian._api.options.penalty import open_penalty
from gramian._core.backend import backend
from gramian._core.model import Params
from gramian._core.rows import Rows, SummaryRows
from gramian._core.summary import Summary
from gramian._data.checks import choice, has_tracer, in_dtype, integer, numbers
from gramian._data.dataset import Dataset
from gramian._data.kinds import is_stream
from gramian._data.open import check_columns, open_data
from gramian._data.sharding import mesh_of
from gramian._results.descent import Descent
from gramian._results.fit import Fit
from gramian._solvers.descent.plan import Method, Options


def open_method(data: Dataset, call: Any, factory: Any, flags: dict[str, Any]) -> Method:
    loss, rows = call.loss, data.rows
    if not callable(loss):
        choice("loss", loss, ["squared", "huber", "quantile"])
    elif is_auto(call.learning_rate):
        raise ValueError("the curvature of your own loss is unknown: give a learning_rate")
    batch_size = None if call.batch_size is None else integer("batch_size", call.batch_size, 1)
    if batch_size is not None and rows.n_rows is not None and batch_size >= rows.n_rows:
        batch_size = None
    if not rows.rereadable and (batch_size is not None or loss != "squared"):
        what = "a batch_size" if loss == "squared" else "this loss"
        if isinstance(rows, SummaryRows):
            raise TypeError(f"{what} needs the rows themselves: pass X and y, not their summary")
        raise ValueError(
            f"{what} reads the rows in every epoch, and an iterator is spent after one pass: "
            "pass a list of batches, or a function that returns a new iterator on each call"
        )
    linear = _is_linear(call.init)
    penalised = has_tracer(call.lam) or bool(np.any(np.asarray(call.lam) != 0))
    if not linear and not callable(loss):
        raise TypeError(
            f"init must be gm.Params or a fit, not {type(call.init).__name__}: "
            "only your own loss can take other parameters"
        )
    if not linear and penalised:
        raise ValueError("lam applies to gm.Params: add a penalty on your own pytree to your loss")
    if call.patience is not None and call.validation is None:
        raise ValueError("patience stops on held-out loss, so it needs validation=(X, y)")
    known = isinstance(loss, str) and factory in (optax.sgd, optax.adam)
    on_cpu = backend.host and call.devices is None and jax.default_backend() == "cpu"
    return Method(
        loss=loss,
        factory=factory,
        flags=tuple(sorted(flags.items())),
        batch_size=batch_size,
        shuffle=bool(call.shuffle),
        fit_intercept=bool(call.fit_intercept),
        linear=linear,
        vector=data.vector and callable(loss),
        penalised=penalised,
        early_stopping=call.patience is not None,
        record_path=bool(call.record_path),
        host=backend.host,
        mesh=mesh_of(call.devices),
        fused=on_cpu and known and batch_size == rows.n_responses == 1,
    )


def open_options(data: Dataset, call: Any, method: Method) -> Options:
    double, single = (1e-6, 1e-4) if method.loss == "quantile" else (1e-8, 1e-5)
    default = 1e-3 if method.batch_size else double if backend.dtype == np.float64 else single
    tol = numbers("tol", default if call.tol is None else call.tol, at_least=0)
    delta = numbers("delta", call.delta, above=0)
    quantile = numbers("quantile", call.quantile, above=0, below=1)
    return Options(
        scale=np.bool_(call.scale),  # type: ignore[arg-type]
        penalty=open_penalty(data, 0, call.standardize, call.penalty_factor),
        knot=quantile if method.loss == "quantile" else delta,
        tol=tol + (tol == 0) * np.asarray(default, backend.dtype),
        stop=tol > 0,
        patience=np.int32(0 if call.patience is None else integer("patience", call.patience, 1)),  # type: ignore[arg-type]
    )


def open_start(data: Dataset, init: Any, method: Method) -> Any:
    """The first parameters. For a sweep that is continued, those of its first lane."""
    p, k = data.rows.n_features, data.rows.n_responses
    if isinstance(init, Descent):
        init = init._lane((0,) * np.ndim(init.status)).params
    if not method.linear:
        return jax.tree.map(lambda leaf: numbers("init", leaf, ndim=None), init)
    if init is None:
        return Params(np.zeros((p, k), backend.dtype), np.zeros(k, backend.dtype))
    fit, _ = open_model(init.params if isinstance(init, Fit) else init)
    if fit.coef.shape != (p, k):
        shape = (p,) if data.vector else (p, k)
        raise ValueError(f"init.coef must have shape {shape}, not {np.shape(init.coef)}")
    if backend.host and not method.fit_intercept and fit.intercept.any():
        raise ValueError("init has an intercept, but fit_intercept is False")
    return Params(fit.coef, fit.intercept * method.fit_intercept)


def open_held_out(data: Dataset, validation: Any) -> Rows | None:
    """Held-out rows, on the side of the training rows."""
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
        held = open_data(X, y, weights, data.schema)
        check_columns(held, data.rows.n_features)
        if held.rows.n_responses != data.rows.n_responses:
            raise ValueError(f"y has {held.rows.n_responses} responses, unlike the training y")
    except (TypeError, ValueError) as error:
        raise type(error)(f"in validation: {error}") from None
    return held.rows


def _is_linear(init: Any) -> bool:
    if isinstance(init, Descent):
        return init.coef is not None
    return init is None or isinstance(init, Params | Fit)
