"""Training and test sets of host rows: as merged summaries, or as the rows themselves."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gramian._boundary.data import Data
from gramian._boundary.fold_summaries import by_part, tally
from gramian._boundary.folds import Folds
from gramian._boundary.host import ArrayRows
from gramian._boundary.overlap import overlapped
from gramian._core.basis import Basis
from gramian._core.block import Block
from gramian._core.moments import check_width
from gramian._core.rows import Rows, T
from gramian._selection.masked import MaskedSplits
from gramian._selection.parts import Parts, Union
from gramian._selection.splits import Cut, Split, Splits, stacked
from gramian._solvers.least_squares import features
from gramian._solvers.polynomial import fit_basis

#: The most values in the summaries of all parts. With their merges they take 3 GB.
MAX_SUMMARY_VALUES = 2**27


@dataclasses.dataclass
class HostSplits:
    """The ``raw`` rows in a polynomial ``basis``, or None, which is ``stable`` if made for them.

    With ``gathered`` a training set is just its own rows, for solvers that walk through them.
    """

    raw: Any
    folds: Folds
    cuts: Cut
    basis: Basis | None = None
    stable: bool = False
    gathered: bool = False
    #: The rows in each of a Dask array's partitions, where they are known and all count.
    sizes: tuple[int, ...] | None = None

    host = True

    def __post_init__(self) -> None:
        self.rows = features(self.raw, self.basis)
        self.in_memory = self.raw.n_rows is not None
        values = self.folds.parts * (self.rows.n_features + self.rows.n_responses) ** 2
        merged = not (self.gathered or self.rows.wide or values > MAX_SUMMARY_VALUES)
        if not (merged or self.in_memory):
            raise ValueError(self._refusal(values))
        summarise = functools.partial(_summarise, self.raw, self.folds, self.basis, self.sizes)
        self.parts = Parts(self.rows, summarise) if merged else None

    @property
    def whole(self) -> Rows:
        if self.parts is None:
            return self.rows
        count, gather = self.folds.parts, (lambda: self.rows) if self.in_memory else None
        return Union(self.parts, lambda chain: chain.outside(count, count), gather)

    def each(self, judge: Callable[[Split], T]) -> T:
        p, n = self.rows.n_features, self.rows.n_rows or 0
        held = p * p if self.parts else n * p
        # Small fits are bound by the interpreter, and large ones use every core as it is.
        shared = p >= 64 and held <= 2**24 and not self.gathered
        splits = (self._split(Cut(*cut)) for cut in zip(*self.cuts, strict=True))
        return stacked(list(overlapped(judge, splits) if shared else map(judge, splits)))

    def by_row(self, per_row: Callable[..., tuple[Any, ...]], common: Any, *static: Any) -> Any:
        rows: Any = self.rows
        size, common = rows.block_size, jax.device_put(common)
        joined: list[np.ndarray] = []

        def evaluate(item: tuple[int, Block]) -> None:
            start, found = item[0] * size, jax.device_get(per_row(item[1], common, *static))
            if start == 0:
                joined.extend(np.empty((rows.n_rows, *part.shape[1:])) for part in found)
            for whole, part in zip(joined, found, strict=True):
                whole[start : start + size] = part[: rows.n_rows - start]

        list(overlapped(evaluate, enumerate(rows.blocks(check=False))))
        return joined

    def _split(self, cut: Cut) -> Split:
        rebased = functools.partial(self._rebased, cut) if self.stable and self.in_memory else None
        if self.parts is None:
            return self._on_rows(cut, self.basis)._replace(rebased=rebased)

        def gather(mask: Callable[[Any], Any]) -> Callable[[], Rows] | None:
            if not self.in_memory:
                return None
            return lambda: features(self._subset(mask(self.folds.given)), self.basis)

        train = Union(self.parts, lambda chain: chain.outside(*cut[1:]), gather(cut.trains))
        test = Union(self.parts, lambda c: c.summaries[cut.held], gather(lambda i: i == cut.held))
        return Split(train, test, rebased)

    def _on_rows(self, cut: Cut, basis: Basis | None) -> Split:
        trains, raw = cut.trains(self.folds.given), self.raw
        # Zero weights keep one shape for every split and size.
        weights = trains * (1.0 if raw.weights is None else raw.weights)
        train = (
            self._subset(trains) if self.gathered else ArrayRows(raw.X, raw.y, weights, raw.names)
        )
        test = self._subset(self.folds.given == cut.held)
        return Split(features(train, basis), features(test, basis))

    def _rebased(self, cut: Cut, always: bool) -> Split | None:
        assert self.basis is not None
        train = self._on_rows(cut, None).train
        own = fit_basis(train, self.basis, fit_intercept=self.basis.chebyshev)
        # A Chebyshev polynomial grows by r + √(r² − 1) for each degree, at r times its range.
        ours, theirs = np.asarray(own.scale), np.asarray(self.basis.scale)
        reach = 2 * np.max(ours / np.where(theirs > 0, theirs, 1), initial=1) - 1
        gains = np.arccosh(reach) * own.degree > np.log(1e3)
        return self._on_rows(cut, own) if always or gains else None

    def _subset(self, mask: np.ndarray) -> Rows:
        return self.raw.subset(np.flatnonzero(mask))

    def _refusal(self, values: int) -> str:
        if self.gathered:
            return (
                "descent with a batch_size or another loss is cross-validated only on rows in "
                "memory: for batches, pass held-out rows as the validation of gm.sweep"
            )
        check_width(self.rows.n_features)
        return (
            f"the moments of {self.folds.parts:,} folds of {self.rows.n_features:,} features hold "
            f"{values:,} values, and the limit is {MAX_SUMMARY_VALUES:,}: use fewer folds or "
            "features, or pass rows in memory"
        )


def open_splits(
    data: Data, folds: Folds, basis: Basis | None = None, cuts: Cut | None = None, **host: Any
) -> Splits:
    cuts = folds.cuts if cuts is None else cuts
    if data.host:
        return HostSplits(data.rows, folds, cuts, basis, **host)
    rows: Any = features(data.rows, basis)
    members = None if rows.wide or host.get("gathered") else _members(folds)
    return MaskedSplits(rows=rows, ids=folds.given, cuts=cuts, members=members)


def _members(folds: Folds) -> np.ndarray | None:
    """The rows of each part, padded with −1, if the parts are few and about equal."""
    assert folds.given is not None
    sizes = np.bincount(folds.given)
    if not 1 < folds.parts <= 64 or sizes.max() * folds.parts > 2 * sizes.sum():
        return None
    members = np.full((folds.parts, sizes.max()), -1, np.int32)
    members[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(folds.given, kind="stable")
    return members


def _summarise(
    raw: Any, folds: Folds, basis: Basis | None, sizes: tuple[int, ...] | None, factors: bool
) -> list[Any]:
    if raw.n_rows is not None:
        assert folds.given is not None
        if folds.parts == 1:
            return [features(raw, basis).factor() if factors else features(raw, basis).moments()]
        return list(by_part(raw, folds.given, basis, factors).values())
    if not hasattr(raw, "partitions"):
        return tally(raw, folds, basis, factors).complete(folds)
    from gramian._boundary.fold_cluster import cluster_tally, starts_of

    return cluster_tally(raw, starts_of(raw, sizes), folds, basis, factors).complete(folds)
