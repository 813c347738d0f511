"""A family, and the rows of a generalised linear model with their labels and offsets, checked."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gramian._core.backend import backend
from gramian._core.block import Block
from gramian._core.family import FAMILIES, Family, NegativeBinomial, Tweedie
from gramian._core.link import LINKS
from gramian._core.schema import Schema
from gramian._core.summary import Summary
from gramian._data import checks
from gramian._data.dataset import Dataset
from gramian._data.host import HostRows, without_features
from gramian._data.messages import listing
from gramian._data.parse import parse_data, parse_features
from gramian._data.reading import Classes
from gramian._models.options.models import schema_of, width_of
from gramian._models.options.penalty import MAX_ITER, FitOptions
from gramian._models.options.types import Data, Number, Numbers
from gramian._results.glm import Linked
from gramian._solvers.glm.passes import response
from gramian._solvers.glm.routes import GLMSpec


class FamilyOptions(NamedTuple):
    """As the user gave them."""

    name: str
    power: Number = 1.5
    theta: Number | None = None
    link: str | None = None

    def family(self) -> Family:
        kind = FAMILIES[checks.choice("family", self.name, list(FAMILIES))]
        link = kind.links[0]
        if self.link is not None:
            link = LINKS[checks.choice("link", self.link, list(LINKS))]
        if link not in kind.links:
            raise ValueError(
                f"the {link.name} link does not suit the {self.name} family, which takes "
                + ", ".join(repr(known.name) for known in kind.links)
            )
        if self.theta is not None and self.name != "negative_binomial":
            raise TypeError(f'theta is for family="negative_binomial", not {self.name!r}')
        if self.name == "tweedie":
            return Tweedie(link=link, power=checks.numbers("power", self.power, above=1, below=2))
        if self.name != "negative_binomial":
            return kind(link=link)
        if self.theta is None:
            raise TypeError("theta is missing: pass that of gm.glm, which estimates it")
        return NegativeBinomial(link=link, theta=checks.numbers("theta", self.theta, above=0))

    def unless_plain(self, offset: Data) -> Family | None:
        """The family, or None where plain least squares will do."""
        family = self.family()
        return None if family.quadratic and offset is None else family


def parse_glm_rows(
    X: Data,
    y: Data,
    weights: Data,
    offset: Data,
    family: Family,
    fit_intercept: bool = True,
    schema: Schema | None = None,
    classes: Classes | None = None,
    *,
    aside: Iterable[Data] = (),
    lenient: bool = False,
    several: bool = False,
) -> Dataset:
    """Rows whose y the family can give. ``schema`` and ``classes`` are a fitted model's.

    With ``several``, each column of y may be a response of its own.
    """
    if isinstance(X, Dataset):
        return X if lenient else _checked(X, family)
    if isinstance(X, Summary | Iterator):
        raise TypeError(
            "each Newton step reads the rows again: pass X and y, or batches that can be read "
            "again, not moments or an iterator"
        )
    data = parse_data(
        X,
        y,
        weights,
        schema,
        fit_intercept=fit_intercept,
        offset=offset,
        aside=aside,
        lenient=lenient,
        family=family,
        classes=classes,
    )
    if data.rows.has_offset and family.joint:
        raise TypeError("an offset would move all classes of a multinomial alike: leave it out")
    if not family.joint and data.rows.n_responses != 1:
        if several:
            return _checked(data, family)
        raise ValueError(
            f"y has {data.rows.n_responses} columns, and a {family.name} fit takes one here. For "
            "successes out of trials, write cbind(yes, no) in a formula, or pass their proportion "
            "with the trials as weights"
        )
    own = dataclasses.replace(data.schema, responses=None) if data.schema else None
    data = data._replace(schema=own, vector=not family.joint)
    return data if lenient and family.joint else _checked(data, family)


def check_labels(data: Dataset, known: Classes | None, width: int) -> None:
    """A model that was fitted without labels cannot tell which of new ones is which class."""
    if known is None and data.classes not in (None, tuple(range(max(width, 2)))):
        labels = listing([str(label) for label in data.classes or ()], 6)
        raise ValueError(
            f"y has the labels {labels}, but the model was fitted to indicators or proportions, "
            "and does not know which class each is: pass y in that form"
        )


def check_offset(model: object, offset: Data) -> None:
    """A model that names its offset finds that itself, unless it is given another."""
    if (schema := schema_of(model)) and schema.has_offset:
        return
    if offset is None and isinstance(model, Linked) and model._offset:
        raise TypeError("this fit had an offset: pass the new rows' own, or offset=0")
    if offset is not None and (not isinstance(model, Linked) or model._family.joint):
        raise TypeError(
            "offset is for a fit with a family other than the multinomial, or with offset()"
        )


def parse_inputs(model: object, X: Data, offset: Data) -> Dataset:
    """Rows to predict from."""
    if not (isinstance(X, Dataset) and X.rows.has_offset):
        check_offset(model, offset)
    return parse_features(X, schema_of(model), width=width_of(model), offset=offset)


def with_indicators(data: Dataset, family: Family) -> Dataset:
    """A multinomial's y with a column for each class."""
    if data.rows.n_responses >= (width := predictors(data, family)):
        return data
    rows = data.rows.transformed(_indicators, np.arange(width), data.rows.n_features)
    if isinstance(rows, HostRows):
        rows.n_responses = width
    return data._replace(rows=rows)


def _indicators(block: Block, codes: np.ndarray) -> Block:
    return block._replace(y=(block.y == codes).astype(block.y.dtype))


def glm_spec(
    data: Dataset, family: Family, lams: Any, l1_ratio: Numbers, options: FitOptions
) -> GLMSpec:
    """For ``lams`` that have been checked. ``max_iter`` counts Newton steps."""
    path = options.spec(data, lams, l1_ratio)
    return GLMSpec(
        family=family,
        path=path._replace(max_iter=np.int32(MAX_ITER)),
        max_iter=path.max_iter,
        width=predictors(data, family),
        penalised=not (lams is not None and checks.is_zero(lams) and path.penalty.bounds is None),
    )


def predictors(data: Dataset, family: Family) -> int:
    if not family.joint:
        return 1
    return data.rows.n_responses if data.classes is None else len(data.classes)


def _checked(data: Dataset, family: Family) -> Dataset:
    """On the host, name the first row whose y the family cannot give."""
    width = predictors(data, family)
    if family.joint and width < 2:
        raise ValueError("y must be labels, (n,), or each class's proportion, (n, classes)")

    def outside(block: Block) -> np.ndarray:
        return ~family.allows(response(block, family, width)[0]).all(1) & (block.w > 0)

    rows, before = without_features(data.rows), 0
    if (
        isinstance(rows, HostRows)
        and backend.host
        and rows.total(lambda block: outside(block).sum())
    ):
        for block in rows.pieces(rows.block_size):
            if (bad := outside(block)).any():
                value, where = block.y[bad.argmax()].squeeze(), ""
                if value.ndim and not family.joint:
                    column = family.allows(value).argmin()
                    value, where = value[column], f", column {column}"
                raise ValueError(
                    f"y is {value} at row {before + bad.argmax()}{where}, and for the "
                    f"{family.name} family it must be {family.support}"
                    + ". For successes out of trials, write cbind(yes, no) in a formula, or pass "
                    "their proportion with the trials as weights"
                    * (bool(where) and family.classifies)
                )
            before += len(block.w)
    return data
