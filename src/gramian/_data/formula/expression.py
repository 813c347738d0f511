"""One factor of a formula, such as ``log(x + 1)``: what it may hold, and its value.

Python's parser reads it, and nothing runs it. The syntax is translated into a tree of the few
kinds of node below, which refuses all that is not listed here, and only that tree is evaluated.
"""

import ast
import functools
import inspect
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from gramian._data.encoding import show
from gramian._data.formula.transforms import BASES, STATEFUL, State

_UFUNCS = "abs sqrt square exp expm1 log log1p log2 log10 sin cos tan tanh floor ceil sign"

#: The functions of a row alone, with the number of arguments. Each may also be written np.name.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _UFUNCS.split()},
    **{name: (getattr(np, name), 2) for name in ("minimum", "maximum", "power")},
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}

_QUOTED_OR_CARET = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`|\^""")


class Operation(NamedTuple):
    text: str
    function: Callable[..., Any]
    operands: tuple["Node", ...]


class Transformation(NamedTuple):
    """A call of one of ``STATEFUL``, whose state goes by its ``text``."""

    text: str
    name: str
    operand: "Node"
    options: dict[str, Any]


class Category(NamedTuple):
    """A call of ``C``."""

    operand: "Node"
    reference: object
    levels: list[object] | None


class Constant(NamedTuple):
    value: float | str


#: A text is a column's name.
Node = str | Constant | Operation | Transformation


class Refused(ValueError):
    """Syntax that is not on the list."""


def canonical(text: str) -> str:
    """One spelling for each expression, which is also the name of its term."""
    return _text(_syntax(text))


@functools.lru_cache(1024)
def translate(text: str) -> Node | Category:
    """The tree of a factor, or a ``ValueError`` that says what it may not hold."""
    try:
        match syntax := _syntax(text):
            case ast.Call(ast.Name("C")):
                return _category(syntax)
            case _:
                return _node(syntax, outermost=True)
    except (Refused, TypeError, OverflowError, RecursionError) as error:
        raise Refused(f"the formula's term {show(text)} is refused: {error}") from None


def parts(node: Node | Category) -> Iterator[Node | Category]:
    """All nodes of a tree, each after those that it depends on."""
    if isinstance(node, Operation):
        for operand in node.operands:
            yield from parts(operand)
    elif isinstance(node, Transformation | Category):
        yield from parts(node.operand)
    yield node


def evaluate(node: Node, column: Callable[[str], np.ndarray], states: Mapping[str, State]) -> Any:
    if isinstance(node, str):
        return column(node)
    if isinstance(node, Constant):
        return node.value
    if isinstance(node, Transformation):
        x = finite(evaluate(node.operand, column, states))
        return STATEFUL[node.name].apply(x, states[node.text], node.options)
    values = [evaluate(operand, column, states) for operand in node.operands]
    texts = [np.asarray(value).dtype.kind in "OUT" for value in values]
    if node.function in (operator.eq, operator.ne) and any(texts):
        if not all(texts):
            raise ValueError(f"{show(node.text)} compares a text with a number")
        return node.function(*values)
    values = list(map(_numbers, values))
    result = node.function(*values)
    if result.dtype == bool:  # a comparison would hide a NaN
        for value in values:
            finite(np.where(np.isinf(value), 0, value))
    elif node.function is np.where:
        finite(values[0])
    return result


def finite(values: Any) -> np.ndarray:
    numbers = _numbers(values)
    if not (good := np.isfinite(np.atleast_1d(numbers))).all():
        place = tuple(np.argwhere(~good)[0])
        kind = "NaN" if np.isnan(np.atleast_1d(numbers)[place]) else "infinity"
        raise ValueError(f"it gives {kind} at row {place[0]}: drop the row, or change the term")
    return numbers


def _numbers(values: Any) -> np.ndarray:
    if (array := np.asarray(values)).dtype.kind not in "biuf":
        raise ValueError("it computes with a text, which can only be compared by == or !=")
    return array.astype(np.float64, copy=False)


def _syntax(text: str) -> ast.expr:
    def as_python(found: re.Match[str]) -> str:
        return found[1] or ("**" if found[2] is None else f"Q({found[2]!r})")

    try:
        return ast.parse(_QUOTED_OR_CARET.sub(as_python, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Refused(
            f"{show(text)} is not an expression. A column's name that is not one plain word, or "
            "that Python reserves, goes in backticks"
        ) from None


def _text(syntax: ast.expr) -> str:
    return re.sub(r"\bQ\('([^'`\\]*)'\)", r"`\1`", ast.unparse(syntax))


