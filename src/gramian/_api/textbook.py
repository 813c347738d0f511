"""Prediction, the mean squared error, its gradient and one step of descent."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from gramian._boundary.data import Data
from gramian._boundary.models import open_model, schema_of
from gramian._boundary.open import check_columns, open_data, open_features
from gramian._boundary.side import side_of
from gramian._boundary.warn import FitWarning
from gramian._core.block import Block
from gramian._core.model import Params, apply_gradient, squared, squared_grad, summary_mse
from gramian._core.precision import kernel
from gramian._core.record import Values
from gramian._core.rows import Rows
from gramian._core.status import Status
from gramian._core.summary import intercept_of
from gramian._core.traced import SummaryRows
from gramian._results.fit import Fit

__all__ = ["Fit", "FitWarning", "Params", "Status", "mse", "mse_grad", "predict", "step"]


def predict(params: Params | Fit, X: Any) -> Values:
    """``X @ coef + intercept`` for ``Params`` or any fit: (n,), or (n, k) for k responses.

    A sweep or a path gives one prediction for each of its models, along leading axes.

    >>> gm.predict(gm.Params([2.0], 1.0), [0, 1, 2])
    array([1., 3., 5.])
    """
    with open_features(X, params, schema=schema_of(params)) as data:
        fit, vector = open_model(data, params)
        check_columns(data, fit._n_inputs)
        values = data.run(_predictions, fit)
        values = values.transpose(*range(1, values.ndim - 1), 0, -1)
        return values[..., 0] if vector else values


def mse(params: Params | Fit, X: Any, y: Any = None, *, weights: Any = None) -> Values:
    """Σ weightᵢ (xᵢ·w + b − yᵢ)² / Σ weightᵢ, summed over the responses if there are several.

    A sweep or a path gives one value for each of its models.

    >>> print(gm.mse(gm.Params([1.0], 1.0), [0, 1, 2, 3], [1, 3, 2, 6]))
    1.5
    """
    with open_data(X, y, weights, params, schema=schema_of(params)) as data:
        return data.leave(data.run(_mse, _scored(data, params)[0]))


def mse_grad(params: Params, X: Any, y: Any = None, *, weights: Any = None) -> Params:
    """The gradient of ``mse``: (2/n) Xᵀr for ``coef`` and (2/n) Σ r for ``intercept``.

    >>> gm.mse_grad(gm.Params([1.0], 1.0), [0, 1, 2, 3], [1, 3, 2, 6]).coef
    array([-2.5])
    """
    if not isinstance(params, Params):
        raise TypeError(
            f"params must be gm.Params, such as fit.params, not {type(params).__name__}"
        )
    with open_data(X, y, weights, params) as data:
        fit, vector = _scored(data, params)
        coef, intercept = data.leave(data.run(_mse_grad, fit.params))
        if vector:
            return data.leave(Params(coef[:, 0], intercept[0]))
        return Params(coef, intercept if jnp.ndim(params.intercept) else intercept.sum())


def step(
    params: Params,
    opt_state: Any,
    X: Any,
    y: Any,
    optimizer: optax.GradientTransformation,
    *,
    weights: Any = None,
) -> tuple[Params, Any]:
    """One update of an optax optimiser on ``mse``. With moments as ``X``, pass None as ``y``.

    >>> optimizer, params = optax.sgd(0.1), gm.Params(np.zeros(1), 0.0)
    >>> params, _ = gm.step(params, optimizer.init(params), [0, 1, 2, 3], [1, 3, 2, 6], optimizer)
    >>> params.coef
    array([1.25])
    """
    with side_of(X, y, weights, params, opt_state) as side:
        gradient = mse_grad(params, X, y, weights=weights)
        params = Params(*(side.numbers("params", part, ndim=None) for part in params))
        return side.leave(apply_gradient(params, side.enter(opt_state), gradient, optimizer))


def _scored(data: Data, model: Any) -> tuple[Fit, bool]:
    fit, vector = open_model(data, model)
    check_columns(data, fit._n_inputs)
    if fit.intercept.shape[-1] != data.rows.n_responses:
        raise ValueError(
            f"y has {data.rows.n_responses} responses but the model has {fit.intercept.shape[-1]}"
        )
    return fit, vector


def _predictions(rows: Rows, fit: Fit) -> Array:
    return rows.map(_block_predictions, fit)


def _mse(rows: Rows, fit: Fit) -> Array:
    if isinstance(rows, SummaryRows):
        return _summary_mse(fit.params, rows.summary)
    return _mean(*rows.total(_block_error, fit))


def _mse_grad(rows: Rows, params: Params) -> Params:
    if isinstance(rows, SummaryRows):
        return _summary_grad(params, rows.moments())
    return _mean(*rows.total(_block_grad, params))


@kernel()
def _block_predictions(block: Block, fit: Fit) -> Array:
    return jnp.moveaxis(fit._predict(block.X), -2, 0)


@kernel()
def _block_error(block: Block, fit: Fit) -> tuple[Array, Array]:
    return squared(fit._predict(block.X) - block.y, block.w).sum(-1), block.w.sum()


@kernel()
def _block_grad(block: Block, params: Params) -> tuple[Params, Array]:
    return squared_grad(params, block), block.w.sum()


@kernel()
def _summary_mse(params: Params, summary: Any) -> Array:
    return summary_mse(params, summary).sum(-1)


@kernel()
def _summary_grad(params: Params, m: Any) -> Params:
    miss = 2 * (params.intercept - intercept_of(m, params.coef))
    return Params(2 * (m.xx @ params.coef - m.xy) / m.weight + jnp.outer(m.x_mean, miss), miss)


@kernel()
def _mean(total: Any, weight: Array) -> Any:
    return jax.tree.map(lambda leaf: leaf / weight, total)
