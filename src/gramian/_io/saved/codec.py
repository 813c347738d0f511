"""A model as a JSON tree that names its arrays, and back."""

import math
import types
import typing
from typing import Any

import jax
import numpy as np

from gramian._core.status import Status
from gramian._io.saved.archive import Unreadable
from gramian._io.saved.consistency import check_consistent
from gramian._io.saved.kinds import KIND_OF, SAVED, attributes, build, fields_of
from gramian._io.saved.upgrade import Fields


def encode(value: object, arrays: dict[str, np.ndarray], place: str) -> object:
    """``value`` as JSON. Its arrays go into ``arrays``, named by their path from ``place``."""

    def part(key: str | int, item: object) -> object:
        return encode(item, arrays, f"{place}/{key}")

    if (kind := KIND_OF.get(type(value))) in SAVED:
        fields = {name: part(name, item) for name, item in fields_of(value).items()}
        return {"kind": kind, "fields": fields}
    if isinstance(value, Status):
        return {"status": value.name}
    if isinstance(value, jax.core.Tracer):
        raise TypeError("a model cannot be saved inside jit, vmap or grad: return it first")
    if isinstance(value, str):
        return str(value)
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        if getattr(value.dtype, "kind", "V") not in "biuf":
            raise TypeError(f"cannot save {place}: it holds {value.dtype} values")
        arrays[place] = np.asarray(value)
        return {"array": place, "dtype": value.dtype.name, "shape": list(value.shape)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, int | float):
        return value
    if type(value) is tuple or type(value) is list:
        return {type(value).__name__: [part(i, item) for i, item in enumerate(value)]}
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return {"dict": {key: part(i, item) for i, (key, item) in enumerate(value.items())}}
    raise TypeError(
        f"cannot save {place}, a {type(value).__name__}: a file holds no classes, so build your "
        "parameters from arrays, lists, tuples and dicts with text keys"
    )


def decode(node: object, arrays: dict[str, np.ndarray]) -> object:
    """The inverse of ``encode``. It builds only the library's own classes."""
    match node:
        case None | int() | float() | str():
            return node
        case {"kind": str(kind), "fields": dict(fields)}:
            return _build(kind, {name: decode(item, arrays) for name, item in fields.items()})
        case {"array": str(name), "dtype": dtype, "shape": shape}:
            if name not in arrays:
                raise ValueError(f"the array {name!r} is missing")
            if [arrays[name].dtype.name, list(arrays[name].shape)] != [dtype, shape]:
                raise ValueError(f"the array {name!r} is not the one that the header describes")
            return arrays[name][()]
        case {"status": str(name)} if name in Status.__members__:
            return Status[name]
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(decode(item, arrays) for item in items)
        case {"list": list(items)}:
            return [decode(item, arrays) for item in items]
        case {"dict": dict(items)}:
            return {key: decode(item, arrays) for key, item in items.items()}
    raise ValueError(f"the header has the entry {node!r:.80}")


def _build(kind: str, stored: Fields) -> object:
    if isinstance(stored.get("status"), np.integer):
        stored["status"] = Status(int(stored["status"]))
    try:
        built = build(kind, stored)
    except (AttributeError, IndexError, KeyError, TypeError) as error:  # from an upgrade
        raise ValueError(f"{kind} has no usable {error!s:.60}") from None
    kind, hints = KIND_OF[type(built)], typing.get_type_hints(type(built))
    if kind not in SAVED:
        raise Unreadable(f"it holds a {kind!r}, which needs a newer gramian")
    for name, value in fields_of(built).items():
        if not _conforms(value, hints[attributes(kind)[name]]):
            raise ValueError(f"the field {name!r} of {kind} is {value!r:.60}")
    check_consistent(built)
    return built


def _conforms(value: object, hint: Any) -> bool:
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return any(_conforms(value, option) for option in options)
    if origin is typing.Literal:
        return isinstance(value, str) and value in options
    if origin is tuple and options[-1] is ...:
        return isinstance(value, tuple) and all(_conforms(item, options[0]) for item in value)
    if hint is Any or hint is jax.Array:
        return not isinstance(value, str)
    return isinstance(value, int | float if hint is float else origin or hint)
