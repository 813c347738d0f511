"""The ``gramian`` command.

It stands outside the package because importing any part of that loads JAX. Until a command's
arguments have been parsed, only this module, ``interrupts``, ``app`` and ``arguments`` are loaded.
"""

import gc
import importlib.util
import sys

from _gramian_cli.interrupts import watched

_EXTRA = ("jinja2", "matplotlib", "platformdirs", "pyarrow", "python_calamine", "rich", "typer")


def main() -> None:
    if absent := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        sys.exit(f"The gramian command needs {', '.join(absent)}: pip install 'gramian[cli]'")
    with watched():
        # Imports and rows make objects by the million, and hardly a cycle.
        gc.set_threshold(500_000)
        from _gramian_cli.app import app

        try:
            # Patterns are the reader's to expand, also on Windows.
            app(prog_name="gramian", windows_expand_args=False)
        finally:
            gc.freeze()  # or Python searches them all once more on its way out
