"""Generalised linear models, at one penalty or along a path."""

from typing import Any

from jax import Array

from gramian._core.family import Family, FamilyName
from gramian._core.link import LinkName
from gramian._core.model import predict
from gramian._core.record import Values, static
from gramian._core.sparse import takes_sparse
from gramian._results.descent import Descent, Sweep
from gramian._results.fit import Fit
from gramian._results.indexing import GridIndex, taken
from gramian._results.penalized import SHARED, Path


class Linked(Fit):
    """A model whose mean is a function of its linear predictor."""

    _family: Family
    classes: tuple[str | float | int, ...] | None = static(default=None)
    #: Whether the fit had an offset, so that a prediction needs one too.
    _offset: bool = static(default=False)

    @property
    def family(self) -> FamilyName:
        return self._family.name

    @property
    def link(self) -> LinkName:
        return self._family.link.name

    @property
    def theta(self) -> Values | None:
        return getattr(self._family, "theta", None)

    @property
    def power(self) -> Values | None:
        return getattr(self._family, "power", None)

    @property
    def _loss(self) -> Family:
        return self._family

    @takes_sparse
    def _predict(self, X: Array, offset: Array | float = 0.0) -> Array:
        return self._family.mean(predict(self.params, X) + offset)

    def _columns(self) -> dict[str, Any]:
        columns = super()._columns()
        if self.classes and "response" in columns and not hasattr(self, "stderr"):
            columns["response"] = [self.classes[k] for k in columns["response"]]
        return columns

    def _facts(self) -> dict[str, str]:
        return {"family": self.family, "link": self.link} | super()._facts()

    def _heading(self) -> list[str]:
        return [f"family={self.family!r}", f"link={self.link!r}", *super()._heading()]


class GLMFit(Linked):
    """The result of ``glm``: a ``Fit``, for which ``predict`` gives the mean of y.

    - ``family`` and ``link``, with ``theta`` or ``power`` if it has one; ``lam`` and ``l1_ratio``.
    - ``classes``: the labels, where y had any. A binomial fit gives the probability of the second.
      A multinomial has a column of ``coef`` (p, K) and of its predictions for each.
    - ``mean_deviance``: the weighted mean over the rows, without the penalty.
    - ``gap``: the last Newton decrement over the objective, about the share of it that was left.
    - ``iterations``: the Newton steps taken on all the rows.
    - ``status``: ``DIVERGED`` where the likelihood has no maximum, as under separation, and
      ``NOT_CONVERGED`` where the maximum puts some means at the end of their range.
    """

    lam: Values
    l1_ratio: Values
    mean_deviance: Values
    gap: Values
    iterations: Values
    _fit_intercept: bool = static()
    #: Whether bounds may have stood between it and the greatest likelihood.
    _bounded: bool = static()
    _learnt_theta: bool = static(default=False)


class GLMPath(Linked, Path):
    """A ``Path`` of a ``family``, with the ``mean_deviance`` and ``classes`` of ``glm``."""

    mean_deviance: Values
    _fit_intercept: bool = static()
    _bounded: bool = static()

    def _one(self, place: GridIndex) -> GLMFit:
        return taken(self, place, GLMFit, SHARED, lam=self.lams[place])


class GLMDescent(Linked, Descent):
    """A ``Descent`` whose loss is a ``family``, with the ``classes`` of ``glm``."""


class GLMSweep(Linked, Sweep):
    _run_kind = GLMDescent
