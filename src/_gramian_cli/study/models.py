"""The study's second part: least squares, ridge, lasso and polynomials on held-out error."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import gramian as gm
from _gramian_cli import limits
from _gramian_cli.study.dataset import StudyData
from gramian._for_command import Dataset

FOLDS = 10
_POLYNOMIAL_LAMS = np.geomspace(100, 1e-6, 25)
Curves = dict[str, gm.CrossValidation]
#: In a cross-validation's grid.
Place = int | tuple[int, ...]


@dataclass
class Candidate:
    """The best member of a family. ``options`` fit it, as arguments of ``learning_curve``."""

    name: str
    cv: gm.CrossValidation
    index: Place
    options: dict[str, Any]
    rows: int
    #: Each fold's error for the yardstick, which is least squares where that applies.
    yardstick: np.ndarray

    @property
    def mean(self) -> float:
        return float(self.cv.mean[self.index])

    @property
    def stderr(self) -> float:
        return float(self.cv.stderr[self.index])

    @property
    def train(self) -> float:
        return float(self.cv.train[self.index])

    @property
    def errors(self) -> np.ndarray:
        return np.moveaxis(self.cv.errors, 0, -1)[self.index]

    @property
    def centred(self) -> bool:
        return {"lam", "degree"} <= self.options.keys()

    @property
    def ratio(self) -> float:
        """Its error over the yardstick's on the same folds, which compares across samples."""
        return float(self.errors.mean() / max(self.yardstick.mean(), np.finfo(float).tiny))

    @property
    def clearly_better(self) -> bool:
        """By a hundredth at least, and by two standard errors of the fold-by-fold difference."""
        gains = self.yardstick - self.errors
        return self.ratio < 0.99 and gains.mean() > 2 * gains.std(ddof=1) / math.sqrt(len(gains))


@dataclass
class Comparison:
    candidates: list[Candidate]
    chosen: Candidate
    #: The validation curves, by family.
    curves: Curves
    learning: gm.LearningCurve
    #: Why a family is absent.
    left_out: list[str]


def compare_models(dataset: StudyData, data: Dataset, seed: int) -> Comparison:
    (X, y, weights), width = dataset.sample, len(dataset.features)
    family: dict[str, Any] = {"family": dataset.family, **dataset.family_options}
    shared: dict[str, Any] = {"folds": FOLDS, "seed": seed, **family}
    rows = dataset.table.rows_used if dataset.linear else len(y)
    candidates: list[Candidate] = []
    curves, left_out = Curves(), list[str]()

    def validated(**options: Any) -> gm.CrossValidation:
        if dataset.linear:
            return gm.cross_validate(data, extend=False, **options, **shared)
        if "lams" not in options:  # each penalty is a fit of its own in each fold, so take fewer
            options["lams"] = gm.path(X, y, weights=weights, **options, **family).lams[::3]
        return gm.cross_validate(X, y, weights=weights, **options, **shared)

    def add(name: str, cv: gm.CrossValidation, index: Place, **options: float) -> None:
        own = np.asarray(cv.errors.T[index])
        yardstick = candidates[0].errors if candidates else own
        candidates.append(Candidate(name, cv, index, options, rows, yardstick))

    wide = width + 1 >= _training_rows(int(dataset.moments.count))
    if wide:
        left_out.append(
            f"{plain_name(dataset).capitalize()} and polynomials are left out: with {width:,} "
            f"features and {rows:,} rows they would pass through every training row."
        )
    elif (cv := validated(lams=0)).status < gm.Status.NOT_CONVERGED:
        add(plain_name(dataset), cv, ())
    else:
        left_out.append(f"{plain_name(dataset).capitalize()} is left out: a fold has no fit.")
    for name, l1_ratio in (("ridge", 0.0), ("lasso", 1.0)):
        penalty: dict[str, Any] = {"l1_ratio": l1_ratio, "standardize": True}
        if (cv := validated(**penalty)).best is None:
            left_out.append(f"The {name} is left out: no penalty gave a fit in every fold.")
        else:
            curves[name] = cv
            add(name, cv, cv.best, lam=float(cv.lams[cv.best]), **penalty)
    if not candidates:
        raise ValueError("No model could be fitted in every fold. Try gramian fit, which says why.")
    if not dataset.linear:
        left_out.append("Polynomials are compared only under squared loss.")
    elif not wide:
        candidates += _polynomials(dataset, shared, curves, left_out)

    chosen = _choose(candidates, dataset.variance)
    X = X - X.mean(0) if chosen.centred else X
    learning = gm.learning_curve(X, y, weights=weights, **chosen.options, **shared)
    return Comparison(candidates, chosen, curves, learning, left_out)


