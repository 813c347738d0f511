"""What a formula's calls take from the training rows: knots, means and deviations."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from gramian._core.schema import Formula, TransformState
from gramian._data.formula.design import Factors, naming, tree_of
from gramian._data.formula.expression import Category, Node, Transformation, evaluate, finite, parts
from gramian._data.formula.transforms import STATEFUL, held_range, needs_rows
from gramian._data.frames import Frame


def calls_of(trees: Iterable[Node | Category]) -> list[Transformation]:
    """Each after those that it depends on."""
    nodes = (node for tree in trees for node in parts(tree))
    return list({node.text: node for node in nodes if isinstance(node, Transformation)}.values())


def learning_calls(formula: Formula) -> list[Transformation]:
    """Those of the terms whose options leave something to be learnt."""
    names = (name for term in formula.terms for name in term.factors) if formula.state else ()
    calls = calls_of(tree_of(formula, name) for name in names)
    return [call for call in calls if needs_rows(call.options)]


def learnt(
    call: Transformation, column: Callable[[str], np.ndarray], known: dict[str, TransformState]
) -> TransformState:
    with naming(call.text):
        x = finite(evaluate(call.operand, column, {text: s.values for text, s in known.items()}))
        state = tuple(
            tuple(map(float, part)) for part in STATEFUL[call.name].learn(x, **call.options)
        )
    return TransformState(call.text, state, held_range(call.name, call.options, state, x))


def relearnt(formula: Formula, frame: Frame, rows: np.ndarray | slice) -> Formula:
    """The formula, whose terms have learnt from these rows alone."""
    known, read = {state.call: state for state in formula.state}, Factors(frame, formula).column
    for call in learning_calls(formula):
        # Rows with too few different values to learn from leave the call as it was.
        with contextlib.suppress(ValueError):
            known[call.text] = learnt(call, lambda name: read(name)[rows], known)
    return replace(formula, state=tuple(known.values()))
