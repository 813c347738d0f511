"""One model out of a grid of them, or a part of the grid."""

import dataclasses
import operator
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias, TypeVar

import jax
import numpy as np

from gramian._core.axes import Axes
from gramian._core.record import Record
from gramian._core.rows import T
from gramian._core.status import Status
from gramian._data.checks import has_tracer

R = TypeVar("R", bound=Record)

#: For each axis an integer, which may be traced, a slice, or where allowed an array of integers.
GridIndex: TypeAlias = tuple[Any, ...]


def grid_index(
    index: object, names: Sequence[str], shape: Sequence[int], noun: str, arrays: bool = False
) -> GridIndex:
    """The index, checked. Axes that it leaves out, or skips by ``...``, are kept whole.

    With ``arrays`` it may also hold lists and arrays of integers, and masks.
    """
    if index is None:
        raise IndexError(f"every {noun} failed, so there is no best one")
    if len(shape) != len(names):
        raise IndexError("this is a stack of results: index each one inside jax.vmap")
    given: list[Any] = list(index) if isinstance(index, tuple) else [index]
    given = [part for i in given for part in _as_arrays(i)] if arrays else given
    gap = next((at for at, i in enumerate(given) if i is ...), len(given))
    before, after = given[:gap], given[gap + 1 :]
    given = [*before, *[slice(None)] * (len(names) - len(before) - len(after)), *after]
    if len(given) != len(names) or not all(_is_index(i, arrays) for i in given):
        raise IndexError(f"a {noun} takes one integer, or a slice, for each of {tuple(names)}")
    for i, name, size in zip(given, names, shape, strict=True):
        if isinstance(i, slice):
            if not range(size)[i]:
                raise IndexError(f"this slice of {name} holds no {noun}")
        # JAX would clamp such an index, and a loop over the grid would then never end.
        elif not isinstance(i, jax.core.Tracer) and np.any((i < -size) | (i >= size)):
            raise IndexError(f"{noun} {i} is out of range for an axis of {size}")
    return tuple(given)


def is_single(index: GridIndex) -> bool:
    return not any(isinstance(i, slice) or np.ndim(i) for i in index)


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


def at(tree: T, index: GridIndex) -> T:
    if has_tracer(index):  # which NumPy's arrays do not take
        tree = jax.tree.map(jax.numpy.asarray, tree)
    return jax.tree.map(operator.itemgetter(index), tree) if index else tree


def axes_after(grid: Axes, index: GridIndex, noun: str) -> Axes:
    """The axes that NumPy's rules leave. Arrays that index several at once make one, ``noun``.

    An axis of more dimensions has a row for each place along the first axes.
    """
    axes = grid.by_name
    chosen = {
        name: i if isinstance(i, slice) or not np.ndim(i) else i.ravel()
        for name, i in zip(axes, index, strict=True)
    }

    def values(name: str) -> np.ndarray:
        depth = axes[name].ndim - 1
        paired = len({np.shape(i) for i in index[:depth]} - {()}) < 2
        own, firsts = axes[name], list(chosen.values())[:depth]
        for axis, i in reversed([*enumerate(firsts)] if not paired else []):
            own = own[(slice(None),) * axis + (i,)]
        return (own[tuple(firsts)] if paired else own)[..., chosen[name]]

    kept = [(name, values(name)) for name, i in chosen.items() if isinstance(i, slice)]
    arrays = {name: i for name, i in zip(axes, index, strict=True) if np.ndim(i)}
    shape = np.broadcast_shapes(*map(np.shape, arrays.values()))
    made: list[tuple[str, np.ndarray]] = []
    for axis, length in enumerate(shape, -len(shape)):
        along = [n for n, a in arrays.items() if a.ndim >= -axis and a.shape[axis] == length]
        along = [n for n in along if length > 1 or arrays[n].size == 1]
        alone = len(along) == 1 and arrays[along[0]].size == length
        name = along[0] if alone else noun
        while name in dict(kept + made):
            name += "'"
        made.append((name, values(along[0]) if alone else np.arange(length)))
    places = [at for at, i in enumerate(index) if not isinstance(i, slice)]
    first = places[0] if places and places[-1] - places[0] < len(places) else 0
    return grid.with_values(dict(kept[:first] + made + kept[first:]))


def _as_arrays(i: object) -> Sequence[object]:
    if i is ... or isinstance(i, slice | jax.core.Tracer) or not (array := np.asarray(i)).ndim:
        return [i]
    return array.nonzero() if array.dtype == bool else [array]


def _is_index(i: object, arrays: bool) -> bool:
    kind = getattr(getattr(i, "dtype", None), "kind", "")
    return type(i) in (int, slice) or (
        kind in ("i", "u") and (arrays or getattr(i, "ndim", 1) == 0)
    )
