"""The few shapes in which host rows reach a kernel, so that a new row count seldom compiles."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from gramian._core.block import Block
from gramian._core.limits import ONE_BLOCK
from gramian._core.sparse import SparseMatrix


def on_cpu() -> bool:
    """Whether JAX computes on a CPU. Asking starts XLA, which takes a while."""
    device = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"


def stays_on_host() -> bool:
    """Whether large passes over the host's rows do without an accelerator.

    A worker process does unless it is given a device: merely to ask for one takes most of a card.
    """
    from multiprocessing import parent_process

    worker = parent_process() is not None
    return (worker and jax.default_device.value is None) or on_cpu()


def block_size(n_rows: int | None, width: int) -> int:
    """Rows in each block of a pass; ``n_rows`` is None for a stream."""
    width = max(width, 1)
    if n_rows is not None and n_rows <= 64 and width > 256:
        size = 64
    elif n_rows is not None and n_rows <= 512:
        size = 512
    elif n_rows is not None and n_rows <= 131_072:
        size = ONE_BLOCK
    elif stays_on_host():
        size = min(max(2048, _floor_power(2**18 // width)), 16_384)  # about the size of a cache
    else:
        size = 131_072  # an accelerator pays for each transfer and launch
    return min(size, _floor_power(2**25 // width))


def piece_size(n_rows: int | None, width: int) -> int:
    """Rows for one thread's summary: up to 8 MB, or for wide rows enough to dwarf a merge."""
    size = block_size(n_rows, width)
    if n_rows is not None and n_rows <= size:
        return size
    most = min(max(2**20 // width, 16 * width), 2**25 // width, 2**15)
    if n_rows is None:
        return min(most, max(size, 2**19 // width))
    # Equal pieces in a multiple of four keep the threads busy to the end.
    count = 4 * -(-n_rows // (4 * most))
    return max(-(-n_rows // count), min(most, max(2**18 // width, 4 * width)))


def product_size(n_rows: int | None, width: int) -> int:
    """Rows for one thread's products: up to 16 MB, where that leaves enough blocks to share."""
    most = 0 if n_rows is None else min(2**21 // max(width, 1), n_rows // 2, 8192)
    return max(block_size(n_rows, width), _floor_power(most))


def sparse_size(n_rows: int | None, stored: float, output: int = 0) -> int:
    """Rows in a sparse block: 2 MB of values, or enough to dwarf an ``output`` of that size."""
    most = max(int(min(max(2**18, 8 * output), 2**23) / (stored + 1)), 1)
    if n_rows is None or n_rows <= most:
        return most
    return -(-n_rows // (2 * -(-n_rows // (2 * most))))  # equal ones, in an even number


def whole_size(n_rows: int) -> int:
    """The row count rounded up, by at most a quarter once it is past 64."""
    step = max(16, _floor_power(n_rows) // 4)
    return -(-n_rows // step) * step


def padded(block: Block, size: int, read: int | None = None) -> Block:
    """The block, lengthened with copies of its first row at weight zero.

    If only so many rows will be ``read``, the rest of X and y is left unset.
    """
    n = len(block.w)
    if n == size:
        return block

    def lengthened(part: np.ndarray) -> np.ndarray:
        whole = aligned_empty((size, *part.shape[1:]), part.dtype)
        whole[:n], whole[n:read] = part, part[0] if n else 0
        return whole

    block = block.each(lengthened)
    block.w[n:] = 0
    return block


def joined(parts: Sequence[Block]) -> Block:
    def stacked(*arrays: Any) -> SparseMatrix | np.ndarray:
        sparse = isinstance(arrays[0], SparseMatrix)
        return SparseMatrix.stacked(arrays) if sparse else np.concatenate(arrays)

    return parts[0].each(stacked, *parts[1:])


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """An array on a 64-byte boundary, which XLA's CPU backend reads in place."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


def _floor_power(n: int) -> int:
    return 1 << max(n, 1).bit_length() - 1
