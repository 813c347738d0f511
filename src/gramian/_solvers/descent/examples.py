"""Any model on any pytree of rows, whose loss sees a whole batch."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from gramian._core import limits
from gramian._core.backend import backend
from gramian._core.frozen import Frozen
from gramian._core.record import Record, static
from gramian._core.rows import Rows, T
from gramian._solvers.descent.carried import sorted_out
from gramian._solvers.descent.models import Evaluation, Model, PyTree, one_number
from gramian._solvers.descent.parts import (
    WithState,
    arrays_of,
    as_pytree,
    assembled,
    is_graph,
    modules_of,
    trained_part,
    with_trained,
)


class Batch(NamedTuple):
    """``key`` is None where the loss is only measured. ``w`` is the whole batch's weight."""

    data: PyTree
    key: Array | None
    w: ArrayLike


def length_of(data: PyTree) -> int:
    return len(jax.tree.leaves(data)[0])


class Examples(Rows, Record):
    data: PyTree

    n_rows = property(lambda self: length_of(self.data))

    def total(self, of_block: Callable[..., T], *args: object) -> T:
        def of_piece(data: PyTree) -> T:
            return of_block(Batch(data, None, jnp.asarray(length_of(data), float)), *args)

        size = limits.EVALUATED_ROWS
        whole = (self.n_rows - 1) // size * size
        last = of_piece(jax.tree.map(lambda a: a[whole:], self.data))
        if not whole:
            return last
        pieces = jax.tree.map(lambda a: a[:whole].reshape(-1, size, *a.shape[1:]), self.data)
        return jax.tree.map(lambda a, b: a.sum(0) + b, backend.map(of_piece, pieces), last)


class ExampleBatches(Record):
    """The batches of a period. An epoch's last has its own shape: the loss takes no padding."""

    rows: Examples
    #: (steps, batch size) and (steps,), after an axis of seeds until each run has its own.
    order: Array
    keys: Array
    #: Whether each step's batch is whole, which is so for all seeds or none.
    whole: Array
    #: The rows of one that is not; 0 if all are.
    short: int = static()

    @classmethod
    def of(cls, rows: Examples, order: Array, seeds: Array, first: Array, n_rows: int) -> Self:
        """From update ``first`` on, in an ``order`` (steps, seeds, batch size) padded with −1."""
        fold, updates = jax.vmap(jax.random.fold_in, (None, 0)), first + jnp.arange(len(order))
        keys = jax.vmap(lambda seed: fold(keys_of(seed)[1], updates))(seeds)
        whole, short = order[:, 0, -1] >= 0, n_rows % order.shape[-1]
        return cls(rows=rows, order=order.swapaxes(0, 1), keys=keys, whole=whole, short=short)

    def apply(self, i: Array, model: Model, function: Callable[[Batch], T]) -> T:
        order, key = self.order[i], self.keys[i]

        def on(index: Array) -> T:
            data = jax.tree.map(lambda a: a.take(index, 0, mode="clip"), self.rows.data)
            return function(Batch(data, key, jnp.ones(())))

        if not self.short:
            return on(order)
        return backend.cond(self.whole[i], lambda: on(order), lambda: on(order[: self.short]))


def keys_of(seed: ArrayLike) -> Array:
    """One key for ``init``, and one into which each update's number is folded."""
    return jax.random.split(jax.random.key(seed))


class Outputs(NamedTuple):
    loss: Array
    #: Its auxiliary numbers, and the metrics where it is only measured.
    numbers: dict[str, Array]
    #: The carried part of θ, as the loss leaves it.
    carried: PyTree


class BatchModel(Model):
    """A user's ``function(params, batch, key)``. θ has None in place of the ``fixed`` leaves."""

    function: Callable[..., object] = static()
    fixed: Frozen | None = static()
    #: Those of its metrics, and of the numbers among its auxiliary values.
    names: tuple[str, ...] = static(default=())
    #: The caller's setting for matrix products, which ours would override.
    precision: str | None = static()

    def to_user(self, theta: PyTree) -> PyTree:
        return arrays_of(theta)

    def outputs(self, theta: PyTree, batch: Batch) -> Outputs:
        arrays, measuring = arrays_of(theta), batch.key is None

        def params() -> PyTree:
            """Anew for each function, which may change them."""
            own = assembled(arrays, self.fixed)
            for module in modules_of(own) if measuring else ():
                module.eval()
            return own

        with jax.default_matmul_precision(self.precision):
            found = self.function(given := params(), batch.data, batch.key)
            loss, *rest = found if isinstance(found, tuple) else (found,)
            after = as_pytree(given) if is_graph(arrays) and not measuring else arrays
            carried, numbers = sorted_out(rest[0] if len(rest) == 1 else rest, theta, after)
            for name, metric in self.metrics if measuring else ():
                if name in numbers:
                    raise ValueError(f"{name!r} names a metric and a number that the loss returns")
                numbers[name] = one_number(metric(params(), batch.data))
        loss, numbers = jax.tree.map(
            lambda a: batch.w * jnp.asarray(a, float), (one_number(loss), numbers)
        )
        return Outputs(loss, numbers, carried)

    def metric_names(self) -> tuple[str, ...]:
        return self.names

    def total(self, theta: PyTree, block: Batch) -> Array:
        return self.outputs(theta, block).loss

    def slope(self, theta: PyTree, block: Batch) -> tuple[PyTree, Outputs]:
        """The gradient in what is trained."""

        def loss(trained: PyTree) -> tuple[Array, Outputs]:
            outputs = self.outputs(with_trained(theta, trained), block)
            return outputs.loss, outputs

        return jax.grad(loss, has_aux=True)(trained_part(theta))

    def gradient(self, theta: PyTree, block: Batch) -> PyTree:
        slope, outputs = self.slope(theta, block)
        return WithState(slope, outputs.carried) if isinstance(theta, WithState) else slope

    def evaluate(self, theta: PyTree, block: Batch, tol: Array) -> Evaluation:
        """Its gradient is that of the trained part alone."""
        slope, outputs = (
            self.slope(theta, block) if self.with_gradient else (None, self.outputs(theta, block))
        )
        return Evaluation(outputs.loss, slope, None, outputs.numbers or None)
