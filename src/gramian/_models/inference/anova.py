"""Tests between nested fits."""

import itertools
from collections.abc import Sequence

import numpy as np

from gramian._core.backend import backend, run, xp
from gramian._data.checks import in_dtype
from gramian._data.dataset import export
from gramian._data.messages import listing
from gramian._data.warn import warn
from gramian._models.entry import backend_for
from gramian._models.inference.infer import infer_fit
from gramian._models.inference.options import Given, InferenceOptions
from gramian._results.estimates import Inferred
from gramian._results.fit import Fit
from gramian._results.glm_responses import check_one_response
from gramian._results.joint import JointTest
from gramian._solvers.inference.joint import joint_test


def nested_test(fits: Sequence[Fit], given: Given) -> JointTest:
    models = [_inferred(fit, given) for fit in fits]
    if len(kinds := {model._misfit().kind for model in models}) > 1:
        raise TypeError(f"the models must be of one kind, but they are {listing(sorted(kinds))}")
    if len({np.shape(model.intercept) for model in models}) > 1:
        raise ValueError("the models differ in their responses or classes")
    with backend_for(models):
        models = in_dtype(models)
        if backend.host:
            for pair in itertools.pairwise(models):
                _check_nested(*pair)
        last, misfits = models[-1], xp.stack([model._misfit().value for model in models])
        df = -xp.diff(xp.stack([model.dof for model in models]))
        square = xp.maximum(-xp.diff(misfits, axis=0), 0) / last._misfit().dispersion
        dof = last.dof if last._dispersed else np.inf
        found = run(joint_test, square, df.reshape(-1, *[1] * (square.ndim - 1)), dof)
        steps = slice(None) if len(models) > 2 else 0
        test = JointTest(
            statistic=found.statistic[steps],
            pvalue=found.pvalue[steps],
            df=df[steps],
            dof=dof,
            distribution="F" if last._dispersed else "chi2",
            _schema=last._schema,
        )
        return export(test)


def _inferred(model: Fit, given: Given) -> Inferred:
    check_one_response(model, "anova")
    if not isinstance(model, Inferred):
        if given.X is None:
            raise TypeError(
                f"a {type(model).__name__} does not hold its residuals: pass gm.infer(fit, X, y) "
                "for each model, or the data as X= and y="
            )
        with backend_for(given.X, (model, given)):
            return infer_fit(model, given, InferenceOptions(xp.asarray(0.95, backend.dtype)))
    if np.ndim(model.status):
        raise ValueError("this is a stack of inferences: use jax.vmap to take each one")
    if model.cov_type != "classical":
        raise ValueError(
            f"anova assumes what classical errors do, and a model has cov_type={model.cov_type!r}: "
            "use gm.wald on the larger model"
        )
    return model


def _check_nested(small: Inferred, big: Inferred) -> None:
    if small.count != big.count:
        raise ValueError(f"the models are of {small.count:,.0f} and {big.count:,.0f} rows")
    if small.dof <= big.dof:
        raise ValueError("each model must have more parameters than the one before it")
    if not small._has_response_of(big):
        raise ValueError(
            "the models must share their y, weights and offset, and any power or given theta"
        )
    before, after = small._misfit().value, big._misfit().value
    slack = np.finfo(float).eps ** 0.5 * (abs(before) + np.finfo(float).eps)
    if (after > before + slack).any():
        raise ValueError("the models are not nested: the larger one fits worse")
    if big._schema and (lost := _inputs(small) - _inputs(big)):
        warn(f"the models may not be nested: only the smaller one uses {listing(sorted(lost))}")


def _inputs(model: Fit) -> set[str]:
    if not (schema := model._schema):
        return set()
    return {column.name for column in (schema.formula.inputs if schema.formula else schema.columns)}
