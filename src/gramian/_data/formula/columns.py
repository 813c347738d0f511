"""The columns of a table that a formula reads, for a reader that must know them beforehand."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gramian._core.schema import Column, Schema
from gramian._data.formula.expression import Category, Node, inputs_of
from gramian._data.formula.syntax import parse

#: Stands for a dot before the table's columns are known. No header holds it.
_REST = "\0"


class FormulaColumns(NamedTuple):
    responses: tuple[str, ...]
    #: Those that its responses and offsets read, and those that its terms read.
    outputs: list[str]
    inputs: list[str]
    #: Those that are read only as labels, by ``C``.
    categories: list[str]
    #: All that it names, also in terms that it takes away.
    mentioned: frozenset[str]
    dotted: bool
    intercept: bool


def formula_columns(text: str, available: Sequence[str] = ()) -> FormulaColumns:
    """A dot stands for the ``available`` columns."""
    parsed = parse(text, available or [_REST])
    factors = [parsed.trees[name] for term in parsed.terms for name in term]
    inputs = inputs_of(*factors)
    return FormulaColumns(
        parsed.responses,
        inputs_of(*(parsed.trees[name] for name in (*parsed.responses, *parsed.offsets))),
        [name for name in inputs if name != _REST],
        _categories(parsed.trees.values()),
        parsed.mentioned - {_REST},
        _REST in inputs,
        parsed.intercept,
    )


def _categories(trees: Iterable[Node | Category]) -> list[str]:
    labels, others = list[str](), list[Node | Category]()
    for tree in trees:
        if isinstance(tree, Category) and isinstance(tree.operand, str):
            labels.append(tree.operand)
        else:
            others.append(tree)
    return [name for name in labels if name not in inputs_of(*others)]


def model_columns(schema: Schema) -> tuple[tuple[Column, ...], tuple[Column, ...]]:
    """What a model predicts from, with their levels and fills; and what only its offset reads."""
    if (formula := schema.formula) is None:
        return schema.columns, tuple(map(Column, filter(None, [schema.offset])))
    from gramian._data.formula.design import offset_columns, read_by, tree_of

    products = (product for term in formula.terms for product in term.products)
    factors = [*schema.columns, *(factor for product in products for factor in product)]
    trees = [tree_of(formula, name) for term in formula.terms for name in term.factors]
    offsets = offset_columns(schema)
    labels = set(_categories(trees)).difference(offsets)

    def complete(column: Column) -> Column:
        if column.levels == () or (column.levels is None and column.name in labels):
            own = next(f for f in factors if f.levels and read_by(formula, f.name) == column.name)
            column = replace(column, levels=own.levels, gap=own.gap)
        # The formula fills the gaps itself. This only tells that there may be some.
        return replace(column, fill=() if schema.imputes and column.name not in offsets else None)

    names = [column.name for column in formula.inputs]
    beside = (Column(name) for name in offsets if name not in names)
    return tuple(map(complete, formula.inputs)), tuple(beside)


def with_gap_levels(schema: Schema, gaps: Mapping[str, str]) -> Schema:
    """The schema of a formula, in which a gap in each of these columns takes this level."""
    from gramian._data.formula.design import read_by

    if (formula := schema.formula) is None:
        return schema

    def told(columns: tuple[Column, ...]) -> tuple[Column, ...]:
        return tuple(
            c if c.levels is None else replace(c, gap=gaps.get(read_by(formula, c.name) or ""))
            for c in columns
        )

    terms = tuple(replace(t, products=tuple(map(told, t.products))) for t in formula.terms)
    filled = replace(formula, terms=terms, inputs=told(formula.inputs))
    return replace(schema, columns=told(schema.columns), formula=filled)
