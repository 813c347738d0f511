"""Whether a fit can be trusted."""

import enum
import functools
import operator

import jax
from jax import Array
from jax.typing import ArrayLike

from gramian._core.backend import backend, xp


class Status(enum.IntEnum):
    """The verdict on a fit. Where several apply, the largest is given.

    Sweeps, paths and results from JAX input hold these as integer arrays, which compare with
    the members: ``result.status == gm.Status.OK``.

    - ``OK``: the fit is the minimiser, to the tolerance asked for.
    - ``RANK_DEFICIENT``: many coefficient vectors fit equally well; this is the shortest, or
      for descent or with bounds the one that was reached.
    - ``ILL_CONDITIONED``: the route taken kept fewer than half of the dtype's digits.
    - ``NOT_CONVERGED``: the iterations ran out before the tolerance was met.
    - ``DIVERGED``: the objective grew, or a likelihood has no maximum. The coefficients mean
      nothing.
    - ``NONFINITE_INPUT``: JAX input held NaN, infinity or a value that is out of range, such as
      a negative weight or penalty. NumPy input raises instead.
    - ``UNRELIABLE``: only for a forecast with none of those faults. Extreme rows, or a rate near
      instability, make it a rough guide.
    """

    OK = 0
    RANK_DEFICIENT = 1
    ILL_CONDITIONED = 2
    NOT_CONVERGED = 3
    DIVERGED = 4
    NONFINITE_INPUT = 5
    UNRELIABLE = 6


def verdict(**conditions: ArrayLike) -> Array:
    """The worst status whose condition holds, as in ``verdict(not_converged=gap > tol)``."""
    if backend.host and not any(getattr(holds, "ndim", 0) for holds in conditions.values()):
        held = (Status[name.upper()] for name, holds in conditions.items() if holds)
        return xp.int32(max(held, default=0))
    worst = xp.zeros((), xp.int32)
    for name, holds in conditions.items():
        worst = xp.maximum(worst, xp.asarray(holds, xp.int32) * Status[name.upper()].value)
    return worst


def all_finite(tree: object) -> Array:
    finite = (xp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))
    return functools.reduce(operator.and_, finite, xp.asarray(True))
