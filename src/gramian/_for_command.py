"""All that the command uses of the library, beside its public names.

The command reads files itself. So it needs a way to hand over rows whose categories are already
codes, the columns that a formula or a model will ask for, and the library's way of quoting, of
sharing work among threads and of writing a file whole.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from gramian._api.textbook import mse
from gramian._core.backend import xp
from gramian._core.family import Family
from gramian._core.limits import MAX_FEATURES, NARROW
from gramian._core.moments import Moments
from gramian._core.rows import SummaryRows
from gramian._core.schema import Column, Reading, Schema
from gramian._data.coded import Batch, CodedBatches, CodedRows
from gramian._data.dataset import Dataset
from gramian._data.encoding import MISSING_LEVEL, STORED_INDEX, Coded, find_level, gap_place
from gramian._data.formula.columns import (
    FormulaColumns,
    formula_columns,
    model_columns,
    with_gap_levels,
)
from gramian._data.imputation import too_rare
from gramian._data.messages import listing, show
from gramian._data.parse import parse_data
from gramian._data.threads import in_threads, one_blas_thread
from gramian._io.atomic import atomic
from gramian._models.entry import backend_for
from gramian._models.glm.options import FamilyOptions
from gramian._models.options.models import schema_of
from gramian._models.options.training import parse_training, warn_of_leak
from gramian._models.polynomial import on_monomials
from gramian._models.predictive import has_intervals
from gramian._models.selection.conformal import cross_scored
from gramian._results.fit import Fit
from gramian._results.glm import Linked
from gramian._results.metrics import Metrics
from gramian._selection.folds import FoldOptions
from gramian._selection.samples import Sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "MAX_FEATURES",
    "MISSING_LEVEL",
    "NARROW",
    "STORED_INDEX",
    "Batch",
    "Coded",
    "CodedBatches",
    "Column",
    "Dataset",
    "FirstPass",
    "FormulaColumns",
    "Linked",
    "Reading",
    "Sample",
    "Schema",
    "atomic",
    "coded_rows",
    "draw_paths",
    "find_level",
    "formula_columns",
    "gap_place",
    "has_intervals",
    "has_offset",
    "held_out",
    "in_threads",
    "listing",
    "model_columns",
    "monomial_fit",
    "null_curvature",
    "one_blas_thread",
    "out_of_range",
    "parse_family",
    "schema_of",
    "show",
    "too_rare",
    "training_mse",
    "with_gap_levels",
    "with_schema",
]

R = TypeVar("R", Fit, Moments)


class FirstPass(NamedTuple):
    """What spares a fit the reading of a stream: its moments, by any levels, and random rows."""

    moments: Moments
    sample: Batch


def coded_rows(
    source: CodedBatches,
    held: bool,
    known: FirstPass | None = None,
    classes: tuple[str | float, ...] | None = None,
    joint: bool = False,
) -> Dataset:
    """What any function takes as X: rows that are ``held`` in memory, or a stream.

    With ``joint``, a model has a column for each of the ``classes``.
    """
    with backend_for(None):
        if held:
            warn_of_leak(data := source.held())
        elif known is None:
            data = source.opened()
        else:
            moments = parse_data(known.moments, None, None, source.schema).rows.moments()
            sample = CodedBatches(lambda: iter([known.sample]), source.schema).held().rows
            data = source.opened(moments, sample)
    return data._replace(classes=classes, vector=not joint)


def with_schema(result: R, schema: Schema) -> R:
    return result._replace(_schema=schema)


def parse_family(name: str, link: str | None) -> Family:
    """What it says of y does not depend on its parameters."""
    return FamilyOptions(
        name, theta=1.0 if name == "negative_binomial" else None, link=link
    ).family()


def out_of_range(family: Family, y: np.ndarray) -> np.ndarray:
    with backend_for(None):
        return ~np.asarray(family.allows(xp.asarray(y)))


def has_offset(fit: Fit) -> bool:
    return isinstance(fit, Linked) and fit._offset


def null_curvature(fit: Linked) -> float:
    """That of the loss of a model with no features, over that of squared loss."""
    eta = fit.intercept.reshape(-1)
    return float(fit._family.working_weights(eta, fit._family.mean(eta)).max() / 2)


def monomial_fit(
    rows: Sample, degree: int, fit_intercept: bool, fit: Callable[[Dataset], Fit]
) -> Fit:
    """``fit`` of the features' powers and products, as a model of the columns themselves."""
    return on_monomials(parse_training(rows.X, rows.y, rows.weights, fit_intercept), degree, fit)


def training_mse(fit: Fit, rows: Sample) -> float:
    """Moments that are known save a pass, unless most of their digits cancel."""
    data = rows.X
    known = (
        data.rows.known if isinstance(data, Dataset) and isinstance(data.rows, CodedRows) else None
    )
    if isinstance(data, Dataset) and known and len(fit.coef) == data.rows.n_features:
        found = float(mse(fit, data._replace(rows=SummaryRows(summary=known))))
        if found * known.weight > 1e-6 * (known.yy[0] + np.diag(known.xx) @ fit.coef**2):
            return found
    return float(mse(fit, data, weights=rows.weights))


def held_out(
    model: Callable[..., Fit],
    fit: Fit,
    rows: Sample,
    seed: int,
    intervals: bool,
    folds: int,
    groups: object,
) -> tuple[Metrics, Fit]:
    """The measures of all folds' predictions together, and the ``fit`` with any ``intervals``."""
    with backend_for(None):
        return cross_scored(model, fit, rows, FoldOptions(folds, groups, seed=seed), intervals)


def draw_paths(
    ax: "Axes",
    paths: dict[str, np.ndarray],
    gram: np.ndarray,
    minimum: np.ndarray,
    names: list[str],
) -> None:
    """As ``plot.descent_paths`` does, for paths of single updates."""
    from gramian.plot import _contours

    _contours.draw_paths(ax, paths, gram, minimum, names)
