"""Independent calls of kernels, a few at a time.

XLA shares only a kernel's large products among the cores, and they idle through the rest.
"""

import collections
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from gramian._boundary.side import host_scope
from gramian._boundary.threads import one_blas_thread
from gramian._core.rows import T

MAX_THREADS = 4


def overlapped(function: Callable[[Any], T], items: Iterator[Any]) -> Iterator[T]:
    """``map`` in threads. The first item goes alone, so that nothing is compiled twice."""

    def scoped(item: Any) -> T:
        with host_scope():
            return function(item)

    yield function(next(items))
    count = min((os.cpu_count() or 1) + 1, MAX_THREADS)
    waiting: collections.deque[Future[T]] = collections.deque()
    with one_blas_thread(), ThreadPoolExecutor(count) as pool:
        for item in items:
            waiting.append(pool.submit(scoped, item))
            if len(waiting) > count:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
