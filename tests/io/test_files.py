import pytest

from safelfd.errors import InputError
from safelfd.io.files import atomic, check_writable, output_folder


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(InputError, match=r"cannot write.*a.csv: full"), atomic(path) as temporary:
        temporary.write_text("half")
        raise OSError(28, "full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    (target := tmp_path / "target.csv").touch(0o640)
    (link := tmp_path / "link.csv").symlink_to(target)
    with atomic(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink() and target.read_text() == "new"
    assert target.stat().st_mode & 0o777 == 0o640


def test_outputs_that_are_refused(tmp_path):
    (source := tmp_path / "in.csv").touch()
    (link := tmp_path / "link.csv").symlink_to(source)
    for path, message in (
        (tmp_path, "is a folder"),
        (tmp_path / "a/b", "no folder"),
        (link, "input"),
    ):
        with pytest.raises(InputError, match=message):
            check_writable(path, [None, source])


def test_only_a_new_folder_is_removed_after_a_failure(tmp_path):
    for folder in tmp_path / "new", tmp_path:
        with pytest.raises(KeyboardInterrupt), output_folder(folder):
            raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []
