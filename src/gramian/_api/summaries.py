"""Moments and QR factors, which stand in for X and y."""

import functools
from typing import Any, TypeVar

import numpy as np

from gramian._core import summary
from gramian._core.backend import run
from gramian._core.factor import Factor
from gramian._core.moments import Moments
from gramian._core.record import add_response_axis, drop_response_axis
from gramian._core.rows import Rows
from gramian._data.alignment import aligned, common_schema
from gramian._data.checks import in_dtype
from gramian._data.dataset import export
from gramian._data.devices import on_devices
from gramian._data.parse import parse_data
from gramian._data.sharding import Devices, mesh_of
from gramian._models.entry import backend_for, entry_point
from gramian._models.options.types import Data

S = TypeVar("S", Moments, Factor)


@entry_point
def moments(X: Data, y: Data = None, *, weights: Data = None, devices: Devices = None) -> Moments:
    """Total weight, means and centred products of the rows, in one pass.

    They stand in for ``X, y`` wherever the mathematics allows, at a cost that does not depend on
    the number of rows. ``X`` is an array, a frame, a sparse matrix, a Dask collection or a stream
    of batches. ``devices``, a count or a list of JAX devices, shares the rows out among them.

    >>> m = gm.moments([0, 1, 2, 3], [1, 3, 2, 6])
    >>> print(m.x_mean, m.xx, m.xy)
    [1.5] [[5.]] [7.]
    """
    data = parse_data(X, y, weights)
    return data.deliver(on_devices(data, mesh_of(devices)).run(_moments))


@entry_point
def qr_factor(X: Data, y: Data = None, *, weights: Data = None, devices: Devices = None) -> Factor:
    """A mergeable QR factor of the rows, in one pass.

    It stands in for ``X, y`` as moments do. It costs several times more, and does not square the
    condition number: use it for ill-conditioned data that can be read only once.

    >>> f = gm.qr_factor(iter([([0, 1], [1, 3]), ([2, 3], [2, 6])]))
    >>> print(gm.moments(f).xx.round(12))
    [[5.]]
    """
    data = parse_data(X, y, weights)
    return data.deliver(on_devices(data, mesh_of(devices)).run(_factor))


def merge(first: S, *others: S) -> S:
    """The moments, or the QR factor, of all the rows behind the arguments.

    Those of frames are matched by the names of their columns and responses, and may have seen
    different levels.

    >>> m = gm.merge(gm.moments([0, 1], [1, 3]), gm.moments([2, 3], [2, 6]))
    >>> print(m.count, m.xx)
    4.0 [[5.]]
    """
    parts: tuple[Any, ...] = (first, *others)
    for part in parts:
        if not isinstance(part, Moments | Factor) or type(part) is not type(first):
            kinds = ", ".join(sorted({type(part).__name__ for part in parts}))
            raise TypeError(f"merge takes all Moments or all Factors, but was given {kinds}")
    schemas = [part._schema for part in parts if part._schema is not None]
    schema = common_schema(schemas) if schemas else None
    vector = np.ndim(first._y_origin) == 0
    with backend_for(parts):
        opened = [in_dtype(part) for part in parts]
        opened = [add_response_axis(s) if s._y_origin.ndim == 0 else s for s in opened]
        opened = [aligned(part, schema) if schema is not None else part for part in opened]
        shapes = [
            (s._x_origin.shape, np.shape(t._y_origin)) for s, t in zip(opened, parts, strict=True)
        ]
        if other := next((shape for shape in shapes if shape != shapes[0]), None):
            raise ValueError(f"cannot merge rows of (X, y) shaped {shapes[0]} and {other}")
        merged = export(functools.reduce(functools.partial(run, summary.merge), opened))
        merged = merged._replace(_schema=schema)
        return export(drop_response_axis(merged)) if vector else merged


def _moments(rows: Rows) -> Moments:
    return rows.moments()


def _factor(rows: Rows) -> Factor:
    return rows.factor()
