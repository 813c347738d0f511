"""The exact solvers as estimators, each along a path of penalties."""

from typing import ClassVar, Generic, NamedTuple, TypeVar

from jax import Array

from gramian._core.backend import run, xp
from gramian._core.loss import Loss, Squared
from gramian._core.model import Params, predict
from gramian._core.record import Record
from gramian._core.rows import Rows
from gramian._core.sparse import takes_sparse
from gramian._core.summary import Summary, intercept_of
from gramian._selection.nested import fit_degree
from gramian._selection.splits import Splits
from gramian._selection.validate import Estimator, Needs, Scorer, Trial, trial_of, validate
from gramian._solvers.glm.routes import GLMSolution, GLMSpec, fit_glm
from gramian._solvers.path import PathFit, PathSpec
from gramian._solvers.penalized.lasso import PathSolution

S = TypeVar("S")


class LinearFits(NamedTuple, Generic[S]):
    """A grid of models as a metric reads them, with all that their solver found.

    An intercept that is formed from large means has lost the digits that a residual needs, so
    least squares also gives the ``centre`` that its models pass through.
    """

    params: Params
    status: Array
    loss: Loss
    solution: S
    centre: Summary | None = None
    rank: Array | None = None

    @property
    def _loss(self) -> Loss:
        return self.loss

    @takes_sparse
    def _predict(self, X: Array) -> Array:
        return predict(self.params, X)


class PathModels(NamedTuple):
    """All along a first axis of penalties."""

    lams: Array
    found: PathSolution
    intercept: Array


class PathEstimator(Record):
    """Least squares, ridge and the elastic net, on the ``active`` columns or on all."""

    spec: PathSpec
    active: Array | None = None
    needs: ClassVar[Needs] = "summary"

    def fit(self, rows: Rows, start: LinearFits[PathModels] | None) -> LinearFits[PathModels]:
        if start is None:
            return self.fits_of(fit_degree(rows, self.spec, self.active))
        spec = self.spec._replace(lams=start.solution.lams)
        return self.fits_of(fit_degree(rows, spec, self.active, start.params.coef))

    def fits_of(self, path: PathFit) -> LinearFits[PathModels]:
        found, free = path.solution, self.spec.fit_intercept
        if found.df is None:
            found = found._replace(df=xp.full_like(found.gap, xp.nan))
        params = Params(found.coef, intercept_of(path.centre, found.coef, free))
        models = PathModels(path.lams, found, params.intercept)
        centre = path.centre if free else None
        return LinearFits(params, found.status, Squared(), models, centre, path.rank)


class GLMEstimator(Record):
    spec: GLMSpec
    needs: ClassVar[Needs] = "rows"

    def fit(self, rows: Rows, start: LinearFits[GLMSolution] | None) -> LinearFits[GLMSolution]:
        own = self if start is None else self.at(start.solution.lams)
        found = fit_glm(rows, own.spec, like=None if start is None else start.solution)
        return LinearFits(found.params, found.status, self.spec.family, found)

    def sharing(self, rows: Rows) -> "GLMEstimator":
        """With one preconditioner for all subsets of these rows. Without a penalty it also tells
        the rank, which is each subset's own."""
        shared = self.spec.penalised and self.spec.path.penalty.factor is None
        products = run(GLMSpec.products_on, self.spec, rows) if shared else None
        return GLMEstimator(spec=self.spec._replace(products=products))

    def at(self, lams: Array) -> "GLMEstimator":
        return GLMEstimator(spec=self.spec._replace(path=self.spec.path._replace(lams=lams)))


def trial(
    estimator: Estimator[Rows, LinearFits[S]], splits: Splits, metric: Scorer[LinearFits[S], Rows]
) -> Trial[S]:
    """Each candidate on every split, and on all the rows."""
    full = estimator.fit(splits.whole, None)
    scores = validate(estimator, splits, metric, full)
    return trial_of(scores, full, metric(full, splits.whole).values, full.solution)
