"""Results as tidy tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gramian._core.record import brief
from gramian._core.schema import Schema
from gramian._core.status import Status
from gramian._data.alignment import responses_of
from gramian._data.checks import has_tracer
from gramian._results.notebook import html_table


class Tabular:
    """A result that gives a frame, and that a notebook shows as one."""

    def to_frame(self, backend: str = "pandas") -> Any:
        """A tidy table, as a ``"pandas"``, ``"polars"`` or ``"pyarrow"`` frame."""
        return frame_of(self._columns(), backend)

    def _columns(self) -> dict[str, Any]:
        raise NotImplementedError

    def _facts(self) -> dict[str, str]:
        """What a notebook shows beside the table: the fields that hold one value."""
        return {
            name: Status(int(value)).name if name == "status" else brief(value)
            for name, value in vars(self).items()
            if not name.startswith(("_", "intercept"))
            and (isinstance(value, str | int | float) or getattr(value, "ndim", None) == 0)
        }

    def _repr_html_(self) -> str | None:
        """None, for which a notebook prints the text, where a caller's vmap has added axes."""
        if has_tracer(self):
            return None
        try:
            columns = self._columns()
        except ValueError:
            return None
        if len(set(map(len, columns.values()))) != 1:
            return None
        facts = {name: text for name, text in self._facts().items() if name not in columns}
        return html_table(type(self).__name__, facts, columns)


def row_columns(
    measures: Mapping[str, Any], several: bool, schema: Schema | None = None, **labels: Any
) -> dict[str, Any]:
    """A row for each entry of arrays of one shape. If ``several``, the last axis is responses.

    ``labels`` run along the other axes.
    """
    arrays = {name: np.asarray(v) for name, v in measures.items() if v is not None}
    k = next(iter(arrays.values())).shape[-1] if several else 1
    columns = {name: np.repeat(values, k) for name, values in labels.items()}
    columns |= {name: values.ravel() for name, values in arrays.items()}
    places = np.arange(len(next(iter(columns.values())))) % k
    if several:
        names = responses_of(schema)
        named = {"response_name": np.array(names)[places]} if names else {}
        columns = {"response": places, **named, **columns}
        columns = {name: v[np.argsort(places, kind="stable")] for name, v in columns.items()}
    return _as_lists(columns)


def term_names(fit: Any) -> list[str]:
    return ["intercept", *(fit.names or (f"x{j}" for j in range(len(fit.coef))))]


def term_columns(fit: Any, names: Iterable[str]) -> tuple[list[str], dict[str, np.ndarray]]:
    """The terms of one fit; and by term, ``coef`` and those of ``names`` that the fit has."""
    firsts = {"coef": "intercept"} | {name: f"intercept_{name}" for name in names}
    skip = int(not getattr(fit, "_fit_intercept", True))
    return term_names(fit)[skip:], {
        name: np.insert(getattr(fit, name), 0, value, 0)[skip:]
        for name, first in firsts.items()
        if (value := getattr(fit, first, None)) is not None
    }


def _as_lists(columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Texts as lists, which every library of frames takes."""
    return {name: v.tolist() if v.dtype.kind in "UO" else v for name, v in columns.items()}


def frame_of(columns: dict[str, Any], backend: str) -> Any:
    import narwhals

    return narwhals.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]


def grid_columns(axes: Mapping[str, Any], /, **measures: Any) -> dict[str, Any]:
    """A column for each axis, then one for each measure. Measures have the grid's shape."""
    grids = np.meshgrid(*map(np.asarray, axes.values()), indexing="ij")
    columns = dict(zip(axes, grids, strict=True)) | measures
    flat: dict[str, Any] = {name: np.ravel(v) for name, v in columns.items() if v is not None}
    if "status" in flat:
        flat["status"] = np.array([Status(code).name for code in flat["status"]])
    return _as_lists(flat)


def coef_columns(fit: Any) -> dict[str, Any]:
    """``intercept`` and ``coef[name]`` for a grid of fits; each response gets its own columns."""
    coef, intercept = np.asarray(fit.coef), np.asarray(fit.intercept)
    names: Iterable[Any] = fit.names or range(coef.shape[np.ndim(fit.status)])
    if fit._vector:
        terms = {f"coef[{name}]": coef[..., j].ravel() for j, name in enumerate(names)}
        return {"intercept": intercept.ravel(), **terms}
    responses = list(enumerate(getattr(fit, "classes", None) or range(intercept.shape[-1])))
    return {f"intercept[{label}]": intercept[..., k].ravel() for k, label in responses} | {
        f"coef[{name}, {label}]": coef[..., j, k].ravel()
        for j, name in enumerate(names)
        for k, label in responses
    }
