"""Whether the objective falls for ever along a step, which for classes is separation.

It does if the step moves no row against its y. Far rows can make the others seem to stand still,
so those are measured once more, by their own spread.
"""

from jax import Array

from gramian._core.backend import xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._core.model import Params
from gramian._core.sparse import takes_sparse
from gramian._core.spread import Spread, block_spread
from gramian._solvers.glm.objective import Objective
from gramian._solvers.glm.passes import Design, block_moved


def endless(
    objective: Objective, model: Params, step: Params, reach: Array, lam: Array, tol: Array
) -> tuple[Array, Array]:
    """For a step to ``model`` that moved no row against its y by more than ``tol`` of ``reach``.

    With the answer comes each column's share (p,) in the step.
    """
    still = objective.rows.summarise(_block_still, objective.design, model, step, 10 * tol * reach)
    weight = nonzero(still.weight)
    squares = still.xx / weight + (not objective.spec.fit_intercept) * still.x_mean**2
    scale = xp.where(squares > 0, xp.sqrt(squares), objective.deviation)
    sizes = (xp.abs(step.coef) * scale[:, None]).reshape(-1, 1)
    against = xp.sqrt(still.yy[0] / weight + still.y_mean[0] ** 2)
    # Neither may a penalty or a bound ever stop it.
    penalty, ends = objective.penalty(lam), xp.where(step.coef > 0, 1, -1).reshape(-1, 1) * xp.inf
    held = (penalty.l1 + penalty.l2 > 0) | xp.isfinite(penalty.clip(ends))
    shares = sizes / nonzero(sizes.sum() + abs(step.intercept).max())
    free = xp.where(held, shares, 0).sum() <= tol**0.75
    return free & (against <= tol * sizes.sum()), shares.reshape(step.coef.shape).sum(1)


@takes_sparse
def _block_still(block: Block, design: Design, model: Params, step: Params, most: Array) -> Spread:
    """Of the rows that have a slope and have not moved. Its y is how far they went against."""
    rows = block_moved(block, design, model, step)
    sloped = rows.slope != 0
    still = sloped.any(1) & (~sloped | (rows.size <= most * rows.unit)).all(1)
    return block_spread(Block(block.X, rows.against.max(1, keepdims=True), block.w * still))
