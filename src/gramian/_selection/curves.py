"""Learning curves: each fold's training rows are cut into bands between the sizes."""

from typing import NamedTuple

import numpy as np
from jax import Array

from gramian._core.backend import NUMPY, backend, run
from gramian._core.basis import Basis
from gramian._core.rows import Rows
from gramian._data.block_rows import BlockRows
from gramian._selection.estimators import LinearFits, S
from gramian._selection.folds import Folds
from gramian._selection.host_splits import make_splits
from gramian._selection.metrics import Metric
from gramian._selection.splits import Split
from gramian._selection.traced_splits import TracedSplits
from gramian._selection.validate import Estimator, Scores, validate
from gramian._solvers.ols.routes import features


class Bands(NamedTuple):
    """Rows join a training set in this ``order``, until it has each of the ``sizes``."""

    folds: Folds
    order: np.ndarray
    sizes: np.ndarray

    @property
    def splits(self) -> Split:
        """One for each size, among the parts that ``of`` gives."""
        last = np.full(len(self.sizes), len(self.sizes))
        return Split(last, np.arange(len(self.sizes)) + 1, last + 1)

    def of(self, fold: Split) -> Folds:
        """The test rows are the last part."""
        ids, parts = np.full(len(self.folds.ids), -1, np.int32), self.folds.ids[self.order]
        train = self.order[fold.trains(parts)][: self.sizes[-1]]
        ids[train] = np.searchsorted(self.sizes, np.arange(len(train)), side="right")
        ids[self.order[fold.tests(parts)]] = len(self.sizes)
        return Folds(len(self.sizes) + 1, given=ids)


def fewest_trained(folds: Folds, order: np.ndarray) -> int:
    """The rows that every fold leaves, of those in ``order``."""
    sizes = np.bincount(folds.ids[order])
    return int(sizes[0] if folds.forward else len(order) - sizes.max())


def learning_scores(
    estimator: Estimator[Rows, LinearFits[S]],
    rows: Rows,
    bands: Bands,
    metric: Metric,
    basis: Basis | None = None,
    stable: bool = False,
) -> Scores:
    """Along (folds, sizes)."""

    def on_host(fold: Split) -> Scores:
        cut = bands.of(fold), basis, bands.splits
        splits = make_splits(rows, *cut, needs=estimator.needs, stable=stable)
        return validate(estimator, splits, metric, train=True)

    if backend.host:
        return backend.map(on_host, bands.folds.splits)
    ids = NUMPY.map(lambda fold: bands.of(fold).ids, bands.folds.splits)
    return run(_traced, estimator, features(rows, basis), ids, bands.splits, metric)


def _traced(
    estimator: Estimator[Rows, LinearFits[S]],
    rows: BlockRows,
    ids: Array,
    splits: Split,
    metric: Metric,
) -> Scores:
    def of_fold(own: Array) -> Scores:
        return validate(
            estimator, TracedSplits(rows=rows, ids=own, splits=splits), metric, train=True
        )

    return backend.map(of_fold, ids)
