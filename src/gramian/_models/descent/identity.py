"""Digests of a call's data, start and settings, which are the same in any process."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping

import jax
import numpy as np

from gramian._core.frozen import Frozen, Traced, plain
from gramian._core.sparse import SparseMatrix
from gramian._data.host import HostRows
from gramian._data.kinds import is_series
from gramian._solvers.descent.example_stream import ExampleStream

_PIECE = 4096


def digest(value: object) -> bytes:
    found = hashlib.sha256()
    for part in _parts(value):
        found.update(len(part).to_bytes(8) + part)
    return found.digest()


def _parts(value: object) -> Iterator[bytes]:
    if isinstance(value, str | bytes | int | float | np.dtype | range | None):
        # A trace may name an address.
        yield re.sub(r" at 0x[0-9a-f]+", "", repr(value)).encode()
    elif isinstance(value, np.ndarray | np.generic | jax.Array):
        array = np.asarray(plain(value))
        if array.dtype == object:
            yield from _parts(array.tolist())
        else:
            yield from (f"{array.dtype}{array.shape}".encode(), array.tobytes())
    else:
        yield b"("
        for inner in _contents(value):
            yield from _parts(inner)
        yield b")"


def _contents(value: object) -> Iterable[object]:
    match value:
        case Traced():
            return [value.trace]
        case Frozen():
            return jax.tree.leaves(value.value)
        case HostRows():
            return (value.sparse_pieces if value.compact else value.pieces)(_PIECE)
        case ExampleStream():
            return value.pieces(_PIECE)
        case SparseMatrix():
            entries = value.unsplit().tocoo()
            return entries.row, entries.col, entries.data
        case Mapping():
            return value.items()
        case list() | tuple():
            return value
    if is_series(value):
        return np.asarray(value), np.asarray(getattr(value, "index", ()))
    if not jax.tree_util.all_leaves([value]):
        return jax.tree.leaves(value)
    return [getattr(value, "__name__", type(value).__name__)]
