"""What the columns of a table mean, and the names of the features that they become."""

import functools
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Column:
    """A numeric column, or with ``levels`` a categorical one."""

    name: str
    levels: tuple[str, ...] | None = None
    #: Whether the first level is the reference, which has no indicator.
    reference: bool = True
    #: The formula's term that it is one column of, if that has another name.
    term: str | None = None
    #: If it is imputed: its mean, or each level's share, in the training rows.
    fill: tuple[float, ...] | None = None
    #: The level that a missing cell takes, if those were too rare to be a level of their own.
    gap: str | None = None

    @property
    def features(self) -> tuple[str, ...]:
        if self.levels is None:
            return (self.name,)
        return tuple(f"{self.name}[{level}]" for level in self.levels[self.reference :])


@dataclass(frozen=True)
class Term:
    """An interaction of ``factors``, or one alone, as the products that keep the rank full.

    A basis, such as a spline's, is a ``Column`` whose levels number its columns.
    """

    factors: tuple[str, ...]
    products: tuple[tuple[Column, ...], ...]

    @property
    def name(self) -> str:
        return ":".join(self.factors)


@dataclass(frozen=True)
class TransformState:
    """What a call in a formula took from the training rows, such as a spline's knots."""

    call: str
    values: tuple[tuple[float, ...], ...]
    #: The range beyond which a spline keeps its end value.
    held: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Formula:
    """How a schema's columns come from the ``inputs``.

    A category that is itself one of those columns has its levels there, and none here.
    ``outputs`` are the further columns that only the responses and ``offsets`` read.
    """

    responses: tuple[str, ...]
    terms: tuple[Term, ...]
    intercept: bool
    inputs: tuple[Column, ...]
    outputs: tuple[str, ...]
    state: tuple[TransformState, ...]
    #: What each call of ``offset`` holds.
    offsets: tuple[str, ...] = ()
    #: If the inputs are imputed: those that are not text, with what fills their gaps.
    means: tuple[Column, ...] | None = None

    @functools.cached_property
    def names(self) -> frozenset[str]:
        return frozenset((*self.outputs, *(column.name for column in self.inputs)))

    def __str__(self) -> str:
        right = ["0"] * (not self.intercept) + [term.name for term in self.terms]
        right += [f"offset({offset})" for offset in self.offsets]
        left = f"cbind({', '.join(self.responses)})" if self.responses[1:] else self.responses[0]
        return f"{left} ~ {' + '.join(right) or 1}"


@dataclass(frozen=True)
class Reading:
    """How the command read a model's file, and about where its numeric ``columns`` lay there."""

    missing: tuple[str, ...] = ()
    decimal: str | None = None
    thousands: str | None = None
    columns: tuple[str, ...] = ()
    lows: tuple[float, ...] = ()
    highs: tuple[float, ...] = ()


@dataclass(frozen=True)
class Schema:
    """The input columns in order, and the name of the response or the names of several.

    It is false if X was an array, whose columns go by position: then it names only responses.
    """

    columns: tuple[Column, ...]
    target: str | None = None
    responses: tuple[str, ...] | None = None
    positional: bool = False
    formula: Formula | None = None
    #: The column that holds each row's offset.
    offset: str | None = None
    reading: Reading | None = field(default=None, compare=False)

    def __bool__(self) -> bool:
        return not self.positional

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.features)

    @property
    def imputes(self) -> bool:
        filled = self.formula is not None and self.formula.means is not None
        return filled or any(column.fill is not None for column in self.columns)

    @property
    def has_offset(self) -> bool:
        """Whether a frame's own columns give the offset."""
        return self.offset is not None or bool(self.formula and self.formula.offsets)

    @property
    def inputs(self) -> tuple[Column, ...]:
        """The columns that a frame must have, but for the responses and the offset."""
        return self.formula.inputs if self.formula else self.columns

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
        if self.formula and not self.formula.intercept:
            return self
        first = next((column for column in self.columns if column.levels), None)
        columns = (replace(c, reference=False) if c is first else c for c in self.columns)
        return replace(self, columns=tuple(columns))
