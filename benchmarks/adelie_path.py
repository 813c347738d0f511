"""adelie's side of ``wide_lasso.py``, for an environment that has neither JAX nor gramian."""

import os
import sys
import time

import adelie
import numpy as np
from lasso_data import duality_gaps


def timed_path(X, y, lams, tol, threads):
    start = time.perf_counter()
    state = adelie.grpnet(
        np.asfortranarray(X),
        adelie.glm.gaussian(y),
        lmda_path=lams,
        tol=tol,
        max_iters=10**7,
        early_exit=False,
        progress_bar=False,
        n_threads=threads,
    )
    return time.perf_counter() - start, state.betas.toarray()


if __name__ == "__main__":
    with np.load(sys.argv[1]) as given:
        X, y, lams, gap = (given[name] for name in ("X", "y", "lams", "gap"))
    for tol in np.logspace(-11, -16, 6):
        first, coef = timed_path(X, y, lams, tol, 1)
        if duality_gaps(X, y, lams, coef).max() <= gap:
            break
    warm = min(timed_path(X, y, lams, tol, threads)[0] for threads in (1, os.cpu_count()))
    np.savez(sys.argv[2], first=first, warm=warm, coef=coef, tol=tol)
