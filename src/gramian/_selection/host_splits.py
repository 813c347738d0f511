"""Training and test sets of host rows: as merged summaries, or as the rows themselves."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jax import Array

from gramian._core.backend import backend, compiling, xp
from gramian._core.backend.eager import stacked
from gramian._core.basis import Basis
from gramian._core.block import Block
from gramian._core.limits import MAX_SUMMARY_VALUES
from gramian._core.moments import check_width
from gramian._core.rows import Rows, T
from gramian._core.status import Status
from gramian._data.block_rows import BlockRows
from gramian._data.host import HostRows
from gramian._data.messages import READ_AGAIN
from gramian._data.threads import read_ahead
from gramian._selection.estimators import LinearFits
from gramian._selection.fold_summaries import by_part, tally
from gramian._selection.folds import Folds
from gramian._selection.imputed import learns, refilled, split_batches
from gramian._selection.parts import Parts, Union
from gramian._selection.splits import Split, Splits, TrainTest
from gramian._selection.traced_splits import TracedSplits
from gramian._selection.validate import Needs
from gramian._solvers.ols.polynomial import fit_basis
from gramian._solvers.ols.routes import features

_READ_ONCE = f"this reads the rows again for each fold, and X is an iterator: {READ_AGAIN}"


class FoldRows(HostRows):
    """Rows that are not in memory, of which only those in some parts keep their weight."""

    def __init__(
        self, rows: HostRows, folds: Folds, keeps: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.rows, self.folds, self.keeps = rows, folds, keeps
        self.n_features, self.n_responses = rows.n_features, rows.n_responses
        self.has_offset = rows.has_offset

    def pieces(self, size: int, check: bool = True) -> Iterator[Block]:
        row = rank = 0
        for piece in self.rows.pieces(size, check):
            yield piece._replace(w=piece.w * self.keeps(self.folds.deal(piece.w > 0, row, rank)))
            row, rank = row + len(piece.w), rank + int(np.count_nonzero(piece.w))
        self.folds.check_stream(row, rank)


@dataclasses.dataclass
class HostSplits:
    """The ``raw`` rows in a polynomial ``basis``, or None, which is ``stable`` if made for them.

    With ``gathered`` a training set is just its own rows, for solvers that walk through them.
    """

    raw: Any
    folds: Folds
    splits: Split
    basis: Basis | None = None
    stable: bool = False
    gathered: bool = False

    def __post_init__(self) -> None:
        self.rows = features(self.raw, self.basis)
        self.in_memory = self.raw.n_rows is not None
        values = self.folds.parts * (self.rows.n_features + self.rows.n_responses) ** 2
        small = self.rows.wide or self.rows.compact
        merged = not (self.gathered or small or values > MAX_SUMMARY_VALUES)
        if not (merged or self.in_memory or (self.gathered and self.raw.rereadable)):
            raise ValueError(self._refusal(values))
        summarise = functools.partial(_summarise, self.raw, self.folds, self.basis)
        self.parts = Parts(self.rows, summarise) if merged else None

    @property
    def whole(self) -> Rows:
        if self.parts is None:
            return self.rows
        count = self.folds.parts
        return Union(self.parts, lambda chain: chain.outside(count, count), lambda: self.rows)

    def each(self, function: Callable[[TrainTest[Rows]], T]) -> T:
        p, n = self.rows.n_features, self.rows.n_rows or 0
        held = p * p if self.parts else n * ((self.rows.compact and self.rows.stored) or p)
        # Small fits are bound by the interpreter, and large ones use every core as it is.
        shared = p >= 64 and held <= 2**24 and not self.gathered
        pairs = map(self.split, self.splits.each())
        first = function(next(pairs))  # alone, so that nothing is compiled twice
        with read_ahead(function, pairs, shared) as rest:
            return stacked([first, *rest])

    def by_row(
        self, per_row: Callable[..., tuple[Array, ...]], common: object, *static: object
    ) -> tuple[Array, ...]:
        rows: Any = self.rows
        size, joined = rows.block_size, list[np.ndarray]()

        def evaluate(item: tuple[int, Block]) -> None:
            start, found = item[0] * size, per_row(item[1], common, *static)
            if start == 0:
                joined.extend(np.empty((rows.n_rows, *part.shape[1:])) for part in found)
            for whole, part in zip(joined, found, strict=True):
                whole[start : start + size] = part[: rows.n_rows - start]

        with compiling(rows.large):
            common, blocks = backend.keep(common), enumerate(rows.blocks(False, backend.compiles))
            evaluate(next(blocks))
            with read_ahead(evaluate, blocks) as rest:
                list(rest)
        return tuple(map(xp.asarray, joined))

    def split(self, split: Split) -> TrainTest[Rows]:
        rebased = (
            functools.partial(self._rebased, split) if self.stable and self.in_memory else None
        )
        if self.parts is None:
            return self._on_rows(split, self.basis)._replace(rebased=rebased)
        train = Union(
            self.parts,
            lambda c: c.outside(int(split.stop), int(split.start)),
            lambda: self._own(split.trains, self.basis),
        )
        test = Union(
            self.parts,
            lambda c: c.summaries[int(split.held)],
            lambda: self._own(split.tests, self.basis),
        )
        return TrainTest(train, test, rebased)

    def _own(self, keeps: Callable[[np.ndarray], np.ndarray], basis: Basis | None) -> Rows:
        """The rows of the parts that it ``keeps``."""
        if self.in_memory:
            return features(self.raw.subset(np.flatnonzero(keeps(self.folds.ids))), basis)
        if not self.raw.rereadable:
            raise ValueError(_READ_ONCE)
        return features(FoldRows(self.raw, self.folds, keeps), basis)

    def _on_rows(self, split: Split, basis: Basis | None) -> TrainTest[Rows]:
        test = self._own(split.tests, basis)
        if self.gathered or not self.in_memory:
            return TrainTest(self._own(split.trains, basis), test)
        # Zero weights keep one shape for every split and size.
        given = 1.0 if self.raw.weights is None else self.raw.weights
        train = self.raw.replaced(weights=split.trains(self.folds.ids) * given)
        return TrainTest(features(train, basis), test)

    def _rebased(
        self, split: Split, fits: LinearFits[object], full: LinearFits[object] | None
    ) -> TrainTest[Rows] | None:
        """A basis that is shared changes no fit, unless the training rows leave the fit open or
        span so little of its range that digits go."""
        if fits.rank is None or self.basis is None:
            return None
        short = fits.rank < (
            self.rows.n_features if full is None or full.rank is None else full.rank
        )
        if not (short or fits.status[0] >= Status.ILL_CONDITIONED):
            return None
        train = self._on_rows(split, None).train
        own = fit_basis(train, self.basis, fit_intercept=self.basis.chebyshev)
        # A Chebyshev polynomial grows by r + √(r² − 1) for each degree, at r times its range.
        ours, theirs = np.asarray(own.scale), np.asarray(self.basis.scale)
        reach = 2 * np.max(ours / np.where(theirs > 0, theirs, 1), initial=1) - 1
        gains = np.arccosh(reach) * own.degree > np.log(1e3)
        return self._on_rows(split, own) if short or gains else None

    def _refusal(self, values: int) -> str:
        if self.gathered:
            return _READ_ONCE
        check_width(self.rows.n_features)
        return (
            f"the moments of {self.folds.parts:,} folds of {self.rows.n_features:,} features hold "
            f"{values:,} values, and the limit is {MAX_SUMMARY_VALUES:,}: use fewer folds or "
            "features, or pass rows in memory"
        )


class ImputedSplits(HostSplits):
    """Each split learns its features from its own training rows, so splits share no summaries."""

    def __post_init__(self) -> None:
        self.rows, self.parts = features(self.raw, self.basis), None
        self.in_memory = self.raw.n_rows is not None

    def _on_rows(self, split: Split, basis: Basis | None) -> TrainTest[Rows]:
        if not self.in_memory:
            train, test = split_batches(self.raw.source, self.folds, split)
            return TrainTest(
                features(train.opened().rows, basis), features(test.opened().rows, basis)
            )
        own = copy.copy(self)
        own.raw = refilled(self.raw, split.trains(self.folds.ids))
        return HostSplits._on_rows(own, split, basis)


def splits_kind(rows: Rows) -> type[HostSplits]:
    return ImputedSplits if learns(rows) else HostSplits


def make_splits(
    rows: Rows,
    folds: Folds,
    basis: Basis | None = None,
    splits: Split | None = None,
    *,
    needs: Needs = "summary",
    stable: bool = False,
) -> Splits:
    """For an estimator that ``needs`` this of a training set."""
    splits = folds.splits if splits is None else splits
    if backend.host:
        return splits_kind(rows)(rows, folds, splits, basis, stable, needs == "rows")
    rows = features(rows, basis)
    assert isinstance(rows, BlockRows)
    members = None if rows.wide or needs == "rows" else _members(folds)
    return TracedSplits(rows=rows, ids=folds.ids, splits=splits, members=members)


def _members(folds: Folds) -> np.ndarray | None:
    """The rows of each part, padded with −1, if the parts are few and about equal."""
    sizes = np.bincount(folds.ids)
    if not 1 < folds.parts <= 64 or sizes.max() * folds.parts > 2 * sizes.sum():
        return None
    members = np.full((folds.parts, sizes.max()), -1, np.int32)
    members[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(folds.ids, kind="stable")
    return members


def _summarise(raw: Any, folds: Folds, basis: Basis | None, factors: bool) -> list[Any]:
    if raw.n_rows is not None:
        if folds.parts == 1:
            return [features(raw, basis).factor() if factors else features(raw, basis).moments()]
        return list(by_part(raw, folds.ids, basis, factors).values())
    if not hasattr(raw, "partitions"):
        return tally(raw, folds, basis, factors).complete(folds)
    from gramian._selection.fold_cluster import cluster_tally, starts_of

    return cluster_tally(raw, starts_of(raw), folds, basis, factors).complete(folds)
