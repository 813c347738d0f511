"""The study's second part: least squares, ridge, lasso and polynomials on held-out error."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import gramian as gm
from _gramian_cli.study.dataset import StudyData
from gramian._core import limits
from gramian._data.dataset import Dataset

FOLDS = 10


@dataclass
class Candidate:
    """The best member of a family. ``options`` fit it, as arguments of ``learning_curve``."""

    name: str
    cv: Any
    index: Any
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
        return np.asarray(self.cv.errors.T[self.index])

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
    curves: dict[str, Any]
    learning: Any
    #: Why a family is absent.
    left_out: list[str]


def _polynomials(dataset: StudyData, seed: int) -> Any:
    """The cross-validation of the degrees that the sample can bear, or None if it is only 1."""
    X, y, weights = dataset.sample
    rows = len(y if weights is None else y[weights > 0])
    most = min(limits.STUDY_TERMS, _training_rows(rows) // 2)
    degrees = [d for d in range(1, limits.STUDY_DEGREE + 1) if _terms(X.shape[1], d) <= most]
    if len(degrees) < 2:
        return None
    return gm.cross_validate(X, y, degrees=degrees, weights=weights, folds=FOLDS, seed=seed)


def compare_models(dataset: StudyData, data: Dataset, seed: int) -> Comparison:
    rows, width = dataset.table.rows_used, len(dataset.features)
    shared: dict[str, Any] = {"folds": FOLDS, "seed": seed}
    candidates: list[Candidate] = []
    curves, left_out = {}, []

    def add(name: str, cv: Any, index: Any, **options: Any) -> None:
        own = np.asarray(cv.errors.T[index])
        yardstick = candidates[0].errors if candidates else own
        candidates.append(Candidate(name, cv, index, options, rows, yardstick))

    wide = width + 1 >= _training_rows(int(dataset.moments.count))
    if wide:
        left_out.append(
            f"Least squares and polynomials are left out: with {width:,} features and {rows:,} "
            "rows they would pass through every training row."
        )
    else:
        add("least squares", gm.cross_validate(data, lams=0, **shared), ())
    for name, l1_ratio in (("ridge", 0.0), ("lasso", 1.0)):
        penalty: dict[str, Any] = {"l1_ratio": l1_ratio, "standardize": True}
        cv = gm.cross_validate(data, **penalty, **shared)
        if cv.best is None:
            left_out.append(f"The {name} is left out: no penalty gave a fit in every fold.")
        else:
            curves[name] = cv
            add(name, cv, cv.best, lam=float(cv.lams[cv.best]), **penalty)

    X, y, weights = dataset.sample
    if (cv := _polynomials(dataset, seed)) is not None:
        curves["polynomial"] = cv
        for i, degree in enumerate(cv.degrees[1:].tolist(), 1):
            if cv.status[i] < gm.Status.ILL_CONDITIONED:
                candidates.append(
                    Candidate(
                        f"degree {degree}", cv, i, {"degree": degree}, len(y), cv.errors[:, 0]
                    )
                )
            else:
                left_out.append(f"Degree {degree} is left out: its fit keeps too few digits.")
    elif not wide:
        left_out.append(
            f"Polynomials are left out: degree 2 has {_terms(width, 2):,} terms, and the study "
            f"takes at most {limits.STUDY_TERMS}, and half as many as it has training rows."
        )
    if not candidates:
        raise ValueError("No model could be fitted in every fold. Try gramian fit, which says why.")

    chosen = _choose(candidates, dataset.variance)
    learning = gm.learning_curve(X, y, weights=weights, **chosen.options, **shared)
    return Comparison(candidates, chosen, curves, learning, left_out)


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
