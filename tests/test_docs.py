"""The manual's examples run, and its links lead somewhere."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib
import numpy as np
import optax
import pytest

import gramian as gm

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: The pages whose examples compile the longest.
SLOW = {
    "comparing",
    "training",
    "jax",
    "least-squares",
    "penalties",
    "polynomials",
    "selection",
    "sweeps",
    "tutorial-jax",
}
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    importlib.import_module("matplotlib.pyplot").close("all")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] if page.stem in SLOW else [])
        for page in PAGES
        if CODE.search(page.read_text("utf-8"))
    ],
)
def test_a_page_runs_from_top_to_bottom(page):
    text, names = page.read_text("utf-8"), {"__name__": "example"}
    for block in CODE.finditer(text):
        above = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(above + block[1], page, "exec"), names)


def test_docstring_examples_print_what_they_say():
    scope = {"gm": gm, "np": np, "jax": jax, "jnp": jnp, "optax": optax}
    modules = [found.name for found in pkgutil.walk_packages(gm.__path__, "gramian.")]
    results = [doctest.testmod(importlib.import_module(m), extraglobs=scope) for m in modules]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 30


def test_links_lead_to_files_and_the_readme_lists_every_page():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
