import io
import json
import pickle
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest

import gramian as gm

V1 = Path(__file__).parent / "v1"
GOOD = (V1 / "least_squares.gramian").read_bytes()


@pytest.fixture
def load(tmp_path):
    def from_bytes(content):
        (tmp_path / "model.gramian").write_bytes(content)
        return gm.load(tmp_path / "model.gramian")

    return from_bytes


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def edited(change, name="least_squares", compression=zipfile.ZIP_STORED):
    """A fixture after ``change(header, its model's fields, the other members)``."""
    with zipfile.ZipFile(V1 / f"{name}.gramian") as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    header = json.loads(members.pop("gramian.json"))
    change(header, header["content"]["fields"], members)
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for member, content in {"gramian.json": json.dumps(header), **members}.items():
            archive.writestr(member, content)
    return file.getvalue()


def replace_coef(array):
    def change(header, fields, members):
        members["model/coef.npy"] = npy(array)
        fields["coef"] |= {"shape": list(array.shape), "dtype": array.dtype.name}

    return change


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"a,b\n1,2\n", "not written by gm.save"),
        (pickle.dumps({"coef": 1}), "not written by gm.save"),
        (GOOD[:100], "damaged or cut short"),
        (GOOD[:-1], "damaged or cut short"),
        (edited(lambda h, f, m: h.update(version=2)), "version 2.*upgrade"),
        (edited(lambda h, f, m: h["content"].update(kind="forest")), "'forest'.*newer gramian"),
        (edited(lambda h, f, m: f.update(link="log")), "'link'.*newer gramian"),
        (edited(lambda h, f, m: h.update(content=3)), "holds no model"),
        (edited(lambda h, f, m: f.pop("rank")), "lacks.*rank"),
        (edited(lambda h, f, m: m.pop("model/coef.npy")), "'model/coef' is missing"),
        (edited(lambda h, f, m: f.update(schema=3)), "'schema'"),
        (edited(lambda h, f, m: None, compression=zipfile.ZIP_DEFLATED), "compressed"),
        (edited(replace_coef(np.ones(3))), "names 4 features, and has 3"),
        (edited(replace_coef(np.ones((4, 2)))), "shape"),
        (edited(replace_coef(np.array([None]))), "not numbers"),
        (edited(replace_coef(np.ones(1)), "posterior"), "shape"),
        (edited(lambda h, f, m: f["basis"]["fields"].update(degree=3), "polynomial"), "degree"),
        (edited(lambda h, f, m: f["axis_values"]["tuple"].reverse(), "sweep"), "axes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_clear_error(load, content, message):
    with pytest.raises(ValueError, match=f"cannot load '.*model.gramian': .*{message}"):
        load(content)


def test_a_flipped_bit_is_an_error_or_changes_nothing(load):
    expected, refused = load(GOOD), 0
    places = range(0, len(GOOD), 5)
    for place in places:
        content = bytearray(GOOD)
        content[place] ^= 1 << place % 8
        try:
            loaded = load(content)
        except ValueError:
            refused += 1
        else:
            assert jax.tree.all(jax.tree.map(np.array_equal, loaded, expected))
    assert refused > 0.75 * len(places)


def test_numpy_alone_reads_the_arrays():
    with np.load(V1 / "least_squares.gramian") as file:
        assert np.array_equal(file["model/coef"], gm.load(V1 / "least_squares.gramian").coef)
