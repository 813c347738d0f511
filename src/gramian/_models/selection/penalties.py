"""Searches over penalties: of least squares, with degrees, and of a family."""

import copy
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Generic, Self, TypeVar

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, run, xp
from gramian._core.family import Family
from gramian._core.rows import SummaryRows
from gramian._core.status import Status
from gramian._data.checks import has_tracer
from gramian._data.dataset import Dataset
from gramian._data.threads import narrow_blas
from gramian._models.glm.fit import fit_of
from gramian._models.glm.options import glm_spec
from gramian._models.least_squares import fit_least_squares
from gramian._models.options.candidates import parse_candidates
from gramian._models.options.penalty import FitOptions
from gramian._models.polynomial import fit_polynomial
from gramian._models.selection.search import Validated, added, beyond, in_order, penalty_reach
from gramian._results.candidates import CandidateFits, ShrinkageFits
from gramian._results.fit import Fit
from gramian._results.penalized import PenalizedFit
from gramian._results.selection import CrossValidation
from gramian._selection.degrees import Candidates, DegreeGroup
from gramian._selection.estimators import GLMEstimator, PathEstimator, PathModels, trial
from gramian._selection.folds import Folds, check_refits
from gramian._selection.host_splits import make_splits
from gramian._selection.imputed import imputes
from gramian._selection.metrics import Metric, SquaredError
from gramian._selection.parts import Union
from gramian._selection.row_by_row import by_row
from gramian._selection.splits import Splits
from gramian._selection.validate import Trial
from gramian._solvers.glm.routes import GLMSolution
from gramian._solvers.ols.routes import features
from gramian._solvers.path import PathSpec

S = TypeVar("S", PathModels, GLMSolution)


@dataclasses.dataclass
class PenaltySearch(Generic[S]):
    """A path for each degree and mix. A grid that grows fits only its new penalties."""

    data: Dataset
    folds: Folds
    metric: Metric
    candidates: Candidates
    options: FitOptions

    def __post_init__(self) -> None:
        self.candidates.check_size(self.folds.parts, "folds")
        self._known: list[Trial[S]] = []
        #: Rounds of growth that are fitted already, by the end and the length that they extend.
        self._rounds: dict[tuple[str, int], list[Trial[S]]] = {}

    def run(self) -> Validated:
        self._known = trials = self._known or self._trials(None)
        joined = self.candidates.joined
        whole = Trial[CandidateFits | ShrinkageFits](
            errors=joined([one.errors for one in trials], self.metric.per_response),
            weights=trials[0].weights,
            status=joined([one.status for one in trials]),
            train=joined([one.train for one in trials], self.metric.per_response),
            solution=self._fits([one.solution for one in trials]),
        )
        settings = self.candidates.settings(joined([one.solution.lams for one in trials]))
        return Validated(settings, whole, Status.NOT_CONVERGED)

    def grown(self, ends: Mapping[str, str]) -> Self:
        given = self.candidates
        if given.degrees is not None and "degree" in ends:
            degrees = _more_degrees(given.degrees, ends["degree"])
            wider = parse_candidates(self.data, given.lams, given.ratios, degrees, self.options)
            return dataclasses.replace(self, candidates=wider)
        end, length = ends["lam"], len(self._known[0].solution.lams)
        if (end, length) not in self._rounds:
            self._fit_rounds(end, length)
        grown = copy.copy(self)
        grown._known = list(map(_together, self._known, self._rounds.pop((end, length))))
        if given.lams is not None:
            grown.candidates = dataclasses.replace(given, lams=grown._known[0].solution.lams)
        return grown

    def refit(self, result: CrossValidation, place: Array | int) -> Fit | None:
        return None

    def _fit_rounds(self, end: str, length: int) -> None:
        """The next round of growth at that end, and those after it if they cost little more."""
        grids = [np.asarray(one.solution.lams) for one in self._known]
        step, count = beyond(grids[0], end, penalty_reach(self.data)), 3 if self._is_small() else 1
        factors = np.concatenate([step * step[-1] ** i for i in range(count)])
        found = self._trials([xp.asarray(added(lams, factors)) for lams in grids])
        for own in np.arange(len(factors)).reshape(count, -1):
            self._rounds[end, length + int(own[0])] = [_taken(one, own) for one in found]

    def _is_small(self) -> bool:
        """Whether a fold's time goes to the interpreter, however many penalties it has."""
        return False

    def _trials(self, lams: Sequence[Array] | None) -> list[Trial[S]]:
        """One for each path, at its own ``lams`` or at those of the candidates."""
        raise NotImplementedError

    def _fits(self, solutions: list[S]) -> CandidateFits:
        raise NotImplementedError


