"""Wald's joint test of coefficients, and the inflation of their variances."""

import numpy as np
from jax import Array

from gramian._core.backend import backend, run, xp
from gramian._core.summary import Summary
from gramian._data.checks import numbers
from gramian._data.dataset import export
from gramian._data.kinds import column_names
from gramian._data.messages import show, suggestion
from gramian._data.parse import parse_data, parse_features
from gramian._data.warn import warn
from gramian._models.options.models import parse_model
from gramian._models.options.types import Data, Numbers
from gramian._results.estimates import Inferred
from gramian._results.fit import Fit
from gramian._results.glm_responses import check_one_response
from gramian._results.joint import JointTest, VarianceInflation
from gramian._results.tidy import term_names
from gramian._solvers.inference.joint import (
    Wald,
    inflation_of_loadings,
    inflation_of_rows,
    wald_test,
)
from gramian._solvers.ols.direct import doubtful


def restriction_test(inference: Inferred, restrictions: Data, value: Numbers) -> JointTest:
    own = _parsed(inference)
    matrix, target = _matrix(inference, restrictions), numbers("value", value, ndim=(0, 1))
    if target.shape not in ((), (len(matrix),)):
        raise ValueError(f"value has {len(target)} entries for {len(matrix)} restrictions")
    target = target + np.zeros(len(matrix), backend.dtype)
    if joint := own._classes > 1:
        others = np.eye(own._classes, dtype=backend.dtype)[1:]
        matrix, target = xp.kron(matrix, others), xp.repeat(target, len(others))
    found = run(wald_test, own._sampling(), matrix, target)
    if backend.host:
        _warn_of(found)
    responses = 0 if joint or inference._vector else slice(None)
    test = JointTest(
        statistic=found.test.statistic[responses],
        pvalue=found.test.pvalue[responses],
        df=found.test.df,
        dof=found.test.dof,
        distribution="F" if own._student else "chi2",
        _schema=inference._schema,
    )
    return export(test)


def variance_inflation(X: Data, y: Data) -> VarianceInflation:
    if not isinstance(X, Fit):
        data = parse_features(X) if y is None and not isinstance(X, Summary) else parse_data(X, y)
        return export(VarianceInflation(vif=data.run(inflation_of_rows), _names=data.features))
    own = _parsed(X)
    if own._classes > 1:
        raise TypeError("a multinomial has no one factor for a feature: pass X itself")
    factors = run(inflation_of_loadings, own._sampling().loadings[1:])
    return export(VarianceInflation(vif=factors, _names=X.names))


def _parsed(inference: object) -> Inferred:
    check_one_response(inference, "this")
    if not isinstance(inference, Inferred):
        raise TypeError(
            f"this needs the result of gm.infer(fit, X, y), not {type(inference).__name__}"
        )
    if np.ndim(inference.status):
        raise ValueError("this is a stack of inferences: use jax.vmap to take each one")
    return parse_model(inference)[0]


def _matrix(inference: Inferred, restrictions: Data) -> Array:
    """(q, 1 + p)."""
    p = len(inference.coef)
    if names := column_names(restrictions):
        places = dict.fromkeys(j for name in names for j in _places(inference, name))
        return (xp.array(list(places))[:, None] == np.arange(1 + p)).astype(backend.dtype)
    matrix = xp.atleast_2d(numbers("restrictions", restrictions, ndim=(1, 2)))
    if not matrix.size or matrix.shape[1] not in (p, p + inference._fit_intercept):
        raise ValueError(
            f"restrictions has shape {matrix.shape}: give names, or rows with an entry for each of "
            f"the {p} features, after one for the intercept if the fit has one and it takes part"
        )
    return xp.pad(matrix, ((0, 0), (1 + p - matrix.shape[1], 0)))


def _places(inference: Inferred, name: str) -> list[int]:
    known = {"intercept": [0]} if inference._fit_intercept else {}
    known |= {feature: [j] for j, feature in enumerate(term_names(inference)) if j}
    known |= {term: [known[name][0] for name in own] for term, own in inference._terms.items()}
    if name in known:
        return known[name]
    for other, places in known.items():  # a formula's terms are respelt as Python prints them
        if other.replace(" ", "") == name.replace(" ", ""):
            return places
    raise ValueError(f"there is no term {show(name)}: {suggestion(name, list(known), 'they')}")


def _warn_of(found: Wald) -> None:
    if found.test.df == 0 and found.partial:
        warn("the test is NaN, since X has dependent columns that leave these effects undetermined")
    elif found.test.df == 0:
        raise ValueError("the restrictions bear on nothing that the fit estimates")
    elif not found.consistent:
        raise ValueError("the restrictions contradict one another")
    elif np.isnan(found.test.statistic).any():
        warn(
            "the test cannot be made, and is NaN: the covariance gives some of these restrictions "
            "no variance, as when they outnumber the clusters"
        )
    elif found.partial:
        warn(
            "X has dependent columns, which leave some of these effects undetermined: the test is "
            f"of the rest, with df={found.test.df:.0f}"
        )
    elif doubtful(np.finfo(float).eps * found.condition):
        warn("the test has fewer than half of its digits: the restrictions are nearly dependent")
