"""A formula's text as its responses, terms and offsets, by R's grammar and R's algebra."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gramian._core.limits import MAX_FEATURES
from gramian._data.formula.expression import (
    QUOTED,
    Category,
    Node,
    Refused,
    arguments_of,
    canonical,
    inputs_of,
    is_basis,
    summands_of,
    translate,
)
from gramian._data.messages import show

#: Products of factors, in order. Each is known by the set of its factors.
Terms = dict[frozenset[str], tuple[str, ...]]

_TOKEN = re.compile(rf"{QUOTED}|`[^`]*`|[\w.]+|%in%|\*\*|\S")
_WORD = re.compile(r"`[^`]*`|[\w.]+")
_NUMBER = re.compile(r"\d+\.?\d*|\.\d+")


class Parsed(NamedTuple):
    responses: tuple[str, ...]
    #: Each is a product of factors.
    terms: tuple[tuple[str, ...], ...]
    intercept: bool
    offsets: tuple[str, ...]
    #: The tree of each factor, response and offset.
    trees: dict[str, Node | Category]
    #: The columns that the text names, also in terms that it takes away.
    mentioned: frozenset[str]


class Malformed(ValueError):
    """What is wrong with a formula, in words that follow its text."""


def parse(text: str, available: Sequence[str] = ()) -> Parsed:
    """A dot stands for the ``available`` columns that the left side does not use."""
    try:
        return _Parser(text, available).formula()
    except Malformed as error:
        raise ValueError(f"the formula {show(text)} {error}") from None
    except RecursionError:
        raise ValueError(f"the formula {show(text)} is nested too deeply") from None


class _Parser:
    """Each method reads one level of precedence, from the loosest to the tightest."""

    def __init__(self, text: str, available: Sequence[str]) -> None:
        self.text, self.available = text, available
        self.tokens, self.place = list(_TOKEN.finditer(text)), 0
        self.trees: dict[str, Node | Category] = {}
        self.offsets: dict[str, None] = {}
        #: How many calls of ``offset`` have been read, and whether terms are being taken away.
        self.calls, self.negated = 0, False
        self.intercept = True

    def formula(self) -> Parsed:
        while self.next not in ("~", ""):
            self._bracketed() if self.next in "([{" else self._take()
        if self.place == 0 or self._take() != "~":
            raise Malformed("needs a response left of its ~, as in y ~ x")
        responses = self._responses(self.text[: self.tokens[self.place - 1].start()].strip())
        used = inputs_of(*self.trees.values())
        self.available = [name for name in self.available if name not in used]
        terms = sorted(self._sum().values(), key=len)
        self._expect("")
        if twice := [name for name in responses if (name,) in terms]:
            raise Malformed(f"has its response {show(twice[0])} on the right side too")
        kept = {
            name: self.trees[name] for part in (responses, *terms, self.offsets) for name in part
        }
        mentioned = frozenset(inputs_of(*self.trees.values()))
        return Parsed(responses, tuple(terms), self.intercept, tuple(self.offsets), kept, mentioned)

    @property
    def next(self) -> str:
        return self.tokens[self.place][0] if self.place < len(self.tokens) else ""

    def _take(self) -> str:
        token, self.place = self.next, self.place + 1
        return token

    def _expect(self, token: str) -> None:
        if (found := self._take()) != token:
            cause = f"{show(found)} joins no terms, and arithmetic goes in I()"
            raise Malformed(f"cannot be read: {cause if found else 'a bracket is not closed'}")

    def _bracketed(self) -> str:
        """The text from the next bracket to its partner."""
        start, depth = self.tokens[self.place].start(), 0
        while token := self._take():
            if not (depth := depth + (token in "([{") - (token in ")]}")):
                return self.text[start : self.tokens[self.place - 1].end()]
        raise Malformed("cannot be read: a bracket is not closed")

    def _responses(self, left: str) -> tuple[str, ...]:
        """The left side is arithmetic, or ``cbind`` of several such. Unlike in R, a plain sum of
        columns is several too."""
        if left.startswith("{") and left.endswith("}"):
            left = f"I({left[1:-1]})"
        parts = None
        if not _WORD.fullmatch(left):
            parts = summands_of(canonical(left)) or arguments_of("cbind", canonical(left))
        names = tuple(map(self._factor, [left] if parts is None else parts))
        if not names or len(set(names)) < len(names):
            raise Malformed("needs different responses left of its ~")
        for name in names:
            if not inputs_of(self.trees[name]) or name == "." or is_basis(self.trees[name]):
                raise Malformed("needs a response left of its ~ that is one column, as in y ~ x")
        return names

    def _factor(self, text: str) -> str:
        """The name of a column or an expression, whose tree is kept."""
        if _WORD.fullmatch(text) and not _NUMBER.fullmatch(text):
            name = text.strip("`")
            self.trees.setdefault(name, name)
        else:
            name = canonical(text)
            self.trees.setdefault(name, translate(name))
        return name

    def _sum(self) -> Terms:
        terms = self._product(0)
        while self.next in ("+", "-"):
            if self._take() == "+":
                terms = _joined(terms, self._product(0).values())
            else:
                for key in self._taken_away(0):
                    terms.pop(key, None)
        return terms

    def _taken_away(self, level: int) -> Terms:
        self.negated = not self.negated
        terms = self._product(level)
        self.negated = not self.negated
        return terms

    def _product(self, level: int) -> Terms:
        levels = ("*", "/"), ("%in%",), (":",)
        if level == len(levels):
            return self._signed()
        calls, left = self.calls, self._product(level + 1)
        while self.next in levels[level]:
            operator, right = self._take(), self._product(level + 1)
            self._check_operands(calls, left, right)
            if operator == "*":
                left = _joined(left, [*right.values(), *_crossed(left, right).values()])
            elif operator == "/":
                left = _joined(left, _crossed(_as_one(left), right).values())
            else:
                left = _crossed(left, right if operator == ":" else _as_one(right))
        return left

    def _signed(self) -> Terms:
        if self.next not in ("+", "-"):
            return self._power()
        if self._take() == "+":
            return self._signed()
        self._taken_away(3)
        return {}

    def _power(self) -> Terms:
        calls, base = self.calls, self._atom()
        if self.next not in ("^", "**"):
            return base
        self._take()
        self._check_operands(calls, base)
        if not ((power := self._take()).isdecimal() and int(power)):
            raise Malformed("raises terms to a power that is no count: write I(x ** 0.5)")
        terms, newest = dict(base), base
        for _ in range(int(power) - 1):
            newest = {key: t for key, t in _crossed(newest, base).items() if key not in terms}
            if not newest:
                break
            terms = _joined(terms, newest.values())
        return terms

    def _atom(self) -> Terms:
        if self.next == "{":
            return _joined({}, [(self._factor(self._bracketed()[1:-1].strip()),)])
        token = self._take()
        if token == "(":
            terms = self._sum()
            self._expect(")")
            return terms
        if token == ".":
            self.trees |= {name: name for name in self.available}
            return _joined({}, [(name,) for name in self.available])
        if _NUMBER.fullmatch(token):
            if float(token) not in (0, 1):
                raise Malformed("multiplies by a number, or adds one: write I(2 * x)")
            self.intercept = bool(float(token)) != self.negated
            return {}
        if not _WORD.fullmatch(token):
            found = f"{show(token)} stands" if token else "it ends"
            raise Malformed(f"cannot be read: {found} where a term should be")
        text = token + self._bracketed() if self.next == "(" else token
        if token != "offset" or text == token:
            return _joined({}, [(self._factor(text),)])
        return self._offset(arguments_of("offset", canonical(text)) or [])

    def _offset(self, parts: list[str]) -> Terms:
        if len(parts) != 1 or self.negated:
            raise Malformed("can only add an offset, which takes one argument: + offset(-x)")
        name = self._factor(parts[0])
        if isinstance(self.trees[name], Category) or is_basis(self.trees[name]):
            raise Refused(f"the formula's offset {show(name)} is not one column of numbers")
        self.offsets[name], self.calls = None, self.calls + 1
        return {}

    def _check_operands(self, calls: int, *operands: Terms) -> None:
        if self.calls > calls:
            raise Malformed("has an offset in a product: add it by itself, as + offset(x)")
        if not all(operands):
            raise Malformed("multiplies by a number, or by no terms: write I(2 * x)")


def _joined(terms: Terms, more: Iterable[tuple[str, ...]]) -> Terms:
    """``terms``, which grows by those that it lacks. Too many are refused as they come."""
    for term in more:
        if (key := frozenset(term)) not in terms:
            terms[key] = tuple(dict.fromkeys(term))
            if len(terms) > MAX_FEATURES:
                raise Malformed(f"makes over {MAX_FEATURES:,} features, and the limit is that")
    return terms


def _crossed(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > 100 * MAX_FEATURES:
        raise Malformed(f"multiplies {len(left):,} terms by {len(right):,}, past the limit")
    return _joined({}, (a + b for a, b in itertools.product(left.values(), right.values())))


def _as_one(terms: Terms) -> Terms:
    """The product of all their factors."""
    return _joined({}, [tuple(itertools.chain(*terms.values()))])
