"""Arrays, frames and sparse matrices in memory, whole or as one batch of many."""

import functools
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.limits import FOLDED, MAX_DENSE_CELLS, SPARSE_FEATURES
from gramian._core.schema import Schema
from gramian._core.sparse import SparseMatrix
from gramian._data.alignment import match_responses, responses_of, with_responses
from gramian._data.checks import (
    as_numeric,
    check_finite,
    check_offset_shape,
    check_shapes,
    check_weights,
    has_tracer,
    numbers,
)
from gramian._data.dataset import Dataset
from gramian._data.devices import traced_rows
from gramian._data.encoding import Coded
from gramian._data.host import ArrayRows
from gramian._data.kinds import column_names, is_bare_column, is_frame, is_series, is_sparse
from gramian._data.labels import class_codes
from gramian._data.reading import Arguments, ReadOptions

if TYPE_CHECKING:
    from scipy.sparse import sparray


class SparseInput:
    """A SciPy sparse matrix. Its rows are made dense only for a pass that needs them so."""

    ndim = 2

    def __init__(self, matrix: "sparray") -> None:
        from scipy import sparse

        if matrix.dtype.kind not in "biuf":
            raise TypeError(f"X holds {matrix.dtype} values: convert them to real numbers")
        matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
        matrix = (sparse.csc_array if matrix.format == "csc" else sparse.csr_array)(matrix)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        self.matrix, self.shape = matrix.astype(np.float64, copy=False), matrix.shape
        many = self.shape[1] >= SPARSE_FEATURES
        self.stored = max(matrix.nnz / max(self.shape[0], 1), 1) if many else None

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        rows = self._rows(index)
        if rows.shape[0] * rows.shape[1] > MAX_DENSE_CELLS:
            raise ValueError(
                f"X is sparse, and this route needs {rows.shape[0]:,} x {rows.shape[1]:,} cells "
                f"of it dense at once; the limit is {MAX_DENSE_CELLS:,}. ols, ridge, lasso, "
                "elastic_net, path, glm and K-fold cross_validate keep it sparse."
            )
        return rows.toarray("C")

    def sparse_rows(self, index: slice | np.ndarray) -> SparseMatrix:
        return SparseMatrix.of(self._rows(index))

    def _rows(self, index: slice | np.ndarray) -> "sparray":
        # A fit to all of the columns at once may look at the first rows, and ask for no others.
        if isinstance(index, slice) and not index.start:
            whole = index.stop is None or index.stop >= self.shape[0]
            return self.matrix if whole else self.matrix[index]
        return self._by_row[index]

    @functools.cached_property
    def _by_row(self) -> "sparray":
        return self.matrix.tocsr()


def parse_memory(given: Arguments, reading: ReadOptions) -> Dataset:
    """Without a ``y`` the rows have no responses. Those that have names follow the schema."""
    if reading.classes and not isinstance(given.y, str):
        given = given._replace(y=class_codes(given.y, reading.classes, reading.lenient))
    named = None if reading.shares else _response_names(given.y)
    responses = match_responses(named, responses_of(reading.schema))
    schema = None
    if is_frame(given.X) or _is_column(given.X, reading.schema):
        from gramian._data.tables import parse_frame

        (X, y, weights, offset), schema = parse_frame(given, reading)
    else:
        X, y, weights, offset = _unnamed(given, reading.schema)
    y = np.empty((*X.shape[:1], 0)) if y is None else _array("y", y)
    if named and responses and named != responses:
        y = y[:, [named.index(name) for name in responses]]
    schema = with_responses(schema, responses)
    weights = None if weights is None else _array("weights", weights)
    check_shapes(X.shape, y.shape, None if weights is None else weights.shape)
    if reading.shares:
        y, weights = _shares(y, weights, reading.shares)
    vector = y.ndim == 1
    if offset is not None:
        offset = numbers("offset", offset, ndim=None)
        check_offset_shape(offset.shape, len(y))
        offset = xp.broadcast_to(offset, (len(y),))
        if reading.subtracts:
            y, offset = _matrix(y) - offset[:, None], None
    if backend.host:
        check_finite("y", y)
        if weights is not None:
            weights = np.asarray(weights, np.float64)
            check_weights(weights)
        names = schema.features if schema else None
        rows = ArrayRows(_matrix(X), _matrix(y), weights, names, offset=offset)
        return Dataset(rows=rows, schema=schema, vector=vector)
    if not hasattr(X, "dtype"):
        X = X[:]
        check_finite("X", X, columns=schema.features if schema else None)
    if weights is None:  # within a trace these are free, and outside one they would compile
        weights = (jnp if has_tracer(X) else np).ones(len(y), backend.dtype)
    X, y, weights = map(_on_jax, (_matrix(X), _matrix(y), weights))
    return Dataset(rows=traced_rows(Block(X, y, weights, offset)), schema=schema, vector=vector)


