"""Tests between nested fits."""

import itertools

import numpy as np

from gramian._api.inference import infer
from gramian._core.backend import backend, run, xp
from gramian._core.record import Values
from gramian._data.checks import in_dtype
from gramian._data.dataset import export
from gramian._data.encoding import listing
from gramian._data.warn import warn
from gramian._models.entry import backend_for
from gramian._models.options.types import Data
from gramian._results.fit import Fit
from gramian._results.glm_uncertainty import GLMInference
from gramian._results.inference import Inference
from gramian._results.joint import JointTest
from gramian._solvers.joint import joint_test

Model = Inference | GLMInference


def anova(
    small: Fit,
    big: Fit,
    *bigger: Fit,
    X: Data = None,
    y: Data = None,
    weights: Data = None,
    offset: Data = None,
) -> JointTest:
    """The test that each model fits no better than the one before it, which it must contain.

    The models are results of ``infer``, or fits together with the data that ``infer`` would
    take. Where the dispersion is estimated it is an F test, against that of the largest model.
    Otherwise it is the likelihood ratio's χ².

    >>> x, y = [0, 1, 2, 3, 4], [1, 0, 2, 5, 9]
    >>> test = gm.anova(gm.ols(x, y), gm.polyfit(x, y, 2), X=x, y=y)
    >>> print(test.statistic.round(2), test.pvalue.round(4))
    37.81 0.0254
    """
    models = [_inferred(model, X, y, weights, offset) for model in (small, big, *bigger)]
    if len(families := {getattr(model, "family", "least squares") for model in models}) > 1:
        raise TypeError(f"the models must be of one kind, but they are {listing(sorted(families))}")
    if len({np.shape(model.intercept) for model in models}) > 1:
        raise ValueError("the models differ in their responses or classes")
    with backend_for(models):
        models, last = in_dtype(models), models[-1]
        if backend.host:
            for pair in itertools.pairwise(models):
                _check_nested(*pair)
        misfits = xp.stack([_misfit(model) for model in models])
        df = -xp.diff(xp.stack([model.dof for model in models]))
        dispersion = last.noise_std**2 if isinstance(last, Inference) else last.dispersion
        square = xp.maximum(-xp.diff(misfits, axis=0), 0) / dispersion
        dof = last.dof if last._dispersed else np.inf
        fields = run(joint_test, square, df.reshape(-1, *[1] * (square.ndim - 1)), dof) | {"df": df}
        fields = {name: values if bigger else values[0] for name, values in fields.items()}
        kind = "F" if last._dispersed else "chi2"
        return export(JointTest(**fields, dof=dof, distribution=kind, _schema=last._schema))


def _inferred(model: Fit, X: Data, y: Data, weights: Data, offset: Data) -> Model:
    if not isinstance(model, Inference | GLMInference):
        if X is None:
            raise TypeError(
                f"a {type(model).__name__} does not hold its residuals: pass gm.infer(fit, X, y) "
                "for each model, or the data as X= and y="
            )
        return infer(model, X, y, weights=weights, offset=offset)
    if np.ndim(model.status):
        raise ValueError("this is a stack of inferences: use jax.vmap to take each one")
    if model.cov_type != "classical":
        raise ValueError(
            f"anova assumes what classical errors do, and a model has cov_type={model.cov_type!r}: "
            "use gm.wald on the larger model"
        )
    return model


def _misfit(model: Model) -> Values:
    if isinstance(model, Inference):
        return model.rss
    # Deviances under different values of theta cannot be compared.
    return -2 * model.log_likelihood if model.theta is not None else model.deviance


def _check_nested(small: Model, big: Model) -> None:
    if small.count != big.count:
        raise ValueError(f"the models are of {small.count:,.0f} and {big.count:,.0f} rows")
    if small.dof <= big.dof:
        raise ValueError("each model must have more parameters than the one before it")
    if not _same_response(small, big):
        raise ValueError(
            "the models must share their y, weights and offset, and any power or given theta"
        )
    slack = np.finfo(float).eps ** 0.5 * (abs(_misfit(small)) + np.finfo(float).eps)
    if (_misfit(big) > _misfit(small) + slack).any():
        raise ValueError("the models are not nested: the larger one fits worse")
    if big._schema and (lost := _inputs(small) - _inputs(big)):
        warn(f"the models may not be nested: only the smaller one uses {listing(sorted(lost))}")


def _same_response(small: Model, big: Model) -> bool:
    """As far as the fit of a constant can tell."""
    if isinstance(small, GLMInference) and isinstance(big, GLMInference):
        learnt = small._fit._learnt_theta and big._fit._learnt_theta
        return learnt or bool(np.isclose(small.null_deviance, big.null_deviance, 1e-5, 0))
    assert isinstance(small, Inference)
    assert isinstance(big, Inference)
    if len({bool(m._fit_intercept or m._spans_constant) for m in (small, big)}) > 1:
        return True
    share = (1 - small.r2) * big.rss / small.rss
    return not (abs(share - (1 - big.r2)) > 1e-5).any()


def _inputs(model: Fit) -> set[str]:
    if not (schema := model._schema):
        return set()
    return {column.name for column in (schema.formula.inputs if schema.formula else schema.columns)}
