"""scikit-learn's ``cv``: its splits, and those as fold ids for ``cross_validate``."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from gramian._core.limits import MAX_FOLDS

Splits = list[tuple[np.ndarray, np.ndarray]]


class Sample(NamedTuple):
    """Some of the rows. ``weights`` is None where none were given."""

    X: Any
    y: Any
    weights: np.ndarray | None


def splits_of(cv: Any, X: Any, y: np.ndarray, w: np.ndarray, classes: bool = False) -> Splits:
    """Row numbers to train and to test on. A split with no weight to test on is left out."""
    rows = np.arange(len(y))  # cv may give masks
    pairs = check_cv(cv, y, classifier=classes).split(X, y)
    splits = [(rows[train], rows[test]) for train, test in pairs if w[test].any()]
    if not splits or not all(w[train].any() for train, _ in splits):
        raise ValueError(
            "cv must give at least one split, with rows of positive weight to train and to test on"
        )
    return splits


def samples(whole: Sample, splits: Splits) -> Iterator[list[Sample]]:
    """The training and the test rows of each split."""
    for split in splits:
        yield [Sample(*(None if part is None else part[rows] for part in whole)) for rows in split]


def as_folds(splits: Splits, n: int) -> dict[str, Any] | None:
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
    return {"folds": ids, "forward": forward} if fits and 1 < len(splits) <= MAX_FOLDS else None
