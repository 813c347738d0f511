"""Errors that name the argument, the place and the remedy."""

import operator
from collections.abc import Iterator, Mapping, MappingView, Sequence
from typing import Any, TypedDict, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gramian._core.backend import backend, xp
from gramian._core.rows import T

_OPAQUE = Iterator, Mapping, MappingView


class Range(TypedDict, total=False):
    """The keywords of ``check_range``."""

    at_least: float
    above: float
    at_most: float
    below: float
    infinite: bool


def jax_arrays(tree: object) -> Iterator[jax.Array]:
    """Those in any argument. A long list is rows of numbers, and would cost more than the fit."""

    def opaque(node: object) -> bool:
        return len(node) > 1000 if isinstance(node, list) else isinstance(node, _OPAQUE)

    for leaf in jax.tree.leaves(tree, is_leaf=opaque):
        if isinstance(leaf, jax.Array):
            yield leaf
        elif isinstance(leaf, Mapping):  # whose keys JAX would sort
            yield from jax_arrays(list(leaf.values()))


def has_tracer(tree: object) -> bool:
    return any(isinstance(array, jax.core.Tracer) for array in jax_arrays(tree))


def is_zero(value: object) -> bool:
    return not has_tracer(value) and not np.asarray(value).any()


def in_dtype(tree: T) -> T:
    """A pytree of ours, or an optimiser's, with its floats in the backend's dtype."""

    def cast(leaf: ArrayLike) -> ArrayLike:
        leaf = leaf if hasattr(leaf, "dtype") else np.asarray(leaf)
        return xp.asarray(leaf, backend.dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(cast, tree)


def numbers(
    name: str, value: object, *, ndim: int | tuple[int, ...] | None = 0, **bounds: Unpack[Range]
) -> Any:
    """A numeric option in the backend's dtype.

    The value of a tracer cannot be checked: its solver must report it in ``status``.
    """
    array: Any
    if has_tracer(value):
        array = jnp.asarray(value, backend.dtype)
    else:
        given = as_numeric(name, value)
        check_range(name, given, **bounds)
        array = given.astype(backend.dtype)
    allowed = (ndim,) if isinstance(ndim, int) else ndim
    if allowed is not None and array.ndim not in allowed:
        kinds = " or ".join(("a number", "a vector", "a matrix")[n] for n in allowed)
        raise ValueError(f"{name} must be {kinds}, but its shape is {array.shape}")
    return array


#: What else to do about text, by the argument that holds it.
_FOR_TEXT = {
    "X": ", or pass a data frame, whose text columns become indicators",
    "y": ", or predict classes with gm.glm",
}


def as_numeric(name: str, value: object, role: str | None = None) -> np.ndarray:
    """A real NumPy array. One that is already numeric is neither copied nor converted.

    ``role`` is the argument that the value is a part of, if ``name`` is not that.
    """
    if (index := _first_masked(value)) is not None:
        raise ValueError(f"{name} has a masked value{_place(index)}: drop or fill it")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: {_uneven_row(value) or error}") from None
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OSUT":
        raise TypeError(f"{name} holds {array.dtype} values: convert them to real numbers")
    cells = np.asarray(value, dtype=object)  # as given: NumPy turns [1, "a"] into two strings
    numbers = np.empty(cells.shape)
    for index, cell in np.ndenumerate(cells):
        if isinstance(cell, str | bytes):
            raise TypeError(
                f"{name} has the text {cell[:40]!r}{_place(index)}: convert it to a number"
                + _FOR_TEXT.get(role or name, "")
            )
        try:
            numbers[index] = float(cell)
        except (TypeError, ValueError):
            raise TypeError(f"{name} has {cell!r:.60}{_place(index)}, not a number") from None
    return numbers


def _first_masked(value: Any) -> tuple[int, ...] | None:
    """NumPy drops the masks of a list's rows when it makes an array of them."""
    if not isinstance(value, list | tuple):
        return tuple(np.argwhere(np.ma.getmaskarray(value))[0]) if np.ma.is_masked(value) else None
    if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, value))):
        for i, row in enumerate(value):
            if (index := _first_masked(row)) is not None:
                return (i, *index)
    return None


