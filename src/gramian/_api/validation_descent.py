"""Cross-validation of descent: a sweep on each training set."""

import dataclasses
import difflib
import inspect
from typing import Any

import jax.numpy as jnp
import numpy as np

from gramian._api.descent import sweep
from gramian._api.validation_run import Outcome
from gramian._boundary.data import Data
from gramian._boundary.folds import Folds, check_refits
from gramian._boundary.splits import open_splits
from gramian._core.rows import Rows
from gramian._core.status import Status
from gramian._results.descent import Sweep
from gramian._selection.score import score
from gramian._selection.splits import Split

#: The options of ``sweep`` that ``cross_validate`` passes on. The others are its own, or would
#: show a fold rows that it is to be judged on.
OPTIONS = (
    "epochs",
    "batch_size",
    "schedule",
    "optimizer",
    "optimizer_options",
    "loss",
    "delta",
    "quantile",
    "scale",
    "shuffle",
    "devices",
)


def check_options(options: dict[str, Any], function: Any) -> None:
    for name in options:
        if name not in OPTIONS:
            known = [*inspect.signature(function).parameters, *OPTIONS]
            close = difflib.get_close_matches(name, known, n=1)
            hint = f": did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"cross_validate has no option {name!r}{hint}")


def descent_outcome(data: Data, folds: Folds, call: Any, sizes: Any) -> Outcome:
    xp: Any = np if data.host else jnp
    options = _options(call)
    check_refits(folds)
    on_rows = options.get("batch_size") is not None or options.get("loss", "squared") != "squared"
    splits = open_splits(data, folds, gathered=on_rows, sizes=sizes)

    def run(rows: Rows) -> Sweep:
        return sweep(dataclasses.replace(data, rows=rows), **options)

    def mse(rows: Rows, result: Sweep) -> tuple[Any, Any]:
        coef = result.coef.reshape(-1, rows.n_features, rows.n_responses)
        errors, weight = score(rows, (coef, result.intercept.reshape(len(coef), -1)))
        return xp.asarray(errors).reshape(np.shape(result.status)), weight

    def judge(split: Split) -> tuple[Any, ...]:
        result = run(split.train)
        return *mse(split.test, result), result.status

    full = run(splits.whole)
    errors, weights, status = splits.each(judge)
    shape, names = np.shape(full.status), full._axis_names

    def setting(name: str) -> Any:
        along = [-1 if axis == name else 1 for axis in names]
        return xp.broadcast_to(xp.asarray(options[name], data.dtype).reshape(along), shape)

    fields = {
        "errors": errors,
        "status": xp.maximum(status.max(0), full.status),
        "train": mse(splits.whole, full)[0],
        "lams": setting("lam"),
        "l1_ratio": setting("l1_ratio"),
        "degrees": None,
        "_axis_names": names,
        "_axis_values": full._axis_values,
        "_schedule_names": full._schedule_names,
    }
    return Outcome(
        fields, weights, Status.DIVERGED, lambda best: full[xp.unravel_index(best, shape)]
    )


def _options(call: Any) -> dict[str, Any]:
    if call.degrees is not None:
        raise TypeError("degrees cannot be combined with descent: pass gm.polynomial_features as X")
    if callable(call.descent.get("loss")):
        raise TypeError("your own loss has no held-out MSE: use the validation of gm.sweep")
    if call.lams is None and call.l1_ratio is not None:
        raise TypeError("descent has no automatic grid of penalties: give lams with l1_ratio")
    shared = "standardize", "penalty_factor", "fit_intercept", "seed", "tol"
    return {
        "learning_rates": "auto" if call.learning_rates is None else call.learning_rates,
        "lam": 0.0 if call.lams is None else call.lams,
        "l1_ratio": float(call.lams is not None) if call.l1_ratio is None else call.l1_ratio,
        **{name: getattr(call, name) for name in shared},
        **call.descent,
    }
