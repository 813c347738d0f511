"""Rows drawn at random from a pass whose length is not known."""

import numpy as np

from _gramian_cli import limits


class RandomRows:
    """Each row so far had the same chance, which halves whenever there are too many."""

    def __init__(self, width: int) -> None:
        self._parts, self._chance = [np.empty((0, width))], 1.0
        self._most = max(limits.SAMPLE_ROWS[0], limits.SAMPLE_VALUES // width)
        self._rng = np.random.default_rng(0)

    def add(self, values: np.ndarray) -> None:
        self._parts.append(self._some(values, self._chance))
        while sum(map(len, self._parts)) > self._most:
            self._parts, self._chance = [self._some(self.rows(), 0.5)], self._chance / 2

    def rows(self) -> np.ndarray:
        return np.concatenate(self._parts)

    def _some(self, values: np.ndarray, chance: float) -> np.ndarray:
        count = self._rng.binomial(len(values), chance)
        return values[self._rng.choice(len(values), count, replace=False)]
