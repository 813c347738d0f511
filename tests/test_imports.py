import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import gramian
from gramian import _for_command

PACKAGE = Path(gramian.__file__).parent
LAYERS = ["_core", "_data", "_solvers", "_selection", "_results", "_io", "_models", "_api"]
#: What stands on the library, and what each of those may use of the others.
USERS = {"datasets": set(), "plot": set(), "sklearn": set(), "_for_command": {"plot"}}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_imports_point_one_way():
    allowed = {layer: set(LAYERS[: i + 1]) for i, layer in enumerate(LAYERS)}
    allowed |= {user: {*LAYERS, user, *others, ""} for user, others in USERS.items()}
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in PACKAGE.rglob("*.py")
        if (layer := path.relative_to(PACKAGE).parts[0].removesuffix(".py")) != "__init__"
        for name in imports(path)
        if name.split(".")[0] == "gramian" and [*name.split("."), ""][1] not in allowed[layer]
    ]
    assert wrong == []


def test_no_module_that_reads_data_is_in_a_circle_of_imports():
    graph = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): set(imports(path))
        for path in (PACKAGE / "_data").rglob("*.py")
    }
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("gramian._data.frames") < order.index("gramian._data.formula.design")


def test_the_library_does_not_know_the_command():
    assert not [p for p in PACKAGE.rglob("*.py") if any("_gramian_cli" in n for n in imports(p))]


def test_the_command_uses_the_public_names_and_one_module():
    sources = list((PACKAGE.parent / "_gramian_cli").rglob("*.py"))
    used = {name for path in sources for name in imports(path) if name.split(".")[0] == "gramian"}
    assert used == {"gramian", "gramian._for_command"}
    text = "".join(path.read_text(encoding="utf-8") for path in sources)
    assert [name for name in _for_command.__all__ if not re.search(rf"\b{name}\b", text)] == []
    private = set(re.findall(r"(?<!self)(?<!gramian)\.(_[a-z]\w*)", text))
    assert private <= {"_replace", "_asdict", "_exit", *re.findall(r"def (_\w+)", text)}


def test_the_pure_core_knows_only_its_numerical_libraries():
    outside = {
        name.split(".")[0]
        for layer in ("_core", "_solvers")
        for path in (PACKAGE / layer).rglob("*.py")
        for name in imports(path)
    }
    assert outside - sys.stdlib_module_names == {"gramian", "jax", "numpy", "optax", "scipy"}
    assert not outside & {"io", "pathlib", "warnings"}


def test_importing_loads_no_extra_and_changes_no_configuration():
    program = """
import sys, jax, numpy, optax, scipy.linalg, scipy.special, threadpoolctl
before, config = set(sys.modules), dict(jax.config.values)
import gramian
new = {name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names
new.discard("__mp_main__")  # the alias that multiprocessing gives __main__
gramian.ols([0, 1, 2], [1, 3, 2])
print(sorted(new - {"jax", "jaxlib", "numpy", "optax", "scipy"}), config == jax.config.values)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout.strip() == "['gramian'] True", printed.stderr


def test_nothing_private_to_jax_is_used_and_nothing_experimental_on_import():
    for path in PACKAGE.rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        assert "jax._src" not in text, path
        assert not re.search(r"^(from|import) jax.experimental", text, re.MULTILINE), path


def test_one_name_is_one_class():
    names = Counter(
        name
        for path in PACKAGE.rglob("*.py")
        for name in re.findall(r"^class (\w+)", path.read_text(encoding="utf-8"), re.MULTILINE)
    )
    assert [name for name, count in names.items() if count > 1] == []
