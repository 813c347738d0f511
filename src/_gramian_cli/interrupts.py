"""Ctrl-C and SIGTERM end the process with status 130, wherever they land."""

import _thread
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator

#: Set once there may be drafts to remove. Before that, an exception would only land in an
#: import, where an extension module may drop it or crash.
unwind = threading.Event()
_received = threading.Event()


@contextlib.contextmanager
def watched() -> Iterator[None]:
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is for a background job
        signal.signal(signal.SIGINT, _interrupt)
    sys.unraisablehook = lambda lost: None if _received.is_set() else sys.__unraisablehook__(lost)
    try:
        yield
    finally:
        if _received.is_set():
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            unwind.clear()
            sys.exit(130)
        unwind.clear()


def _interrupt(*_: object) -> None:
    if not unwind.is_set():
        os._exit(130)
    # Python drops an exception in a finaliser or a garbage-collection callback, and JAX has one.
    # So the signal is sent again until the end, and spares the clean-up that it has begun.
    _received.set()
    again = threading.Timer(0.01, _thread.interrupt_main, [signal.SIGTERM])
    again.daemon = True
    again.start()
    if not caused(sys.exception()):
        raise KeyboardInterrupt


def caused(error: BaseException | None) -> bool:
    """Whether the error is an interrupt, or wraps one as an extension module's may."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or caused(error.__cause__ or error.__context__)
    )
