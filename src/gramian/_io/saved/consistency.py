"""Whether the parts of a loaded result fit together, so that none broadcasts against another."""

import operator

import jax
import numpy as np

from gramian._core.basis import Basis
from gramian._core.factor import Factor
from gramian._core.limits import MAX_DEGREE
from gramian._core.moments import Moments
from gramian._core.schema import Column, Schema
from gramian._core.status import Status
from gramian._core.summary import Summary
from gramian._core.terms import ALONE, count_terms
from gramian._data.alignment import responses_of
from gramian._results.descent import Descent, Sweep
from gramian._results.estimates import Inferred
from gramian._results.fit import Fit
from gramian._results.glm_responses import SeparateResponses
from gramian._results.glm_uncertainty import GLMInference, LinkedCovariance
from gramian._results.inference import Inference, PredictionCovariance
from gramian._results.penalized import Path
from gramian._results.polynomial import PolynomialFit
from gramian._results.posterior import Posterior
from gramian._results.robust import RobustFit
from gramian._solvers.bayes.mixture import Mixture
from gramian._solvers.bayes.observed import Observed
from gramian._solvers.descent.outcome import Checkpoint
from gramian._solvers.inference.effective import EffectiveDof

#: The axes of the arrays that later calls compute with, after the leading axes of a grid or stack.
#: A letter stands for one length throughout a result, and k is absent for a single response.
_AXES: dict[type, dict[str, str]] = {
    Fit: {"status": "", "intercept": "k", "coef": "pk"},
    Summary: {"weight": "", "count": "", "_log_weight": ""}
    | {"_y_origin": "k", "_y_offset": "k", "_x_origin": "p", "_x_offset": "p"},
    Moments: {"xx": "pp", "xy": "pk", "yy": "k"},
    Factor: {"rx": "mp", "ry": "mk"},
    Path: {"lams": ""},
    Descent: {"loss": "", "learning_rate": "", "history": "e", "_checkpoint.epoch": ""},
    Checkpoint: {"epoch": "", "updates": "", "stale": "", "reference": ""}
    | {"centre": "p", "scale": "p"},
    PolynomialFit: {"_inner.coef": "pk"},
    Inference: {"_model.coef": "pk", "stderr": "pk", "noise_std": "k", "dof": ""},
    EffectiveDof: {"used": "", "concentration": "mm", "unseen": "mm", "anchors": "dm"}
    | {"tightness": "d"},
    RobustFit: {"stderr": "pk", "loss": "k", "dof": ""},
    PredictionCovariance: {"_origin": "p", "_offset": "p", "_inverse": "pq", "_noise_std": "k"},
    LinkedCovariance: {"_centre": "p", "_root": "mdk", "cov": "ppk"},
    GLMInference: {"stderr": "pk", "_glm.coef": "pk", "dispersion": "", "dof": ""},
    Observed: {"moments.weight": "", "moments.yy": "k", "moments.xy": "pk", "factor.rx": "mp"}
    | {"factor.ry": "mk"},
    Posterior: {"std": "pk", "noise_std": "k", "_observed.moments.xy": "pk"}
    | {"_prior.mean": "pk", "_prior.penalty_factor": "p"},
}


