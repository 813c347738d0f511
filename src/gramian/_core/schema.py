"""What the columns of a table mean, and the names of the features that they become."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Column:
    """A numeric column, or with ``levels`` a categorical one."""

    name: str
    levels: tuple[str, ...] | None = None
    #: Whether the first level is the reference, which has no indicator.
    reference: bool = True
    #: The formula's term that it is one column of, if that has another name.
    term: str | None = None

    @property
    def features(self) -> tuple[str, ...]:
        if self.levels is None:
            return (self.name,)
        return tuple(f"{self.name}[{level}]" for level in self.levels[self.reference :])


@dataclass(frozen=True)
class Schema:
    """The input columns in order, and the name of the response or the names of several.

    It is false if X was an array, whose columns go by position: then it names only responses.
    """

    columns: tuple[Column, ...]
    target: str | None = None
    responses: tuple[str, ...] | None = None
    positional: bool = False

    def __bool__(self) -> bool:
        return not self.positional

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.features)

    @property
    def terms(self) -> dict[str, tuple[str, ...]]:
        """The features of each term of a formula, or else of each column."""
        terms: dict[str, tuple[str, ...]] = {}
        for column in self.columns:
            name = column.term or column.name
            terms[name] = terms.get(name, ()) + column.features
        return terms

    def without_intercept(self) -> "Schema":
        """The first category keeps all its levels, or its reference would be held at zero."""
        first = next((column for column in self.columns if column.levels), None)
        columns = (replace(c, reference=False) if c is first else c for c in self.columns)
        return replace(self, columns=tuple(columns))