def _on_jax(given: np.ndarray | jax.Array) -> jax.Array:
    """A large constant that a trace takes in is kept from the compiler, which folds it slowly."""
    array = jnp.asarray(given, backend.dtype)
    taken_in = has_tracer(array) and not has_tracer(given)
    return backend.tied(array) if taken_in and array.size > FOLDED else array


def _unnamed(given: Arguments, schema: Schema | None) -> Arguments:
    """For an X that is no frame."""
    X, y, weights, offset = given
    if isinstance(y, str) or column_names(weights) or column_names(offset):
        raise TypeError(f"columns go by name only in a data frame, and X is {type(X).__name__}")
    if schema and schema.formula and not isinstance(X, Coded):
        raise TypeError(
            "this model has a formula, which finds its columns by name: pass a data frame. "
            "For features that you have computed yourself, use its .params"
        )
    if schema and schema.has_offset and offset is None:
        raise TypeError("this fit had an offset: pass the new rows' own, or offset=0")
    if is_frame(y):
        from gramian._data.frames import Frame

        y = Frame(y).matrix()
    return Arguments(SparseInput(X) if is_sparse(X) else _array("X", X), y, weights, offset)


def _shares(
    counts: np.ndarray, weights: np.ndarray | None, kept: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each class's share of a row's trials, which weigh it. A row with none has even shares."""
    check_finite("y", counts)
    if (negative := (counts < 0).any(1)).any():
        raise ValueError(f"cbind has a negative count at row {negative.argmax()}")
    trials = counts.sum(1, dtype=np.float64)
    counts = np.where(trials[:, None] > 0, counts, 1.0)
    shares = counts[:, :kept] / counts.sum(1, keepdims=True)
    return shares, trials if weights is None else trials * weights


def _response_names(y: object) -> tuple[str, ...] | None:
    """Those of several responses."""
    if not (is_frame(y) or column_names(y)):
        return None
    from gramian._data.tables import response_names

    names = response_names(y) or ()
    return tuple(names) if len(names) > 1 else None


def _is_column(X: object, schema: Schema | None) -> bool:
    """A column of numbers with no name is only an array."""
    if not (is_series(X) or is_bare_column(X)):
        return False
    from gramian._data.frames import Frame

    named = is_series(X) and (bool(schema) or getattr(X, "name", None) not in (None, ""))
    return named or (frame := Frame(X)).holds_text(*frame.keys)


def _array(name: str, value: Any) -> Any:
    if isinstance(value, Coded):
        return value
    if backend.host or not (isinstance(value, jax.Array) or has_tracer(value)):
        return as_numeric(name, value.toarray() if is_sparse(value) else value)
    array = jnp.asarray(value)
    if jnp.iscomplexobj(array):
        raise TypeError(f"{name} holds {array.dtype} values: convert them to real numbers")
    return array


def _matrix(array: np.ndarray) -> np.ndarray:
    return array[:, None] if array.ndim == 1 else array
