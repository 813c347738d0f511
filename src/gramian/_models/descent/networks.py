"""The model of ``train``, or several by name: a loss, and the parameters that it starts from."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from gramian._core.frozen import PyTree, Traced, identity_of
from gramian._data.checks import is_zero
from gramian._data.messages import listing
from gramian._models.descent.arguments import TrainArguments
from gramian._models.descent.budget import parse_metrics
from gramian._models.descent.pytrees import has_x64, is_function, parse_init
from gramian._results.descent import Descent
from gramian._solvers.descent.examples import Batch, BatchModel


class Network(NamedTuple):
    model: BatchModel
    #: θ for some seed, and for any.
    theta: PyTree
    start: Callable[[Array], PyTree]
    #: The arrays that its functions close over, among which may be a caller's tracers.
    closed_over: list[Array]


def parse_networks(given: TrainArguments, batch: PyTree, n_rows: int) -> dict[str, Network]:
    """A single one has the empty name. ``batch`` is some rows of the data."""
    init = given.init

    def each(inits: Mapping[str, PyTree]) -> dict[str, Network]:
        losses = given.loss if isinstance(given.loss, Mapping) else dict.fromkeys(inits, given.loss)
        if inits.keys() - losses.keys():
            raise ValueError("loss is a dict, so init must be a dict of models by the same names")
        found = {str(n): _network(given, losses[n], inits[n], batch, n_rows) for n in inits}
        if len(names := {network.model.names for network in found.values()}) > 1:
            raise ValueError(
                f"the models record different numbers: {listing(sorted(map(str, names)))}"
            )
        return found

    if isinstance(init, Descent):
        if init.coef is not None:
            raise TypeError("init is a run of descend or sweep: pass its params to start from them")
        return each(init._first_params())
    several = type(init) is dict and len(init) > 0
    if several and (isinstance(given.loss, Mapping) or all(map(is_function, init.values()))):
        return each(init)
    try:
        return each({"": init})
    except Exception as error:
        # Only the loss can tell a dict of models from one model's dict of layers.
        if not several:
            raise
        try:
            return each(init)
        except Exception as other:
            error.add_note(f"With init as a dict of models, the error is {other!r:.200}.")
            raise error from error.__cause__


def _network(
    given: TrainArguments, loss: Callable[..., object], init: PyTree, batch: PyTree, n_rows: int
) -> Network:
    parts = parse_init(init, given.trainable, is_wide(batch))
    theta, fixed = parts(np.zeros((), np.uint32))

    def start(seed: Array) -> PyTree:
        theta, others = parts(seed)
        if others != fixed:
            raise ValueError(
                "only the floats and the state of init may depend on its key: other leaves differ"
            )
        return theta

    model = BatchModel(
        function=loss,
        fixed=fixed,
        metrics=parse_metrics(given.metrics),
        precision=jax.config.jax_default_matmul_precision,  # type: ignore[attr-defined]
        n_rows=np.asarray(n_rows),
        mean_weight=np.ones(()),
        y_mean=np.zeros(1),
        coordinates=None,
        fit_intercept=True,
        vector=False,
        with_gradient=given.tol is not None and not is_zero(given.tol),
    )

    def both(theta: PyTree, data: PyTree, key: Array) -> tuple[PyTree, PyTree]:
        return model.outputs(theta, Batch(data, None, 1.0)), model.slope(
            theta, Batch(data, key, 1.0)
        )

    with jax.enable_x64(has_x64() or is_wide(theta)):
        # Kernels leave the sharding to the compiler, so the loss need name none here either.
        batch = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, jax.typeof(a).dtype), batch)
        key = jax.eval_shape(jax.random.key, 0)
        trace, (measured, (_, stepped)) = jax.make_jaxpr(both, return_shape=True)(theta, batch, key)
    if unseen := sorted(stepped.numbers.keys() - measured.numbers.keys()):
        raise ValueError(
            f"the loss returns {listing(unseen)} only in updates, and numbers are recorded when "
            "the key is None: return it then too, or leave it out"
        )
    identity = identity_of(trace)
    metrics = tuple((name, Traced(metric, identity)) for name, metric in model.metrics)
    seen = {"function": Traced(loss, identity), "metrics": metrics}
    return Network(
        model._replace(**seen, names=tuple(measured.numbers)), theta, start, trace.consts
    )


def is_wide(tree: PyTree) -> bool:
    return any(leaf.dtype == np.float64 for leaf in jax.tree.leaves(tree))