def plain_name(dataset: StudyData) -> str:
    return "least squares" if dataset.linear else "maximum likelihood"


def _polynomials(
    dataset: StudyData, shared: dict[str, Any], curves: Curves, left_out: list[str]
) -> Iterator[Candidate]:
    """Each degree that the sample can bear, and then ridge at the simplest that does as well."""
    X, y, weights = dataset.sample
    terms = {d: _terms(X.shape[1], d) for d in range(1, limits.STUDY_DEGREE + 1)}
    if terms[2] > limits.STUDY_TERMS:
        left_out.append(
            f"Polynomials are left out: degree 2 has {terms[2]:,} terms, and the study takes at "
            f"most {limits.STUDY_TERMS}."
        )
        return
    rows = len(y if weights is None else y[weights > 0])
    most = min(limits.STUDY_TERMS, _training_rows(rows) // 2)
    degrees = [d for d in terms if d == 1 or terms[d] <= most]
    cv = gm.cross_validate(X, y, degrees=degrees, weights=weights, **shared)
    yardstick = cv.errors[:, 0]
    if len(degrees) > 1:
        curves["polynomial"] = cv
    for i, degree in enumerate(degrees[1:], 1):
        if cv.status[i] < gm.Status.ILL_CONDITIONED:
            yield Candidate(f"degree {degree}", cv, i, {"degree": degree}, len(y), yardstick)
        else:
            left_out.append(f"Degree {degree} is left out: its fit keeps too few digits.")

    # Centred, so that what the penalty does to a product depends on no column's origin.
    penalty: dict[str, Any] = {"l1_ratio": 0.0, "standardize": True}
    options: dict[str, Any] = penalty | shared | {"degrees": degrees[1:] or [2], "weights": weights}
    cv = gm.cross_validate(X - X.mean(0), y, _POLYNOMIAL_LAMS, **options)
    if cv.best is not None:
        curves["polynomial ridge"], row = cv, cv.one_se[0]
        usable = cv.status[row] < gm.Status.NOT_CONVERGED
        index = row, int(np.where(usable, cv.mean[row], np.inf).argmin())
        degree = options["degrees"][row]
        penalty |= {"lam": float(cv.lams[index]), "degree": degree}
        yield Candidate(f"ridge at degree {degree}", cv, index, penalty, len(y), yardstick)


def _choose(candidates: list[Candidate], variance: float) -> Candidate:
    """The first, unless others clearly beat it; then the simplest that is as good as their best."""
    better = [candidate for candidate in candidates if candidate.clearly_better]
    if not better or is_exact(candidates[0], variance):
        return candidates[0]
    best = min(better, key=lambda candidate: candidate.ratio)
    margin = best.ratio * (1 + best.stderr / max(best.mean, np.finfo(float).tiny))
    return next(c for c in better if c.ratio <= margin or is_exact(c, variance))


def is_exact(candidate: Candidate, variance: float) -> bool:
    """Whether its error is only rounding."""
    return candidate.mean < 1e-20 * variance


def _terms(width: int, degree: int) -> int:
    return math.comb(width + degree, degree) - 1


def _training_rows(rows: int) -> int:
    return rows - -(-rows // FOLDS)
