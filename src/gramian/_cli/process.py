"""What the command sets for its own process, and how a command ends when something goes wrong."""

import _thread
import contextlib
import functools
import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

import platformdirs
import typer

from gramian._cli.terminal import notice


def prepare() -> None:
    # Ended from outside, the process then removes its drafts as it does after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _repeat_interrupt
    # Rows arrive as tuples, and at the default of 700 each block would be searched for cycles.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _repeat_interrupt(ignored: Any) -> None:
    """Python drops a Ctrl-C that lands in a garbage-collection callback, and JAX has one."""
    if isinstance(ignored.exc_value, KeyboardInterrupt):
        # Not SIGINT, which a background job ignores.
        threading.Timer(0.01, _thread.interrupt_main, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(ignored)


def reported(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with each warning as a notice and a mistake as one message and status 1."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("default", category=UserWarning)
                warnings.showwarning = lambda message, *_, **__: notice(str(message), "warning")
                _keep_compilations()
                command(**arguments)
                sys.stdout.flush()
        except (BrokenPipeError, typer.Exit):
            raise
        except Exception as error:
            if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
                raise KeyboardInterrupt from None  # DuckDB wraps it
            if os.environ.get("GRAMIAN_TRACEBACK"):
                raise
            notice(_explain(error), "error")
            raise typer.Exit(1) from None

    return run


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Choose fewer columns with --columns or --exclude, or a lower degree."
    if isinstance(error, ValueError):
        return str(error)
    return f"{type(error).__name__}: {error} (set GRAMIAN_TRACEBACK=1 to see where)"


def _keep_compilations() -> None:
    """Whoever can write to a cache can run code, so it lies in the user's own folder."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = platformdirs.user_cache_path("gramian") / "compiled"
    with contextlib.suppress(OSError):  # a read-only home only makes each run a first one
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        import jax

        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
