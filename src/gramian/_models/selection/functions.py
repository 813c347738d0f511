"""Any function of the rows that returns a fit, as an estimator."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from gramian._core.backend import backend
from gramian._core.family import Family
from gramian._core.model import Params
from gramian._data.checks import as_numeric, check_weights, has_tracer
from gramian._data.dataset import Dataset, export
from gramian._data.kinds import column_names, is_dask, is_frame, is_stream
from gramian._data.warn import held_warnings, warn
from gramian._models.options.models import parse_model
from gramian._models.scoring import parse_observed
from gramian._results.fit import Fit
from gramian._results.glm_responses import check_one_response
from gramian._results.selection import CrossValidation
from gramian._selection.folds import FoldOptions, Folds, check_refits, counting, strata_of
from gramian._selection.metrics import Metric
from gramian._selection.samples import Sample, SampleSplits, cut_by, length, stream_length
from gramian._selection.splits import Split
from gramian._selection.validate import Needs, Score

#: It is called with X and y, and with ``weights`` and ``offset`` if there are any.
Model = Callable[..., Fit | CrossValidation | Params]


@dataclasses.dataclass
class ModelEstimator:
    """It keeps the warnings of its fits, to give one for all, and the fit that was ``probed``."""

    model: Model
    name: str = "the model"
    needs: ClassVar[Needs] = "rows"

    def __post_init__(self) -> None:
        if isinstance(self.model, Fit | CrossValidation) or not callable(self.model):
            raise TypeError(
                f"{self.name} is a {type(self.model).__name__}, and must be a function of X and y "
                "that fits it again, such as gm.ols or functools.partial(gm.lasso, lam=0.1)"
            )
        self._messages: list[list[str]] = []
        self._probed: tuple[Sample, Fit] | None = None

    def probe(self, rows: Sample) -> Fit:
        """A first fit, which tells what kind of model this is."""
        self._probed = rows, self.fit(rows, None)
        return self._probed[1]

    def fit(self, rows: Sample, start: Fit | None) -> Fit:
        if self._probed is not None and rows is self._probed[0]:
            return self._probed[1]
        with held_warnings() as messages:
            try:
                fit = self(rows)
            except Exception as error:
                error.add_note(f"while fitting {self.name} to the training rows of a fold")
                raise
        self._messages.append(messages)
        return fit

    def __call__(self, rows: Sample) -> Fit:
        given = {"weights": rows.weights, "offset": rows.offset}
        parameters = inspect.signature(self.model).parameters
        required = {name for name, p in parameters.items() if p.default is p.empty}
        keywords = {name: v for name, v in given.items() if v is not None or name in required}
        found = self.model(rows.X, rows.y, **keywords)
        if isinstance(found, CrossValidation):
            if found.fit is None:
                raise ValueError(f"every candidate of {self.name} failed, so it has no fit")
            found = found.fit
        if isinstance(found, Params):
            coef = backend.xp.asarray(found.coef)
            intercept = found.intercept + np.zeros(coef.shape[1:], coef.dtype)
            return export(Fit(coef=coef, intercept=intercept, status=np.int32(0)))
        if not isinstance(found, Fit):
            raise TypeError(
                f"{self.name} returned a {type(found).__name__}, not a fit, a cross-validation "
                "or gm.Params"
            )
        check_one_response(found, "validation on folds")
        if np.ndim(found.status):
            raise TypeError(
                f"{self.name} returned a grid of {np.size(found.status):,} fits: return one of "
                "them, or choose by gm.cross_validate"
            )
        return found

    def warn(self) -> None:
        if doubts := [messages[0] for messages in self._messages if messages]:
            warn(f"{self.name} warned in {len(doubts)} of {len(self._messages)} fits: {doubts[0]}")


def held_out_rows(fit: Fit, rows: Sample) -> Dataset:
    """As the fit reads them. They may hold a level or a class that its own rows lacked."""
    y = None if fit._schema and fit._schema.formula else rows.y
    return parse_observed(fit, rows.X, y, rows.weights, rows.offset, lenient=True)


def scorer(metric: Metric) -> Callable[[Fit, Sample], Score]:
    return lambda fit, rows: metric(parse_model(fit)[0], held_out_rows(fit, rows).rows)


class Folded(NamedTuple):
    """Rows that are cut for some models, with each one's first fit, and as one of those reads."""

    sample: Sample
    folds: Folds
    splits: SampleSplits[Split, Sample]
    fits: list[Fit]
    data: Dataset


def parse_folded_sample(
    sample: Sample, estimators: Sequence[ModelEstimator], options: FoldOptions
) -> Folded:
    """The folds are those of ``cross_validate``, stratified if the first fits classify."""
    X, counts = sample.X, _counting(sample)
    total = (lambda: int(X.rows.count())) if isinstance(X, Dataset) else lambda: stream_length(X)
    plan = functools.partial(options.plan, X, counts, total)
    sample = sample.without(options.columns)

    def cut(folds: Folds) -> SampleSplits[Split, Sample]:
        check_refits(folds)
        keys = folds.splits.each()
        return SampleSplits(functools.partial(cut_by, sample, folds), keys)

    splits = cut(folds := plan())
    fits = [estimator.probe(splits.first.train) for estimator in estimators]
    if len(targets := {fit._schema.target for fit in fits if fit._schema} - {None}) > 1:
        raise ValueError(
            f"the models predict different responses, {' and '.join(sorted(map(repr, targets)))}, "
            "whose errors cannot be compared"
        )
    leader = max(fits, key=lambda fit: isinstance(fit._loss, Family) and fit._loss.classifies)
    data = held_out_rows(leader, sample)
    if (strata := strata_of(data, leader._loss)) is not None:
        splits = cut(folds := plan(strata))
    return Folded(sample, folds, splits, fits, data)


def _counting(sample: Sample) -> np.ndarray | None:
    X, weights = sample.X, sample.weights
    if isinstance(X, Dataset):
        return counting(X.rows)
    if is_dask(X) or isinstance(X, Iterator) or not (is_stream(X) or length(X)):
        raise TypeError(
            "each fold is fitted from its own rows: pass them in memory, or as batches that can be "
            f"read again, not as a {type(X).__name__}"
        )
    if is_stream(X):
        return None
    if is_frame(X):
        from gramian._data.frames import Frame

        weights = Frame(X).beside("weights", weights)
    for name, values in (("y", sample.y), ("weights", weights), ("offset", sample.offset)):
        if length(values) not in (0, length(X)) and not column_names(values):
            raise ValueError(f"X has {length(X):,} rows but {name} has {length(values):,}")
    if weights is None or has_tracer(weights) or not backend.host:
        return np.ones(length(X), bool)
    check_weights(weights := as_numeric("weights", weights))
    return weights > 0
