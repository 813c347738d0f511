"""One model out of a grid of them, or a part of the grid."""

import dataclasses
import operator
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from gramian._core.record import Record
from gramian._core.status import Status

R = TypeVar("R", bound=Record)

#: For each axis an integer, which may be traced, or a slice.
GridIndex = tuple[Any, ...]


def grid_index(index: Any, names: Sequence[str], shape: Sequence[int], noun: str) -> GridIndex:
    """The index, checked. Axes that it leaves out, or skips by ``...``, are kept whole."""
    if index is None:
        raise IndexError(f"every {noun} failed, so there is no best one")
    if len(shape) != len(names):
        raise IndexError("this is a stack of results: index each one inside jax.vmap")
    given = list(index) if isinstance(index, tuple) else [index]
    gap = next((at for at, i in enumerate(given) if i is ...), len(given))
    before, after = given[:gap], given[gap + 1 :]
    given = [*before, *[slice(None)] * (len(names) - len(before) - len(after)), *after]
    if len(given) != len(names) or not all(map(_is_index, given)):
        raise IndexError(f"a {noun} takes one integer, or a slice, for each of {tuple(names)}")
    for i, name, size in zip(given, names, shape, strict=True):
        if isinstance(i, slice):
            if not range(size)[i]:
                raise IndexError(f"this slice of {name} holds no {noun}")
        # JAX would clamp such an index, and a loop over the grid would then never end.
        elif not isinstance(i, jax.core.Tracer) and not -size <= i < size:
            raise IndexError(f"{noun} {i} is out of range for an axis of {size}")
    return tuple(given)


def is_single(index: GridIndex) -> bool:
    return not any(isinstance(i, slice) for i in index)


def taken(
    grid: Record, index: GridIndex, kind: type[R], shared: Collection[str] = (), **given: object
) -> R:
    """A ``kind`` of the grid's fields at ``index``. Static and ``shared`` ones have no axes."""
    fields = dict(given)
    for field in dataclasses.fields(kind):
        if field.name not in given and field.name in vars(grid):
            value, whole = vars(grid)[field.name], field.metadata.get("static")
            fields[field.name] = value if whole or field.name in shared else at(value, index)
    if isinstance(status := fields.get("status"), np.integer):
        fields["status"] = Status(int(status))
    return kind(**fields)


def at(tree: Any, index: GridIndex) -> Any:
    return jax.tree.map(operator.itemgetter(index), tree) if index else tree


def _is_index(i: Any) -> bool:
    kind = getattr(getattr(i, "dtype", None), "kind", "")
    return type(i) in (int, slice) or (kind in ("i", "u") and np.ndim(i) == 0)
