"""From what an earlier release stored to what this one does, for files and pickles alike.

A step knows an earlier value by the names that it has or lacks, and leaves a present one alone. The
parts of a value have been upgraded before it.
"""

from typing import Any, NoReturn

import numpy as np

from gramian._core.axes import Axes
from gramian._core.double import exact_sum
from gramian._core.record import Record
from gramian._results.run_options import RunOptions
from gramian._solvers.bayes.mixture import Mixture
from gramian._solvers.descent.outcome import UpdateCounts

#: By their stored names.
Fields = dict[str, Any]


class LostFits(Record):
    """The candidates of a cross-validation that was stored with its best fit alone."""

    def pick(self, flat: object, degree: object = None) -> NoReturn:
        raise IndexError("this result was stored with its best fit alone: cross-validate again")


def upgrade(kind: str, fields: Fields) -> tuple[str, Fields]:
    fields = dict(fields)
    if kind == "factor" and "x_origin" in fields and np.tril(fields["rx"], -1).any():
        fields |= _rotated(fields["rx"], fields["ry"])
    for prefix in ("", "x_", "y_"):
        if f"{prefix}origin" in fields:  # which was a row of the data
            mean = exact_sum(fields.pop(f"{prefix}origin"), fields.pop(f"{prefix}offset"))
            fields |= {f"{prefix}mean": mean.hi, f"{prefix}rest": mean.lo}
    if "checkpoint" in fields and "counts" not in fields:
        fields["counts"] = UpdateCounts(**fields.pop("pace", None) or _whole_epochs(fields))
    if "axis_names" in fields:
        fields["axes"] = _axes(fields)
    if kind == "sweep" and fields.get("settings") is None:
        grids = np.meshgrid(*fields["axes"].values, indexing="ij")
        varied = dict(zip(fields["axes"].names, grids, strict=True))
        fields["settings"] = {"learning_rate": fields["learning_rate"]} | varied
    if "checkpoint" in fields and "options" not in fields:
        batched = ("batch_size",) * bool(np.any(fields["counts"].epoch > 1))
        options = RunOptions({"variance_reduction": False, "precondition": False}, batched)
        fields |= {"options": options, "settings": fields.get("settings", {})}
        fields |= {"varied": tuple(fields["settings"])} if "axes" in fields else {}
    if kind == "frozen":
        fields.pop("identity", None)
    if kind == "seed_summary" and (runs := fields.pop("runs", None)) is not None:
        fields |= {"axes": runs._axes, "settings": runs._as_run}
    if kind in ("glm", "glm_path") and "bounded" not in fields:
        # A path did not record its options, so none of its fits counts as the greatest likelihood.
        fields = {"fit_intercept": True, "bounded": not fields.pop("maximum", False)} | fields
    if kind == "cross_validation" and "rates" not in fields:
        axes = fields["axes"]
        fields["rates"] = axes.spread("learning_rate") if "learning_rate" in axes.names else None
    if kind == "cross_validation" and "fits" not in fields:
        fields["places"] = np.arange(fields["mean"].size).reshape(fields["mean"].shape)
        fields |= {"fits": LostFits(), "refits": {int(fields["best"]): fields["fit"]}}
    if kind == "posterior" and "distribution" not in fields:
        fields["distribution"] = _one_component(fields)
        if fields["prior_scale"] is not None:  # an update learns it as a new fit would
            fields["prior"] = fields["prior"]._replace(standardize=np.True_)
    return kind, fields


def _one_component(post: Fields) -> Mixture:
    """It takes the covariance and its root out of a posterior that was normal or Student's."""
    del post["cov"]
    axis = np.ndim(post["status"])
    noise, ones = np.expand_dims(post["noise_std"], axis), np.ones_like(post["coef"])
    ones = np.expand_dims(ones, axis)
    basis = post.pop("root") / np.expand_dims(noise, axis)
    return Mixture(basis=basis, weights=noise / noise, noise=noise, shifts=0 * ones, scales=ones)


def _rotated(rx: np.ndarray, ry: np.ndarray) -> Fields:
    """A posterior of wide data held its centred rows as their own factor."""
    Q, R = np.linalg.qr(rx, mode="complete")
    return {"rx": R, "ry": (Q.mT @ ry.reshape(*Q.shape[:-1], -1)).reshape(ry.shape)}


def _axes(grid: Fields) -> Axes:
    """It takes the fields that held them out of the ``grid``."""
    labels = {name: grid.pop(f"{name}_names", None) for name in ("optimizer", "schedule")}
    values = zip(grid.pop("axis_names"), grid.pop("axis_values"), strict=True)
    return Axes.of(dict(values), **labels)


def _whole_epochs(run: Fields) -> Fields:
    """The counts of updates of a run that recorded each epoch, and took no part of one."""
    end = run["checkpoint"]
    steps = np.maximum(end.updates // np.maximum(end.epoch, 1), 1)
    return {"first": end.updates - steps * run["epochs_run"], "period": steps, "epoch": steps}
