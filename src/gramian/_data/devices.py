"""Rows spread over several devices: on request, or because they came that way."""

import functools
from collections.abc import Callable, Iterator

import jax
from jax.sharding import Mesh, NamedSharding

from gramian._core.backend.current import ambient_mesh
from gramian._core.block import Block
from gramian._core.rows import S
from gramian._core.summary import merge
from gramian._data.block_rows import BlockRows
from gramian._data.dataset import Dataset
from gramian._data.host import HostRows, fetched
from gramian._data.sharding import COPIED, SPLIT, ShardedRows, mesh_of, sharded_summary


class ShardedHostRows(HostRows):
    """Each block is as many ordinary ones as there are devices."""

    def __init__(self, rows: HostRows, mesh: Mesh) -> None:
        self.rows, self.mesh = rows, mesh
        self.n_features, self.n_responses = rows.n_features, rows.n_responses
        self.n_rows, self.rereadable = rows.n_rows, rows.rereadable
        self.has_offset = rows.has_offset

    @property
    def block_size(self) -> int:
        return self.rows.block_size * self.mesh.size

    def pieces(self, size: int, check: bool = True) -> Iterator[Block]:
        return self.rows.pieces(size, check)

    def summarise(self, of_block: Callable[..., S], *args: object) -> S:
        sharded = functools.partial(sharded_summary, of_block=of_block, mesh=self.mesh)
        parts = fetched(sharded(block, *args) for block in self.blocks())
        return self._finite(functools.reduce(merge, parts))


def on_devices(data: Dataset, mesh: Mesh | None) -> Dataset:
    """The same data, whose summaries are taken on these devices."""
    if mesh is not None and isinstance(data.rows, HostRows):
        return data._replace(rows=ShardedHostRows(data.rows, mesh))
    if mesh is not None and isinstance(data.rows, BlockRows):
        return data._replace(rows=_placed(data.rows.block, mesh))
    return data


def traced_rows(block: Block) -> BlockRows:
    """Rows that already lie on several devices are summarised there."""
    if isinstance(block.X, jax.core.Tracer) or len(block.X.sharding.device_set) == 1:
        return BlockRows(block=block)
    sharding = block.X.sharding
    mesh = mesh_of(list(sharding.mesh.devices.flat))
    assert mesh is not None
    return _placed(block, mesh)


def _placed(block: Block, mesh: Mesh) -> ShardedRows:
    # This renames the caller's mesh, whose axes may be explicit. Rows split in order do not move.
    sharding = NamedSharding(mesh, COPIED if len(block.w) % mesh.size else SPLIT)

    def place(a: jax.Array) -> jax.Array:
        free = isinstance(a, jax.core.Tracer) or not a.committed
        return a if free or ambient_mesh() else jax.device_put(a, sharding)

    return ShardedRows(block=jax.tree.map(place, block), mesh=mesh)
