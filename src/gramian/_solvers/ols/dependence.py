"""Whether columns that moments take for dependent truly are, without a QR factor of the rows."""

import numpy as np

from gramian._core import limits
from gramian._core.backend import backend
from gramian._core.block import Block
from gramian._core.magnitude import nonzero, norm
from gramian._core.rows import Rows
from gramian._core.sparse import takes_sparse
from gramian._core.summary import Summary, centred
from gramian._solvers.ols.direct import Solution


def confirmed(rows: Rows, found: Solution, fit_intercept: bool) -> bool:
    """For a solution from moments. Where the factor would be cheap, it is left to decide.

    A constant column needs no proof. Otherwise two random directions are taken among those that
    were dropped, and sparse rows must show that X has nothing but rounding along them.
    """
    spectrum, p = found.spectrum, rows.n_features
    if not backend.host or p <= limits.NARROW or not found.finite or spectrum.rank == p:
        return False
    if spectrum.rank == np.count_nonzero(spectrum.scale):
        return True
    if rows.stored is None or not rows.rereadable or not found.inverse_error <= limits.SURE_NULL:
        return False
    scale = spectrum.scale[:, None]
    probe = np.random.default_rng(0).standard_normal((p, 2)) * (scale > 0) / nonzero(scale)
    probe = probe - spectrum.inverse @ (spectrum.root @ probe)
    centre, weight = found.centre if fit_intercept else None, found.centre.weight
    probe = probe - spectrum.solve(rows.total(_along, centre, probe)[0] / weight)
    left = np.sqrt(rows.total(_along, centre, probe)[1] / weight)
    return bool((left <= 16 * np.finfo(float).eps * norm(scale * probe)).all())


@takes_sparse
def _along(
    block: Block, centre: Summary | None, probe: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    X = block.X if centre is None else centred(block, centre).X
    fitted = X @ probe
    return ((block.w * fitted.T) @ X).T, block.w @ fitted**2
