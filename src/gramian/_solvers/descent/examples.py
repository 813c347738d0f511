"""Any model on any pytree of rows, whose loss sees a whole batch."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend
from gramian._core.record import Record, static
from gramian._core.rows import Rows, T
from gramian._solvers.descent.models import Evaluation, Model, PyTree, one_number
from gramian._core.frozen import Frozen


class Batch(NamedTuple):
    """``key`` is None where the loss is only measured. ``w`` is the whole batch's weight."""

    data: PyTree
    key: Array | None
    w: Any


class Examples(Rows, Record):
    data: PyTree

    n_rows = property(lambda self: len(jax.tree.leaves(self.data)[0]))

    def total(self, of_block: Callable[..., T], *args: Any) -> T:
        def of_piece(data: PyTree) -> T:
            return of_block(
                Batch(data, None, jnp.asarray(len(jax.tree.leaves(data)[0]), float)), *args
            )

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

    def apply(self, i: Array, model: Model, function: Callable[[Any], T]) -> T:
        order, key = self.order[i], self.keys[i]

        def on(index: Array) -> T:
            data = jax.tree.map(lambda a: a.take(index, 0, mode="clip"), self.rows.data)
            return function(Batch(data, key, jnp.ones(())))

        short = self.rows.n_rows % len(order)
        if not short:
            return on(order)
        return backend.cond(self.whole[i], lambda: on(order), lambda: on(order[:short]))


def keys_of(seed: Array) -> Array:
    """One key for ``init``, and one into which each update's number is folded."""
    return jax.random.split(jax.random.key(seed))


def with_fixed(theta: PyTree, fixed: Frozen | None) -> PyTree:
    """The user's parameters, from the leaves that are trained and those that are not."""
    if fixed is None:
        return theta
    return jax.tree.map(lambda a, b: b if a is None else a, theta, fixed.value, is_leaf=_is_hole)


_is_hole = functools.partial(operator.is_, None)


class BatchModel(Model):
    """A user's ``function(params, batch, key)``. θ has None in place of the ``fixed`` leaves."""

    function: Callable[..., Any] = static()
    fixed: Frozen | None = static()
    #: Those of its metrics, and of the numbers among its auxiliary values.
    names: tuple[str, ...] = static(default=())
    #: The caller's setting for matrix products, which ours would override.
    precision: str | None = static()

    def outputs(self, theta: PyTree, batch: Batch) -> tuple[Array, dict[str, Array]]:
        """The loss, and each auxiliary number and metric by name."""
        params = with_fixed(theta, self.fixed)
        with jax.default_matmul_precision(self.precision):
            found = self.function(params, batch.data, batch.key)
            metrics = self.metrics if batch.key is None else ()
            named = {name: one_number(metric(params, batch.data)) for name, metric in metrics}
        loss, *rest = found if isinstance(found, tuple) else (found,)
        aux = rest[0] if len(rest) == 1 else rest
        for path, leaf in jax.tree.leaves_with_path(aux if isinstance(aux, dict) else {"aux": aux}):
            if jnp.ndim(leaf) == 0:
                named.setdefault(jax.tree_util.keystr(path, simple=True, separator="."), leaf)
        return jax.tree.map(lambda a: batch.w * jnp.asarray(a, float), (one_number(loss), named))

    def metric_names(self) -> tuple[str, ...]:
        return self.names

    def total(self, theta: PyTree, block: Batch) -> Array:
        return self.outputs(theta, block)[0]

    def evaluate(self, theta: PyTree, block: Batch, tol: Array) -> Evaluation:
        loss, named = self.outputs(theta, block)
        gradient = self.gradient(theta, block) if self.with_gradient else None
        return Evaluation(loss, gradient, None, named or None)
