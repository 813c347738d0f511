"""What the API reference needs beyond mkdocstrings, which reads the source and imports nothing."""

import re

import griffe

EXAMPLE = re.compile(r"^>>>.*?(?=\n\n|\Z)", re.MULTILINE | re.DOTALL)


class Reference(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        """Fence a docstring's example, which Markdown would take for a quotation."""
        if obj.docstring:
            obj.docstring.value = EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_function(self, *, func: griffe.Function, **_: object) -> None:
        """Show the parameters of the dataclass in ``@takes``, and the values of named defaults."""
        for decorator in func.decorators:
            if decorator.callable_path == "gramian._api.signature.takes":
                (name,) = decorator.value.arguments
                fields = func.modules_collection[name.canonical_path].parameters
                func.parameters = griffe.Parameters(*(p for p in fields if p.name != "self"))
        for parameter in func.parameters:
            default = parameter.default
            if func.is_public and isinstance(default, griffe.ExprName) and default.name.isupper():
                parameter.default = func.modules_collection[default.canonical_path].value
