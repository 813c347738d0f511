"""Rows cut into parts that are summarised once, and the unions of them that fits are given.

A training set is merged from its parts. Taking its test set away from the whole would be cheaper
by a few merges, and would lose all digits to one outlier or to a drift.
"""

import itertools
import threading
from collections.abc import Callable
from typing import Any

from gramian._core.factor import Factor, factor_moments
from gramian._core.moments import Moments
from gramian._core.rows import Rows
from gramian._core.summary import merge


class Chain:
    """Summaries of one kind, with their running merges from either end."""

    def __init__(self, summaries: list[Any]) -> None:
        self.summaries = summaries
        self._heads = list(itertools.accumulate(summaries, merge))
        self._tails: list[Any] = []

    def outside(self, stop: int, start: int) -> Any:
        """The parts before ``stop``, with those from ``start`` on."""
        if start == len(self.summaries):
            return self._heads[stop - 1]
        self._tails = self._tails or list(itertools.accumulate(self.summaries[:0:-1], merge))
        tail = self._tails[len(self.summaries) - 1 - start]
        return merge(self._heads[stop - 1], tail) if stop else tail


class Parts:
    """``summarise(factors)`` reads ``rows``, for each part's QR factor or else for its moments."""

    def __init__(self, rows: Rows, summarise: Callable[[bool], list[Any]]) -> None:
        self.rows, self._summarise = rows, summarise
        self.chains: dict[bool, Chain] = {}
        self._reading = threading.Lock()

    def chain(self, factors: bool) -> Chain:
        with self._reading:
            if factors not in self.chains:
                self.chains[factors] = Chain(self._summarise(factors))
        return self.chains[factors]


class Union(Rows):
    """The parts that ``pick`` takes from a chain. ``gather`` gives the rows themselves.

    ``n_rows`` is that of all the parts, so that every union takes the same route.
    """

    rereadable = False
    has_factor = True

    def __init__(
        self, parts: Parts, pick: Callable[[Chain], Any], gather: Callable[[], Rows]
    ) -> None:
        self.parts, self.pick, self.gather = parts, pick, gather
        self.n_rows, self.n_features = parts.rows.n_rows, parts.rows.n_features
        # There is no second pass over an iterator, should moments turn out not to be enough.
        self.n_responses, self.factored = parts.rows.n_responses, not parts.rows.rereadable

    def moments(self) -> Moments:
        return (
            factor_moments(self.factor()) if self.factored else self.pick(self.parts.chain(False))
        )

    def factor(self) -> Factor:
        return self.pick(self.parts.chain(True))

    def summary(self) -> Moments | Factor:
        """The more accurate of those that have been taken."""
        return self.factor() if self.factored or True in self.parts.chains else self.moments()
