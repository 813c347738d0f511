"""What the columns of a table mean, and the names of the features that they become."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    """A numeric column, or with ``levels`` a categorical one whose first level is the reference."""

    name: str
    levels: tuple[str, ...] | None = None

    @property
    def features(self) -> tuple[str, ...]:
        if self.levels is None:
            return (self.name,)
        return tuple(f"{self.name}[{level}]" for level in self.levels[1:])


@dataclass(frozen=True)
class Schema:
    """The input columns in order, and the response's name where it has one."""

    columns: tuple[Column, ...]
    target: str | None = None

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.features)
