"""The public interface: ``public.txt`` lists it, and ``released.txt`` what must hold for good."""

import ast
import dataclasses
import enum
import functools
import inspect
import re
from pathlib import Path

import optax
import pytest
import typer

import gramian
import gramian.plot
import gramian.sklearn
from _gramian_cli.app import app

HERE = Path(__file__).parent
MODULES = [gramian, gramian.datasets, gramian.plot, gramian.sklearn]


def signature(function):
    """Without annotations, and with defaults that read the same in every process."""
    whole = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in whole.parameters.values() if p.name != "self"]
    text = str(whole.replace(parameters=bare, return_annotation=whole.empty))
    return text.replace(repr(optax.sgd), "optax.sgd")


def is_called(value):
    """Whether users call it, as they do not a result, a status or a warning."""
    if not inspect.isclass(value):
        return True
    return not (dataclasses.is_dataclass(value) or issubclass(value, int | Warning))


def attributes(cls):
    if issubclass(cls, enum.Enum):
        return [f"{member.name}={member.value}" for member in cls]
    names = (
        {field.name for field in dataclasses.fields(cls)}
        if dataclasses.is_dataclass(cls)
        else set()
    )
    for base in cls.__mro__:
        names |= set(vars(base)) if base.__module__.startswith("gramian") else set()
    # scikit-learn adds a method for each kind of metadata that it can route.
    return sorted(name for name in names if name[0] != "_" and not name.endswith("_request"))


def interface():
    for module in MODULES:
        for name in sorted(module.__all__):
            value = getattr(module, name)
            call = signature(value) if is_called(value) else ""
            members = attributes(value) if inspect.isclass(value) else []
            yield " ".join([f"{module.__name__}.{name}{call}", *members])
    root = typer.main.get_command(app)
    for name, command in {"": root, **root.commands}.items():
        flags = [flag for option in command.params for flag in option.opts + option.secondary_opts]
        yield " ".join(["gramian", *name.split(), *flags])


def test_the_public_names_signatures_and_flags():
    assert list(interface()) == (HERE / "public.txt").read_text("utf-8").splitlines()


def parsed(line):
    """The name, the positional parameters, the defaults, and the attributes or flags."""
    if "(" not in line:
        name, *rest = line.split()
        if name == "gramian" and not rest[0].startswith("-"):
            name += f" {rest.pop(0)}"
        return name, [], {}, set(rest)
    start, end = line.index("("), line.rindex(")") + 1
    given = ast.parse(f"def f{line[start:end]}: ...").body[0].args
    positional = [arg.arg for arg in given.posonlyargs + given.args]
    values = [None] * (len(positional) - len(given.defaults)) + given.defaults + given.kw_defaults
    names = positional + [arg.arg for arg in given.kwonlyargs]
    defaults = {name: v and ast.unparse(v) for name, v in zip(names, values, strict=True)}
    return line[:start], positional, defaults, set(line[end:].split())


@functools.cache
def listed(file):
    lines = (HERE / file).read_text("utf-8").splitlines()
    return {name: rest for name, *rest in map(parsed, lines)}


# The changelog has an upgrade step for each.
CHANGED_DEFAULTS = {
    "gramian.bayes": {"standardize": "None"},
    "gramian.cross_validate": {"extend": "None"},
    "gramian.infer": {"cov_type": "None"},
    "gramian.sklearn.LogisticRegressionCV": {"scoring": "'auto'"},
}


@pytest.mark.parametrize("name", listed("released.txt"))
def test_what_was_released_still_holds(name):
    positional, defaults, members = listed("released.txt")[name]
    positional_now, defaults_now, members_now = listed("public.txt")[name]
    assert positional_now[: len(positional)] == positional
    assert members <= members_now
    assert defaults.keys() <= defaults_now.keys()
    defaults = defaults | CHANGED_DEFAULTS.get(name, {})
    for parameter, default in defaults_now.items():
        if parameter not in defaults:
            assert default is not None, f"{parameter} is new, and has no default"
        elif defaults[parameter] is not None:
            assert default == defaults[parameter], parameter


def test_the_reference_has_every_public_name():
    page = (HERE.parent / "docs" / "api.md").read_text("utf-8")
    shown = set(re.findall(r"^::: (.+)$", page, re.MULTILINE))
    # A module's directive stands for all its names.
    names = [f"{m.__name__}.{n}" for m in MODULES if m.__name__ not in shown for n in m.__all__]
    assert [name for name in names if name not in shown] == []
