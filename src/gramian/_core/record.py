"""Frozen pytrees with a readable ``repr``, and the response axis of their fields."""

import dataclasses
import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, dataclass_transform

import jax
import numpy as np
from jax.typing import ArrayLike

from gramian._core.status import Status

if TYPE_CHECKING:

    class Values(np.ndarray[Any, Any], jax.Array, float):  # type: ignore[misc]
        """An array that users see. Their data decide which of these it is, so it passes as any."""

        def _operator(self, other: object, /) -> "Values": ...

        __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __matmul__ = _operator  # type: ignore[assignment]
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rmatmul__ = _operator  # type: ignore[assignment]
        __getitem__ = _operator

        # As a descriptor, a field of this type is given any array and reads as itself.
        def __get__(self, record: object, owner: object) -> Self: ...
        def __set__(self, record: object, value: ArrayLike) -> None: ...

        def reshape(self, *shape: object) -> "Values": ...  # type: ignore[override]

    class Statuses(Values, Status):  # type: ignore[misc]
        """A ``Status``, or an array of them."""

    class OptionalValues:
        """The type of a field that is given any array or None, and reads as ``Values | None``."""

        def __get__(self, record: object, owner: object) -> Values | None: ...
        def __set__(self, record: object, value: ArrayLike | None) -> None: ...

    class OccasionalValues:
        """The same where the call decides which, so that users need not test it for None."""

        def __get__(self, record: object, owner: object) -> Values: ...
        def __set__(self, record: object, value: ArrayLike | None) -> None: ...

else:
    Values = Statuses = OptionalValues = OccasionalValues = Any

T = TypeVar("T")


def static(**options: Any) -> Any:
    """A hashable field that is part of the pytree's structure, not a leaf."""
    return dataclasses.field(metadata={"static": True}, **options)


def optional(*, default: None) -> Any:
    """A field that only some results have, and that is None in the others."""
    return dataclasses.field(default=default)


def per_response(**options: Any) -> Any:
    """A field whose last axis counts responses. Users with a vector ``y`` never see that axis."""
    return dataclasses.field(metadata={"per_response": True}, **options)


@dataclass_transform(
    eq_default=False, kw_only_default=True, field_specifiers=(static, optional, per_response)
)
class Record:
    """Subclasses are frozen, keyword-only dataclasses, registered as pytrees."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)(cls)
        jax.tree_util.register_dataclass(cls)

    def _replace(self, **changes: object) -> Self:
        return type(self)(**vars(self) | changes)

    def __repr__(self) -> str:
        lines = [
            f"  {field.name}={self._show(field.name)},"
            for field in dataclasses.fields(self)
            if field.repr and field.name[0] != "_" and getattr(self, field.name) is not None
        ]
        return "\n".join([f"{type(self).__name__}(", *lines, ")"])

    def _show(self, name: str) -> str:
        value = getattr(self, name)
        if name != "status" or isinstance(value, jax.core.Tracer):
            return brief(value)
        codes, counts = np.unique(value, return_counts=True)
        if np.ndim(value) == 0:
            return Status(codes[0]).name
        return brief({Status(c).name: int(n) for c, n in zip(codes, counts, strict=True)})


def brief(value: Any) -> str:
    """A value on one line: short arrays in full, others by dtype and shape."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, Record):
        return f"{type(value).__name__}(...)"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {brief(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, np.ndarray | np.generic | jax.Array):
        return repr(value)
    if isinstance(value, jax.core.Tracer) or value.ndim > 1 or value.size > 12:
        return f"{value.dtype}{list(value.shape)}"
    return np.array2string(
        np.asarray(value), 200, separator=", ", formatter={"float_kind": "{:.6g}".format}
    )


def drop_response_axis(tree: T) -> T:
    return _on_responses(lambda leaf: leaf[..., 0], tree)


def add_response_axis(tree: T) -> T:
    return _on_responses(lambda leaf: leaf[..., None], tree)


def _on_responses(change: Callable[[Any], Any], tree: Any) -> Any:
    if not isinstance(tree, Record):
        return tree
    changed = {}
    for field in dataclasses.fields(tree):
        value = getattr(tree, field.name)
        if field.metadata.get("per_response"):
            changed[field.name] = jax.tree.map(change, value)
        elif isinstance(value, Record):
            changed[field.name] = _on_responses(change, value)
    return tree._replace(**changed)
