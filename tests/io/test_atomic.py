import pytest

from gramian._io.atomic import atomic


def test_a_finished_draft_replaces_the_file_and_keeps_its_permissions(tmp_path):
    path = tmp_path / "out.csv.gz"
    path.write_text("old")
    path.chmod(0o600)
    with atomic(path) as draft:
        assert draft.name.endswith(".csv.gz")
        draft.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(tmp_path.iterdir()) == [path]


def test_an_interruption_leaves_the_earlier_file_and_nothing_else(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")

    def interrupted():
        with atomic(path) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with atomic(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"


def test_errors_name_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.out'"), atomic(tmp_path / "nowhere/out"):
        pass
    with pytest.raises(ValueError, match="it is a folder"), atomic(tmp_path):
        pass
