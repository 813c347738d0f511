"""A formula that has been learnt: the schema that it makes, and the columns that it adds."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from gramian._core import limits
from gramian._core.schema import Column, Formula, Schema
from gramian._data.encoding import UnseenLevel, encode, show
from gramian._data.formula.expression import (
    Category,
    Node,
    Transformation,
    evaluate,
    finite,
    parts,
    translate,
)
from gramian._data.formula.syntax import inputs_of
from gramian._data.formula.transforms import BASES
from gramian._data.frames import Frame


def tree_of(formula: Formula, factor: str) -> Node | Category:
    return factor if factor in formula.names else translate(factor)


def is_basis(tree: Node | Category) -> bool:
    return isinstance(tree, Transformation) and tree.name in BASES


def is_category(formula: Formula, product: Sequence[Column]) -> bool:
    """Whether this is one categorical factor, which the schema encodes as it does a column."""
    alone = len(product) == 1 and product[0].levels is not None
    return alone and not is_basis(tree_of(formula, product[0].name))


def columns_of(formula: Formula) -> tuple[Column, ...]:
    """The columns of the schema. Those of categories have their levels only there."""
    products = [product for term in formula.terms for product in term.products]
    count = sum(math.prod(len(factor.features) for factor in product) for product in products)
    if count > limits.MAX_FEATURES:
        raise ValueError(
            f"the formula makes {count:,} features, and the limit is {limits.MAX_FEATURES:,}"
        )
    columns: list[Column] = []
    for term in formula.terms:
        for product in term.products:
            own = product if is_category(formula, product) else map(Column, _names(product))
            columns += [replace(c, term=None if c.name == term.name else term.name) for c in own]
    return tuple(columns)


def input_levels(schema: Schema, column: Column) -> tuple[str, ...] | None:
    """Those of one of the formula's inputs, or None for numbers."""
    assert schema.formula is not None
    if column.levels != ():
        return column.levels
    held = (
        c for c in schema.columns if c.levels and read_by(schema.formula, c.name) == column.name
    )
    return next(held, column).levels


def read_by(formula: Formula, factor: str) -> str | None:
    """The column that a factor is, in ``C`` or bare."""
    tree = tree_of(formula, factor)
    inner = tree.operand if isinstance(tree, Category) else tree
    return inner if isinstance(inner, str) else None


def check(schema: Schema) -> None:
    """That a stored formula holds only what is allowed, and is the schema's. Nothing is run."""
    assert schema.formula is not None
    formula = schema.formula
    factors = (f.name for term in formula.terms for product in term.products for f in product)
    trees = [tree_of(formula, name) for name in (*formula.responses, *factors)]
    calls = {n.text for tree in trees for n in parts(tree) if isinstance(n, Transformation)}
    if (
        calls != {learnt.call for learnt in formula.state}
        or set(inputs_of(*trees)) != formula.names
    ):
        raise ValueError("the formula does not match its columns and its learnt state")
    for term in formula.terms:
        named = {factor.name for product in term.products for factor in product}
        if not (all(term.products) and named <= set(term.factors)):
            raise ValueError(f"the formula's term {show(term.name)} does not match its factors")
        for name in term.factors:
            tree_of(formula, name)
    shapes = (
        [(column.name, column.levels is None, column.term) for column in columns]
        for columns in (columns_of(formula), schema.columns)
    )
    if next(shapes) != next(shapes):
        raise ValueError("the formula does not make the model's columns")


class Factors:
    """The values of a formula's factors in the rows of one frame."""

    def __init__(self, frame: Frame, formula: Formula) -> None:
        self.frame, self.formula = frame, formula
        self.states = {learnt.call: learnt.values for learnt in formula.state}

    def series(self, factor: str) -> Any:
        """A factor of one column, under its own name. A frame's column stays as it is."""
        tree = tree_of(self.formula, factor)
        inner = tree.operand if isinstance(tree, Category) else tree
        if isinstance(inner, str):
            return self.frame[inner].alias(factor)
        return self.as_series(factor, self.values(factor, inner))

    def as_series(self, name: str, values: np.ndarray) -> Any:
        return nw.new_series(name, values, backend=self.frame.table.implementation)

    def values(self, factor: str, tree: Node) -> np.ndarray:
        with naming(factor):
            values = np.asarray(evaluate(tree, self.frame.values, self.states))
            numbers = finite(values)
        values = values if values.dtype == bool else numbers
        return values if values.ndim else np.full(len(self.frame.table), values)

    def features(self, factor: Column) -> np.ndarray:
        """(rows, features)."""
        tree = tree_of(self.formula, factor.name)
        if factor.levels is not None and not is_basis(tree):
            codes = Frame(self.series(factor.name).to_frame().to_native()).codes(factor)
            return encode(codes[:, None], Schema((factor,)))
        if isinstance(tree, Category):
            raise ValueError(f"the formula's term {show(factor.name)} has no levels")
        values = self.values(factor.name, tree).astype(np.float64, copy=False)
        if values.shape[1:] != (() if factor.levels is None else (len(factor.levels),)):
            raise ValueError(f"the formula's term {show(factor.name)} does not match its state")
        return values[:, None] if factor.levels is None else values[:, factor.reference :]


@contextlib.contextmanager
def naming(factor: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except UnseenLevel:
        raise
    except (ValueError, TypeError, IndexError) as error:
        raise ValueError(f"the formula's term {show(factor)}: {error}") from None


def with_responses(frame: Frame, formula: Formula, names: Iterable[str]) -> Frame:
    """The frame, with those of these responses that it does not have yet."""
    wanted = [name for name in names if name in formula.responses and name not in frame.keys]
    return _with(frame, list(map(Factors(frame, formula).series, wanted)))


def with_terms(frame: Frame, formula: Formula) -> Frame:
    """The frame, with all that ``columns_of`` names."""
    factors, added = Factors(frame, formula), []
    features = functools.cache(factors.features)
    for product in (product for term in formula.terms for product in term.products):
        name = product[0].name
        if len(product) == 1 and tree_of(formula, name) == name:
            continue
        if is_category(formula, product):
            added.append(factors.series(name))
            continue
        names = _names(product)
        if (len(added) + len(names)) * len(frame.table) > limits.MAX_DENSE_CELLS:
            raise ValueError(
                f"the formula's terms need more than {limits.MAX_DENSE_CELLS:,} cells for these "
                f"{len(frame.table):,} rows, which is the limit: pass the rows in batches"
            )
        with np.errstate(all="ignore"):  # the rows' own check places an overflow
            chosen = _combined([features(factor).T for factor in product])
            added += map(factors.as_series, names, (np.prod(each, 0) for each in chosen))
    return _with(frame, added)


def _with(frame: Frame, added: list[Any]) -> Frame:
    return Frame(frame.table.with_columns(*added).to_native()) if added else frame


def _names(product: Sequence[Column]) -> list[str]:
    return list(map(":".join, _combined([factor.features for factor in product])))


def _combined(choices: Sequence[Any]) -> Iterator[Any]:
    """One from each. The first varies fastest, as in R."""
    return (each[::-1] for each in itertools.product(*choices[::-1]))
