"""What a text that stands for y means: a column, a new formula, or a model's own."""

from typing import Any

from gramian._core.schema import Formula, Schema
from gramian._core.summary import Summary
from gramian._data.dataset import Dataset
from gramian._data.encoding import listing, show
from gramian._data.kinds import column_names


def may_be_formula(y: object) -> bool:
    return isinstance(y, str) and "~" in y


def resolve(
    X: Any, y: Any, weights: Any, schema: Schema | None, fit_intercept: bool, offset: Any = None
) -> tuple[Any, Any, Schema | None]:
    """X, the names of the responses in place of a formula, and the schema that holds it."""
    known, names = schema.formula if schema else None, column_names(y)
    if known and names and (names[0] in known.responses or not may_be_formula(y)):
        _check_not_raw(known, names[0])
        return X, y, schema
    if not (may_be_formula(y) or (known and y is None)):
        return X, y, schema
    from gramian._data.formula.learn import learn
    from gramian._data.formula.sources import Frames
    from gramian._data.formula.syntax import parse

    frames = Frames(X)
    if not frames.found or y in frames.first.keys:
        return frames.X, y, schema
    if y is not None:
        if not len(frames.first.table):
            raise ValueError("X has no rows")
        taken = {*(column_names(offset) or ()), *(column_names(weights) or ())}
        available = [column.name for column in known.inputs] if known else frames.first.columns
        parsed = parse(y, [name for name in available if name not in taken])
        if frames.first.imputed:
            raise TypeError("gm.impute does not go with a formula: add the terms as columns")
        if not schema:
            schema = learn(parsed, frames, parsed.intercept and fit_intercept)
        elif not known or _terms(known) != (parsed.responses, set(map(frozenset, parsed.terms))):
            own = f"to {str(known)!r:.200}: leave y out" if known else "without one"
            raise ValueError(f"y is the formula {show(y)}, but the model was fitted {own}")
    assert schema is not None
    assert schema.formula is not None
    first, *others = schema.formula.responses
    return frames.X, [first, *others] if others else first, schema


def with_response(X: Any, y: Any, schema: Schema | None) -> Any:
    """X with the response that a formula computes as a column, for those who read only that."""
    formula = schema.formula if schema else None
    if not (formula and isinstance(y, str) and y in set(formula.responses) - formula.names):
        return X
    from gramian._data.formula.design import with_responses
    from gramian._data.formula.sources import Frames

    return Frames(X).mapped(lambda frame: with_responses(frame, formula, [y]))


def drops_intercept(X: Any, y: Any) -> tuple[Any, bool]:
    """X, and whether y, or else the formula of X as a summary, says ``0 +``."""
    if not may_be_formula(y):
        held = X.schema if isinstance(X, Dataset) else X._schema if isinstance(X, Summary) else None
        return X, bool(held and held.formula and not held.formula.intercept)
    from gramian._data.formula.sources import Frames
    from gramian._data.formula.syntax import parse

    frames = Frames(X)
    column = not frames.found or y in frames.first.keys
    return frames.X, not (column or parse(y, frames.first.columns).intercept)


def _terms(formula: Formula) -> tuple[tuple[str, ...], set[frozenset[str]]]:
    return formula.responses, {frozenset(term.factors) for term in formula.terms}


def _check_not_raw(formula: Formula, y: str) -> None:
    """Scoring a model of log(wage) against wage would give a number, and a wrong one."""
    from gramian._data.formula.design import tree_of
    from gramian._data.formula.syntax import inputs_of

    raw = inputs_of(*(tree_of(formula, name) for name in formula.responses))
    if y in raw and y not in formula.responses:
        raise ValueError(
            f"y is {show(y)}, but the model predicts {listing(formula.responses)}: leave y out"
        )
