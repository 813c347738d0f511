"""No model or summary holds a row of the data."""

import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved import make_fixtures, make_pickles
from scipy import sparse

import gramian as gm
from gramian import sklearn
from gramian._io.pickles import restore

_rng = np.random.default_rng(0)
TALL, WIDE = _rng.standard_normal((40, 5)) + 3, _rng.standard_normal((12, 260)) + 3
WEIGHTS = _rng.uniform(0.5, 2, 40)


def response(X):
    return np.exp(X[:, 0] / 3 + np.sin(7 * X[:, 1]) / 5)


def frame(X, y):
    return pd.DataFrame(X, columns=list("abcde")).assign(y=y)


def halves(X, y):
    return [(X[:6], y[:6]), (X[6:], y[6:])]


def inferred(fit, X, y, **options):
    return gm.infer(fit(X, y, **options), X, y, cov_type="HC1")


ANY_SHAPE = {
    "moments": gm.moments,
    "factor": gm.qr_factor,
    "merged": lambda X, y: gm.merge(*(gm.qr_factor(*half) for half in halves(X, y))),
    "ridge": lambda X, y: gm.ridge(X, y, 0.1),
    "posterior": gm.bayes,
    "updated": lambda X, y: gm.update(gm.bayes(*halves(X, y)[0]), *halves(X, y)[1]),
    "inference": lambda X, y: gm.infer(gm.ols(X, y), X, y),
    "cross_validation": lambda X, y: gm.cross_validate(X, y, [0.1, 1.0], 0.0, folds=3),
    "BayesianRidge": lambda X, y: sklearn.BayesianRidge().fit(X, y),
    "RidgeCV": lambda X, y: sklearn.RidgeCV().fit(X, y),
}
TALL_ONLY = {
    "weighted": lambda X, y: gm.moments(X, y, weights=WEIGHTS),
    "stream": lambda X, y: gm.moments(iter(halves(X, y))),
    "sparse": lambda X, y: gm.bayes(sparse.csr_array(X), y),
    "formula": lambda X, y: gm.bayes(frame(X, y), "y ~ a + b + c + d + e"),
    "imputed": lambda X, y: gm.moments(gm.impute(frame(X, y)), "y"),
    "polynomial": lambda X, y: inferred(gm.polyfit, X, y, degree=1),
    "glm_inference": lambda X, y: inferred(gm.glm, X, y, family="gamma"),
    "glm_posterior": lambda X, y: gm.bayes(X, np.round(y), family="poisson"),
    "huber": gm.huber,
    "clustered": lambda X, y: gm.infer(
        gm.ols(X, y), X, y, cov_type="CR2", groups=np.arange(40) // 2
    ),
    "quantile": lambda X, y: gm.quantile(X, y, 0.5),
    "descent": lambda X, y: gm.descend(X, y, 0.1, 2),
    "on_jax": lambda X, y: gm.moments(jnp.asarray(X), jnp.asarray(y)),
}


def assert_holds_no_row(stored, model, X, y):
    """No cell is in the bytes, and no row is a stored vector, or the sum or difference of two."""
    cells = np.append(X[:, :3], y)
    assert not any(cell.tobytes() in stored for cell in cells)
    if len(stored) < 10**5:  # or four bytes would match by chance
        assert not any(cell.tobytes() in stored for cell in cells.astype(np.float32))
    p, leaves = X.shape[1], jax.tree.leaves(getattr(model, "result_", model))
    lines = [
        np.moveaxis(leaf, axis, -1).reshape(-1, p)
        for leaf in map(np.asarray, leaves)
        for axis in range(leaf.ndim)
        if leaf.shape[axis] == p
    ]
    vectors = np.vstack([np.zeros(p), *(line for line in lines if len(line) == 1)])[:, None, :5]
    lines = np.vstack(lines)[:, :5]
    for row in X[:, :5]:
        assert not any((abs(vectors + sign * lines - row).max(-1) < 1e-4).any() for sign in (1, -1))


@pytest.mark.filterwarnings("ignore::gramian.FitWarning")
@pytest.mark.parametrize(
    ("make", "X"),
    [pytest.param(make, TALL, id=name) for name, make in (ANY_SHAPE | TALL_ONLY).items()]
    + [pytest.param(make, WIDE, id=f"wide {name}") for name, make in ANY_SHAPE.items()],
)
def test_nothing_that_is_returned_holds_a_row(make, X, tmp_path):
    model = make(X, y := response(X))
    stored = pickle.dumps(model)
    if isinstance(model, gm.Fit | gm.Moments | gm.Factor):
        gm.save(model, tmp_path / "model")
        stored += (tmp_path / "model").read_bytes()
    assert_holds_no_row(stored, model, X, y)


def test_a_summary_of_no_weight_holds_zeros():
    empty = gm.moments(jnp.asarray(TALL), jnp.asarray(TALL[:, 0]), weights=jnp.zeros(40))
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(empty))


@pytest.mark.parametrize("name", ["moments", "factor", "posterior", "inference"])
def test_an_old_file_loses_its_row_when_saved_again(name, tmp_path):
    path = Path(__file__).parent / "v1" / f"{name}.gramian"
    row = np.append(make_fixtures.X.iloc[0, :2].to_numpy(float), [0, 0]).tobytes()
    gm.save(gm.load(path), tmp_path / "again")
    assert row in path.read_bytes()
    assert row not in (tmp_path / "again").read_bytes()
    pickled = (make_pickles.FOLDER / f"{name}.pickle").read_bytes()
    assert row in pickled
    assert row not in pickle.dumps(pickle.loads(pickled))


def test_an_old_posterior_of_wide_data_loses_its_rows():
    rows, y = WIDE - WIDE.mean(0), response(WIDE)
    old = {"weight": 12.0, "count": 12.0, "log_weight": 0.0, "rx": rows, "ry": y - y.mean()}
    old |= {"x_origin": WIDE[0], "x_offset": -rows[0], "y_origin": y.mean(), "y_offset": 0.0}
    factor = restore("factor", old)
    assert_holds_no_row(pickle.dumps(factor), factor, WIDE, y)
    assert_allclose(gm.moments(factor).xy, gm.moments(WIDE, y).xy, atol=1e-13)
