"""The ``gramian`` command.

Modules that declare options import DuckDB and matplotlib only inside their functions, so
that ``--help`` does not wait for them.
"""

import importlib.util
import sys

_EXTRA = ("duckdb", "jinja2", "matplotlib", "platformdirs", "rich", "typer")


def main() -> None:
    if absent := [name for name in _EXTRA if importlib.util.find_spec(name) is None]:
        sys.exit(f"The gramian command needs {', '.join(absent)}: pip install 'gramian[cli]'")
    from gramian._cli.app import app
    from gramian._cli.process import prepare

    prepare()
    # Patterns are the reader's to expand, also on Windows.
    app(prog_name="gramian", windows_expand_args=False)
