"""From a formula's text and the training rows to a schema: knots, scales and levels."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

from gramian._core.rows import T
from gramian._core.schema import Column, Formula, Schema, Term, TransformState
from gramian._data import batches
from gramian._data.batches import Source
from gramian._data.encoding import (
    BOOLEAN,
    MISSING_LEVEL,
    Survey,
    find_column,
    find_level,
    has_text,
    merge_surveys,
)
from gramian._data.formula.coding import codings
from gramian._data.formula.design import (
    Factors,
    columns_of,
    is_category,
    read_by,
    with_means,
)
from gramian._data.formula.expression import (
    Category,
    inputs_of,
    is_basis,
)
from gramian._data.formula.state import calls_of, learnt
from gramian._data.formula.syntax import Parsed
from gramian._data.formula.transforms import needs_rows, spans_constant
from gramian._data.frames import Frame, label
from gramian._data.kinds import is_frame
from gramian._data.messages import READ_AGAIN, listing, show, suggestion
from gramian._data.tables import imputed, row_weights


def learn(parsed: Parsed, source: Source, first: Frame, intercept: bool, weights: object) -> Schema:
    """``first`` is the source's first frame. The ``weights`` count only where it is imputed."""
    for name in sorted(parsed.mentioned):
        find_column(name, first.keys)
    right = inputs_of(*(parsed.trees[name] for term in parsed.terms for name in term))
    outputs = tuple(name for name in inputs_of(*parsed.trees.values()) if name not in right)
    inputs = tuple(map(Column, right))
    formula = Formula(parsed.responses, (), intercept, inputs, outputs, (), parsed.offsets)
    if not first.imputed:
        return _schema(parsed, source, first, formula)
    if source.unit:
        raise TypeError("gm.impute takes all the rows as one frame, not each batch")
    counts = row_weights(first, weights)
    schema = _schema(parsed, source, first, with_means(formula, first, counts))
    return imputed(first, schema, counts).schema


def _schema(parsed: Parsed, source: Source, first: Frame, formula: Formula) -> Schema:
    formula = replace(formula, state=_state(parsed, source, first, formula))
    texts = [column.name for column in formula.inputs if first.is_category(column.name)]
    factors = _factors(parsed, source, first, formula, texts)
    spanning = {name for name, factor in factors.items() if factor.levels and factor.reference}
    terms = [
        Term(
            names,
            tuple(
                tuple(replace(factors[name], reference=drops) for name, drops in product.items())
                for product in products
            ),
        )
        for names, products in zip(
            parsed.terms, codings(parsed.terms, formula.intercept, spanning), strict=True
        )
    ]
    inputs = tuple(
        replace(factors[c.name], reference=True) if c.name in texts else c for c in formula.inputs
    )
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


def _state(
    parsed: Parsed, source: Source, first: Frame, formula: Formula
) -> tuple[TransformState, ...]:
    """Quantiles do not merge, so the columns that these calls read are gathered whole."""
    calls = calls_of(parsed.trees.values())
    open_ended = [call.text for call in calls if needs_rows(call.options)]
    if open_ended and source.once:
        raise ValueError(
            f"{show(open_ended[0])} learns from all the rows, and X is an iterator: {READ_AGAIN}"
        )
    read = functools.partial(_read, formula, inputs_of(*calls))
    found = list(_each(source, read)) if open_ended else [read(first)]
    columns = {name: np.concatenate([part[name] for part in found]) for name in found[0]}
    known: dict[str, TransformState] = {}
    for call in calls:
        known[call.text] = learnt(call, columns.__getitem__, known)
    return tuple(known.values())


def _each(source: Source, task: Callable[[Frame], T]) -> Iterable[T]:
    return source.each(functools.partial(_on_frame, task))


def _on_frame(task: Callable[[Frame], T], batch: object) -> T:
    if not is_frame(batch):
        raise TypeError(f"a formula needs frames, and this is a {type(batch).__name__}")
    return task(Frame(batch))


def _read(formula: Formula, names: Sequence[str], frame: Frame) -> dict[str, np.ndarray]:
    read = Factors(frame, formula).column
    return {name: read(name).copy() for name in names}  # a view would keep the batch


def _factors(
    parsed: Parsed, source: Source, first: Frame, formula: Formula, texts: list[str]
) -> dict[str, Column]:
    """Each factor and input of text, with its levels, and ``reference`` if they add up to 1."""
    trees = {name: parsed.trees[name] for term in parsed.terms for name in term}
    single = {name: isinstance(t, Category) for name, t in trees.items() if not is_basis(t)}
    task = functools.partial(_survey, formula, dict.fromkeys(texts, True) | single)
    own = Factors(first, formula)
    with batches.naming(source.unit, source.first()[0]):
        survey = task(first)
        widths = {name: own.values(name, t).shape[1] for name, t in trees.items() if is_basis(t)}
    if has_text(survey) and source.unit:
        survey = functools.reduce(merge_surveys, _each(source, task))
    factors = {}
    for name, tree in ({name: name for name in texts} | trees).items():
        if is_basis(tree):
            numbers = tuple(str(j + 1) for j in range(widths[name]))
            factors[name] = Column(name, numbers, spans_constant(tree.name, tree.options))
        elif (found := survey[name]) is None:
            factors[name] = Column(name)
        else:
            levels = found.ordered(unseen=source.once)
            if own.series(name).dtype.is_numeric():
                levels = tuple(sorted(levels, key=_as_number))
            factors[name] = Column(name, _arranged(name, levels, tree), gap=found.gap)
    return factors


def _as_number(level: str) -> tuple[bool, Decimal]:
    """A float would tie integers past 2⁵³."""
    return level == MISSING_LEVEL, Decimal(0 if level == MISSING_LEVEL else level)


def _survey(formula: Formula, single: dict[str, bool], frame: Frame) -> Survey:
    """``single`` tells for each factor whether ``C`` makes it a category, whatever it holds."""
    factors = Factors(frame, formula)
    return {name: factors.alone(name).levels(name, forced) for name, forced in single.items()}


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
