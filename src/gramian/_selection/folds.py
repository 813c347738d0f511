"""Which part each row belongs to: by a seeded shuffle, by time, by group, or as the user says."""

import dataclasses
import heapq
from collections.abc import Callable, Sized
from typing import NamedTuple, SupportsIndex, SupportsInt

import numpy as np
from jax import Array

from gramian._core.backend import xp
from gramian._core.family import Family
from gramian._core.limits import MAX_FOLDS
from gramian._core.loss import Loss
from gramian._core.rows import Rows
from gramian._data import checks
from gramian._data.dataset import Dataset
from gramian._data.groups import row_codes
from gramian._data.host import ArrayRows, without_features
from gramian._data.sources import source_of
from gramian._selection.splits import Split


@dataclasses.dataclass(frozen=True)
class Folds:
    """``parts`` of the rows, which are each held out in turn, but for the first if ``forward``.

    ``given`` has each row's part. Without it, that follows from the number of rows before it that
    have a positive weight, of ``total`` in all: so a stream is cut just as an array is.
    """

    parts: int
    forward: bool = False
    seed: int = 0
    given: np.ndarray | None = None
    total: int | None = None

    @property
    def splits(self) -> Split:
        held = np.arange(self.forward, self.parts)
        return Split(held, held, np.full_like(held, self.parts) if self.forward else held + 1)

    @property
    def ids(self) -> np.ndarray:
        """Each row's part, where the rows are in memory."""
        assert self.given is not None
        return self.given

    def held_out(self, rows: Rows) -> Array | None:
        """For rows in memory, the fold that tests each, or −1."""
        counts = counting(rows)
        return None if counts is None else xp.asarray(np.where(counts, self.ids - self.forward, -1))

    def deal(self, counts: np.ndarray, row: int = 0, rank: int = 0) -> np.ndarray:
        """The parts of rows that follow ``row`` others, of which ``rank`` counted."""
        if self.given is not None:
            if row + len(counts) > len(self.given):
                raise ValueError(f"X has more rows than the {len(self.given):,} folds or groups")
            return self.given[row : row + len(counts)]
        ids, n = np.zeros(len(counts), int), np.count_nonzero(counts)
        if self.forward:
            assert self.total is not None
            from_end = (self.total - 1 - np.arange(rank, rank + n)) // (self.total // self.parts)
            ids[counts] = np.maximum(self.parts - 1 - from_end, 0)
            return ids
        # Each run of as many rows as there are folds is shuffled among them.
        skip = rank % self.parts
        bits = np.random.PCG64(self.seed).advance(rank - skip)
        keys = np.random.Generator(bits).random((-(-(skip + n) // self.parts), self.parts))
        ids[counts] = keys.argsort(1).ravel()[skip : skip + n]
        return ids

    def check_stream(self, rows: int, counted: int) -> None:
        """Once a pass has shown how many rows there are, and how many have a weight."""
        if self.given is not None and len(self.given) != rows:
            raise ValueError(f"X has {rows:,} rows but folds or groups has {len(self.given):,}")
        self.check_rows(counted)

    def check_rows(self, count: int) -> None:
        if count < self.parts:
            first = ", and one to train the first on," * self.forward
            raise ValueError(
                f"{self.parts - self.forward:,} folds need a row each{first} but X has only "
                f"{count:,} of positive weight: use fewer folds"
            )


class FoldOptions(NamedTuple):
    """As the user gave them. ``folds`` and ``groups`` may name columns."""

    folds: object = 10
    groups: object = None
    forward: bool = False
    seed: SupportsIndex = 0

    @property
    def leaves_one_out(self) -> bool:
        return isinstance(self.folds, str) and self.folds == "loo"

    @property
    def one_by_one(self) -> bool:
        return self.leaves_one_out and self.groups is None

    @property
    def columns(self) -> list[str]:
        """Those that are named, and so are no features."""
        given = [self.groups] if self.leaves_one_out else [self.groups, self.folds]
        return [name for name in given if isinstance(name, str)]

    def of(self, X: object, rows: Rows, strata: np.ndarray | None = None) -> Folds:
        return self.plan(X, counting(rows), rows.count, strata)

    def plan(
        self,
        X: object,
        counts: np.ndarray | None,
        count: Callable[[], SupportsInt],
        strata: np.ndarray | None = None,
    ) -> Folds:
        """For rows in memory, with the ``counts`` of ``counting``; or for a stream to ``count``.

        A shuffle shares out each stratum.
        """
        folds, groups, forward, _ = self
        seed, role = checks.integer("seed", self.seed), "folds"
        if self.leaves_one_out:
            if forward:
                raise ValueError('forward takes a number of folds, or periods as folds, not "loo"')
            if groups is None:
                return _row_by_row(counts)
            folds, groups, role = groups, None, "groups"
        elif isinstance(folds, str) and source_of(X).frame is None:
            checks.choice("folds, as text,", folds, ["loo"])
        by_row = isinstance(folds, Sized) and getattr(folds, "ndim", 1) > 0
        if groups is not None and (forward or by_row):
            raise ValueError(
                "groups go with a number of folds, and not with forward or fold ids. To keep "
                "periods together in forward splits, pass them as folds"
            )
        if by_row:
            ids = row_codes(X, role, folds, counts)
            if (parts := int(ids.max()) + 1) < 2 + forward:
                raise ValueError(
                    f"{role} must hold at least {2 + forward} different ids, not {parts}"
                )
            return Folds(parts, forward, given=ids)
        plan = Folds(checks.integer("folds", folds, at_least=2) + forward, forward, seed)
        if groups is not None:
            ids = row_codes(X, "groups", groups, counts)
            return dataclasses.replace(plan, given=_pack(np.bincount(ids, counts), plan)[ids])
        if counts is None and not forward:
            return plan
        total = int(count() if counts is None else counts.sum())
        plan.check_rows(total)
        plan = dataclasses.replace(plan, total=total)
        if counts is not None and strata is not None and not forward:
            order = np.random.default_rng(seed).permutation(np.flatnonzero(counts))
            ids = np.zeros(len(counts), int)
            ids[order[np.argsort(strata[order], kind="stable")]] = np.arange(total) % plan.parts
            return dataclasses.replace(plan, given=ids)
        return plan if counts is None else dataclasses.replace(plan, given=plan.deal(counts))


def counting(rows: Rows) -> np.ndarray | None:
    """Which rows in memory are dealt to the folds. JAX weights may be tracers, and have no say."""
    if rows.n_rows is None:
        return None
    return np.ones(rows.n_rows, bool) if rows.weights is None else rows.weights > 0


def strata_of(data: Dataset, loss: Loss | None) -> np.ndarray | None:
    """Each row's class, where y is one of labels in memory."""
    if not (isinstance(loss, Family) and loss.classifies and isinstance(data.rows, ArrayRows)):
        return None
    y = without_features(data.rows).whole().y[:, 0]
    return y if data.classes or (not loss.joint and np.isin(y, (0, 1)).all()) else None


def check_refits(folds: Folds) -> None:
    if folds.parts > MAX_FOLDS:
        raise ValueError(
            f"this needs a fit for each of {folds.parts:,} folds, and the limit is {MAX_FOLDS:,}: "
            "use fewer. Leave-one-out has a closed form only in cross_validate, for least squares "
            "and ridge (l1_ratio=0) without bounds"
        )


def _row_by_row(counts: np.ndarray | None) -> Folds:
    if counts is None:
        raise TypeError('folds="loo" needs the rows in memory: for batches, give a number of folds')
    Folds(2).check_rows(int(counts.sum()))
    return Folds(int(counts.sum()), given=(counts.cumsum() - 1) * counts)


def _pack(sizes: np.ndarray, plan: Folds) -> np.ndarray:
    """Each group's fold: the largest go first, each to the fold that has fewest rows."""
    if len(sizes) < plan.parts:
        raise ValueError(
            f"{plan.parts:,} folds need a group each, but there are only {len(sizes):,} groups: "
            "use fewer folds"
        )
    order = np.random.default_rng(plan.seed).permutation(len(sizes))
    heap, parts = [(0.0, fold) for fold in range(plan.parts)], np.empty(len(sizes), int)
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        load, parts[group] = heap[0]
        heapq.heapreplace(heap, (load + sizes[group], heap[0][1]))
    return parts
