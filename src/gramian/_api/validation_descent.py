"""Cross-validation of descent: a sweep on each training set."""

import difflib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypedDict

import numpy as np
import optax

from gramian._api.descent import sweep
from gramian._api.validation_run import Judged
from gramian._core.backend import backend, run, xp
from gramian._core.family import FAMILIES
from gramian._core.loss import LOSSES, Loss
from gramian._core.rows import Rows
from gramian._core.status import Status
from gramian._data.dataset import Dataset
from gramian._data.sharding import Devices
from gramian._models.descent.arguments import Average
from gramian._models.options.types import Integer, Number
from gramian._results.candidates import CandidateFits
from gramian._results.descent import Sweep
from gramian._selection.folds import Folds, check_refits
from gramian._selection.host_splits import make_splits
from gramian._selection.score import score
from gramian._selection.splits import TrainTest


class DescentOptions(TypedDict, total=False):
    """Those of ``sweep`` that ``cross_validate`` passes on.

    The others are its own, or would show a fold rows that it is to be judged on.
    """

    epochs: Integer | None
    batch_size: Integer | None
    schedule: Any
    optimizer: Callable[..., optax.GradientTransformation]
    optimizer_options: Mapping[str, Any] | None
    loss: str
    delta: Number
    quantile: Number
    scale: bool
    shuffle: bool
    devices: Devices
    warmup: float
    updates: Integer | None
    average: Average


def check_options(options: DescentOptions, function: Callable[..., object]) -> None:
    for name in options:
        if name not in DescentOptions.__annotations__:
            known = [*inspect.signature(function).parameters, *DescentOptions.__annotations__]
            close = difflib.get_close_matches(name, known, n=1)
            hint = f": did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"cross_validate has no option {name!r}{hint}")


def judge_descent(data: Dataset, folds: Folds, options: dict[str, Any], sizes: Any) -> Judged:
    check_refits(folds)
    loss = LOSSES.get(options.get("loss", "squared"), Loss)
    on_rows = options.get("batch_size") is not None or not loss.quadratic
    splits = make_splits(data.rows, folds, gathered=on_rows, sizes=sizes)

    def fitted(rows: Rows) -> Sweep:
        return sweep(data._replace(rows=rows), **options)

    def mse(rows: Rows, result: Sweep) -> tuple[Any, Any]:
        coef = result.coef.reshape(-1, rows.n_features, rows.n_responses)
        errors, weight = run(score, rows, (coef, result.intercept.reshape(len(coef), -1)))
        return xp.asarray(errors).reshape(np.shape(result.status)), weight

    def judge(split: TrainTest) -> tuple[Any, ...]:
        result = fitted(split.train)
        return *mse(split.test, result), result.status

    full = fitted(splits.whole)
    errors, weights, status = splits.each(judge)
    shape, names = np.shape(full.status), full._axis_names

    def setting(name: str) -> Any:
        along = [-1 if axis == name else 1 for axis in names]
        return xp.broadcast_to(xp.asarray(options[name], backend.dtype).reshape(along), shape)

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
    return Judged(fields, weights, Status.DIVERGED, CandidateFits(stack=full))


def descent_grid(
    lams: object, l1_ratio: object, degrees: object, descent: DescentOptions
) -> dict[str, Any]:
    """As arguments of ``sweep``."""
    if degrees is not None:
        raise TypeError("degrees cannot be combined with descent: pass gm.polynomial_features as X")
    if callable(descent.get("loss")):
        raise TypeError("your own loss has no held-out MSE: use the validation of gm.sweep")
    if descent.get("loss") in FAMILIES:
        raise TypeError("a family has no held-out MSE: use family=, or the validation of gm.sweep")
    if np.ndim(descent.get("batch_size")) or isinstance(descent.get("optimizer"), Mapping | list):  # type: ignore[arg-type]
        raise TypeError(
            "cross_validate takes one optimizer and one batch_size: compare by gm.sweep"
        )
    if lams is None and l1_ratio is not None:
        raise TypeError("descent has no automatic grid of penalties: give lams with l1_ratio")
    ratio = float(lams is not None) if l1_ratio is None else l1_ratio
    return {"lam": 0.0 if lams is None else lams, "l1_ratio": ratio, **descent}
