"""A formula that has been learnt: the schema that it makes, and the columns that it adds."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from narwhals.stable.v2 import Series

from gramian._core import limits
from gramian._core.rows import T
from gramian._core.schema import Column, Formula, Schema
from gramian._data.encoding import UnseenLevel, encode
from gramian._data.formula.expression import (
    Category,
    Node,
    Transformation,
    evaluate,
    finite,
    inputs_of,
    is_basis,
    parts,
    translate,
)
from gramian._data.frames import Frame
from gramian._data.imputation import with_fill
from gramian._data.messages import listing, show
from gramian._data.warn import warn


def tree_of(formula: Formula, factor: str) -> Node | Category:
    return factor if factor in formula.names else translate(factor)


def is_category(formula: Formula, product: Sequence[Column]) -> bool:
    """Whether this is one categorical factor, which the schema encodes as it does a column."""
    alone = len(product) == 1 and product[0].levels is not None
    return alone and not is_basis(tree_of(formula, product[0].name))


def columns_of(formula: Formula) -> tuple[Column, ...]:
    """The columns of the schema. Those of categories have their levels only there."""
    products = [product for term in formula.terms for product in term.products]
    count = sum(math.prod(map(_width, product)) for product in products)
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
    trees = [tree_of(formula, name) for name in (*formula.responses, *formula.offsets, *factors)]
    calls = {n.text for tree in trees for n in parts(tree) if isinstance(n, Transformation)}
    if (
        calls != {learnt.call for learnt in formula.state}
        or set(inputs_of(*trees)) != formula.names
    ):
        raise ValueError("the formula does not match its columns and its learnt state")
    if any(mean.fill is None or mean.levels is not None for mean in formula.means or ()):
        raise ValueError("what fills the formula's gaps is not a number for each column")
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
        self.ranges = {learnt.call: learnt.held for learnt in formula.state}
        self.means = {mean.name: mean for mean in formula.means or ()}

    def column(self, name: str) -> np.ndarray:
        """One of the frame's, with its gaps filled if the formula imputes."""
        if self.formula.means is None:
            return self.frame.values(name)
        if (mean := self.means.get(name)) is None:
            return self.frame.texts_with_gaps(name)
        return encode(self.frame.with_gaps(mean)[:, None], Schema((mean,)))[:, 0]

    def series(self, factor: str) -> Series:
        """A factor of one column, under its own name. A frame's column stays as it is."""
        tree = tree_of(self.formula, factor)
        inner = tree.operand if isinstance(tree, Category) else tree
        if isinstance(inner, str):
            return self.frame[inner].alias(factor)
        return self.frame.new_series(factor, self.values(factor, inner))

    def alone(self, factor: str) -> Frame:
        return self.frame.like(self.series(factor).to_frame())

    def values(self, factor: str, tree: Node) -> np.ndarray:
        with naming(factor):
            if is_basis(tree) and (ends := self.ranges[tree.text]):
                x = self._held(
                    factor, finite(evaluate(tree.operand, self.column, self.states)), ends
                )
                values = np.asarray(evaluate(tree._replace(operand=""), lambda _: x, self.states))
            else:
                values = np.asarray(evaluate(tree, self.column, self.states))
            numbers = finite(values)
        values = values if values.dtype == bool else numbers
        return values if values.ndim else np.full(len(self.frame), values)

    def features(self, factor: Column) -> np.ndarray:
        """(rows, features)."""
        tree = tree_of(self.formula, factor.name)
        if factor.levels is not None and not is_basis(tree):
            alone = self.alone(factor.name)
            codes = alone.codes(factor) if factor.fill is None else alone.with_gaps(factor)
            return encode(codes[:, None], Schema((factor,)))
        if isinstance(tree, Category):
            raise ValueError(f"the formula's term {show(factor.name)} has no levels")
        values = self.values(factor.name, tree).astype(np.float64, copy=False)
        if values.shape[1:] != (() if factor.levels is None else (len(factor.levels),)):
            raise ValueError(f"the formula's term {show(factor.name)} does not match its state")
        return values[:, None] if factor.levels is None else values[:, factor.reference :]

    def _held(self, factor: str, x: np.ndarray, ends: tuple[float, ...]) -> np.ndarray:
        low, high = ends
        # A value that was stored as text or in float32 may come back a rounding past the end.
        slack = 1e-6 * (high - low)
        if not self.frame.lenient and ((x < low - slack) | (x > high + slack)).any():
            warn(
                f"{show(factor)} was fitted from {low:g} to {high:g}, and some rows lie beyond, "
                'where it keeps its end value. With extrapolation="clip" it does so silently, and '
                'with "extend" it goes on'
            )
        return x.clip(low, high)


