"""How a solver reads data, wherever they are.

A solver is a function of ``Rows`` that only calls kernels and the methods below. On JAX arrays
it is traced whole. On host data it runs as Python, with blocks sent to the kernels one by one, so
any ``jnp`` call that it made outside a kernel would be compiled on its own.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from gramian._core.block import Block
from gramian._core.factor import Factor, block_factor
from gramian._core.moments import Moments, block_moments, check_width
from gramian._core.summary import Summary

T = TypeVar("T")
S = TypeVar("S", bound=Summary)


class Rows:
    """Rows of X (n, p), y (n, k) and weights. Functions given to the methods are kernels."""

    n_features: int
    n_responses: int
    #: None where the rows are not in memory, and so cannot be had ``whole``.
    n_rows: int | None = None
    #: False for a summary or a one-shot iterator, which allow ``moments`` and no further pass.
    rereadable: bool = True

    @property
    def has_factor(self) -> bool:
        """Whether ``factor`` can still be called after ``moments``."""
        return self.rereadable

    @property
    def wide(self) -> bool:
        """Whether the rows are in memory and are smaller than their moments."""
        return self.n_rows is not None and self.n_features > self.n_rows

    def moments(self) -> Moments:
        check_width(self.n_features)
        return self.summarise(block_moments)

    def factor(self) -> Factor:
        check_width(self.n_features)
        return self.summarise(block_factor)

    def summarise(self, of_block: Callable[..., S], *args: Any) -> S:
        """``of_block(block, *args)`` merged over all blocks, in any order."""
        raise NotImplementedError

    def reduce(self, update: Callable[..., T], carry: T, *args: Any) -> T:
        """``carry = update(carry, block, *args)`` over the blocks in order."""
        raise NotImplementedError

    def total(self, of_block: Callable[..., T], *args: Any) -> T:
        """The sum of ``of_block(block, *args)``, any pytree, over all blocks."""
        raise NotImplementedError

    def map(self, per_row: Callable[..., T], *args: Any) -> T:
        """``per_row(block, *args)``, whose leaves are (b, ...), joined to (n, ...)."""
        raise NotImplementedError

    def whole(self) -> Block:
        """All rows as one block, perhaps padded at its end."""
        raise NotImplementedError

    def expanded(self, expand: Callable[..., Any], basis: Any, n_features: int) -> "Rows":
        """The same rows with ``expand(X, basis)``, (b, n_features), in place of X."""
        raise NotImplementedError

    def branch(self, condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
        """``lax.cond``, or on the host an ``if`` that compiles only the side taken."""
        return if_true() if condition else if_false()

    def loop(self, going: Callable[[T], Any], body: Callable[[T], T], state: T) -> T:
        """``lax.while_loop``, or on the host a ``while`` whose body may read the rows."""
        while going(state):
            state = body(state)
        return state
