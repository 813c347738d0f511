"""The arguments of ``descend`` and ``sweep``, and the checks of those that all runs share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from gramian._api.options.labels import by_feature, by_response
from gramian._api.options.models import open_model
from gramian._api.types import Data, Integer, Interval, Labelled, Number, Numbers
from gramian._core.backend import backend
from gramian._core.loss import Loss, loss_named
from gramian._core.model import Params
from gramian._core.rows import Rows, SummaryRows
from gramian._core.summary import Summary
from gramian._data.blocks import on_cpu
from gramian._data.checks import in_dtype, integer, is_zero, numbers
from gramian._data.dataset import Dataset
from gramian._data.kinds import is_frame, is_series, is_stream
from gramian._data.open import check_columns, open_data
from gramian._data.sharding import Devices, mesh_of
from gramian._results.descent import Descent
from gramian._results.fit import Fit
from gramian._solvers.descent.models import PyTree
from gramian._solvers.descent.optimizer import Factory, Optimizer
from gramian._solvers.descent.problem import Config, Stopping
from gramian._solvers.descent.survey import ModelSpec

Schedule: TypeAlias = Callable[[Array], Number] | Numbers | None


@dataclass(frozen=True, kw_only=True)
class DescentKeywords:
    batch_size: Integer | None = None
    schedule: Schedule | Sequence[Schedule] | Mapping[str, Schedule] = None
    optimizer: Factory = optax.sgd
    optimizer_options: Mapping[str, object] | None = None
    lam: Numbers = 0.0
    l1_ratio: Numbers = 0.0
    standardize: bool = False
    penalty_factor: Labelled | None = None
    loss: str | Callable[..., Array] = "squared"
    delta: Number = 1.0
    quantile: Number = 0.5
    weights: Data = None
    fit_intercept: bool = True
    scale: bool = True
    init: PyTree = None
    shuffle: bool = True
    shuffle_buffer: Integer | None = None
    seed: Numbers = 0
    tol: Number | None = None
    validation: Data = None
    patience: Integer | None = None
    record_path: bool = False
    bounds: Interval | None = None


@dataclass(frozen=True)
class DescendArguments(DescentKeywords):
    X: Data
    y: Data = None
    learning_rate: Number | Literal["auto"] = "auto"
    epochs: Integer | None = None


@dataclass(frozen=True)
class SweepArguments(DescentKeywords):
    X: Data
    y: Data = None
    learning_rates: Numbers | Literal["auto"] | None = None
    epochs: Integer | None = None
    devices: Devices = field(default=None, kw_only=True)


def open_loss(given: SweepArguments) -> Loss | None:
    """None for the user's own."""
    delta = numbers("delta", given.delta, above=0)
    quantile = numbers("quantile", given.quantile, above=0, below=1)
    if not callable(given.loss):
        return loss_named(given.loss, delta=delta, quantile=quantile)
    if isinstance(given.learning_rates, str):
        raise ValueError("the curvature of your own loss is unknown: give a learning_rate")
    return None


def open_config(
    given: SweepArguments, rows: Rows, loss: Loss | None, optimizer: Optimizer
) -> Config:
    size = optional_integer("batch_size", given.batch_size)
    size = None if size and rows.n_rows is not None and size >= rows.n_rows else size
    quadratic = loss is not None and loss.quadratic
    if not rows.rereadable and (size or not quadratic):
        what = "a batch_size" if quadratic else "this loss"
        if isinstance(rows, SummaryRows):
            raise TypeError(f"{what} needs the rows themselves: pass X and y, not their summary")
        raise ValueError(
            f"{what} reads the rows in every epoch, and an iterator is spent after one pass: "
            "pass a list of batches, or a function that returns a new iterator on each call"
        )
    fusible = loss is not None and optimizer.entrywise and size == rows.n_responses == 1
    return Config(
        optimizer=optimizer,
        batch_size=size,
        shuffle=bool(given.shuffle),
        shuffle_buffer=optional_integer("shuffle_buffer", given.shuffle_buffer),
        record_path=bool(given.record_path),
        traced=not backend.host,
        mesh=mesh_of(given.devices),
        fused=fusible and backend.host and given.devices is None and on_cpu(),
    )


def open_spec(given: SweepArguments, data: Dataset, full_batch: bool) -> ModelSpec:
    init, own_loss = given.init, given.loss if callable(given.loss) else None
    linear = init is None or (isinstance(init, Params | Fit) and init.coef is not None)
    linear |= own_loss is None and _is_coef(init)
    if not linear and own_loss is None:
        raise TypeError(
            f"init must be gm.Params, a fit or coefficients by name, not {type(init).__name__}: "
            "only your own loss can take other parameters"
        )
    if not linear and not is_zero(given.lam):
        raise ValueError("lam applies to gm.Params: add a penalty on your own pytree to your loss")
    if not linear and given.bounds is not None:
        raise ValueError("bounds apply to gm.Params: transform your own parameters in your loss")
    switches = bool(given.fit_intercept), bool(given.scale)
    return ModelSpec(own_loss, linear, data.vector, *switches, full_batch)


def open_stopping(given: SweepArguments, loss: Loss | None, config: Config) -> Stopping:
    if given.patience is not None and given.validation is None:
        raise ValueError("patience stops on held-out loss, so it needs validation=(X, y)")
    double, single = (1e-8, 1e-5) if loss is None or loss.smooth else (1e-6, 1e-4)
    default = 1e-3 if config.batch_size else double if backend.dtype == np.float64 else single
    tol = numbers("tol", default if given.tol is None else given.tol, at_least=0)
    used = tol + (tol == 0) * np.asarray(default, backend.dtype)
    return Stopping(used, tol > 0, optional_integer("patience", given.patience))


def open_start(data: Dataset, init: PyTree, spec: ModelSpec) -> PyTree:
    """The first parameters. For a sweep that is continued, those of its first run."""
    p, k = data.rows.n_features, data.rows.n_responses
    if isinstance(init, Descent):
        init = init._run((0,) * np.ndim(init.status)).params
    if not spec.linear:
        return jax.tree.map(lambda leaf: numbers("init", leaf, ndim=None), init)
    if init is None:
        return in_dtype(Params(np.zeros((p, k)), np.zeros(k)))
    init = Params(init, 0.0) if _is_coef(init) else init
    coef = by_feature("init.coef", init.coef, data)
    fit, _ = open_model(Params(coef, by_response("init.intercept", init.intercept, data)))
    if fit.coef.shape != (p, k):
        shape = (p,) if data.vector else (p, k)
        raise ValueError(f"init.coef must have shape {shape}, not {np.shape(coef)}")
    if backend.host and not spec.fit_intercept and fit.intercept.any():
        raise ValueError("init has an intercept, but fit_intercept is False")
    return Params(fit.coef, fit.intercept * spec.fit_intercept)


def open_held_out(data: Dataset, validation: object) -> Rows | None:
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
        held = open_data(X, y, weights, data.schema)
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
