"""A grid of settings as lines: one axis runs along each line, and the others tell lines apart."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gramian._data.checks import choice

_WORDS = {"learning_rate": "learning rate", "lam": "penalty (lam)", "batch_size": "batch size"}


class Line(NamedTuple):
    label: str
    #: Takes the line's values from any array of the grid's shape, in the order of ``x``.
    where: tuple[int | np.ndarray, ...]
    x: np.ndarray


def axis_label(name: str) -> str:
    return _WORDS.get(name, name)


def settings(axes: Mapping[str, ArrayLike], name: str, shape: tuple[int, ...]) -> np.ndarray:
    """One axis's value at each point of the grid."""
    if len(shape) != len(axes):
        raise ValueError("this is a stack of results: plot one of them at a time")
    values = np.asarray(axes[name])
    if values.ndim == 1:
        values = values.reshape([-1 if other == name else 1 for other in axes])
    return np.broadcast_to(values, shape)


def lines_along(
    axes: Mapping[str, ArrayLike], along: str, shape: tuple[int, ...]
) -> Iterator[Line]:
    place = list(axes).index(choice("against", along, list(axes)))
    grids = {name: settings(axes, name, shape) for name in axes}
    for rest in np.ndindex(shape[:place] + shape[place + 1 :]):
        x = grids[along][(*rest[:place], slice(None), *rest[place:])]
        order = np.arange(len(x)) if x.dtype.kind == "U" else np.argsort(x)
        index = (*rest[:place], order, *rest[place:])
        words = [word(name, grid[index][0]) for name, grid in grids.items() if name != along]
        yield Line(", ".join(words), index, x[order])


def word(name: str, value: object) -> str:
    if isinstance(value, str):
        return value
    return f"{name} {value:.3g}" if isinstance(value, np.floating) else f"{name} {value}"
