"""A grid of degrees and mixes, gone through in groups of degrees that share their columns."""

import dataclasses
import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, cast

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.axes import Axes
from gramian._core.backend import backend, run, xp
from gramian._core.basis import Basis
from gramian._core.record import Values
from gramian._core.rows import Rows, T
from gramian._data.threads import narrow_blas
from gramian._solvers.path import PathSpec
from gramian._solvers.penalized.grid import N_LAMS


class GridSettings(NamedTuple):
    """A grid's axes, and in its shape each candidate's settings."""

    axes: Axes
    lams: Array
    l1_ratio: Array
    degrees: Array | None
    rates: Array | None = None


class DegreeGroup(NamedTuple):
    """Degrees that share the ``width`` columns of a ``basis``, and their ``places`` in the grid.

    ``actives`` (D, width) marks each one's own columns, and is None for a single degree. ``lams``
    are penalties for each path of the whole grid, in place of those of the ``specs``.
    """

    width: int
    basis: Basis | None
    places: list[int]
    actives: np.ndarray | None
    specs: list[PathSpec]
    lams: Sequence[Array] | None = None

    def each(self, solver: Callable[..., T], on: object, **static: Hashable) -> list[list[T]]:
        """``solver(on, spec, active, **static)``, by mix and then by degree."""
        if backend.host or self.actives is None:
            actives = [None] if self.actives is None else self.actives
            paths = list(zip(self.places, actives, strict=True))
            return [
                [run(solver, on, self._spec(place, mix), a, **static) for place, a in paths]
                for mix in range(len(self.specs))
            ]
        found = [run(_mapped, on, s, self.actives, solver=solver, **static) for s in self.specs]
        places = range(len(self.places))
        return [[jax.tree.map(operator.itemgetter(i), one) for i in places] for one in found]

    def _spec(self, place: int, mix: int) -> PathSpec:
        spec = self.specs[mix]
        return spec._replace(lams=self.lams[place * len(self.specs) + mix]) if self.lams else spec


@dataclasses.dataclass(frozen=True)
class Candidates:
    """A spec for each of ``ratios``, on the columns of ``basis``, which is of the highest degree.

    The settings are as given: a vector of them is an axis.
    """

    specs: list[PathSpec]
    basis: Basis | None
    degrees: np.ndarray | None
    ratios: Values
    lams: Array | None
    unpenalised: bool

    @property
    def shape(self) -> tuple[int, ...]:
        lams = (N_LAMS,) if self.lams is None else self.lams.shape
        return (*getattr(self.degrees, "shape", ()), *self.ratios.shape, *lams)

    @property
    def stable(self) -> bool:
        """A penalty or a bound acts on monomials; without either, a stable basis is taken."""
        return self.unpenalised and self.basis is not None and not self.specs[0].iterative

    def settings(self, lams: Array) -> GridSettings:
        """Given the penalties that every candidate had, in the grid's shape."""
        trailing = 1 if self.lams is None else self.lams.ndim
        given = {"degree": cast("Values | None", self.degrees), "l1_ratio": self.ratios}
        axes = {
            name: values for name, values in given.items() if values is not None and values.ndim
        }
        if trailing:
            axes["lam"] = cast(Values, lams if self.lams is None else self.lams)

        def spread(values: np.ndarray, after: int) -> Array:
            return xp.broadcast_to(values.reshape(values.shape + (1,) * after), lams.shape)

        degrees = (
            None if self.degrees is None else spread(self.degrees, trailing + self.ratios.ndim)
        )
        return GridSettings(Axes.of(axes), lams, spread(self.ratios, trailing), degrees)

    def check_size(self, each: int, what: str) -> None:
        if (count := math.prod(self.shape)) * each > limits.MAX_VALUES:
            raise ValueError(
                f"{count:,} candidates with {each:,} {what} each are {count * each:,} values, and "
                f"the limit is {limits.MAX_VALUES:,}: use a smaller grid"
            )

    def groups(self, rows: Rows) -> Iterator[DegreeGroup]:
        """One for each degree with many terms, or more terms than rows, and one for the others."""
        if self.degrees is None or self.basis is None:
            yield DegreeGroup(rows.n_features, None, [0], None, self.specs)
            return
        bases = [self.basis._replace(degree=int(degree)) for degree in self.degrees.flat]
        widths, width = np.array([len(basis.terms) for basis in bases]), np.inf
        while (widths < width).any():
            width = widths[widths < width].max()
            shared = width <= min(limits.SHARED_TERMS, rows.n_rows or np.inf) or not rows.rereadable
            places = np.flatnonzero(widths <= width if shared else widths == width).tolist()
            actives = (np.arange(width) < widths[places, None]).astype(backend.dtype)
            specs = [_narrowed(spec, width) for spec in self.specs]
            basis = max((bases[i] for i in places), key=lambda basis: basis.degree)
            yield DegreeGroup(int(width), basis, places, actives if places[1:] else None, specs)
            width = widths[places].min()

    def results(
        self,
        rows: Rows,
        of_group: Callable[[DegreeGroup], list[list[T]]],
        lams: Sequence[Array] | None = None,
    ) -> list[T]:
        """Those that ``of_group`` gives by mix and degree, in the grid's order."""
        found: dict[int, tuple[T, ...]] = {}
        for group in self.groups(rows):
            with narrow_blas(rows, group.width):
                by_mix = of_group(group._replace(lams=lams))
                found |= zip(group.places, zip(*by_mix, strict=True), strict=True)
        return [result for place in sorted(found) for result in found[place]]

    def joined(self, parts: Sequence[Array], per_response: bool = False) -> Array:
        """The results' values, (..., L) each, as (..., *shape); and then any axis of responses."""
        if per_response:
            return xp.moveaxis(self.joined([xp.moveaxis(part, -1, 0) for part in parts]), 0, -1)
        whole = xp.asarray(parts[0]) if len(parts) == 1 else xp.concatenate(parts, -1)
        shape = (*self.shape[:-1], -1) if self.lams is None else self.shape
        return whole.reshape((*whole.shape[:-1], *shape))


def _narrowed(spec: PathSpec, width: int) -> PathSpec:
    return spec._replace(penalty=jax.tree.map(lambda a: a[:width] if a.ndim else a, spec.penalty))


def _mapped(
    on: object, spec: PathSpec, actives: Array, solver: Callable[..., T], **static: Hashable
) -> T:
    return backend.map(lambda active: solver(on, spec, active, **static), actives)
