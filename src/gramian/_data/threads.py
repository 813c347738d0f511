"""Work on many pieces at once, each with a BLAS of one thread.

BLAS shares a product among threads by the cells of its result. For the small result of a tall
product that is slower than one thread, and the rows are what can be shared.
"""

import collections
import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import jax
from threadpoolctl import ThreadpoolController

from gramian._core import limits
from gramian._core.backend import backend, using
from gramian._core.backend.current import current
from gramian._core.rows import Rows, T

Item = TypeVar("Item")

# The limit holds for the whole process: two threads that set it would restore each other's value.
_owner = threading.RLock()
_allowed: list[int] = []


@contextlib.contextmanager
def one_blas_thread(wanted: bool = True) -> Iterator[int]:
    """Hold BLAS to one thread, and give the number that may run in its place. It can be nested.

    After a call, BLAS's workers spin for a tenth of a second on cores that other work needs.
    Nothing is held while another thread holds it, or where no BLAS is found.
    """
    if not (wanted and _blas().lib_controllers and _owner.acquire(blocking=False)):
        yield 1
        return
    counts = [library.num_threads for library in _blas().lib_controllers]
    try:
        _allowed.append(min([*counts, os.cpu_count() or 1, limits.MAX_THREADS]))
        for library in _blas().lib_controllers:
            library.set_num_threads(1)
        yield _allowed[0]
    finally:
        for library, count in zip(_blas().lib_controllers, counts, strict=True):
            if library.num_threads == 1:  # or else another thread has set it meanwhile
                library.set_num_threads(count)
        del _allowed[-1:]
        _owner.release()


def narrow_blas(rows: Rows, width: int) -> contextlib.AbstractContextManager[int]:
    """For matrices that are large enough to start BLAS's threads, and too small to gain by them."""
    side = min(width, rows.n_rows or width)
    busy = (rows.n_rows or limits.SMALL) * width >= limits.SMALL // 4
    return one_blas_thread(backend.host and busy and side <= limits.NARROW)


@contextlib.contextmanager
def read_ahead(
    function: Callable[[Item], T], items: Iterator[Item], wanted: bool = True
) -> Iterator[Iterator[T]]:
    """``map(function, items)`` on the caller's backend, in as many threads as BLAS was allowed.

    Only a few items are read ahead of the results, where ``pool.map`` would read them all.
    """
    head, chosen = collections.deque(itertools.islice(items, 2)), current.get()
    device = jax.default_device.value

    def scoped(item: Item) -> T:
        with jax.default_device(device), using(chosen):
            return function(item)

    several, items = (
        len(head) > 1,
        itertools.chain((head.popleft() for _ in range(len(head))), items),
    )
    if not (wanted and several):
        yield map(function, items)
        return
    with one_blas_thread() as count, contextlib.closing(in_threads(scoped, items, count)) as found:
        yield found


def in_threads(
    function: Callable[[Item], T], items: Iterable[Item], most: int
) -> Generator[T, None, None]:
    """``map(function, items)`` in a thread for each core, up to ``most``, a few items ahead."""
    if (count := min(most, os.cpu_count() or 1)) == 1:
        yield from map(function, items)
        return
    waiting: collections.deque[Future[T]] = collections.deque()
    with ThreadPoolExecutor(count) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
