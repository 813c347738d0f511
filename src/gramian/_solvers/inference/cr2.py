"""Bell and McCaffrey's correction of clustered errors, with Satterthwaite's degrees of freedom.

In whitened parameters a cluster has a share M of the information, and the fit takes up as much of
its noise. So its total score is multiplied by (I − M)^(−1/2), which undoes that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from gramian._core import limits
from gramian._core.backend import backend, xp
from gramian._core.block import Block
from gramian._core.magnitude import nonzero
from gramian._core.rows import Rows
from gramian._solvers.inference.effective import (
    MOST_UNSEEN,
    EffectiveDof,
    quadratic_form,
    unit_rows,
    would_cover,
)
from gramian._solvers.inference.sandwich import Scored


class Shares(NamedTuple):
    """M = ``basis``ᵀ ``matrix`` ``basis`` for the H ``clusters`` of most leverage.

    ``basis`` (H, r, m) holds eigenvectors. So ``matrix`` (H, r, r) is diagonal, but its derivative
    is not. The other clusters have too little leverage to need a correction.
    """

    clusters: Array
    basis: Array
    matrix: Array

    @property
    def seen(self) -> Array:
        """(H, r): false where no other cluster informs a direction, so that no residual is left."""
        left = 1 - xp.diagonal(self.matrix, axis1=1, axis2=2)
        return left > xp.finfo(left.dtype).eps ** 0.375

    @property
    def inflation(self) -> Array:
        """(I − ``matrix``)^(−1/2) on what is seen."""
        values = backend.stop_gradient(xp.diagonal(self.matrix, axis1=1, axis2=2))
        own = self.seen / xp.sqrt(xp.where(self.seen, 1 - values, 1))
        a, b = own[:, :, None], own[:, None]

        def formula() -> Array:  # by divided differences, which hold where eigenvalues meet
            return self.matrix * xp.where(a * b > 0, (a * b) ** 2 / nonzero(a + b), -((a + b) ** 3))

        return backend.with_derivative(a * xp.eye(own.shape[1], dtype=own.dtype), formula)

    def total(self, inner: Array) -> Array:
        """The sum (m, m) of matrices (H, r, r) that are in each cluster's basis."""
        m = self.basis.shape[-1]
        return self.basis.reshape(-1, m).T @ (inner @ self.basis).reshape(-1, m)


def gathered_shares(rows: Rows, model: Scored, ways: Sequence[tuple[Array, Array]]) -> list[Shares]:
    """On the host, from the rows (G,) and the leverage (G,) of each grouping's clusters."""
    m = model.dimensions[1]
    heavy = [xp.argsort(-leverage)[: _most(m, int(sizes.max()))] for sizes, leverage in ways]

    def add(found: list[dict[int, Array]], block: Block) -> list[dict[int, Array]]:
        roots = model.roots(block)
        for own, index, codes in zip(found, heavy, block.groups.T, strict=True):
            chosen = np.flatnonzero(np.isin(codes, index) & (block.w > 0))
            chosen = chosen[np.argsort(codes[chosen])]
            present, starts = np.unique(codes[chosen], return_index=True)
            for code, part in zip(present, np.split(chosen, starts[1:]), strict=False):
                root = xp.vstack([own.get(code, xp.zeros((0, m))), roots[part].reshape(-1, m)])
                own[code] = xp.linalg.qr(root, mode="r") if len(root) > m else root
        return found

    return [_of_roots(own) for own in rows.reduce(add, [dict[int, Array]() for _ in ways])]


def traced_shares(roots: Array, codes: Array, leverage: Array) -> Shares:
    """From the rows' ``roots`` (n, K, m) and clusters (n,), and the clusters' leverage (G,)."""
    G, m = len(leverage), roots.shape[-1]
    index = jax.lax.top_k(backend.stop_gradient(leverage), H := min(G, _most(m, m)))[1]
    places = backend.put(xp.full(G, H), index, xp.arange(H))[codes]

    def column(part: Array) -> Array:
        return jax.ops.segment_sum((part.T[..., None] * roots).sum(1), places, H)

    M = backend.map(column, roots.T).swapaxes(0, 1)
    basis = xp.linalg.eigh(xp.nan_to_num(backend.stop_gradient(M)))[1].mT
    return Shares(index, basis, basis @ M @ basis.mT)


