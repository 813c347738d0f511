"""The names in a file or a pickle, and the classes and attributes that they stand for.

Stored results outlive the code, so a stored name never changes its meaning. A field is stored under
its attribute's name without the leading underscore, unless ``RENAMED`` has another. A field that
older results lack needs a default, or a line in ``upgrade``.
"""

import dataclasses
import functools
from typing import Any

from gramian._core.axes import Axes
from gramian._core.basis import Basis
from gramian._core.factor import Factor
from gramian._core.family import FAMILIES
from gramian._core.frozen import Frozen
from gramian._core.link import LINKS
from gramian._core.model import Params
from gramian._core.moments import Moments
from gramian._core.schema import Column, Formula, Reading, Schema, Term, TransformState
from gramian._core.summary import Summary
from gramian._io.saved.archive import Unreadable
from gramian._io.saved.upgrade import Fields, LostFits, upgrade
from gramian._results.calibration import Calibration
from gramian._results.candidates import CandidateFits, ShrinkageFits
from gramian._results.comparison import Comparison
from gramian._results.descent import Descent, Sweep
from gramian._results.fit import Fit
from gramian._results.forecast import Forecast, PiecewiseLinear, ScheduleDesign
from gramian._results.glm import GLMDescent, GLMFit, GLMPath, GLMSweep
from gramian._results.glm_responses import GLMFits, GLMTests
from gramian._results.glm_uncertainty import GLMInference, GLMPosterior
from gramian._results.inference import Inference, Influence, PredictionCovariance
from gramian._results.joint import JointTest, VarianceInflation
from gramian._results.least_squares import LeastSquaresFit
from gramian._results.metrics import Metrics
from gramian._results.penalized import Path, PenalizedFit
from gramian._results.polynomial import PolynomialFit
from gramian._results.posterior import Posterior
from gramian._results.predictive import Predictive
from gramian._results.robust import RobustFit
from gramian._results.run_options import RunOptions
from gramian._results.seeds import SeedSummary
from gramian._results.selection import BiasVariance, CrossValidation, LearningCurve
from gramian._selection.spectral import Shrinkage
from gramian._solvers.bayes.draws import Draws
from gramian._solvers.bayes.mixture import Mixture
from gramian._solvers.bayes.observed import Observed
from gramian._solvers.bayes.priors import Prior
from gramian._solvers.descent.outcome import Checkpoint, UpdateCounts
from gramian._solvers.inference.aliasing import Aliasing
from gramian._solvers.inference.effective import EffectiveDof

#: What ``save`` takes.
MODELS: dict[str, type] = {
    "params": Params,
    "moments": Moments,
    "factor": Factor,
    "fit": Fit,
    "least_squares": LeastSquaresFit,
    "polynomial": PolynomialFit,
    "penalized": PenalizedFit,
    "path": Path,
    "inference": Inference,
    "robust": RobustFit,
    "posterior": Posterior,
    "glm": GLMFit,
    "glm_responses": GLMFits,
    "glm_tests": GLMTests,
    "glm_path": GLMPath,
    "glm_inference": GLMInference,
    "glm_posterior": GLMPosterior,
    "descent": Descent,
    "sweep": Sweep,
    "glm_descent": GLMDescent,
    "glm_sweep": GLMSweep,
}

#: What a file may hold: those, and the parts that they are made of.
SAVED: dict[str, type] = MODELS | {
    **{str(name): family for name, family in FAMILIES.items()},
    **{f"{name}_link": type(link) for name, link in LINKS.items()},
    "schema": Schema,
    "column": Column,
    "reading": Reading,
    "formula": Formula,
    "term": Term,
    "transform_state": TransformState,
    "basis": Basis,
    "band": PredictionCovariance,
    "prior": Prior,
    "observed": Observed,
    "mixture": Mixture,
    "draws": Draws,
    "checkpoint": Checkpoint,
    "update_counts": UpdateCounts,
    "axes": Axes,
    "frozen": Frozen,
    "effective_dof": EffectiveDof,
    "aliasing": Aliasing,
    "calibration": Calibration,
    "run_options": RunOptions,
}

#: What a pickle may hold: the other results too, and their parts.
KINDS: dict[str, type] = SAVED | {
    "seed_summary": SeedSummary,
    "forecast": Forecast,
    "schedule_design": ScheduleDesign,
    "piecewise_linear": PiecewiseLinear,
    "cross_validation": CrossValidation,
    "candidate_fits": CandidateFits,
    "shrinkage_fits": ShrinkageFits,
    "shrinkage": Shrinkage,
    "centre": Summary,
    "lost_fits": LostFits,
    "comparison": Comparison,
    "learning_curve": LearningCurve,
    "bias_variance": BiasVariance,
    "metrics": Metrics,
    "influence": Influence,
    "joint_test": JointTest,
    "variance_inflation": VarianceInflation,
    "predictive": Predictive,
}

#: The stored name of an attribute of a class and its subclasses, where it is not the attribute's.
RENAMED: dict[tuple[type, str], str] = {
    (Descent, "_linear_path"): "path",
    (Summary, "_x_origin"): "x_mean",
    (Summary, "_x_offset"): "x_rest",
    (Summary, "_y_origin"): "y_mean",
    (Summary, "_y_offset"): "y_rest",
    (PredictionCovariance, "_origin"): "mean",
    (PredictionCovariance, "_offset"): "rest",
}

KIND_OF = {cls: kind for kind, cls in KINDS.items()}


@functools.cache
def attributes(kind: str) -> dict[str, str]:
    """From each stored name to the attribute that holds it."""
    cls = KINDS[kind]
    names = getattr(cls, "_fields", None) or [field.name for field in dataclasses.fields(cls)]
    renamed = {name: stored for (base, name), stored in RENAMED.items() if issubclass(cls, base)}
    return {renamed.get(name, name.lstrip("_")): name for name in names}


def fields_of(value: object) -> Fields:
    return {name: getattr(value, at) for name, at in attributes(KIND_OF[type(value)]).items()}


def build(kind: str, fields: Fields) -> Any:
    """The value that any release stored under these names."""
    kind, fields = upgrade(kind, fields)
    if kind not in KINDS:
        raise Unreadable(f"it holds a {kind!r:.40}, which needs a newer gramian")
    known = attributes(kind)
    for name in fields.keys() - known.keys():
        raise Unreadable(f"its {kind} has the field {name!r:.40}, which needs a newer gramian")
    try:
        return KINDS[kind](**{known[name]: value for name, value in fields.items()})
    except TypeError:
        raise ValueError(f"{kind} lacks {sorted(known.keys() - fields.keys())}") from None


def is_model(value: object) -> bool:
    return KIND_OF.get(type(value)) in MODELS
