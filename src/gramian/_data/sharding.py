"""Work split over devices with ``jax.shard_map``: rows for summaries, runs for sweeps."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from gramian._core.backend import compiled
from gramian._core.backend.current import ambient_mesh
from gramian._core.block import Block
from gramian._core.record import static
from gramian._core.rows import S, T
from gramian._core.summary import merged_stack
from gramian._data.block_rows import BlockRows, lengthened

Devices: TypeAlias = int | Sequence[object] | None

AXIS = "shard"
SPLIT, COPIED = PartitionSpec(AXIS), PartitionSpec()


def mesh_of(devices: Devices) -> Mesh | None:
    """One axis over the devices given, or over that many of ``jax.devices()``. It is hashable."""
    if devices is None:
        return None
    if isinstance(devices, int | np.integer) and not isinstance(devices, bool):
        if not 1 <= devices <= jax.device_count():
            raise ValueError(f"devices is {devices}, but JAX has {jax.device_count()}")
        devices = jax.devices()[:devices]
    listed = list(devices) if isinstance(devices, Sequence | np.ndarray) else []
    if not listed or not all(isinstance(device, jax.Device) for device in listed):
        raise TypeError(f"devices must be a count or a list of JAX devices, not {devices!r:.60}")
    if len(set(listed)) < len(listed):
        raise ValueError("devices lists one device twice")
    return Mesh(np.array(listed), (AXIS,))


def over_runs(function: Callable[..., T], mesh: Mesh | None, runs: object, *shared: object) -> T:
    """``function(runs, *shared)``, with each device given some of the runs. Call it in a kernel.

    Every leaf of ``runs`` and of the result has the runs on its first axis.
    """
    if mesh is None:
        return function(runs, *shared)
    count = len(jax.tree.leaves(runs)[0])
    # The padding repeats the last run, and so ends when that does.
    index = np.minimum(np.arange(count + -count % mesh.size), count - 1)
    specs = (SPLIT, *[COPIED] * len(shared))
    split = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=SPLIT, check_vma=False)
    result = split(jax.tree.map(lambda leaf: leaf[index], runs), *shared)
    return jax.tree.map(lambda leaf: leaf[:count], result)


@compiled("of_block", "mesh")
def sharded_summary(block: Block, *args: object, of_block: Callable[..., S], mesh: Mesh) -> S:
    """Each device summarises its rows. Only the summaries cross, and every device merges them."""
    over = ambient_mesh() or mesh
    specs = PartitionSpec(over.axis_names), COPIED

    def local(block: Block, args: tuple[object, ...]) -> S:
        parts = lax.all_gather(BlockRows(block=block).summarise(of_block, *args), over.axis_names)
        return merged_stack(parts)

    return jax.shard_map(local, mesh=over, in_specs=specs, out_specs=COPIED, check_vma=False)(
        lengthened(block, -len(block.w) % over.size), args
    )


class ShardedRows(BlockRows):
    mesh: Mesh = static()

    def summarise(self, of_block: Callable[..., S], *args: object) -> S:
        return sharded_summary(self.block, *args, of_block=of_block, mesh=self.mesh)
