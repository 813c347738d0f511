"""A formula's text as its responses and terms. formulaic does the algebra, on stand-in names."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from gramian._data.encoding import show
from gramian._data.formula.expression import Category, Node, Refused, canonical, parts, translate
from gramian._data.formula.transforms import formulaic


class Parsed(NamedTuple):
    responses: tuple[str, ...]
    #: Each is a product of factors.
    terms: tuple[tuple[str, ...], ...]
    intercept: bool
    #: The tree of each factor and response.
    trees: dict[str, Node | Category]
    #: The columns that the text names, also in terms that it takes away.
    mentioned: frozenset[str]


def inputs_of(*trees: Node | Category) -> list[str]:
    return list(dict.fromkeys(n for tree in trees for n in parts(tree) if isinstance(n, str)))


def parse(text: str, available: Sequence[str] = ()) -> Parsed:
    """A dot stands for the ``available`` columns that the left side does not use."""
    library = formulaic()
    trees: dict[str, Node | Category] = {}
    stand_ins: dict[str, str] = {}

    def stand_in(name: str, tree: Node | Category) -> str:
        trees.setdefault(name, tree)
        return stand_ins.setdefault(name, f"f{len(stand_ins)}")

    try:
        words, used = [], []
        for token in library.parser.algos.tokenize(text):
            word, kind = token.token, token.kind.value
            if kind == "python":
                word = stand_in(name := canonical(word), translate(name))
            elif kind == "name":
                word = stand_in(word, word)
            elif word == ".":
                rest = [stand_in(name, name) for name in available if name not in used]
                word = f"({' + '.join(rest) or '1'})"
            elif kind == "operator" and "~" in word:
                used = inputs_of(*trees.values())
            words.append("%in%" if (word, kind) == ("in", "operator") else word)
        flags = library.parser.DefaultFormulaParser.FeatureFlags.TWOSIDED
        parser = library.parser.DefaultFormulaParser(feature_flags=flags)
        formula = library.Formula(" ".join(words), _parser=parser)
    except Refused:
        raise
    except (library.errors.FormulaicError, ValueError, RuntimeError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        for name, short in reversed(stand_ins.items()):
            reason = reason.replace(f"`{short}`", show(name))
        raise ValueError(f"the formula {show(text)} cannot be read: {reason}") from None

    names = {short: name for name, short in stand_ins.items()}
    left, right = (
        [tuple(names.get(factor.expr) for factor in term.factors) for term in side]
        for side in (getattr(formula, "lhs", ()), getattr(formula, "rhs", ()))
    )
    if not left or any(len(term) > 1 or None in term for term in left):
        raise ValueError(f"the formula {show(text)} needs a response left of its ~, as in y ~ x")
    terms: list[Any] = [term for term in right if term != (None,)]
    if any(None in term for term in terms):
        raise ValueError(f"the formula {show(text)} multiplies by a number: write I(2 * x)")
    responses = tuple(str(term[0]) for term in left)
    kept = {name: trees[name] for term in (responses, *terms) for name in term}
    mentioned = frozenset(inputs_of(*trees.values()))
    return Parsed(responses, tuple(terms), len(terms) < len(right), kept, mentioned)


def codings(
    terms: Sequence[Sequence[str]], intercept: bool, spanning: Collection[str]
) -> list[list[list[tuple[str, bool]]]]:
    """For each term its products, as (factor, whether it drops a column), at full rank.

    The columns of a ``spanning`` factor add up to 1. formulaic is asked on a table of stand-ins.
    """
    import pandas

    names = list(dict.fromkeys(name for term in terms for name in term))
    short = {name: f"f{i}" for i, name in enumerate(names)}
    two = pandas.Categorical(["a", "b"])
    table = pandas.DataFrame({short[n]: two if n in spanning else [0.0, 1.0] for n in names})
    listed = ["1"] * intercept + [":".join(map(short.__getitem__, term)) for term in terms]
    formula = formulaic().Formula(listed, _ordering="none")
    structure = (
        formula.get_model_matrix(table, output="numpy").model_spec.structure if terms else ()
    )
    return [
        [
            [(names[int(factor.factor.expr[1:])], factor.reduced) for factor in product.factors]
            for product in term.scoped_terms
        ]
        for term in structure[intercept:]
    ]
