"""Write ``api.md`` from the public names' signatures and docstrings."""

import dataclasses
import inspect
import re
from pathlib import Path

import optax

import gramian
import gramian.datasets
import gramian.plot
import gramian.sklearn

MODULES = [gramian, gramian.datasets, gramian.plot, gramian.sklearn]
HEAD = """# API reference

`python docs/make_api.py` writes this page from the docstrings. These names are the public
interface. Anything that starts with an underscore is private, and results are made by the
functions, not by their constructors.
"""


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


def markdown(value):
    text = inspect.cleandoc(value.__doc__).replace("``", "`")
    return re.sub(r"^>>>.*?(?=\n\n|\Z)", r"```pycon\n\g<0>\n```", text, flags=re.M | re.S)


def page():
    parts = [HEAD]
    for module in MODULES:
        parts.append(f"## {module.__name__}\n\n{markdown(module)}\n")
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
            value = getattr(module, name)
            call = f"```py\n{name}{signature(value)}\n```\n\n" if is_called(value) else ""
            parts.append(f"### {name}\n\n{call}{markdown(value)}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
