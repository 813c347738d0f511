"""The public interface. What ``public.txt`` lists may be added to, and never changed or removed."""

import dataclasses
import enum
import inspect
import runpy
from pathlib import Path

import typer

from _gramian_cli.app import app

HERE = Path(__file__).parent
REFERENCE = runpy.run_path(str(HERE.parent / "docs" / "make_api.py"))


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
    for module in REFERENCE["MODULES"]:
        for name in sorted(module.__all__):
            value = getattr(module, name)
            call = REFERENCE["signature"](value) if REFERENCE["is_called"](value) else ""
            members = attributes(value) if inspect.isclass(value) else []
            yield " ".join([f"{module.__name__}.{name}{call}", *members])
    root = typer.main.get_command(app)
    for name, command in {"": root, **root.commands}.items():
        flags = [flag for option in command.params for flag in option.opts + option.secondary_opts]
        yield " ".join(["gramian", *name.split(), *flags])


def test_the_public_names_signatures_and_flags():
    assert list(interface()) == (HERE / "public.txt").read_text("utf-8").splitlines()


def test_the_api_reference_is_current():
    written = (HERE.parent / "docs" / "api.md").read_text("utf-8")
    assert written == REFERENCE["page"](), "run python docs/make_api.py"
