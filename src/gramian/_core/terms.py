"""The terms of a polynomial in several variables: how many, in what order, and their names.

``groups`` describes the input columns. A 0 is one feature that takes any power. A positive entry
is that many features of which a term holds at most one, once: the indicators of a column.
``ALONE`` is a feature that is a term by itself and in no other: a reference level's indicator,
whose products would repeat what the other levels' leave.
"""

import functools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

#: (feature, power) pairs, by ascending feature.
Term = tuple[tuple[int, int], ...]
ALONE = -1


def count_terms(groups: tuple[int, ...], degree: int) -> int:
    """The number of terms of degree 1 to ``degree``, without listing them."""
    sizes = Counter(groups)
    free, alone = sizes.pop(0, 0), sizes.pop(ALONE, 0)
    ways = np.ones(1, object)  # ways[m]: the products of m features from different groups
    for size, times in sizes.items():
        more = [math.comb(times, m) * size**m for m in range(min(times, degree) + 1)]
        ways = np.convolve(ways, np.array(more, object))[: degree + 1]
    return sum(int(n) * math.comb(free + degree - m, free) for m, n in enumerate(ways)) - 1 + alone


@functools.lru_cache(64)
def list_terms(groups: tuple[int, ...], degree: int) -> tuple[Term, ...]:
    """By total degree, so that the terms of a lower degree come first, and then by feature."""
    onward: list[int] = []  # for each feature, the first that may follow it in a term
    alone: set[int] = set()
    for size in groups:
        alone |= {len(onward)} if size == ALONE else set()
        onward += [len(onward) + abs(size)] * max(size, 1)
    terms: list[Term] = []
    layer: list[Term] = [()]
    for _ in range(degree):
        layer = [
            _times(term, feature)
            for term in layer
            for feature in range(onward[term[-1][0]] if term else 0, len(onward))
            if not term or alone.isdisjoint((term[0][0], feature))
        ]
        terms += layer
    return tuple(terms)


def name_terms(terms: Sequence[Term], names: Sequence[str]) -> tuple[str, ...]:
    return tuple(
        "*".join(names[j] if power == 1 else f"{names[j]}^{power}" for j, power in term)
        for term in terms
    )


def factor_table(terms: Sequence[Term]) -> np.ndarray:
    """(2, factors, terms): the feature and the power of each factor, padded with power 0."""
    table = np.zeros((2, max(map(len, terms)), len(terms)), np.int32)
    for index, term in enumerate(terms):
        table[:, : len(term), index] = np.transpose(term)
    return table


def chain_table(terms: Sequence[Term], n_features: int, top: int) -> np.ndarray:
    """(features, chains, top + 1): terms that differ only in one feature's power, by that power.

    The constant is number 0 and the terms follow it. Unused places are past the end.
    """
    number = {term: index for index, term in enumerate([(), *terms])}
    chains: list[dict[Term, list[int]]] = [{} for _ in range(n_features)]
    for term in terms:
        for place, (feature, power) in enumerate(term):
            rest = term[:place] + term[place + 1 :]
            chain = chains[feature].setdefault(rest, [number[rest]] + [len(number)] * top)
            chain[power] = number[term]
    table = np.full((n_features, max(map(len, chains)), top + 1), len(number), np.int32)
    for feature, found in enumerate(chains):
        table[feature, : len(found)] = list(found.values())
    return table


def _times(term: Term, feature: int) -> Term:
    if term and term[-1][0] == feature:
        return (*term[:-1], (feature, term[-1][1] + 1))
    return (*term, (feature, 1))
