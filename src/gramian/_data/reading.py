"""The arguments that hold the rows, and how they are to become numbers."""

from typing import Any, NamedTuple

from gramian._core.schema import Schema

Label = str | bool | int | float
Classes = tuple[Label, ...]


class Arguments(NamedTuple):
    """As the user gave them, for all the rows or for a batch. All but X may name its columns."""

    X: Any
    y: Any = None
    weights: Any = None
    offset: Any = None


class ReadOptions(NamedTuple):
    """It is plain data, which a worker can be sent."""

    #: With one, a frame's columns are matched by name, and with ``new_levels`` may add to it.
    schema: Schema | None = None
    new_levels: bool = False
    responses: bool = True
    #: Further columns that are not features.
    aside: tuple[str, ...] = ()
    #: Whether an unseen level is taken as the first, and an unknown class as one past the last.
    lenient: bool = False
    #: The labels whose places stand for y.
    classes: Classes | None = None
    #: If y counts each class in a row's trials: how many of their shares to keep.
    shares: int | None = None
    #: Whether the offset is taken from y, which is all that it means without a link.
    subtracts: bool = False
