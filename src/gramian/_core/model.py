"""The textbook pieces: a linear model, its squared error, the gradient and one step."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import optax
from jax import Array

from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.factor import Factor
from gramian._core.loss import Loss
from gramian._core.moments import Moments
from gramian._core.record import Values
from gramian._core.sparse import SparseMatrix
from gramian._core.summary import intercept_of

if TYPE_CHECKING:
    from gramian._core.family import Family

    class Params(tuple[Values, Values]):
        """To a type checker, its fields are arrays, and are made from anything like one."""

        coef: Values
        intercept: Values

        def __new__(cls, coef: object, intercept: object) -> Self: ...
        def _replace(self, *, coef: object = ..., intercept: object = ...) -> Self: ...
        def _asdict(self) -> dict[str, Values]: ...

else:

    class Params(NamedTuple):
        """A model: ``coef`` (p,) and ``intercept`` (), or (p, k) and (k,) for k responses."""

        coef: Values
        intercept: Values


@jax.tree_util.register_pytree_node_class
class LinkedParams(Params):
    """What a metric sees under a ``family``, through whose link ``gm.predict`` then goes."""

    family: "Family"

    @classmethod
    def tree_unflatten(cls, family: "Family", parts: Iterable[object]) -> "LinkedParams":
        params = cls(*parts)
        params.family = family
        return params

    def tree_flatten(self) -> tuple[tuple[Values, ...], "Family"]:
        return tuple(self), self.family


def predict(params: Params, X: Array) -> Array:
    """(..., n, k), for ``coef`` (..., p, k) and ``intercept`` (..., k)."""
    return X @ params.coef + params.intercept[..., None, :]


def squared(residual: Array, w: Array) -> Array:
    """Σ wᵢ rᵢ² for each response, (..., k), from ``residual`` (..., n, k)."""
    return ((w[:, None] * residual) * residual).sum(-2)  # a dropped row's r² alone might overflow


def loss_total(params: Params, block: Block, loss: Loss) -> Array:
    """Σ wᵢ loss(ηᵢ, yᵢ)."""
    w = block.w[:, None]
    eta = xp.where(w > 0, predict(params, block.X), block.y)  # a dropped row might overflow
    return (w * loss.value(eta, block.y)).sum()


def loss_gradient(params: Params, block: Block, loss: Loss) -> Params:
    """The gradient of that sum, which for the squared error is 2 XᵀW r."""
    slope = block.w[:, None] * loss.gradient(predict(params, block.X), block.y)
    return Params(
        (slope.T @ block.X).T if isinstance(block.X, SparseMatrix) else block.X.T @ slope,
        slope.sum(0),
    )


def summary_mse(params: Params, summary: Moments | Factor) -> Array:
    """The MSE of each response, (..., k). From moments it cancels when the fit is near perfect."""
    coef = params.coef
    if isinstance(summary, Factor):
        spread = ((summary.rx @ coef - summary.ry) ** 2).sum(-2)
    else:
        # One product for a whole stack of models, where ``@`` would take one for each.
        bend = xp.tensordot(coef, summary.xx, (-2, 1)).swapaxes(-1, -2)
        spread = xp.maximum(summary.yy + (coef * (bend - 2 * summary.xy)).sum(-2), 0)
    return spread / summary.weight + (params.intercept - intercept_of(summary, coef)) ** 2


def apply_gradient(
    params: Any, opt_state: Any, gradient: Any, optimizer: Any, **extra: Any
) -> tuple[Any, Any]:
    updates, opt_state = optimizer.update(gradient, opt_state, params, **extra)
    return optax.apply_updates(params, updates), opt_state
