"""Moments and QR factors, which stand in for X and y."""

from gramian._core.factor import Factor
from gramian._core.moments import Moments
from gramian._core.rows import Rows
from gramian._data.devices import on_devices
from gramian._data.parse import parse_data
from gramian._data.sharding import Devices, mesh_of
from gramian._models.entry import entry_point
from gramian._models.options.types import Data
from gramian._models.summaries import S, merged_summary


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

    An argument may be a stack of them, such as ``jax.vmap(gm.moments)`` gives.
    Those of frames are matched by the names of their columns and responses, and may have seen
    different levels.

    >>> m = gm.merge(gm.moments([0, 1], [1, 3]), gm.moments([2, 3], [2, 6]))
    >>> print(m.count, m.xx)
    4.0 [[5.]]
    """
    return merged_summary(first, others)


def _moments(rows: Rows) -> Moments:
    return rows.moments()


def _factor(rows: Rows) -> Factor:
    return rows.factor()