def check_finite(
    name: str,
    values: np.ndarray,
    rows: range | np.ndarray | None = None,
    columns: Sequence[str] | None = None,
) -> None:
    """``rows[i]`` is the row of the user's data that ``values[i]`` came from."""
    if np.isfinite(values).all():
        return
    index = np.argwhere(~np.isfinite(values))[0]
    kind = "NaN" if np.isnan(values[tuple(index)]) else "infinity"
    if rows is not None:
        index[0] = rows[index[0]]
    raise ValueError(f"{name} has {kind}{_place(index, columns)}: drop the row or fill the value")


def check_weights(weights: np.ndarray, first_row: int = 0) -> None:
    check_finite("weights", weights, range(first_row, first_row + len(weights)))
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise ValueError(
            f"weights has the negative value {weights[row]:g} at row {first_row + row}: "
            "weights must be 0 or more"
        )


def check_shapes(X: tuple[int, ...], y: tuple[int, ...], weights: tuple[int, ...] | None) -> None:
    if len(X) not in (1, 2):
        raise ValueError(f"X must be (rows,) or (rows, features), but its shape is {X}")
    if len(y) not in (1, 2):
        raise ValueError(f"y must be (rows,) or (rows, responses), but its shape is {y}")
    if y[0] != X[0]:
        raise ValueError(f"X has {X[0]} rows but y has {y[0]}: each row needs one response")
    if weights is not None and weights != X[:1]:
        raise ValueError(f"weights must have shape {X[:1]}, one for each row of X, not {weights}")


def check_offset_shape(shape: tuple[int, ...], n_rows: int) -> None:
    if len(shape) > 1:
        raise ValueError(f"offset must be a number or a vector, but its shape is {shape}")
    if shape not in ((), (n_rows,)):
        raise ValueError(f"offset has {shape[0]:,} values but X has {n_rows:,} rows")


def check_range(
    name: str,
    values: np.ndarray,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    infinite: bool = False,
) -> None:
    rules = [("a number" if infinite else "finite", ~np.isnan(values))]
    rules += [] if infinite else [("finite", np.isfinite(values))]
    for words, holds, bound in [
        ("non-negative" if at_least == 0 else f"at least {at_least}", operator.ge, at_least),
        ("positive" if above == 0 else f"above {above}", operator.gt, above),
        (f"at most {at_most}", operator.le, at_most),
        (f"below {below}", operator.lt, below),
    ]:
        if bound is not None:
            rules.append((words, holds(values, bound)))
    for words, good in rules:
        if not good.all():
            index = tuple(np.argwhere(~good)[0])
            where = f"{name}[{', '.join(map(str, index))}]" if index else "it"
            raise ValueError(f"{name} must be {words}, but {where} is {values[index]:g}")


def integer(name: str, value: Any, at_least: int = 0) -> int:
    """A whole number that sets a shape or a count, and so cannot be traced."""
    try:
        if isinstance(value, bool):
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a plain integer, not {value!r:.60}") from None
    if number < at_least:
        raise ValueError(f"{name} must be at least {at_least}, but it is {number}")
    return number


def choice(name: str, value: object, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def _place(index: Sequence[int] | np.ndarray, columns: Sequence[str] | None = None) -> str:
    if len(index) == 2:
        return f" at row {index[0]}, column {repr(columns[index[1]]) if columns else index[1]}"
    return f" at row {index[0]}" if len(index) else ""


def _uneven_row(rows: Any) -> str | None:
    sizes = [operator.length_hint(row, 1) for row in rows]
    for row, size in enumerate(sizes):
        if size != sizes[0]:
            return f"row {row} has {size} values and row 0 has {sizes[0]}"
    return None