def _dotted(syntax: ast.expr) -> str | None:
    """A name such as Sepal.Length or np.log. It is only ever text: no attribute is looked up."""
    if isinstance(syntax, ast.Attribute):
        return (owner := _dotted(syntax.value)) and f"{owner}.{syntax.attr}"
    return syntax.id if isinstance(syntax, ast.Name) else None


def _node(syntax: ast.expr, outermost: bool = False) -> Node:
    def operation(function: Callable[..., Any], *operands: ast.expr) -> Operation:
        return Operation(_text(syntax), function, tuple(map(_node, operands)))

    match syntax:
        case ast.Constant(int() | float() as number):
            return Constant(float(number))
        case ast.Constant(str(text)):
            return Constant(text)
        case ast.Name() | ast.Attribute() if name := _dotted(syntax):
            return Constant(np.pi) if name == "np.pi" else name
        case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
            return operation(_OPERATORS[type(op)], a, b)
        case ast.UnaryOp(sign, a) if type(sign) in _OPERATORS:
            return operation(_OPERATORS[type(sign)], a)
        case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
            return name
        case ast.Call(ast.Name("I"), [a], []):
            return _node(a)
        case ast.Call(ast.Name(name), [a, *_]) if name in STATEFUL:
            if name in BASES and not outermost:
                raise Refused(f"{name} gives several columns, so it cannot be part of another")
            return Transformation(_text(syntax), name, _node(a), _options(name, syntax))
        case ast.Call(function, operands, keywords):
            name = _dotted(function) or _text(function)
            if name in ("C", "I", "Q", *STATEFUL):
                raise Refused(f"{name} cannot be used in this way")
            if name == "offset":
                raise Refused("an offset is no term: pass it as the argument offset=")
            if (short := name.removeprefix("np.")) not in FUNCTIONS:
                known = ", ".join([*FUNCTIONS, *STATEFUL, "C, I and Q"])
                raise Refused(f"it calls {show(name)}, and a formula may call only {known}")
            if keywords or len(operands) != FUNCTIONS[short][1]:
                raise Refused(f"{name} takes {FUNCTIONS[short][1]} unnamed argument(s)")
            return operation(FUNCTIONS[short][0], *operands)
    raise Refused(f"{show(_text(syntax))} is not a column, a number, arithmetic or a listed call")


def _literal(syntax: ast.expr) -> Any:
    match syntax:
        case ast.Constant(None | int() | float() | str() as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.List(items) | ast.Tuple(items):
            return list(map(_literal, items))
    raise Refused(f"the option {show(_text(syntax))} is not a number, a text or a list of them")


def _options(name: str, call: ast.Call) -> dict[str, Any]:
    keywords = {str(keyword.arg): _literal(keyword.value) for keyword in call.keywords}
    signature = inspect.signature(STATEFUL[name].learn)
    bound = signature.bind(None, *map(_literal, call.args[1:]), **keywords)
    bound.apply_defaults()
    return dict(list(bound.arguments.items())[1:])


def _category(call: ast.Call) -> Category:
    given = dict(zip(("data", "contrasts"), call.args, strict=False))
    given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
    if len(call.args) > 2 or not {"data"} <= given.keys() <= {"data", "contrasts", "levels"}:
        raise Refused("C takes a column, then Treatment(reference) and levels=[...] if need be")
    levels = _literal(given["levels"]) if "levels" in given else None
    if not isinstance(levels, list | None):
        raise Refused("levels must be a list")
    match given.get("contrasts"):
        case None:
            reference = None
        case ast.Call(contrast, [level], []) | ast.Call(
            contrast, [], [ast.keyword("reference" | "base", level)]
        ) if _dotted(contrast) in ("Treatment", "contr.treatment"):
            reference = _literal(level)
        case _:
            raise Refused("the only contrast is against a level, as in C(x, Treatment('a'))")
    return Category(_node(given["data"]), reference, levels)
