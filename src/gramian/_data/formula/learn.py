"""From a formula's text and the training rows to a schema: knots, scales and levels."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from gramian._core.schema import Column, Formula, Schema, Term, TransformState
from gramian._data.encoding import (
    BOOLEAN,
    Survey,
    find_column,
    find_level,
    has_text,
    listing,
    merge_surveys,
    show,
    suggestion,
)
from gramian._data.formula.design import Factors, columns_of, is_basis, is_category, naming, read_by
from gramian._data.formula.expression import Category, Transformation, evaluate, finite, parts
from gramian._data.formula.sources import Frames
from gramian._data.formula.syntax import Parsed, codings, inputs_of
from gramian._data.formula.transforms import STATEFUL, needs_rows, spans_constant
from gramian._data.frames import Frame, label


def learn(parsed: Parsed, frames: Frames, intercept: bool) -> Schema:
    first = frames.first
    used = [find_column(name, first.keys) for name in inputs_of(*parsed.trees.values())]
    right = inputs_of(*(parsed.trees[name] for term in parsed.terms for name in term))
    inputs = tuple(map(Column, right))
    outputs = tuple(name for name in used if name not in right)
    formula = Formula(parsed.responses, (), intercept, inputs, outputs, _state(parsed, frames))
    texts = [name for name in right if first.holds_text(name) or first.dtypes[name] == nw.Boolean]
    factors = _factors(parsed, frames, formula, texts)
    spanning = [name for name, factor in factors.items() if factor.levels and factor.reference]
    terms = [
        Term(
            names,
            tuple(
                tuple(replace(factors[name], reference=drops) for name, drops in product)
                for product in products
            ),
        )
        for names, products in zip(
            parsed.terms, codings(parsed.terms, intercept, spanning), strict=True
        )
    ]
    inputs = tuple(Column(name, factors[name].levels if name in texts else None) for name in right)
    formula = replace(formula, terms=tuple(terms), inputs=inputs)
    schema = Schema(
        columns_of(formula), parsed.responses[0] if len(parsed.responses) == 1 else None
    )
    if twice := [name for name, count in Counter(schema.features).items() if count > 1]:
        raise ValueError(f"the formula makes {listing(twice)} twice: rename a column")
    return replace(schema, formula=_without_levels(formula))


def _without_levels(formula: Formula) -> Formula:
    """A category that stands alone has its levels in the schema, where parts can add to them."""

    def bare(product: tuple[Column, ...]) -> tuple[Column, ...]:
        return (replace(product[0], levels=()),) if is_category(formula, product) else product

    terms = [replace(term, products=tuple(map(bare, term.products))) for term in formula.terms]
    factors = (factor for term in terms for product in term.products for factor in product)
    held = {read_by(formula, factor.name) for factor in factors if factor.levels == ()}
    inputs = (replace(c, levels=()) if c.levels and c.name in held else c for c in formula.inputs)
    return replace(formula, terms=tuple(terms), inputs=tuple(inputs))


def _state(parsed: Parsed, frames: Frames) -> tuple[TransformState, ...]:
    """Quantiles do not merge, so the columns that these calls read are gathered whole."""
    nodes = (node for tree in parsed.trees.values() for node in parts(tree))
    calls = {node.text: node for node in nodes if isinstance(node, Transformation)}
    open_ended = [text for text, call in calls.items() if needs_rows(call.options)]
    if open_ended and frames.once:
        raise ValueError(
            f"{show(open_ended[0])} learns from all the rows, and X is an iterator: pass a list "
            "of batches, or a function that returns a new iterator on each call"
        )
    read = functools.partial(_read, inputs_of(*calls.values()))
    found = frames.each(read) if open_ended else [read(frames.first)]
    columns = {name: np.concatenate([part[name] for part in found]) for name in found[0]}
    states: dict[str, Any] = {}
    for text, call in calls.items():
        with naming(text):
            x = finite(evaluate(call.operand, columns.__getitem__, states))
            values = STATEFUL[call.name].learn(x, **call.options)
            states[text] = tuple(tuple(map(float, part)) for part in values)
    return tuple(TransformState(text, values) for text, values in states.items())


def _read(names: Sequence[str], frame: Frame) -> dict[str, np.ndarray]:
    return {name: frame.values(name).copy() for name in names}  # a view would keep the batch


def _factors(
    parsed: Parsed, frames: Frames, formula: Formula, texts: list[str]
) -> dict[str, Column]:
    """Each factor and input of text, with its levels, and ``reference`` if they add up to 1."""
    trees = {name: parsed.trees[name] for term in parsed.terms for name in term}
    single = {name: isinstance(t, Category) for name, t in trees.items() if not is_basis(t)}
    single = dict.fromkeys(texts, True) | single
    trees = {name: name for name in texts} | trees
    task: Callable[[Frame], Survey] = functools.partial(_survey, formula, single)
    survey = frames.at_first(task)
    if has_text(survey) and frames.several:
        survey = functools.reduce(merge_surveys, frames.each(task))
    factors = {}
    for name, tree in trees.items():
        if isinstance(tree, Transformation) and is_basis(tree):
            width = frames.at_first(lambda f: Factors(f, formula).values(name, tree)).shape[1]  # noqa: B023
            numbers = tuple(str(j + 1) for j in range(width))
            factors[name] = Column(name, numbers, spans_constant(tree.name, tree.options))
        elif (found := survey[name]) is None:
            factors[name] = Column(name)
        else:
            levels = found.ordered(unseen=frames.once)
            if Factors(frames.first, formula).series(name).dtype.is_numeric():
                levels = tuple(sorted(levels, key=float))
            factors[name] = Column(name, _arranged(name, levels, tree))
    return factors


def _survey(formula: Formula, single: dict[str, bool], frame: Frame) -> Survey:
    """``single`` tells for each factor whether ``C`` makes it a category, whatever it holds."""
    survey: Survey = {}
    for name, forced in single.items():
        alone = Frame(Factors(frame, formula).series(name).to_frame().to_native())
        survey |= {name: alone.as_category(name)} if forced else alone.survey(())
    return survey


def _arranged(name: str, levels: tuple[str, ...], tree: object) -> tuple[str, ...]:
    """In the order that ``C`` asks for, with the reference first."""
    if not isinstance(tree, Category):
        return levels
    if tree.levels is not None:
        levels = tuple(dict.fromkeys(map(label, tree.levels)))
    if tree.reference is None:
        return levels
    forms = [str.capitalize] * (label(tree.reference) in BOOLEAN.seen)
    if (place := find_level(label(tree.reference), levels, *forms)) is None:
        raise ValueError(
            f"the formula's term {show(name)} has no level {show(label(tree.reference))}: "
            + suggestion(label(tree.reference), levels, "its levels")
        )
    return levels[place], *levels[:place], *levels[place + 1 :]
