"""scikit-learn's ``cv`` as the fold ids that ``cross_validate`` takes."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv


def fold_ids(cv: Any, X: Any, y: np.ndarray) -> tuple[np.ndarray, bool]:
    """Each row's fold, and whether the splits run forward, with fold 0 only ever trained on."""
    ids, trained = np.zeros(len(y), int), []
    for fold, (train, test) in enumerate(check_cv(cv).split(X, y), 1):
        if ids[test].any():
            raise _unusable("tests a row more than once")
        ids[test] = fold
        trained.append(train)
    forward = not ids.all()
    for fold, train in enumerate(trained, 1):
        if not np.array_equal(
            np.sort(train), np.flatnonzero(ids < fold if forward else ids != fold)
        ):
            raise _unusable("trains neither on all the other folds nor on all the earlier ones")
    return ids, forward


def _unusable(reason: str) -> ValueError:
    return ValueError(
        f"cv {reason}. These estimators take splits such as those of KFold, GroupKFold and "
        "TimeSeriesSplit: for others, put the plain estimator in GridSearchCV"
    )
