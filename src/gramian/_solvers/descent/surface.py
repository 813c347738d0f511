"""The loss over all the data, from a bowl or from rows, for every lane at once."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gramian._core.backend import compiled
from gramian._core.block import Block
from gramian._core.rows import Rows
from gramian._solvers.descent import losses
from gramian._solvers.descent.bowl import Bowl
from gramian._solvers.descent.plan import Method, Setting

Surface = Bowl | Rows


class Reading(NamedTuple):
    """Means over the rows, without the penalty."""

    loss: Array
    gradient: Any
    at_kink: Array


def read(surface: Surface, thetas: Any, setting: Setting, method: Method) -> Reading:
    if isinstance(surface, Bowl):
        return _read_bowl(surface, thetas, method)
    return _mean(*surface.total(_read_block, thetas, setting, method))


@compiled("method")
def _read_bowl(bowl: Bowl, thetas: Any, method: Method) -> Reading:
    loss, gradient = method.each_lane(lambda theta, b: b.value_and_grad(theta), thetas, bowl)
    return Reading(loss, losses.free_part(gradient, method), jnp.zeros_like(loss))


@compiled("method")
def _read_block(
    block: Block, thetas: Any, setting: Setting, method: Method
) -> tuple[Reading, Array]:
    def of_lane(theta: Any, block: Block, setting: Setting) -> Reading:
        parts = losses.total_loss, losses.total_gradient, losses.total_at_kink
        return Reading(*(part(theta, block, setting, method) for part in parts))

    block = losses.prepared(block, setting, method)
    return method.each_lane(of_lane, thetas, block, setting), block.w.sum()


@compiled()
def _mean(totals: Reading, weight: Array) -> Reading:
    return jax.tree.map(lambda total: total / weight, totals)
