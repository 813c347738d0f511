"""All that the command uses of the library, beside its public names."""

from typing import Any

from gramian._core.family import FAMILIES
from gramian._core.limits import MAX_FEATURES, MIN_GAIN, NARROW
from gramian._core.record import add_response_axis
from gramian._core.rows import Rows, SummaryRows
from gramian._core.schema import Column, Reading, Schema
from gramian._data.alignment import aligned
from gramian._data.blocks import joined
from gramian._data.coded import Batch, CodedBatches, CodedRows
from gramian._data.dataset import Dataset
from gramian._data.encoding import (
    MISSING_LEVEL,
    STORED_INDEX,
    Coded,
    encode,
    find_level,
    listing,
    show,
    tally,
)
from gramian._data.host import ArrayRows
from gramian._data.parse import parse_data
from gramian._data.threads import in_threads, one_blas_thread
from gramian._io.atomic import atomic
from gramian._models.entry import backend_for
from gramian._models.options.training import warn_of_leak
from gramian._models.polynomial import on_monomials
from gramian._results.glm import Linked
from gramian._results.glm_uncertainty import LinkedCovariance
from gramian._selection.folds import FoldOptions, Folds, check_refits, strata_of
from gramian._selection.imputed import split_batches
from gramian._selection.splits import Split

__all__ = [
    "FAMILIES",
    "MAX_FEATURES",
    "MIN_GAIN",
    "MISSING_LEVEL",
    "NARROW",
    "STORED_INDEX",
    "ArrayRows",
    "Batch",
    "Coded",
    "CodedBatches",
    "CodedRows",
    "Column",
    "Dataset",
    "FoldOptions",
    "Folds",
    "Linked",
    "LinkedCovariance",
    "Reading",
    "Rows",
    "Schema",
    "Split",
    "SummaryRows",
    "add_response_axis",
    "aligned",
    "atomic",
    "backend_for",
    "check_refits",
    "draw_paths",
    "encode",
    "find_level",
    "formulas",
    "in_threads",
    "joined",
    "listing",
    "on_monomials",
    "one_blas_thread",
    "parse_data",
    "show",
    "split_batches",
    "strata_of",
    "tally",
    "warn_of_leak",
]


def draw_paths(*arguments: Any) -> None:
    from gramian.plot._contours import draw_paths

    draw_paths(*arguments)


def formulas() -> Any:
    from gramian._data.formula import coded

    return coded
