"""What a command sets for its own process, and how it ends when something goes wrong."""

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Callable
from typing import TypeVar

import jax
import platformdirs
import typer

from _gramian_cli import interrupts
from _gramian_cli.terminal import in_flags, notice

A = TypeVar("A")


def run_reported(command: Callable[[A], None], arguments: A) -> None:
    """The command, with each warning as a notice and a mistake as one message and status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    _keep_compilations()
    interrupts.unwind.set()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("default", category=UserWarning)
            warnings.showwarning = lambda message, *_, **__: notice(in_flags(message), "warning")
            command(arguments)
            sys.stdout.flush()
    except Exception as error:
        if interrupts.caused(error):
            raise KeyboardInterrupt from None
        if isinstance(error, BrokenPipeError) or os.environ.get("GRAMIAN_TRACEBACK"):
            raise
        notice(_explain(error), "error")
        raise typer.Exit(1) from None


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Choose fewer columns with --columns or --exclude, or a lower degree."
    if isinstance(error, ValueError):
        return in_flags(error)
    return f"{type(error).__name__}: {error} (set GRAMIAN_TRACEBACK=1 to see where)"


def _keep_compilations() -> None:
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        # Whoever can write to a cache can run code, so it lies in the user's own folder.
        folder = platformdirs.user_cache_path("gramian") / "compiled"
        with contextlib.suppress(OSError):  # a read-only home only makes each run a first one
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
