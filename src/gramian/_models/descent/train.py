"""``train``: from any loss, parameters and data to a grid of finished runs."""

from collections.abc import Collection
from dataclasses import replace

import jax
import numpy as np
from jax import Array

from gramian._core.backend import backend, xp
from gramian._data.checks import is_zero
from gramian._data.dataset import export
from gramian._models.descent.arguments import TrainArguments
from gramian._models.descent.budget import parse_budget, parse_metrics
from gramian._models.descent.grid import parse_grid
from gramian._models.descent.groups import Task, check_size, run_groups, saved_runs
from gramian._models.descent.options import parse_stopping
from gramian._models.descent.pytrees import parse_examples, parse_init
from gramian._models.descent.report import warn_of_sweep
from gramian._models.entry import backend_for
from gramian._results.descent import Sweep
from gramian._solvers.descent.driver import Budget
from gramian._solvers.descent.examples import Batch, BatchModel, Examples
from gramian._solvers.descent.models import PyTree
from gramian._solvers.descent.objective import Objectives
from gramian._core.frozen import Frozen, Traced, identity_of
from gramian._models.descent.resume import with_kept_options
from gramian._solvers.descent.problem import Config, Stopping
from gramian._solvers.descent.schedules import probe


def fit_any(given: TrainArguments, named: Collection[str]) -> Sweep:
    given = with_kept_options(given, named)
    if isinstance(given.learning_rates, str):
        raise ValueError("the curvature of your own loss is unknown: give learning_rates")
    rows = parse_examples("data", given.data)
    start = parse_init(given.init, _is_wide(rows))
    theta, fixed = start(xp.zeros((), np.uint32))
    # The host's float64 would change the caller's own defaults, and their random draws.
    x64 = jax.dtypes.canonicalize_dtype(float) == np.float64
    with jax.enable_x64(x64 or _is_wide(theta)):
        model, closed_over = _model(given, rows, theta, fixed)

    def first(seed: Array) -> PyTree:
        theta, others = start(seed)
        if others != fixed:
            raise ValueError(
                "only the floats of init may depend on its key: its other leaves differ"
            )
        return theta

    def plan(config: Config) -> tuple[Config, Stopping, Budget]:
        # The full batch is one like any other, so that its steps get a key.
        size = min(config.batch_size or rows.n_rows, rows.n_rows)
        config = replace(config, batch_size=size, shuffle=config.shuffle and size < rows.n_rows)
        stopping = parse_stopping(given if model.with_gradient else replace(given, tol=0), 1.0)
        return config, stopping, parse_budget(given, size, None)

    held_out = None if given.validation is None else parse_examples("validation", given.validation)
    with backend_for(rows, (vars(given), probe(given.schedule), closed_over)):
        grid = parse_grid(given, sweeping=True)
        check_size(given, grid, theta)
        task = Task(
            model,
            Objectives(rows, held_out),
            rows,
            None,
            theta,
            first,
            saved_runs(given.init, grid),
            plan,
        )
        with jax.enable_x64(x64 or (backend.host and _is_wide(theta))):
            result = run_groups(given, grid, task)
            result = export(result)._replace(_fixed=fixed, _options=result._options)
        warn_of_sweep(result, given)
        return result


def _model(
    given: TrainArguments, rows: Examples, theta: PyTree, fixed: Frozen | None
) -> tuple[BatchModel, list[Array]]:
    """With the arrays that its functions close over, among which may be a caller's tracers."""
    model = BatchModel(
        function=given.loss,
        fixed=fixed,
        metrics=parse_metrics(given.metrics),
        precision=jax.config.jax_default_matmul_precision,  # type: ignore[attr-defined]
        n_rows=np.asarray(rows.n_rows),
        mean_weight=1.0,
        y_mean=None,
        coordinates=None,
        fit_intercept=True,
        vector=False,
        with_gradient=given.tol is not None and not is_zero(given.tol),
    )

    def both(theta: PyTree, data: PyTree, key: Array) -> tuple[dict[str, Array], Array, PyTree]:
        loss, named = model.outputs(theta, Batch(data, None, 1.0))
        return named, loss, model.gradient(theta, Batch(data, key, 1.0))

    key = jax.eval_shape(jax.random.key, 0)
    trace, (named, *_) = jax.make_jaxpr(both, return_shape=True)(theta, rows.data, key)
    identity = identity_of(trace)
    metrics = tuple((name, Traced(metric, identity)) for name, metric in model.metrics)
    seen = {"function": Traced(given.loss, identity), "metrics": metrics, "names": tuple(named)}
    return model._replace(**seen), trace.consts


def _is_wide(tree: PyTree) -> bool:
    return any(leaf.dtype == np.float64 for leaf in jax.tree.leaves(tree))
