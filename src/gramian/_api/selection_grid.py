"""What the ways of judging a model share: a walk over the degrees and mixes of a grid."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gramian._api.polynomial import stable_basis
from gramian._boundary.candidates import Candidates
from gramian._boundary.data import Data
from gramian._boundary.polynomial import open_basis
from gramian._boundary.threads import NARROW, one_blas_thread
from gramian._core.basis import Basis
from gramian._core.precision import kernel
from gramian._selection.family import Family
from gramian._selection.splits import over

#: Up to this many terms, to solve a lower degree at the same size is quicker than to compile it.
SHARED_TERMS = 400


class Tier(NamedTuple):
    """Degrees that share the ``width`` columns of a ``basis``, and their ``places`` in the grid.

    ``actives`` (D, width) marks each one's own columns, and is None for a single degree.
    """

    width: int
    basis: Basis | None
    places: list[int]
    actives: Any
    families: list[Family]


def tiers_of(data: Data, candidates: Candidates) -> Iterator[Tier]:
    """One for each degree with many terms, or more terms than rows, and one for all the others."""
    if candidates.degrees is None:
        yield Tier(data.rows.n_features, None, [0], None, candidates.families)
        return
    degrees = candidates.degrees.reshape(-1)
    top = top_basis(data, candidates)
    widths = np.array([len(of_degree(top, degree).terms) for degree in degrees])
    width = np.inf
    while (widths < width).any():
        width = widths[widths < width].max()
        shared = width <= min(SHARED_TERMS, data.rows.n_rows or np.inf) or not data.rows.rereadable
        places = np.flatnonzero(widths <= width if shared else widths == width)
        actives = (np.arange(width) < widths[places, None]).astype(data.dtype)
        families = [_narrowed(family, width) for family in candidates.families]
        basis = of_degree(top, degrees[places].max())
        yield Tier(
            int(width), basis, places.tolist(), actives if len(places) > 1 else None, families
        )
        width = widths[places].min()


def top_basis(data: Data, candidates: Candidates) -> Basis:
    """A penalty acts on the monomials; without one any basis will do, and a stable one is taken."""
    degree = int(np.max(np.asarray(candidates.degrees)))
    if candidates.unpenalised:
        return stable_basis(data, degree, candidates.families[0].fit_intercept)
    return open_basis(data, degree)


def of_degree(basis: Basis, degree: Any) -> Basis:
    return dataclasses.replace(basis, degree=int(degree))


def by_degree(
    host: bool, solver: Callable[..., Any], on: Any, tier: Tier, family: Family, **static: Any
) -> list[Any]:
    """``solver(on, family, **static)`` for each of the tier's degrees."""
    if host:
        actives = [None] if tier.actives is None else tier.actives
        return [solver(on, dataclasses.replace(family, active=a), **static) for a in actives]
    found = _compiled(solver, tuple(static))(on, family, tier.actives, **static)
    if tier.actives is None:
        return [found]
    return [jax.tree.map(lambda leaf, i=i: leaf[i], found) for i in range(len(tier.places))]


def walk(data: Data, tiers: list[Tier], of_tier: Callable[[Tier], list[list[Any]]]) -> list[Any]:
    """The results that ``of_tier`` gives by family and degree, in the grid's order."""
    found: dict[int, Any] = {}
    for tier in tiers:
        with one_blas_thread(data.host and min(tier.width, data.rows.n_rows or np.inf) <= NARROW):
            results = of_tier(tier)
        found |= zip(tier.places, zip(*results, strict=True), strict=True)
    return [result for place in sorted(found) for result in found[place]]


def joined(data: Data, parts: list[Any], shape: tuple[int, ...]) -> Any:
    """The families' values, (..., L) each, as (..., *shape)."""
    xp = np if data.host else jnp
    whole = xp.asarray(parts[0]) if len(parts) == 1 else xp.concatenate(parts, -1)
    return whole.reshape((*whole.shape[:-1], *shape))


def _narrowed(family: Family, width: int) -> Family:
    if family.penalty.factor is None:
        return family
    penalty = family.penalty._replace(factor=family.penalty.factor[:width])
    return dataclasses.replace(family, penalty=penalty)


@functools.cache
def _compiled(solver: Callable[..., Any], static: tuple[str, ...]) -> Callable[..., Any]:
    def each(on: Any, family: Family, actives: Any, **options: Any) -> Any:
        def one(active: Any) -> Any:
            return solver(on, dataclasses.replace(family, active=active), **options)

        return one(None) if actives is None else over(False, one, actives)

    return kernel(*static)(each)
