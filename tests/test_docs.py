"""The manual's examples print what it shows, and its links lead somewhere."""

import doctest
import importlib
import pkgutil
import re
import shutil
from decimal import Decimal
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib
import numpy as np
import optax
import pytest
from typer.testing import CliRunner

import gramian as gm
from _gramian_cli.app import app

ROOT = Path(__file__).resolve().parents[1]
MANUAL = [page for page in sorted((ROOT / "docs").glob("*.md")) if not page.is_symlink()]
PAGES = [ROOT / "README.md", *MANUAL]
#: The pages whose examples compile the longest.
SLOW = {"descent", "jax", "mathematics", "penalties", "selection", "solvers", "sweeps", "training"}
#: A program, and directly below it what it prints.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
DECIMAL = re.compile(r"(-?\d+\.\d*(?:e[-+]\d+)?)")


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    importlib.import_module("matplotlib.pyplot").close("all")


def agree(printed, shown):
    """But for spacing, and one in a decimal's last place, which another CPU may round otherwise."""
    ours, theirs = DECIMAL.split(printed), DECIMAL.split(shown)
    if ["".join(w.split()) for w in ours[::2]] != ["".join(w.split()) for w in theirs[::2]]:
        return False
    pairs = zip(map(Decimal, ours[1::2]), map(Decimal, theirs[1::2]), strict=True)
    return all(
        abs(a - b) <= Decimal(10) ** min(a.as_tuple().exponent, b.as_tuple().exponent)
        for a, b in pairs
    )


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] if page.stem in SLOW else [])
        for page in PAGES
        if EXAMPLE.search(page.read_text("utf-8"))
    ],
)
def test_a_page_runs_and_prints_what_it_shows(page, capsys):
    text, names = page.read_text("utf-8"), {"__name__": "example"}
    for example in EXAMPLE.finditer(text):
        above = text.count("\n", 0, example.start(1))
        exec(compile("\n" * above + example[1], page, "exec"), names)
        printed = capsys.readouterr().out
        assert agree(printed, example[2] or ""), f"the example at line {above} prints\n{printed}"


def test_the_command_prints_what_its_page_shows():
    page = (ROOT / "docs" / "command-line.md").read_text("utf-8")
    command, shown = re.search(
        r"^\$ gramian (.*?)\n(.*?)^```", page, re.MULTILINE | re.DOTALL
    ).groups()
    shutil.copy(Path(gm.__file__).parent / "data" / "diabetes.csv", ".")
    # With these set, the command leaves JAX's configuration alone.
    env = {"JAX_COMPILATION_CACHE_DIR": "", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    printed = CliRunner().invoke(app, command, env=env).stdout
    assert agree(printed, shown), printed


def test_docstring_examples_print_what_they_say():
    scope = {"gm": gm, "np": np, "jax": jax, "jnp": jnp, "optax": optax}
    modules = [found.name for found in pkgutil.walk_packages(gm.__path__, "gramian.")]
    results = [doctest.testmod(importlib.import_module(m), extraglobs=scope) for m in modules]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 30


def test_the_readme_and_the_navigation_list_every_page():
    readme, navigation = ((ROOT / f).read_text("utf-8") for f in ("README.md", "mkdocs.yml"))
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in readme] == []
    assert [page.name for page in MANUAL if f" {page.name}\n" not in navigation] == []


def test_links_lead_to_files():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
