import copy
import json
import pickle
import pickletools
import subprocess
import sys
from typing import NamedTuple

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved.make_fixtures import answers
from saved.make_pickles import FOLDER, FOLDERS, RESULTS, shown
from saved.test_saving import V1, assert_identical

import gramian as gm
from gramian._io import pickles
from gramian._io.saved import kinds


def old(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize(
    "path",
    [folder / f"{name}.pickle" for folder, names in FOLDERS.items() for name in names],
    ids=lambda path: path.stem,
)
def test_a_released_pickle_shows_what_it_showed_also_when_pickled_again(path):
    expected, name = json.loads(path.with_suffix(".json").read_text()), path.stem
    stored = pickle.loads(path.read_bytes())
    for value in (stored, pickle.loads(pickle.dumps(stored))):
        found = shown(value)
        assert type(value).__name__ in repr(value) or "stderr" in repr(value)
        for key, item in expected.items():
            if np.asarray(item).dtype.kind == "f":
                assert_allclose(found[key], item, 1e-6 if name == "on_jax" else 1e-11, 1e-13)
            else:
                assert found[key] == item, key


@pytest.mark.parametrize("name", RESULTS)
def test_a_new_pickle_names_no_class_that_could_move(name):
    words = {word for _, word, _ in pickletools.genops(pickle.dumps(old(name)))}
    ours = {word for word in words if isinstance(word, str) and word.startswith("gramian")}
    assert ours == {"gramian._io.pickles"}


def test_every_public_result_has_a_stored_name():
    public = {value for value in vars(gm).values() if isinstance(value, type)}
    assert public - {gm.FitWarning, gm.Status} <= set(kinds.KIND_OF)


def test_results_that_the_first_release_pickled_still_load():
    for name, model in pickle.loads(V1.with_suffix(".pickle").read_bytes()).items():
        saved = gm.load(V1 / f"{name}.gramian")
        assert_identical(answers(model), answers(saved))
        assert repr(model) == repr(saved)


def test_a_run_of_the_first_release_gains_its_counts_and_settings():
    sweep = gm.load(V1 / "sweep.gramian")
    assert_array_equal(sweep[0, 0].updates, np.arange(6))
    assert sweep.settings["schedule"][0].tolist() == ["constant", "halved"]


def test_a_cross_validation_that_kept_one_fit_gives_that_one():
    fields = kinds.fields_of(old("cv"))
    for name in ("fits", "places", "refits"):
        del fields[name]
    cv = copy.deepcopy(pickles.restore("cross_validation", fields))
    assert_identical(cv[cv.best], cv.fit)
    with pytest.raises(IndexError, match="best fit alone"):
        cv[0, 0]


@pytest.mark.slow
def test_a_moved_class_is_found_by_a_process_that_has_imported_nothing():
    names = [name.rpartition(".") for name in pickles.MOVED]
    program = "import pickle\n" + "".join(
        f"print(pickle.loads(b'c{module}\\n{name}\\n.').__name__)\n" for module, _, name in names
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert printed.stdout.split() == list(pickles.MOVED.values()), printed.stderr


class Own(NamedTuple):
    weights: jax.Array


def test_a_pickle_keeps_your_own_classes_and_jax_arrays():
    run = old("descent_own")._replace(_own_params=Own(jax.numpy.ones(2)))
    for again in (copy.deepcopy(run), pickle.loads(pickle.dumps(run))):
        assert isinstance(again.params, Own)
        assert isinstance(again.params.weights, jax.Array)


def test_a_pickle_of_a_newer_release_is_refused():
    with pytest.raises(ValueError, match=r"cannot load this pickle.*'colour'.*newer gramian"):
        pickles.restore("params", {"coef": 1, "intercept": 1, "colour": 1})