@dataclasses.dataclass
class LeastSquaresSearch(PenaltySearch[PathModels]):
    #: Whether each fold is one row.
    one_by_one: bool
    #: By their columns. They keep the folds' summaries, which an iterator gives only once.
    splits: dict[int, Splits] = dataclasses.field(default_factory=dict)

    def refit(self, result: CrossValidation, place: Array | int) -> Fit | None:
        data, given, traced = self.data, self.candidates, has_tracer(place)
        if (
            not given.unpenalised
            or np.ndim(place)
            or (traced and given.degrees is not None and given.degrees.size > 1)
        ):
            return None
        free, bounds = self.options.fit_intercept, given.specs[0].penalty.bounds
        if given.basis is not None and result.degrees is not None:
            degree = given.basis.degree if traced else int(result.degrees.ravel()[place])
            width = len(given.basis._replace(degree=degree).terms)
            bounds = jax.tree.map(lambda side: side[:width], bounds)
            return fit_polynomial(data, degree, fit_intercept=free, bounds=bounds)
        for splits in self.splits.values():
            if data.rows.n_rows is None and isinstance(whole := splits.whole, Union):
                data = data._replace(rows=SummaryRows(summary=whole.summary()))
        return fit_least_squares(data, "auto", free, bounds)

    def _is_small(self) -> bool:
        rows, on_summaries = self.data.rows, isinstance(self.metric, SquaredError)
        few = rows.n_features * rows.n_responses <= limits.FEW_FEATURES and not rows.wide
        return few and on_summaries and not self.one_by_one and self.candidates.basis is None

    def _trials(self, lams: Sequence[Array] | None) -> list[Trial[PathModels]]:
        rows, stable, specs = self.data.rows, self.candidates.stable, self.candidates.specs
        standardize, iterative = self.options.standardize, any(spec.iterative for spec in specs)
        closed = self.one_by_one and isinstance(self.metric, SquaredError) and not iterative

        def of_group(group: DegreeGroup) -> list[list[Trial[PathModels]]]:
            wide = features(rows, group.basis).wide
            if closed and not (imputes(rows) or (wide and (standardize or not backend.host))):
                return by_row(self.data, group, bool(standardize), stable, self.metric)
            check_refits(self.folds)
            if group.width not in self.splits:
                self.splits[group.width] = make_splits(rows, self.folds, group.basis, stable=stable)
            return group.each(_path_trial, (self.splits[group.width], self.metric))

        return self.candidates.results(rows, of_group, lams)

    def _fits(self, solutions: list[PathModels]) -> CandidateFits:
        data, basis = self.data, self.candidates.basis
        width = data.rows.n_features if basis is None else len(basis.terms)

        def padded(path: PathModels) -> PathModels:
            coef = path.found.coef[:, :width]
            coef = xp.pad(coef, ((0, 0), (0, width - coef.shape[1]), (0, 0)))
            return path._replace(found=path.found._replace(coef=coef))

        lams, found, intercept = _stacked(list(map(padded, solutions)))
        specs = self.candidates.specs
        ratios = xp.stack([xp.asarray(spec.penalty.l1_ratio) for spec in specs])
        stack = PenalizedFit(
            coef=found.coef,
            intercept=intercept,
            status=found.status,
            lam=lams,
            l1_ratio=xp.repeat(
                xp.tile(ratios, len(solutions) // len(specs)), len(solutions[0].lams)
            ),
            gap=found.gap,
            df=None if all(spec.iterative for spec in specs) else found.df,
            iterations=found.iterations,
        )
        return CandidateFits(
            stack=stack,
            basis=basis,
            stable=self.candidates.stable,
            schema=data.schema,
            vector=data.vector,
        )


@dataclasses.dataclass
class FamilySearch(PenaltySearch[GLMSolution]):
    family: Family

    def __post_init__(self) -> None:
        super().__post_init__()
        self.estimators = glm_estimators(self.data, self.family, self.candidates, self.options)
        check_refits(self.folds)

    def _trials(self, lams: Sequence[Array] | None) -> list[Trial[GLMSolution]]:
        rows, estimators = self.data.rows, self.estimators
        estimators = estimators if lams is None else list(map(GLMEstimator.at, estimators, lams))
        splits = make_splits(rows, self.folds, needs=GLMEstimator.needs)
        with narrow_blas(rows, rows.n_features * estimators[0].spec.width):
            return [run(trial, estimator, splits, self.metric) for estimator in estimators]

    def _fits(self, solutions: list[GLMSolution]) -> CandidateFits:
        data, full = self.data, _stacked(solutions)
        # The stack keeps its response axis, and all of its leaves have the leading one.
        bare = data._replace(schema=None, vector=False)
        stack = fit_of(bare, self.estimators[0].spec, full, slice(None))
        family = jax.tree.map(lambda a: xp.broadcast_to(a, len(full.lams)), stack._family)
        ratios = xp.repeat(self.candidates.ratios.reshape(-1), len(solutions[0].lams))
        stack = stack._replace(l1_ratio=ratios, _family=family)
        return CandidateFits(stack=stack, schema=data.schema, vector=data.vector)


def glm_estimators(
    data: Dataset, family: Family, candidates: Candidates, options: FitOptions
) -> list[GLMEstimator]:
    """One for each mix."""
    if candidates.degrees is not None:
        raise TypeError(
            "degrees cannot be combined with a family or an offset: pass gm.polynomial_features "
            "as X, or a formula with poly()"
        )
    lams = None if candidates.lams is None else candidates.lams.reshape(-1)
    specs = (glm_spec(data, family, lams, r, options) for r in candidates.ratios.reshape(-1))
    return [GLMEstimator(spec=spec).sharing(data.rows) for spec in specs]


def _path_trial(
    on: tuple[Splits, Metric], spec: PathSpec, active: Array | None
) -> Trial[PathModels]:
    return trial(PathEstimator(spec=spec, active=active), *on)


def _stacked(solutions: list[S]) -> S:
    return jax.tree.map(lambda *leaves: xp.concatenate(leaves), *solutions)


def _together(old: Trial[S], new: Trial[S]) -> Trial[S]:
    order = in_order(np.asarray(old.solution.lams), np.asarray(new.solution.lams))
    rest = jax.tree.map(lambda *both: xp.concatenate(both), old[2:], new[2:])
    return _taken(Trial(xp.concatenate([old.errors, new.errors], 1), old.weights, *rest), order)


def _taken(whole: Trial[S], places: np.ndarray) -> Trial[S]:
    rest = jax.tree.map(lambda leaf: leaf[places], whole[2:])
    return Trial(whole.errors[:, places], whole.weights, *rest)


def _more_degrees(degrees: np.ndarray, end: str) -> list[int]:
    low, high = int(degrees.min()), int(degrees.max())
    more = range(high + 1, min(high + 3, limits.MAX_DEGREE) + 1)
    return sorted(
        {*degrees.tolist(), *(range(max(low - 3, 1), low) if end == "smallest" else more)}
    )
