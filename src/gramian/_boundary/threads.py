"""Work on many pieces of rows at once, each with a BLAS of one thread.

BLAS shares a product among threads by the cells of its result. For the small result of a tall
product that is slower than one thread, and the rows are what can be shared.
"""

import collections
import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from gramian._core.block import Block
from gramian._core.rows import T

#: Past this the pass is bound by memory and the interpreter, and pieces in flight only add up.
MAX_THREADS = 16

# The limit holds for the whole process. Two that overlapped would restore each other's value.
_limiting = threading.Lock()


@contextlib.contextmanager
def in_threads(function: Callable[[Block], T], pieces: Iterator[Block]) -> Iterator[Iterator[T]]:
    """``map(function, pieces)``, on as many threads as BLAS was allowed."""
    if _blas() is None or not _limiting.acquire(blocking=False):
        yield map(function, pieces)
        return
    try:
        allowed = [library.num_threads for library in _blas().lib_controllers]
        count = min(*allowed, os.cpu_count() or 1, MAX_THREADS)
        with _blas().limit(limits=1), ThreadPoolExecutor(count) as pool:
            yield _ahead(pool, count, function, pieces)
    finally:
        _limiting.release()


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
def _blas() -> Any:
    """None without the ``threads`` extra."""
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:
        return None
    return ThreadpoolController().select(user_api="blas")
