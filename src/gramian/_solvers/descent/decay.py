"""Weight decay that spares the intercept, for any optimiser.

Many have no mask, and a chain does not say what it holds. But each decays a parameter by adding a
multiple of it to the gradient or the update, so such products are found in the trace of a step.
Other uses, such as a trust ratio or a schedule-free average, still see the intercept's value.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import jax
import numpy as np
import optax
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxpr_as_fun

#: The updates and the new state.
Step: TypeAlias = tuple[optax.Updates, optax.OptState]


def without_decay(update: Callable[[Array], Step], intercept: Array) -> Step:
    """``update(intercept)``, with the multiples of the intercept that would decay it as zero."""
    trace, shapes = jax.make_jaxpr(update, return_shape=True)(intercept)
    state = trace.jaxpr.outvars[len(jax.tree.leaves(shapes[0])) :]
    leaves = jaxpr_as_fun(_without_multiples(trace, 0, state))(intercept)
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)


def reaches(jaxpr: Jaxpr, sources: Iterable[object], targets: Iterable[object]) -> bool:
    """Whether any of some variables depends on any of some others."""
    reached = set(map(id, sources))
    for equation in jaxpr.eqns:
        if not reached.isdisjoint(map(id, equation.invars)):
            reached.update(map(id, equation.outvars))
    return not reached.isdisjoint(map(id, targets))


def has_mask(opt_state: optax.OptState) -> bool:
    """Whether a mask surrounds a part whose state, like weight decay's, is at most a count.

    Those of ``lars`` do not count, since it has them whether or not it is given any.
    """

    def ends(node: object) -> bool:
        return isinstance(node, optax.MaskedState) or _is_lars(node)

    nodes = jax.tree.leaves(opt_state, is_leaf=ends)
    inner = [node.inner_state for node in nodes if isinstance(node, optax.MaskedState)]
    alone = (getattr(state, "_fields", None) in ((), ("count",)) for state in inner)
    return any(alone) or any(map(has_mask, inner))


def _is_lars(state: object) -> bool:
    kinds = list(map(type, state)) if type(state) is tuple else []
    return kinds[:2] == [optax.MaskedState] * 2 and kinds[3:] == [optax.TraceState]


def _without_multiples(
    trace: ClosedJaxpr, argument: int, state: Sequence[object] = ()
) -> ClosedJaxpr:
    jaxpr, intercept = trace.jaxpr, trace.jaxpr.invars[argument]
    # An update may be a new position less the old one, of which that holds a share, as MADGRAD's.
    differences = (e.invars for e in jaxpr.eqns if e.primitive is jax.lax.sub_p)
    positions = [new for new, old in differences if old is intercept]

    def spared(equation: JaxprEqn) -> JaxprEqn:
        places = [i for i, atom in enumerate(equation.invars) if atom is intercept]
        if len(places) != 1:
            return equation
        if equation.primitive is jax.lax.cond_p:  # as in ``apply_if_finite``
            branches = (_without_multiples(b, places[0] - 1) for b in equation.params["branches"])
            return equation.replace(params=equation.params | {"branches": tuple(branches)})
        if equation.primitive is not jax.lax.mul_p:
            return equation
        factor = equation.invars[1 - places[0]].aval
        if not isinstance(factor, jax.core.ShapedArray) or factor.shape:
            return equation
        if reaches(jaxpr, equation.outvars, positions) and not reaches(
            jaxpr, equation.outvars, state
        ):
            return equation
        return equation.replace(invars=[Literal(np.zeros((), factor.dtype), factor), intercept])

    return trace.replace(jaxpr=jaxpr.replace(eqns=list(map(spared, jaxpr.eqns))))