@contextlib.contextmanager
def naming(factor: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except UnseenLevel:
        raise
    except (ValueError, TypeError, IndexError) as error:
        raise ValueError(f"the formula's term {show(factor)}: {error}") from None


def with_responses(frame: Frame, formula: Formula | None, names: Iterable[str]) -> Frame:
    """The frame, with those of these that the formula computes. They are never imputed."""
    if formula is None:
        return frame

    def computed(name: str) -> bool:
        if name in formula.names or name not in formula.responses:
            return False
        return name not in frame.keys or frame.keys.keys() >= {*inputs_of(translate(name))}

    factors = Factors(frame, replace(formula, means=None))
    return frame.with_columns([factors.series(name) for name in names if computed(name)])


def with_terms(frame: Frame, formula: Formula | None) -> Frame:
    """The frame, with all that ``columns_of`` names."""
    if formula is None:
        return frame
    factors, added = Factors(frame, formula), []
    features = functools.cache(factors.features)
    products = [
        product
        for term in formula.terms
        for product in term.products
        if len(product) > 1 or product[0].name not in formula.names
    ]
    count = sum(1 if is_category(formula, p) else math.prod(map(_width, p)) for p in products)
    if count * len(frame) > limits.MAX_DENSE_CELLS:
        raise ValueError(
            f"the formula's terms need more than {limits.MAX_DENSE_CELLS:,} cells for these "
            f"{len(frame):,} rows, which is the limit: pass the rows in batches"
        )
    for product in products:
        if is_category(formula, product):
            added.append(factors.series(product[0].name))
            continue
        with np.errstate(all="ignore"):  # the rows' own check places an overflow
            chosen = _combined([features(factor).T for factor in product])
            added += map(frame.new_series, _names(product), (np.prod(each, 0) for each in chosen))
    return frame.with_columns(added)


def offset_columns(schema: Schema) -> list[str]:
    """The columns of a frame that give the model's offset."""
    if (formula := schema.formula) and formula.offsets:
        return inputs_of(*(tree_of(formula, name) for name in formula.offsets))
    return [] if schema.offset is None else [schema.offset]


def offset_of(frame: Frame, schema: Schema) -> np.ndarray | str | None:
    """The model's own offset, or the name of its column. It is never imputed."""
    if absent := [name for name in offset_columns(schema) if name not in frame.keys]:
        raise ValueError(
            f"this fit had an offset, from {listing(absent)}, which X lacks: add it, or pass the "
            "rows' own as offset, or offset=0"
        )
    if not (schema.formula and schema.formula.offsets):
        return schema.offset
    factors = Factors(frame, replace(schema.formula, means=None))
    return np.sum([factors.features(Column(name))[:, 0] for name in schema.formula.offsets], 0)


def with_means(formula: Formula, frame: Frame, weights: np.ndarray | None) -> Formula:
    """The formula, which fills the gaps in its inputs from these rows."""
    columns = (Column(c.name) for c in formula.inputs if not frame.holds_text(c.name))
    return replace(formula, means=tuple(with_fill(c, frame.with_gaps(c), weights) for c in columns))


def with_shares(formula: Formula, frame: Frame, weights: np.ndarray | None) -> Formula:
    """The formula, with the shares of the levels of each category in an interaction."""
    factors = Factors(frame, formula)

    @functools.cache
    def filled(factor: Column) -> Column:
        if not factor.levels or is_basis(tree_of(formula, factor.name)):
            return factor
        return with_fill(factor, factors.alone(factor.name).with_gaps(factor), weights)

    terms = (
        replace(term, products=tuple(tuple(map(filled, product)) for product in term.products))
        for term in formula.terms
    )
    return replace(formula, terms=tuple(terms))


def _width(factor: Column) -> int:
    return 1 if factor.levels is None else len(factor.levels) - factor.reference


def _names(product: Sequence[Column]) -> list[str]:
    return list(map(":".join, _combined([factor.features for factor in product])))


def _combined(choices: Sequence[Iterable[T]]) -> Iterator[tuple[T, ...]]:
    """One from each. The first varies fastest, as in R."""
    return (each[::-1] for each in itertools.product(*choices[::-1]))
