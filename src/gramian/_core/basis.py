"""Polynomial bases: their columns, and their coefficients as those of ordinary monomials.

The formulas here take plain arrays and ``Double`` alike.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
from jax import Array

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.double import Double, double
from gramian._core.record import Record, Values, static
from gramian._core.rows import Rows
from gramian._core.schema import Schema
from gramian._core.terms import Term, chain_table, factor_table, list_terms, name_terms

N = TypeVar("N", Array, Double)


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
        return rows.transformed(expand_block, self, len(self.terms))

    def precise(self, X: Array) -> Double:
        """The columns in double-double: rounding them would cost as much as a poor solver."""
        return self._columns(X, double)

    def monomials(self, coef: N) -> N:
        """(1 + terms, k) coefficients, the constant's first, as those of the powers of raw X."""
        centre, scale = self.centre[:, None], self.scale[:, None]

        def times_u(P: N) -> N:
            times_x = jax.tree.map(lambda a: xp.pad(a[:, :-1], ((0, 0), (1, 0))), P)
            return (times_x - P * centre) * scale

        def substitute(coef: N, feature: tuple[N, Array]) -> tuple[N, None]:
            matrix, chains = feature
            old = jax.tree.map(
                lambda a: xp.where(chains[..., None] < len(a) - 1, a[chains], 0), coef
            )
            new = (matrix[None, :, :, None] * old[:, :, None]).sum(1)
            return jax.tree.map(lambda a, b: backend.put(a, chains, b), coef, new), None

        one = xp.tile(xp.eye(1, self._top + 1, dtype=centre.dtype), (self.n_inputs, 1))
        first = double(one) if isinstance(coef, Double) else one
        matrices = jax.tree.map(lambda a: a.swapaxes(0, 1), self._family(first, times_u))
        chains = chain_table(self.terms, self.n_inputs, self._top)
        spare = jax.tree.map(lambda a: xp.pad(a, ((0, 1), (0, 0))), coef)  # for unused places
        return backend.scan(substitute, spare, (matrices, xp.asarray(chains)))[0][:-1]

    @property
    def _top(self) -> int:
        """The highest power of a single feature."""
        return self.degree if 0 in self.groups else 1

    def _family(self, one: N, times_u: Callable[[N], N]) -> N:
        """P₀ to P_top along a new first axis. Chebyshev's have Pₖ₊₁ = 2u Pₖ − Pₖ₋₁."""

        def advance(pair: tuple[N, N], _: Array) -> tuple[tuple[N, N], N]:
            before, now = pair
            after = times_u(now)
            if self.chebyshev:
                after = jax.tree.map(lambda a: 2 * a, after) - before
            return (now, after), before

        return backend.scan(advance, (one, times_u(one)), xp.arange(self._top + 1))[1]

    def _columns(self, X: Array, lift: Callable[[Array], N]) -> N:
        u = (lift(X) - self.centre) * self.scale
        family = self._family(lift(xp.ones_like(X)), lambda P: P * u)
        family = jax.tree.map(lambda a: a.swapaxes(0, 1), family)
        features, powers = xp.asarray(factor_table(self.terms))

        def multiply(product: N, factor: tuple[Array, Array]) -> tuple[N, None]:
            return product * family[:, factor[0], factor[1]], None

        return backend.scan(
            multiply, family[:, powers[0], features[0]], (powers[1:], features[1:])
        )[0]


def expand(X: Array, basis: Basis) -> Array:
    """The columns (n, terms) for raw X."""
    return basis._columns(X, xp.asarray)


def expand_block(block: Block, basis: Basis) -> Block:
    return block._replace(X=expand(block.X, basis))
