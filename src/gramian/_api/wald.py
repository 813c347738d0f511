"""Wald's joint test of coefficients, and the inflation of their variances."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gramian._core.backend import backend, run, xp
from gramian._core.status import Status
from gramian._core.summary import Summary
from gramian._data.checks import numbers
from gramian._data.dataset import export
from gramian._data.encoding import show, suggestion
from gramian._data.kinds import column_names
from gramian._data.parse import parse_data, parse_features
from gramian._data.warn import warn
from gramian._models.entry import entry_point
from gramian._models.options.models import parse_model
from gramian._models.options.types import Data, Numbers
from gramian._results.fit import Fit
from gramian._results.glm_uncertainty import GLMInference
from gramian._results.inference import Inference
from gramian._results.joint import JointTest, VarianceInflation
from gramian._results.polynomial import PolynomialFit
from gramian._solvers.joint import inflation_of_loadings, inflation_of_rows, joint_test, wald_length
from gramian._solvers.ols.direct import doubtful


@entry_point
def wald(
    inference: Inference | GLMInference,
    restrictions: str | Sequence[str] | Data,
    value: Numbers = 0,
) -> JointTest:
    """The test that several coefficients, or combinations of them, all equal ``value``.

    ``restrictions`` names features, whole terms or ``"intercept"``; or it is a matrix (q, p) whose
    rows are combinations, or (q, 1 + p) with the intercept first. ``value`` is a number or (q,).

    It uses the inference's covariance, and is an F test where that has t tests, or else χ². For a
    multinomial it is one test of all the classes.

    >>> X, y = [[0, 1], [1, 0], [2, 0], [3, 1], [4, 0]], [1, 3, 2, 6, 5]
    >>> test = gm.wald(gm.infer(gm.ols(X, y), X, y), [1, -1])  # are the two slopes equal?
    >>> print(test.distribution, test.df, test.dof)
    F 1.0 2.0
    """
    own = _opened(inference)
    matrix, target = _matrix(inference, restrictions), numbers("value", value, ndim=(0, 1))
    if target.shape not in ((), (len(matrix),)):
        raise ValueError(f"value has {len(target)} entries for {len(matrix)} restrictions")
    target = target + np.zeros(len(matrix), backend.dtype)
    if joint := isinstance(own, GLMInference) and own._family.joint:
        others = np.eye(len(own.intercept), dtype=backend.dtype)[1:]
        matrix, target = xp.kron(matrix, others), xp.repeat(target, len(others))
    found = run(wald_length, own._sampling(), matrix, target)
    if backend.host:
        _judge(found, inference)
    square, dof = xp.where(found.consistent, found.length**2, xp.nan), own._degrees_of_freedom
    square = square[0] if joint or inference._vector else square
    return export(
        JointTest(
            **run(joint_test, square, found.rank, dof),
            df=found.rank,
            dof=dof,
            distribution="F" if own._student else "chi2",
            _schema=inference._schema,
        )
    )


@entry_point
def vif(X: Inference | GLMInference | Data, y: Data = None) -> VarianceInflation:
    """Each feature's variance inflation factor, 1 / (1 − R²) on the others and an intercept.

    ``X`` is the rows or their moments, with ``y`` if that is a formula or a column to leave out.
    Or it is an inference, whose weights then count, and for a GLM its working weights. The factor
    is infinite for a column that is constant, or in a linear dependence.

    >>> gm.vif([[0, 0], [1, 2], [2, 1], [3, 3]]).vif.round(4)
    array([2.7778, 2.7778])
    """
    if not isinstance(X, Fit):
        data = parse_features(X) if y is None and not isinstance(X, Summary) else parse_data(X, y)
        return export(VarianceInflation(vif=data.run(inflation_of_rows), _names=data.features))
    own = _opened(X)
    if isinstance(own, GLMInference) and own._family.joint:
        raise TypeError("a multinomial has no one factor for a feature: pass X itself")
    factors = run(inflation_of_loadings, own._sampling().loadings[1:])
    return export(VarianceInflation(vif=factors, _names=X.names))


def _opened(inference: object) -> Inference | GLMInference:
    if not isinstance(inference, Inference | GLMInference):
        raise TypeError(
            f"this needs the result of gm.infer(fit, X, y), not {type(inference).__name__}"
        )
    if np.ndim(inference.status):
        raise ValueError("this is a stack of inferences: use jax.vmap to take each one")
    return parse_model(inference)[0]


def _matrix(inference: Inference | GLMInference, restrictions: Any) -> Any:
    """(q, 1 + p)."""
    p = len(inference.coef)
    if names := column_names(restrictions):
        places = dict.fromkeys(j for name in names for j in _places(inference, name))
        return (np.array(list(places))[:, None] == np.arange(1 + p)).astype(backend.dtype)
    matrix = xp.atleast_2d(numbers("restrictions", restrictions, ndim=(1, 2)))
    if not matrix.size or matrix.shape[1] not in (p, p + inference._fit_intercept):
        raise ValueError(
            f"restrictions has shape {matrix.shape}: give names, or rows with an entry for each of "
            f"the {p} features, after one for the intercept if the fit has one and it takes part"
        )
    return xp.pad(matrix, ((0, 0), (1 + p - matrix.shape[1], 0)))


def _places(inference: Inference | GLMInference, name: str) -> list[int]:
    features = inference.names or [f"x{j}" for j in range(len(inference.coef))]
    known = {"intercept": [0]} if inference._fit_intercept else {}
    known |= {feature: [1 + j] for j, feature in enumerate(features)}
    if inference._schema and not isinstance(getattr(inference, "_model", None), PolynomialFit):
        terms = inference._schema.terms.items()
        known |= {term: [known[feature][0] for feature in own] for term, own in terms}
    if name in known:
        return known[name]
    for other, places in known.items():  # a formula's terms are respelt as Python prints them
        if other.replace(" ", "") == name.replace(" ", ""):
            return places
    raise ValueError(f"there is no term {show(name)}: {suggestion(name, list(known), 'they')}")


def _judge(found: Any, inference: Fit) -> None:
    if found.rank == 0:
        raise ValueError("the restrictions bear on nothing that the fit estimates")
    if not found.consistent:
        raise ValueError("the restrictions contradict one another, or the fit's dependent columns")
    if inference.status == Status.RANK_DEFICIENT:
        warn("X has dependent columns, so the test holds only if it covers all of them or none")
    elif np.isnan(found.length).any():
        warn(
            "the test cannot be made, and is NaN: the covariance gives some of these restrictions "
            "no variance, as when they outnumber the clusters"
        )
    elif doubtful(np.finfo(float).eps * found.condition):
        warn("the test has fewer than half of its digits: the restrictions are nearly dependent")
