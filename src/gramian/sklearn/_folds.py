"""scikit-learn's ``cv``: its splits, validation on those, and the same as folds of our own."""

import dataclasses
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from gramian._core.backend import xp
from gramian._core.limits import MAX_FOLDS
from gramian._data.warn import held_warnings
from gramian._results.penalized import Path
from gramian._selection.samples import SampleSplits
from gramian._selection.splits import TrainTest
from gramian._selection.validate import Needs, Score, Scores, validate
from gramian.sklearn._base import Matrix

Scoring = str | Callable[..., float]
Splits = list[tuple[np.ndarray, np.ndarray]]


class Checked(NamedTuple):
    """Rows that scikit-learn has checked. ``weights`` is None where none were given."""

    X: Matrix
    y: np.ndarray
    weights: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Checked":
        return Checked(
            self.X[rows], self.y[rows], None if self.weights is None else self.weights[rows]
        )


@dataclasses.dataclass
class _Paths:
    path: Callable[[Checked], Path]
    needs: ClassVar[Needs] = "rows"

    def fit(self, rows: Checked, start: Path | None) -> Path:
        with held_warnings():  # a candidate that is in doubt has its status
            return self.path(rows)


def splits_of(cv: object, X: Matrix, y: np.ndarray, w: np.ndarray, classes: bool = False) -> Splits:
    """Row numbers to train and to test on. A split with no weight to test on is left out."""
    rows = np.arange(len(y))  # cv may give masks
    pairs = check_cv(cv, y, classifier=classes).split(X, y)
    splits = [(rows[train], rows[test]) for train, test in pairs if w[test].any()]
    if not splits or not all(w[train].any() for train, _ in splits):
        raise ValueError(
            "cv must give at least one split, with rows of positive weight to train and to test on"
        )
    return splits


def validate_paths(
    path: Callable[[Checked], Path],
    score: Callable[[Path, Checked], ArrayLike],
    whole: Checked,
    splits: Splits,
) -> Scores:
    """The ``score`` of each fit along the ``path`` of each training set. Splits count alike."""
    cut = SampleSplits(lambda split: TrainTest(whole.take(split[0]), whole.take(split[1])), splits)
    return validate(_Paths(path), cut, lambda *on: Score(xp.asarray(score(*on)), xp.ones(())))


def score_of(scoring: Scoring, model: BaseEstimator, rows: Checked) -> float:
    weights = {} if rows.weights is None else {"sample_weight": rows.weights}
    return float(get_scorer(scoring)(model, rows.X, rows.y, **weights))


def as_folds(splits: Splits, n: int) -> tuple[np.ndarray, bool] | None:
    """``folds`` and ``forward``, if each split trains on all other folds or on all earlier ones."""
    ids = np.zeros(n, int)
    for fold, (_, test) in enumerate(splits, 1):
        ids[test] = fold
    forward = not ids.all()
    fits = all(
        np.array_equal(np.sort(test), np.flatnonzero(ids == fold))
        and np.array_equal(np.sort(train), np.flatnonzero(ids < fold if forward else ids != fold))
        for fold, (train, test) in enumerate(splits, 1)
    )
    return (ids, forward) if fits and 1 < len(splits) <= MAX_FOLDS else None