def check_consistent(value: object) -> None:
    """Raise ``ValueError`` with what is amiss. The value's own parts have been checked."""
    if isinstance(value, SeparateResponses):
        shape = _shape(value, "intercept")
        own = {np.shape(leaf)[-1:] for leaf in jax.tree.leaves(value)} - {()}
        if not shape or own != {shape[-1:]} or _shape(value, "status") != shape:
            raise ValueError("its arrays do not all have one number of responses")
        if not np.isin(value.status, list(Status)).all():
            raise ValueError("a status is unknown")
        value = value._joined
    lengths = _lengths(value)
    if isinstance(value, Fit) and not np.isin(value.status, list(Status)).all():
        raise ValueError("a status is unknown")
    if isinstance(value, Column) and value.levels and len(set(value.levels)) < len(value.levels):
        raise ValueError(f"the column {value.name!r} repeats a level")
    if isinstance(value, Column) and value.fill is not None:
        finite = np.isfinite(value.fill).all()
        if not (finite and len(value.fill) == len(value.levels or [value.name])):
            raise ValueError(f"what fills the gaps in column {value.name!r} does not match it")
    if isinstance(value, Schema) and value.formula:
        from gramian._data.formula.design import check

        check(value)
    if isinstance(value, Posterior):
        _check_distribution(value, lengths)
    if isinstance(value, Basis):
        _check_basis(value)
    if isinstance(value, PolynomialFit):
        count = count_terms(value._basis.groups, value._basis.degree)
        if count != lengths["p"]:
            raise ValueError(f"{lengths['p']} coefficients do not match the polynomial's degree")
    if isinstance(value, LinkedCovariance):
        square = (*np.shape(value.status), lengths["m"], lengths["m"], 1)
        robust = value._shape is not None
        if lengths["d"] != lengths["p"] + 1 or (robust and _shape(value, "_shape") != square):
            raise ValueError("the covariance does not match the coefficients")
    for kind, name in ((Inferred, "clusters"), (Posterior, "dof")):
        given = isinstance(value, kind) and getattr(value, name) is not None
        if given and _shape(value, name) != _shape(value, "status"):
            raise ValueError(f"the shape of {name!r} does not match the other arrays")
    if isinstance(value, Sweep):
        grid = tuple(np.shape(axis)[-1:] for axis in value._axes.values)
        had = tuple((length,) for length in np.shape(value.status))
        if len(grid) != len(value._axes.names) or had[len(had) - len(grid) :] != grid:
            raise ValueError("the sweep's axes do not match its runs")
    if isinstance(value, Fit | Summary) and value._schema and "p" in lengths:
        width = value._n_inputs if isinstance(value, Fit) else lengths["p"]
        if len(value._schema.features) != width:
            raise ValueError(f"it names {len(value._schema.features)} features, and has {width}")
    if (
        isinstance(value, Fit | Summary)
        and (names := responses_of(value._schema))
        and lengths.get("k", len(names)) != len(names)
    ):
        raise ValueError(f"it names {len(names)} responses, and has {lengths['k']}")


def _lengths(value: object) -> dict[str, int]:
    rules = [rule for cls, axes in _AXES.items() if isinstance(value, cls) for rule in axes.items()]
    if isinstance(value, Descent) and value.coef is None:  # a user's own pytree
        rules = [(name, axes) for name, axes in rules if "k" not in axes]
    shapes = [_shape(value, name) for name, _ in rules]
    lengths: dict[str, int] = {}
    # The first rule has no axes of its own, so its shape is that of the grid.
    single = any(axes == "k" and s == shapes[0] for (_, axes), s in zip(rules, shapes, strict=True))
    for (name, axes), shape in zip(rules, shapes, strict=True):
        axes = axes.replace("k", "") if single else axes
        own = zip(axes, shape[len(shapes[0]) :], strict=False)
        expected = (*shapes[0], *(lengths.setdefault(axis, length) for axis, length in own))
        if shape != expected or len(shape) != len(shapes[0]) + len(axes):
            raise ValueError(f"the shape {shape} of {name!r} does not match the other arrays")
    return lengths


def _shape(value: object, name: str) -> tuple[int, ...]:
    try:
        array = operator.attrgetter(name)(value)
    except AttributeError:
        array = None
    if array is None or np.asarray(array).dtype.kind not in "biuf":
        raise ValueError(f"{name!r} is not an array of numbers")
    return np.shape(array)


def _check_distribution(post: Posterior, lengths: dict[str, int]) -> None:
    """Some of its arrays have one column for all the responses."""
    spread, grid, p = post._distribution, np.shape(post.status), lengths["p"]
    m = np.shape(spread.noise)[len(grid) :][:1]
    own: dict[str, tuple[int, ...]] = {"noise": m, "coef": (*m, p)}
    if isinstance(spread, Mixture):
        own = {"noise": m, "weights": m, "basis": (p, p), "shifts": (*m, p), "scales": (*m, p)}
    last = [()] if post._vector else [(1,), (lengths["k"],)]
    for name, shape in own.items():
        if _shape(spread, name) not in [(*grid, *shape, *k) for k in last]:
            raise ValueError(f"the shape of the posterior's {name!r} does not match the others")


def _check_basis(basis: Basis) -> None:
    shape = _shape(basis, "centre")
    width = sum(max(size, 1) for size in basis.groups)
    if (
        shape[-1:] != (width,)
        or _shape(basis, "scale") != shape
        or min(basis.groups, default=ALONE - 1) < ALONE
    ):
        raise ValueError("the polynomial basis does not match its columns")
    if not 1 <= basis.degree <= MAX_DEGREE:
        raise ValueError(f"the polynomial's degree is not between 1 and {MAX_DEGREE:,}")
