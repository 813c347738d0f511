"""What a text that stands for y means: a column, a new formula, or a model's own."""

from collections.abc import Iterable
from typing import TypeGuard

from gramian._core.schema import Formula, Schema
from gramian._core.summary import Summary
from gramian._data.batches import Source
from gramian._data.dataset import Dataset
from gramian._data.formula.expression import inputs_of, translate
from gramian._data.formula.syntax import Parsed, parse
from gramian._data.kinds import ImputedFrame, column_names, names_among
from gramian._data.messages import listing, show
from gramian._data.reading import Arguments, ReadOptions
from gramian._data.sources import source_of


def may_be_formula(y: object) -> TypeGuard[str]:
    return isinstance(y, str) and "~" in y


def resolve(
    source: Source, given: Arguments, reading: ReadOptions, fit_intercept: bool
) -> tuple[object, Schema | None]:
    """The names of the responses in place of a formula, and the schema that holds it."""
    y, schema = given.y, reading.schema
    known, names = schema.formula if schema else None, column_names(y)
    if known and names and (names[0] in known.responses or not may_be_formula(y)):
        _check_not_raw(known, names[0])
        return y, schema
    if not (may_be_formula(y) or (known and y is None)):
        return y, schema
    if (frame := source.frame) is None or y in frame.keys:
        return y, schema
    if y is not None:
        if not len(frame):
            raise ValueError("X has no rows")
        taken = names_among((given.weights, given.offset, reading.aside))
        available = [column.name for column in known.inputs] if known else frame.columns
        parsed = parse(y, [name for name in available if known or name not in taken])
        if not schema:
            from gramian._data.formula.learn import learn

            if parsed.offsets and given.offset is not None:
                raise TypeError("the formula has an offset: add this one to it, as a column")
            schema = learn(parsed, source, frame, parsed.intercept and fit_intercept, given.weights)
        elif not (known and _same(known, parsed)):
            own = f"to {str(known)!r:.200}: leave y out" if known else "without one"
            raise ValueError(f"y is the formula {show(y)}, but the model was fitted {own}")
    assert schema is not None
    assert schema.formula is not None
    first, *others = schema.formula.responses
    return [first, *others] if others else first, schema


def drops_intercept(X: object, y: object) -> tuple[object, bool]:
    """X, and whether y, or else the formula of X as a summary, says ``0 +``."""
    if not may_be_formula(y):
        held = X.schema if isinstance(X, Dataset) else X._schema if isinstance(X, Summary) else None
        return X, bool(held and held.formula and not held.formula.intercept)
    frame = (source := source_of(X)).frame
    return source.X, not (frame is None or y in frame.keys or parse(y, frame.columns).intercept)


def without_columns(X: object, y: object, aside: Iterable[object]) -> object:
    """A frame in memory, less the columns that the arguments ``aside`` name and y does not."""
    names = {name for name in aside if isinstance(name, str)}
    if not names or (frame := Source(X).frame) is None:
        return X
    formula = may_be_formula(y) and y not in frame.keys
    names -= parse(str(y), [""]).mentioned if formula else set(column_names(y) or ())
    rest = frame.table.drop([frame.keys[name] for name in names & frame.keys.keys()]).to_native()
    return ImputedFrame(rest) if frame.imputed else rest


def _same(formula: Formula, parsed: Parsed) -> bool:
    terms = {frozenset(term.factors) for term in formula.terms}
    ours = formula.responses, terms, set(formula.offsets)
    return ours == (parsed.responses, set(map(frozenset, parsed.terms)), set(parsed.offsets))


def _check_not_raw(formula: Formula, y: str) -> None:
    """Scoring a model of log(wage) against wage would give a number, and a wrong one."""
    raw = inputs_of(*(translate(name) for name in formula.responses if name not in formula.names))
    if y in raw and y not in formula.responses:
        raise ValueError(
            f"y is {show(y)}, but the model predicts {listing(formula.responses)}: leave y out"
        )
