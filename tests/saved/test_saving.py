import dataclasses
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved.make_fixtures import (
    ADAM,
    LATER,
    MODELS,
    NEW,
    NEWER,
    OWN_START,
    X,
    answers,
    own_run,
    y,
)

import gramian as gm
from gramian._io.saved import kinds

V1 = Path(__file__).parent / "v1"
V1_LATER = V1.with_name("v1-later")
#: These take long to make, and other tests save their like.
DEAR = {"posterior_sampled", "read_from_a_file", "sweep_of_options", "trained"}

pytestmark = pytest.mark.filterwarnings("ignore:.*some rows lie beyond")


@pytest.fixture
def again(tmp_path):
    def through_a_file(model):
        gm.save(model, tmp_path / "model.gramian")
        return gm.load(tmp_path / "model.gramian")

    return through_a_file


def assert_identical(a, b):
    assert jax.tree.structure(a) == jax.tree.structure(b)
    for left, right in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True):
        assert_array_equal(left, right, strict=True)


@pytest.mark.filterwarnings("ignore:.* keeps its end value", "ignore:The fits of 1 of 2")
@pytest.mark.parametrize("name", sorted((MODELS | LATER | NEWER).keys() - DEAR))
def test_a_loaded_model_is_the_saved_one(name, again):
    model = (MODELS | LATER | NEWER)[name]()
    loaded = again(model)
    assert_identical(loaded, model)
    assert_identical(answers(loaded), answers(model))
    assert repr(loaded) == repr(model)


@pytest.mark.parametrize(
    "path", sorted(V1.parent.glob("v1*/*.gramian")), ids=lambda path: path.stem
)
def test_version_1_files_give_the_answers_that_they_gave(path):
    expected, found = json.loads(path.with_suffix(".json").read_text()), answers(gm.load(path))
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        assert_allclose(found[key], value, rtol=1e-11)


def test_a_released_model_with_no_intercept_keeps_its_reference_level():
    old = gm.load(V1_LATER / "no_intercept_released.gramian")
    assert old.names == ("größe", "dose", "site[b]", "site[c]")
    assert_allclose(gm.mse(old, X, y), old.rss / old.count)


def test_version_1_files_can_be_carried_on():
    def old(name):
        return gm.load(V1 / f"{name}.gramian")

    whole = gm.descend(X, y, 0.5, 10, **ADAM)
    assert_allclose(gm.descend(X, y, 0.5, 5, init=old("descent"), **ADAM).coef, whole.coef, 1e-10)
    assert_allclose(own_run(5, old("descent_own")).loss, own_run(10, OWN_START).loss, 1e-10)
    assert_allclose(gm.update(old("posterior"), X, y).cov, gm.update(gm.bayes(X, y), X, y).cov)
    assert_allclose(gm.merge(old("moments"), gm.moments(X, y)).xx, 2 * gm.moments(X, y).xx)
    assert_allclose(gm.infer(old("polynomial"), X, y).stderr, old("inference_polynomial").stderr)
    assert old("sweep").axes["schedule"] == ("constant", "halved")
    assert old("sweep")[2, 0].status is gm.Status.DIVERGED


def test_every_public_kind_of_fit_can_be_saved_and_has_a_fixture():
    public = [value for value in vars(gm).values() if isinstance(value, type)]
    saved = set(kinds.MODELS.values())
    assert {cls for cls in public if issubclass(cls, gm.Fit)} - {gm.Fit} <= saved
    assert set(kinds.MODELS) <= set(MODELS | LATER | NEWER)


def test_a_resumed_run_equals_an_uninterrupted_one(again):
    options = {"batch_size": 5, "seed": 3, "schedule": optax.cosine_decay_schedule(1.0, 40), **ADAM}
    options |= {"validation": (X, y + 1), "patience": 50}
    for run, rate in ((gm.descend, 0.2), (gm.sweep, [0.2])):
        rest = run(X, y, rate, 4, init=again(run(X, y, rate, 4, **options)), **options)
        whole = run(X, y, rate, 8, **options)
        assert_array_equal(rest.coef, whole.coef)
        assert_array_equal(rest.history, whole.history[..., 4:])


def test_a_loaded_model_still_refuses_an_unseen_level():
    with pytest.raises(ValueError, match="'d'"):
        gm.predict(gm.load(V1 / "polynomial.gramian"), NEW.assign(site="d"))


def test_jax_results_come_back_as_numpy_of_their_dtype(again):
    fit = gm.ridge(jnp.arange(4.0), jnp.array([1.0, 3, 2, 6]), 1.25)
    loaded = again(fit)
    assert_array_equal(loaded.coef, np.asarray(fit.coef), strict=True)
    assert (type(loaded.coef), loaded.status) == (np.ndarray, gm.Status.OK)


def test_equal_models_give_equal_files(tmp_path):
    for name in "ab":
        gm.save(gm.load(V1 / "posterior.gramian"), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_what_cannot_be_saved_is_named_and_harms_no_file(tmp_path):
    path = tmp_path / "model.gramian"
    path.write_text("earlier")
    own = gm.load(V1 / "descent_own.gramian")
    with pytest.raises(TypeError, match="not dict"):
        gm.save({"coef": 1}, path)
    with pytest.raises(TypeError, match="model first"):
        gm.save(path, own)
    with pytest.raises(TypeError, match="a TraceState: a file holds no classes"):
        gm.save(dataclasses.replace(own, _own_params=optax.TraceState(np.ones(1))), path)
    with pytest.raises(TypeError, match="inside jit"):
        jax.jit(lambda coef: gm.save(gm.Params(coef, 0.0), path))(jnp.ones(2))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_interrupted_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def interrupt(*args, **options):
        raise KeyboardInterrupt

    path = tmp_path / "model.gramian"
    path.write_text("earlier")
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        gm.save(MODELS["params"](), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
