"""A value computed one way, with the derivative of another."""

from typing import Any

import jax


@jax.custom_jvp
def with_derivative(value: Any, formula: Any) -> Any:
    """``value``, with the derivative of ``formula``, a slower or less accurate way to it.

    Where no derivative is taken, the compiler drops the formula.
    """
    return value


@with_derivative.defjvp
def _derivative_of_formula(primals: Any, tangents: Any) -> Any:
    return with_derivative(*primals), tangents[1]
