"""The names in a file, and the classes and attributes that they stand for.

Files outlive the code, so a stored name never changes: after a refactoring, point it at the new
attribute. A field that is added later needs a default, which is what older files get. List
it in ``LATER``, so that a model which does not need it stays readable by older releases.
"""

from dataclasses import fields
from typing import NamedTuple

from gramian._core.basis import Basis
from gramian._core.factor import Factor
from gramian._core.family import FAMILIES
from gramian._core.model import Params
from gramian._core.moments import Moments
from gramian._core.schema import Column, Formula, Schema, Term, TransformState
from gramian._results.descent import Descent, Sweep
from gramian._results.fit import Fit
from gramian._results.glm import GLMDescent, GLMFit, GLMPath, GLMSweep, Linked
from gramian._results.glm_uncertainty import GLMInference, GLMPosterior, LinkedCovariance
from gramian._results.inference import Inference, PredictionCovariance
from gramian._results.least_squares import LeastSquaresFit
from gramian._results.penalized import Path, PenalizedFit
from gramian._results.polynomial import PolynomialFit
from gramian._results.posterior import Posterior
from gramian._results.robust import RobustFit
from gramian._solvers.bayes.observed import Observed
from gramian._solvers.bayes.posterior import Prior
from gramian._solvers.descent.outcome import Checkpoint


class Kind(NamedTuple):
    cls: type
    #: From each stored name to the attribute that holds it.
    fields: dict[str, str]


def _kind(cls: type, same: str = "", base: Kind | None = None, **renamed: str) -> Kind:
    inherited = base.fields if base else {}
    return Kind(cls, inherited | {name: name for name in same.split()} | renamed)


_SUMMARY = _kind(
    object,
    "weight count",
    log_weight="_log_weight",
    x_origin="_x_origin",
    x_offset="_x_offset",
    y_origin="_y_origin",
    y_offset="_y_offset",
    schema="_schema",
)
_FIT = _kind(Fit, "coef intercept status", schema="_schema")
_LEAST_SQUARES = _kind(
    LeastSquaresFit, "rank condition", _FIT, fit_intercept="_fit_intercept", on_bound="_on_bound"
)
_DESCENT = _kind(
    Descent,
    "loss optimality excess epochs_run learning_rate stability_limit history validation_loss "
    "validation_history stopped_early metrics metric_history",
    _FIT,
    path="_linear_path",
    own_params="_own_params",
    own_path="_own_path",
    checkpoint="_checkpoint",
    pace="_pace",
    goal="_goal",
    fixed="_fixed",
)
_SWEEP = _kind(
    Sweep,
    "",
    _DESCENT,
    axis_names="_axis_names",
    axis_values="_axis_values",
    schedule_names="_schedule_names",
    optimizer_names="_optimizer_names",
    settings="_settings",
)

_LINKED = _kind(
    Linked,
    "classes l1_ratio mean_deviance gap iterations",
    _FIT,
    family="_family",
    offset="_offset",
)

_UNCERTAIN = _kind(
    LinkedCovariance,
    "classes cov lower upper intercept_lower intercept_upper level",
    _FIT,
    family="_family",
    offset="_offset",
    centre="_centre",
    root="_root",
    shape="_shape",
)