def adjusted(sums: Array, shares: Shares) -> Array:
    """The clusters' total scores (G, k, m), as large as they would be had they not been fitted."""
    own, eye = sums[shares.clusters], xp.eye(shares.matrix.shape[1], dtype=sums.dtype)
    change = own @ shares.basis.mT @ (shares.inflation - eye) @ shares.basis
    return backend.put(sums, shares.clusters, own + change)


def effective_dof(
    ways: Sequence[Shares], counts: Sequence[Array], model: Scored
) -> tuple[EffectiveDof, Array]:
    """Those of CR2, the fewer of two groupings', and whether every interval of CR1 would cover."""
    anchors, used = unit_rows(model.loadings), xp.diag(model.used.astype(model.count.dtype))
    found = [_variation(own, count, anchors, used) for own, count in zip(ways, counts, strict=True)]
    noise, concentration, unseen, lost = (xp.stack(part) for part in zip(*found, strict=True))
    noise, concentration, G = noise.max(0), concentration.sum(0), xp.stack(counts).min()
    effective = EffectiveDof(
        concentration=concentration,
        unseen=unseen.sum(0),
        anchors=anchors,
        tightness=noise / nonzero(quadratic_form(concentration, anchors)),
        used=xp.asarray(True),
    )
    share = (1 - lost.max(0)) * G / (G - 1) * (model.count - 1) / model.dof
    covers = would_cover(*backend.stop_gradient((share, 1 / nonzero(noise), G - 1)))
    seen = quadratic_form(effective.unseen, anchors) <= MOST_UNSEEN
    return effective, ((covers & seen) | ~anchors.any(1)).all()


def _most(m: int, rows: int) -> int:
    """The clusters to correct. Indicators of clusters give up to m of them a leverage of 1."""
    return max(min(limits.CORRECTED_CLUSTERS + m, limits.CORRECTED_VALUES // (min(rows, m) * m)), 1)


def _of_roots(roots: dict[int, Array]) -> Shares:
    r = max(map(len, roots.values()))
    stack = np.zeros((len(roots), r, next(iter(roots.values())).shape[1]))
    for into, root in zip(stack, roots.values(), strict=True):
        into[: len(root)] = root
    _, values, basis = xp.linalg.svd(stack, full_matrices=False)
    return Shares(xp.asarray(list(roots)), basis, values[..., None] ** 2 * xp.eye(r))


def _variation(
    shares: Shares, count: Array, anchors: Array, used: Array
) -> tuple[Array, Array, Array, Array]:
    """1 / dof along the anchors, its bound, what is unseen, and the share of a variance CR0 lacks.

    A variance is a quadratic form in the noise. Its matrix Ω (G, G) has cᵀMc on the diagonal and
    −cᵀBB′c off it, for B = M (I − M)^(−1/2). Then dof = tr(Ω)² / tr(Ω²).
    """
    M, inflation = shares.matrix, shares.inflation
    (H, r, m), B = shares.basis.shape, M @ inflation
    visible = B @ (xp.eye(r, dtype=M.dtype) - M) @ inflation
    unseen = shares.total(M - visible)
    # The clusters that are not corrected are taken to share the rest of the information equally.
    rest = (used - shares.total(M)) * (count > H) / xp.sqrt(xp.maximum(count - H, 1))

    def noise(c: Array) -> Array:
        def exact() -> Array:
            own = (shares.basis @ c)[:, None]
            diagonal, Y = (own @ visible @ own.mT).ravel(), (own @ B @ shares.basis)[:, 0]
            products = Y @ Y.T if m > H else Y.T @ Y
            off = (products**2).sum() - ((Y**2).sum(1) ** 2).sum()
            return (diagonal @ diagonal + off + (c @ rest @ c) ** 2) / (1 - c @ unseen @ c) ** 2

        return backend.cond(c @ unseen @ c <= MOST_UNSEEN, exact, lambda: xp.zeros((), c.dtype))

    lost = quadratic_form(shares.total(M @ M) + rest @ rest, anchors)
    return backend.map(noise, anchors), shares.total(B @ B) + rest @ rest, unseen, lost
