"""Results over a grid of settings, as tidy tables."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gramian._core.status import Status


class Tabular:
    """A result with one row for each of its candidates."""

    def to_frame(self, backend: str = "pandas") -> Any:
        """A tidy table, as a ``"pandas"``, ``"polars"`` or ``"pyarrow"`` frame."""
        import narwhals

        return narwhals.from_dict(self._columns(), backend=backend).to_native()  # type: ignore[arg-type]

    def _columns(self) -> dict[str, Any]:
        raise NotImplementedError


def grid_columns(axes: Mapping[str, Any], **measures: Any) -> dict[str, Any]:
    """A column for each axis, then one for each measure. Measures have the grid's shape."""
    grids = np.meshgrid(*map(np.asarray, axes.values()), indexing="ij")
    columns = dict(zip(axes, grids, strict=True)) | measures
    flat: dict[str, Any] = {name: np.ravel(v) for name, v in columns.items() if v is not None}
    if "status" in flat:
        flat["status"] = np.array([Status(code).name for code in flat["status"]])
    return {name: v.tolist() if v.dtype.kind == "U" else v for name, v in flat.items()}


def coef_columns(fit: Any) -> dict[str, Any]:
    """``intercept`` and ``coef[name]`` for a grid of fits; each response gets its own columns."""
    coef, intercept = np.asarray(fit.coef), np.asarray(fit.intercept)
    names: Iterable[Any] = fit.names or range(coef.shape[np.ndim(fit.status)])
    if fit._vector:
        terms = {f"coef[{name}]": coef[..., j].ravel() for j, name in enumerate(names)}
        return {"intercept": intercept.ravel(), **terms}
    responses = range(intercept.shape[-1])
    return {f"intercept[{k}]": intercept[..., k].ravel() for k in responses} | {
        f"coef[{name}, {k}]": coef[..., j, k].ravel()
        for j, name in enumerate(names)
        for k in responses
    }
