"""Learning curves: each fold's training rows are cut into bands between the sizes."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from jax import Array

from gramian._core.backend import NUMPY, backend, run
from gramian._core.rows import Rows, T
from gramian._selection.degrees import Candidates
from gramian._selection.folds import Folds
from gramian._selection.host_splits import splits_kind
from gramian._selection.splits import Split
from gramian._selection.traced_splits import TracedSplits
from gramian._selection.validate import CurvePoint
from gramian._solvers.ols.routes import features


class Learner(NamedTuple):
    """``learn(splits, spec, **static)``, which if it is ``gathered`` reads the rows themselves."""

    learn: Callable[..., CurvePoint]
    spec: object
    static: dict[str, Hashable]
    gathered: bool


def fewest_trained(folds: Folds, order: np.ndarray) -> int:
    """The rows that every fold leaves, of those in ``order``."""
    sizes = np.bincount(folds.ids[order])
    return int(sizes[0] if folds.forward else len(order) - sizes.max())


def learning_points(
    rows: Rows,
    candidates: Candidates,
    learner: Learner,
    folds: Folds,
    order: np.ndarray,
    sizes: np.ndarray,
) -> CurvePoint:
    """(folds, sizes), for one candidate. Rows join a training set in this ``order``."""
    parts, last = folds.ids[order], np.full(len(sizes), len(sizes))
    learn, spec, static, gathered = learner
    splits = Split(last, np.arange(len(sizes)) + 1, last + 1)

    def bands(fold: Split) -> np.ndarray:
        """The test rows are the last band."""
        ids = np.full(len(folds.ids), -1, np.int32)
        train = order[fold.trains(parts)][: sizes[-1]]
        ids[train] = np.searchsorted(sizes, np.arange(len(train)), side="right")
        ids[order[parts == fold.held]] = len(sizes)
        return ids

    def on_host(fold: Split) -> CurvePoint:
        banded = Folds(len(sizes) + 1, given=bands(fold))
        return learn(
            splits_kind(rows)(rows, banded, splits, candidates.basis, candidates.stable, gathered),
            spec,
            **static,
        )

    if backend.host:
        return backend.map(on_host, folds.splits)
    return run(
        _traced,
        features(rows, candidates.basis),
        NUMPY.map(bands, folds.splits),
        splits,
        spec,
        learn=learn,
        **static,
    )


def _traced(
    rows: Rows, ids: Array, splits: Split, spec: object, learn: Callable[..., T], **static: Hashable
) -> T:
    def of_fold(own: Array) -> T:
        return learn(TracedSplits(rows=rows, ids=own, splits=splits), spec, **static)

    return backend.map(of_fold, ids)