#: What ``save`` takes.
MODELS = {
    "params": _kind(Params, "coef intercept"),
    "moments": _kind(Moments, "xx xy yy", _SUMMARY),
    "factor": _kind(Factor, "rx ry", _SUMMARY),
    "least_squares": _LEAST_SQUARES,
    "polynomial": _kind(PolynomialFit, "", _FIT, basis="_basis", inner="_inner"),
    "penalized": _kind(PenalizedFit, "lam l1_ratio gap df iterations", _FIT),
    "path": _kind(Path, "lams l1_ratio gap df iterations", _FIT),
    "inference": _kind(
        Inference,
        "stderr tvalue pvalue lower upper intercept_stderr intercept_tvalue intercept_pvalue "
        "intercept_lower intercept_upper cov r2 adjusted_r2 fvalue f_pvalue rss noise_std "
        "noise_std_mle log_likelihood aic bic count dof level cov_type clusters lags",
        _LEAST_SQUARES,
        model="_model",
        spans_constant="_spans_constant",
    ),
    "robust": _kind(
        RobustFit,
        "stderr tvalue pvalue lower upper intercept_stderr intercept_tvalue intercept_pvalue "
        "intercept_lower intercept_upper cov level loss iterations count dof rank quantile gap "
        "threshold scale",
        _FIT,
        fit_intercept="_fit_intercept",
    ),
    "posterior": _kind(
        Posterior,
        "cov std intercept_std lower upper intercept_lower intercept_upper level noise_std "
        "prior_scale log_evidence dof",
        _FIT,
        root="_root",
        observed="_observed",
        prior="_prior",
        learnt_noise="_learnt_noise",
        fit_intercept="_fit_intercept",
    ),
    "glm": _kind(
        GLMFit,
        "lam",
        _LINKED,
        fit_intercept="_fit_intercept",
        maximum="_maximum",
        learnt_theta="_learnt_theta",
    ),
    "glm_path": _kind(GLMPath, "lams df", _LINKED),
    "glm_inference": _kind(
        GLMInference,
        "stderr tvalue pvalue intercept_stderr intercept_tvalue intercept_pvalue deviance "
        "null_deviance dispersion log_likelihood aic bic count dof cov_type clusters lags",
        _UNCERTAIN,
        glm="_glm",
        fit_intercept="_fit_intercept",
    ),
    "glm_posterior": _kind(GLMPosterior, "std intercept_std prior_scale log_evidence", _UNCERTAIN),
    "descent": _DESCENT,
    "sweep": _SWEEP,
    "glm_descent": _kind(GLMDescent, "classes", _DESCENT, family="_family", offset="_offset"),
    "glm_sweep": _kind(GLMSweep, "classes", _SWEEP, family="_family", offset="_offset"),
}

#: Those, and the parts that they are made of.
KINDS = MODELS | {
    **{name: _kind(cls, " ".join(f.name for f in fields(cls))) for name, cls in FAMILIES.items()},
    "schema": _kind(Schema, "columns target responses positional formula"),
    "column": _kind(Column, "name levels reference term fill"),
    "formula": _kind(Formula, "responses terms intercept inputs outputs state"),
    "term": _kind(Term, "factors products"),
    "transform_state": _kind(TransformState, "call values"),
    "basis": _kind(Basis, "centre scale degree groups chebyshev"),
    "band": _kind(
        PredictionCovariance,
        "",
        _FIT,
        origin="_origin",
        offset="_offset",
        inverse="_inverse",
        constant="_constant",
        count="_count",
        noise_std="_noise_std",
        shape="_shape",
    ),
    "prior": _kind(Prior, "mean cov noise_std penalty_factor standardize"),
    "observed": _kind(Observed, "moments factor squared"),
    "checkpoint": _kind(
        Checkpoint,
        "theta best opt_state stale epoch updates reference centre scale "
        "offset average mass opt_names",
    ),
}

#: Fields that came after the first release. One that holds its default is not written.
LATER = {
    "descent": ("excess", "metrics", "metric_history", "pace", "goal", "fixed"),
    "sweep": (
        "excess",
        "metrics",
        "metric_history",
        "pace",
        "goal",
        "fixed",
        "optimizer_names",
        "settings",
    ),
    "checkpoint": ("offset", "average", "mass", "opt_names"),
    "schema": ("responses", "positional", "formula"),
    "column": ("reference", "term", "fill"),
    "least_squares": ("on_bound",),
    "glm": ("learnt_theta",),
    "inference": ("on_bound", "spans_constant", "clusters", "lags"),
    "posterior": ("dof",),
}

KIND_OF = {kind.cls: name for name, kind in KINDS.items()}


def is_model(value: object) -> bool:
    return KIND_OF.get(type(value)) in MODELS
