"""Polynomial bases: their columns, and their coefficients as those of ordinary monomials.

The formulas here take plain arrays and ``Double`` alike.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from gramian._core.double import Double, double
from gramian._core.precision import kernel
from gramian._core.record import Record, Values, static
from gramian._core.rows import Rows
from gramian._core.schema import Schema
from gramian._core.terms import Term, chain_table, factor_table, list_terms, name_terms


class Basis(Record):
    """Products of P_power(u) over the features of each term, with u = scale · (x − centre).

    P is a Chebyshev polynomial or a plain power. ``groups`` is as in ``terms``.
    """

    centre: Values
    scale: Values
    degree: int = static()
    groups: tuple[int, ...] = static()
    chebyshev: bool = static()

    @property
    def terms(self) -> tuple[Term, ...]:
        return list_terms(self.groups, self.degree)

    @property
    def n_inputs(self) -> int:
        return self.centre.shape[-1]

    def names(self, schema: Schema | None) -> tuple[str, ...]:
        inputs = schema.features if schema else [f"x{j}" for j in range(self.n_inputs)]
        return name_terms(self.terms, inputs)

    def expanded(self, rows: Rows) -> Rows:
        return rows.expanded(expand, self, len(self.terms))

    def precise(self, X: Array) -> Double:
        """The columns in double-double: rounding them would cost as much as a poor solver."""
        return self._columns(X, double)

    def monomials(self, coef: Any) -> Any:
        """(1 + terms, k) coefficients, the constant's first, as those of the powers of raw X."""
        lift: Any = double if isinstance(coef, Double) else jnp.asarray
        centre, scale = self.centre[:, None], self.scale[:, None]

        def times_u(P: Any) -> Any:
            times_x = jax.tree.map(lambda a: jnp.pad(a[:, :-1], ((0, 0), (1, 0))), P)
            return (times_x - P * centre) * scale

        def substitute(coef: Any, feature: tuple[Any, Array]) -> tuple[Any, None]:
            matrix, chains = feature
            old = jax.tree.map(lambda a: a.at[chains].get(mode="fill", fill_value=0), coef)
            new = (matrix[None, :, :, None] * old[:, :, None]).sum(1)
            return jax.tree.map(lambda a, b: a.at[chains].set(b, mode="drop"), coef, new), None

        one = jnp.zeros((self.n_inputs, self._top + 1), centre.dtype).at[:, 0].set(1)
        matrices = jax.tree.map(lambda a: a.swapaxes(0, 1), self._family(lift(one), times_u))
        chains = chain_table(self.terms, self.n_inputs, self._top)
        return lax.scan(substitute, coef, (matrices, jnp.asarray(chains)))[0]

    @property
    def _top(self) -> int:
        """The highest power of a single feature."""
        return self.degree if 0 in self.groups else 1

    def _family(self, one: Any, times_u: Callable[[Any], Any]) -> Any:
        """P₀ to P_top along a new first axis. Chebyshev's have Pₖ₊₁ = 2u Pₖ − Pₖ₋₁."""

        def advance(pair: tuple[Any, Any], _: None) -> tuple[tuple[Any, Any], Any]:
            before, now = pair
            after = times_u(now)
            if self.chebyshev:
                after = jax.tree.map(lambda a: 2 * a, after) - before
            return (now, after), before

        return lax.scan(advance, (one, times_u(one)), length=self._top + 1)[1]

    def _columns(self, X: Array, lift: Callable[[Array], Any]) -> Any:
        u = (lift(X) - self.centre) * self.scale
        family = self._family(lift(jnp.ones_like(X)), lambda P: P * u)
        family = jax.tree.map(lambda a: a.swapaxes(0, 1), family)
        features, powers = jnp.asarray(factor_table(self.terms))

        def multiply(product: Any, factor: tuple[Array, Array]) -> tuple[Any, None]:
            return product * family[:, factor[0], factor[1]], None

        return lax.scan(multiply, family[:, powers[0], features[0]], (powers[1:], features[1:]))[0]


@kernel()
def expand(X: Array, basis: Basis) -> Array:
    """The columns (n, terms) for raw X."""
    return basis._columns(X, jnp.asarray)
