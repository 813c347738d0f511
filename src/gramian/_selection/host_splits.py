"""Training and test sets of host rows: as merged summaries, or as the rows themselves."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gramian._core.backend import backend, compiling
from gramian._core.backend.eager import stacked
from gramian._core.basis import Basis
from gramian._core.block import Block
from gramian._core.limits import MAX_SUMMARY_VALUES
from gramian._core.moments import check_width
from gramian._core.rows import Rows, T
from gramian._data.host import HostRows
from gramian._data.threads import read_ahead
from gramian._selection.fold_summaries import by_part, tally
from gramian._selection.folds import Folds
from gramian._selection.imputed import imputes, refilled, split_batches
from gramian._selection.parts import Parts, Union
from gramian._selection.splits import Split, Splits, TrainTest
from gramian._selection.traced_splits import TracedSplits
from gramian._solvers.ols.polynomial import fit_basis
from gramian._solvers.ols.routes import features


class FoldRows(HostRows):
    """Rows that are not in memory, of which only those in some parts keep their weight."""

    def __init__(self, rows: HostRows, folds: Folds, keeps: Callable[[np.ndarray], Any]) -> None:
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
    #: The rows in each of a Dask array's partitions, where they are known and all count.
    sizes: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        self.rows = features(self.raw, self.basis)
        self.in_memory = self.raw.n_rows is not None
        values = self.folds.parts * (self.rows.n_features + self.rows.n_responses) ** 2
        small = self.rows.wide or self.rows.compact
        merged = not (self.gathered or small or values > MAX_SUMMARY_VALUES)
        if not (merged or self.in_memory or (self.gathered and self.raw.rereadable)):
            raise ValueError(self._refusal(values))
        summarise = functools.partial(_summarise, self.raw, self.folds, self.basis, self.sizes)
        self.parts = Parts(self.rows, summarise) if merged else None

    @property
    def whole(self) -> Rows:
        if self.parts is None:
            return self.rows
        count, gather = self.folds.parts, (lambda: self.rows) if self.in_memory else None
        return Union(self.parts, lambda chain: chain.outside(count, count), gather)

    def each(self, judge: Callable[[TrainTest], T]) -> T:
        p, n = self.rows.n_features, self.rows.n_rows or 0
        held = p * p if self.parts else n * ((self.rows.compact and self.rows.stored) or p)
        # Small fits are bound by the interpreter, and large ones use every core as it is.
        shared = p >= 64 and held <= 2**24 and not self.gathered
        pairs = (self._split(Split(*split)) for split in zip(*self.splits, strict=True))
        first = judge(next(pairs))  # alone, so that nothing is compiled twice
        with read_ahead(judge, pairs, shared) as rest:
            return stacked([first, *rest])

    def by_row(self, per_row: Callable[..., tuple[Any, ...]], common: Any, *static: Any) -> Any:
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
        return joined

    def _split(self, split: Split) -> TrainTest:
        rebased = (
            functools.partial(self._rebased, split) if self.stable and self.in_memory else None
        )
        if self.parts is None:
            return self._on_rows(split, self.basis)._replace(rebased=rebased)

        def gather(mask: Callable[[Any], Any]) -> Callable[[], Rows] | None:
            if not self.in_memory:
                return None
            return lambda: features(self._subset(mask(self.folds.ids)), self.basis)

        train = Union(self.parts, lambda chain: chain.outside(*split[1:]), gather(split.trains))
        test = Union(
            self.parts, lambda c: c.summaries[split.held], gather(lambda i: i == split.held)
        )
        return TrainTest(train, test, rebased)

    def _on_rows(self, split: Split, basis: Basis | None) -> TrainTest:
        if not self.in_memory:
            held = FoldRows(self.raw, self.folds, lambda ids: ids == split.held)
            return TrainTest(FoldRows(self.raw, self.folds, split.trains), held)
        trains, raw = split.trains(self.folds.ids), self.raw
        # Zero weights keep one shape for every split and size.
        weights = trains * (1.0 if raw.weights is None else raw.weights)
        train = self._subset(trains) if self.gathered else raw.replaced(weights=weights)
        test = self._subset(self.folds.ids == split.held)
        return TrainTest(features(train, basis), features(test, basis))

    def _rebased(self, split: Split, always: bool) -> TrainTest | None:
        assert self.basis is not None
        train = self._on_rows(split, None).train
        own = fit_basis(train, self.basis, fit_intercept=self.basis.chebyshev)
        # A Chebyshev polynomial grows by r + √(r² − 1) for each degree, at r times its range.
        ours, theirs = np.asarray(own.scale), np.asarray(self.basis.scale)
        reach = 2 * np.max(ours / np.where(theirs > 0, theirs, 1), initial=1) - 1
        gains = np.arccosh(reach) * own.degree > np.log(1e3)
        return self._on_rows(split, own) if always or gains else None

    def _subset(self, mask: np.ndarray) -> Rows:
        return self.raw.subset(np.flatnonzero(mask))

    def _refusal(self, values: int) -> str:
        if self.gathered:
            return (
                "this reads the rows again for each fold, and X is an iterator: pass a list of "
                "batches, or a function that returns a new iterator on each call"
            )
        check_width(self.rows.n_features)
        return (
            f"the moments of {self.folds.parts:,} folds of {self.rows.n_features:,} features hold "
            f"{values:,} values, and the limit is {MAX_SUMMARY_VALUES:,}: use fewer folds or "
            "features, or pass rows in memory"
        )


class ImputedSplits(HostSplits):
    """Each split fills the gaps from its own training rows, so splits can share no summaries."""

    def __post_init__(self) -> None:
        self.rows, self.parts = features(self.raw, self.basis), None
        self.in_memory = self.raw.n_rows is not None

    def _on_rows(self, split: Split, basis: Basis | None) -> TrainTest:
        if not self.in_memory:
            train, test = split_batches(self.raw.source, self.folds, split)
            return TrainTest(
                features(train.opened().rows, basis), features(test.opened().rows, basis)
            )
        own = copy.copy(self)
        own.raw = refilled(self.raw, split.trains(self.folds.ids))
        return HostSplits._on_rows(own, split, basis)


def splits_kind(rows: Rows) -> type[HostSplits]:
    return ImputedSplits if imputes(rows) else HostSplits


def make_splits(
    rows: Rows, folds: Folds, basis: Basis | None = None, splits: Split | None = None, **host: Any
) -> Splits:
    splits = folds.splits if splits is None else splits
    if backend.host:
        return splits_kind(rows)(rows, folds, splits, basis, **host)
    rows = features(rows, basis)
    members = None if rows.wide or host.get("gathered") else _members(folds)
    return TracedSplits(rows=rows, ids=folds.ids, splits=splits, members=members)


def _members(folds: Folds) -> np.ndarray | None:
    """The rows of each part, padded with −1, if the parts are few and about equal."""
    sizes = np.bincount(folds.ids)
    if not 1 < folds.parts <= 64 or sizes.max() * folds.parts > 2 * sizes.sum():
        return None
    members = np.full((folds.parts, sizes.max()), -1, np.int32)
    members[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(folds.ids, kind="stable")
    return members


def _summarise(
    raw: Any, folds: Folds, basis: Basis | None, sizes: tuple[int, ...] | None, factors: bool
) -> list[Any]:
    if raw.n_rows is not None:
        if folds.parts == 1:
            return [features(raw, basis).factor() if factors else features(raw, basis).moments()]
        return list(by_part(raw, folds.ids, basis, factors).values())
    if not hasattr(raw, "partitions"):
        return tally(raw, folds, basis, factors).complete(folds)
    from gramian._selection.fold_cluster import cluster_tally, starts_of

    return cluster_tally(raw, starts_of(raw, sizes), folds, basis, factors).complete(folds)
