"""The one loop of validation: fit on one set of rows and score on another, for every split."""

from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from jax import Array

from gramian._core.backend import xp
from gramian._selection.splits import Fitted, R, Splitter, TrainTest

F = TypeVar("F", bound=Fitted)
S = TypeVar("S")
F_contra = TypeVar("F_contra", contravariant=True)
R_contra = TypeVar("R_contra", contravariant=True)

Needs = Literal["summary", "rows"]


class Estimator(Protocol[R_contra, F]):
    """A way to fit a grid of candidates to some rows."""

    @property
    def needs(self) -> Needs:
        """With a summary, each fold is read once, and a training set is merged from those."""

    def fit(self, rows: R_contra, start: F | None) -> F:
        """``start`` is an earlier fit. It settles a grid that the data choose, and saves steps."""


class Score(NamedTuple):
    """Each candidate's value, and the weight of the rows: zero if they can tell nothing.

    Values for each response have that axis last, and may then have a weight each.
    """

    values: Array
    weight: Array


class Scorer(Protocol[F_contra, R_contra]):
    def __call__(self, fits: F_contra, rows: R_contra, /) -> Score: ...


class Scores(NamedTuple):
    """Along a first axis of splits. ``train`` is the score on the rows that were fitted."""

    errors: Array
    weights: Array
    status: Array
    train: Array | None = None


class Trial(NamedTuple, Generic[S]):
    """Held-out ``errors`` (splits, ...) and ``weights``, and each candidate's worst ``status``.

    ``train`` is the score of the ``solution`` to all the rows, on those.
    """

    errors: Array
    weights: Array
    status: Array
    train: Array
    solution: S


def validate(
    estimator: Estimator[R, F],
    splits: Splitter[R],
    metric: Scorer[F, R],
    start: F | None = None,
    *,
    train: bool = False,
) -> Scores:
    def on_split(pair: TrainTest[R]) -> Scores:
        fits = estimator.fit(pair.train, start)
        if pair.rebased and (own := pair.rebased(fits, start)):
            pair, fits = own, estimator.fit(own.train, None)
        seen = metric(fits, pair.train).values if train else None
        return Scores(*metric(fits, pair.test), fits.status, seen)

    return splits.each(on_split)


def trial_of(scores: Scores, full: Fitted, train: Array, solution: S) -> Trial[S]:
    status = xp.maximum(scores.status.max(0), full.status)
    return Trial(scores.errors, scores.weights, status, train, solution)
