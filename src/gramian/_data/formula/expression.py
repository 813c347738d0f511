"""One factor of a formula, such as ``log(x + 1)``: what it may hold, and its value.

Python's parser reads it, and nothing runs it. The syntax is translated into a tree of the few
kinds of node below, which refuses all that is not listed here, and only that tree is evaluated.
"""

import ast
import functools
import inspect
import keyword
import operator
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from gramian._data.formula.transforms import BASES, STATEFUL, Options, State
from gramian._data.messages import show

_UFUNCS = "abs sqrt square exp expm1 log log1p log2 log10 sin cos tan tanh floor ceil sign"

#: The functions of a row alone, with the number of arguments. Each may also be written np.name.
FUNCTIONS: dict[str, tuple[Callable[..., np.ndarray], int]] = {
    **{name: (getattr(np, name), 1) for name in _UFUNCS.split()},
    **{name: (getattr(np, name), 2) for name in ("minimum", "maximum", "power")},
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}

_OPERATORS: dict[type, Callable[..., np.ndarray]] = {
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

QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""

_QUOTED_OR_CARET = re.compile(rf"({QUOTED})|`([^`]*)`|\^")
_NAME_OR_LOGIC = re.compile(rf"{QUOTED}|`[^`]*`|(?<![\w.])([^\W\d][\w.]*)|([&|])")


class Operation(NamedTuple):
    text: str
    function: Callable[..., np.ndarray]
    operands: tuple["Node", ...]


class Transformation(NamedTuple):
    """A call of one of ``STATEFUL``, whose state goes by its ``text``."""

    text: str
    name: str
    operand: "Node"
    options: Options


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
    """One spelling for each expression, which is also the name of its term.

    The text is read as R reads it, where & and | bind more loosely than a comparison. Its spelling
    has the brackets that make Python read the same.
    """
    try:
        return _text(
            _AsInR().visit(_syntax(_NAME_OR_LOGIC.sub(_for_python, text.replace("\n", " ")), text))
        )
    except RecursionError:
        raise Refused(f"the formula's term {show(text)} is nested too deeply") from None


def arguments_of(function: str, text: str) -> list[str] | None:
    """Those of a call of this function, or None for any other expression."""
    match _syntax(text):
        case ast.Call(ast.Name(name), arguments, keywords) if name == function:
            if keywords:
                raise Refused(f"the formula's {show(text)} is refused: it takes no names")
            return list(map(_text, arguments))
    return None


def summands_of(text: str) -> list[str] | None:
    """Those of an expression that only adds, and adds no number; else None."""

    def summands(syntax: ast.expr) -> list[ast.expr]:
        match syntax:
            case ast.BinOp(a, ast.Add(), b):
                return [*summands(a), b]
        return [syntax]

    found = summands(_syntax(text))
    plain = len(found) > 1 and not any(isinstance(s, ast.BinOp | ast.Constant) for s in found)
    return list(map(_text, found)) if plain else None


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


def inputs_of(*trees: Node | Category) -> list[str]:
    return list(dict.fromkeys(n for tree in trees for n in parts(tree) if isinstance(n, str)))


def is_basis(tree: Node | Category) -> TypeGuard[Transformation]:
    return isinstance(tree, Transformation) and tree.name in BASES


def evaluate(
    node: Node, column: Callable[[str], np.ndarray], states: Mapping[str, State]
) -> ArrayLike:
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


def finite(values: ArrayLike) -> np.ndarray:
    numbers = _numbers(values)
    if not (good := np.isfinite(np.atleast_1d(numbers))).all():
        place = tuple(np.argwhere(~good)[0])
        kind = "NaN" if np.isnan(np.atleast_1d(numbers)[place]) else "infinity"
        raise ValueError(f"it gives {kind} at row {place[0]}: drop the row, or change the term")
    return numbers


def _numbers(values: ArrayLike) -> np.ndarray:
    if (array := np.asarray(values)).dtype.kind not in "biuf":
        raise ValueError("it computes with a text, which can only be compared by == or !=")
    return array.astype(np.float64, copy=False)


def _for_python(found: re.Match[str]) -> str:
    """Python reserves some names, and would change the letters of others, such as µg."""
    name, logic = found.groups()
    if logic:
        return " and " if logic == "&" else " or "
    if name is None or name in ("True", "False", "None"):
        return found[0]
    words = name.split(".")
    plain = all(word.isidentifier() and not keyword.iskeyword(word) for word in words)
    return name if plain and unicodedata.is_normalized("NFKC", name) else f"`{name}`"


class _AsInR(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _dotted(node.func) == "contr.treatment" and node.args:
            raise Refused("contr.treatment counts levels in R: name one, as in C(x, Treatment(2))")
        return self.generic_visit(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        """Puts & and | back, to which Python's words have lent their precedence."""
        sign = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return functools.reduce(lambda a, b: ast.BinOp(a, sign, b), map(self.visit, node.values))


def _syntax(text: str, written: str | None = None) -> ast.expr:
    def as_python(found: re.Match[str]) -> str:
        return found[1] or ("**" if found[2] is None else f"Q({found[2]!r})")

    try:
        return ast.parse(_QUOTED_OR_CARET.sub(as_python, text).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Refused(
            f"{show(written or text)} is not an expression. A column's name that is not one "
            "plain word goes in backticks"
        ) from None


def _text(syntax: ast.expr) -> str:
    return re.sub(r"\bQ\('([^'`\\]*)'\)", r"`\1`", ast.unparse(syntax))


def _dotted(syntax: ast.expr) -> str | None:
    """A name such as Sepal.Length or np.log. It is only ever text: no attribute is looked up."""
    if isinstance(syntax, ast.Attribute):
        return (owner := _dotted(syntax.value)) and f"{owner}.{syntax.attr}"
    return syntax.id if isinstance(syntax, ast.Name) else None


def _node(syntax: ast.expr, outermost: bool = False) -> Node:
    def operation(function: Callable[..., np.ndarray], *operands: ast.expr) -> Operation:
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
            if name in ("C", "I", "Q", "cbind", "offset", *STATEFUL):
                raise Refused(f"{name} cannot be used in this way")
            if (short := name.removeprefix("np.")) not in FUNCTIONS:
                known = ", ".join([*FUNCTIONS, *STATEFUL, "C, I, Q, cbind and offset"])
                raise Refused(f"it calls {show(name)}, and a formula may call only {known}")
            if keywords or len(operands) != FUNCTIONS[short][1]:
                raise Refused(f"{name} takes {FUNCTIONS[short][1]} unnamed argument(s)")
            return operation(FUNCTIONS[short][0], *operands)
    raise Refused(f"{show(_text(syntax))} is not a column, a number, arithmetic or a listed call")


def _literal(syntax: ast.expr) -> object:
    match syntax:
        case ast.Constant(None | int() | float() | str() as value):
            return value
        case ast.Name("TRUE" | "FALSE" as name):
            return name == "TRUE"
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.List(items) | ast.Tuple(items):
            return list(map(_literal, items))
    raise Refused(f"the option {show(_text(syntax))} is not a number, a text or a list of them")


def _options(name: str, call: ast.Call) -> Options:
    keywords = {str(named.arg): _literal(named.value) for named in call.keywords}
    signature = inspect.signature(STATEFUL[name].learn)
    bound = signature.bind(None, *map(_literal, call.args[1:]), **keywords)
    bound.apply_defaults()
    return dict(list(bound.arguments.items())[1:])


def _category(call: ast.Call) -> Category:
    given = dict(zip(("data", "contrasts"), call.args, strict=False))
    given |= {str(named.arg): named.value for named in call.keywords}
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
