"""Atomic writes, and the errors of reading and writing."""

import pytest

from flexray.errors import InputError
from flexray.storage.files import open_atomic, write_atomic
from flexray.storage.formats import read_json

pytestmark = pytest.mark.fast


def test_concurrent_writers_leave_one_complete_file(tmp_path):
    path = tmp_path / "file"
    with open_atomic(path) as first:
        first.write(b"first")
        first.flush()
        write_atomic(path, b"second writer")
        assert path.read_bytes() == b"second writer"
    assert path.read_bytes() == b"first"
    assert list(tmp_path.iterdir()) == [path]


def test_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(ConnectionError), open_atomic(path) as file:
        file.write(b"partial")
        raise ConnectionError
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing/file", "directory does not exist"), ("file/file", "is a file"), ("directory", "path of a file")],
)
def test_bad_path_names_its_cause(tmp_path, name, message):
    (tmp_path / "file").touch()
    (tmp_path / "directory").mkdir()
    with pytest.raises(InputError, match=message):
        write_atomic(tmp_path / name, b"content")


@pytest.mark.parametrize("text", ["[" * 10**6, '{"format_version": 1' + "0" * 5000 + "}", "[]", "{}"], ids=range(4))
def test_damaged_json_is_an_input_error(tmp_path, text):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(InputError, match="damaged"):
        read_json(tmp_path / "run.json")
