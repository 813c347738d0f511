"""Work on many pieces of rows at once, each with a BLAS of one thread.

BLAS shares a product among threads by the cells of its result. For the small result of a tall
product that is slower than one thread, and the rows are what can be shared.
"""

import collections
import contextlib
import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from gramian._core.block import Block
from gramian._core.rows import T

#: Past this the pass is bound by memory and the interpreter, and pieces in flight only add up.
MAX_THREADS = 16

#: Up to this many features, BLAS's threads save a factorisation less than their spinning costs.
NARROW = 256

# The limit holds for the whole process: two threads that set it would restore each other's value.
_owner = threading.RLock()
_allowed: list[int] = []


@contextlib.contextmanager
def one_blas_thread(wanted: bool = True) -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that may run in its place. It can be nested.

    After a call, BLAS's workers spin for a tenth of a second on cores that other work needs.
    Nothing is held without the ``threads`` extra, or while another thread holds it.
    """
    # JAX loads SciPy's BLAS, which is not NumPy's, at its first factorisation.
    blas = _blas("scipy.linalg" in sys.modules) if wanted else None
    if blas is None or not _owner.acquire(blocking=False):
        yield 1
        return
    try:
        counts = [library.num_threads for library in blas.lib_controllers]
        _allowed.append(min([*counts, os.cpu_count() or 1, MAX_THREADS]))
        with blas.limit(limits=1):
            yield _allowed[0]
    finally:
        del _allowed[-1:]
        _owner.release()


@contextlib.contextmanager
def in_threads(function: Callable[[Block], T], pieces: Iterator[Block]) -> Iterator[Iterator[T]]:
    """``map(function, pieces)``, on as many threads as BLAS was allowed."""
    with one_blas_thread() as count, ThreadPoolExecutor(count) as pool:
        yield _ahead(pool, count, function, pieces) if count > 1 else map(function, pieces)


def _ahead(
    pool: ThreadPoolExecutor, depth: int, function: Callable[[Block], T], pieces: Iterator[Block]
) -> Iterator[T]:
    """``pool.map`` would read every piece at once."""
    head = collections.deque(itertools.islice(pieces, 2))
    if len(head) == 1:
        yield function(head.pop())
    waiting: collections.deque[Future[T]] = collections.deque()
    while head:
        waiting.append(pool.submit(function, head.popleft()))
    for piece in pieces:
        waiting.append(pool.submit(function, piece))
        if len(waiting) > depth:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


@functools.cache
def _blas(with_scipy: bool) -> Any:
    """The libraries loaded so far, or None. The argument only keys the cache."""
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:
        return None
    return ThreadpoolController().select(user_api="blas")
