import pickle
import sys

import pytest

from nsprolog import Error
from nsprolog.io.python import load_object


def test_a_file_can_import_its_siblings_and_its_objects_pickle(tmp_path):
    (tmp_path / "sibling_of_mine.py").write_text("SIZE = 3\n")
    (tmp_path / "mine.py").write_text("from sibling_of_mine import SIZE\nclass Thing: size = SIZE")
    path = list(sys.path)
    thing = load_object(tmp_path / "mine.py", "Thing", True)
    assert pickle.loads(pickle.dumps(thing())).size == 3
    assert sys.path == path


def test_an_edited_file_is_loaded_again(tmp_path):
    for number in 1, 2:
        (tmp_path / "mine.py").write_text(f"\ufeffx = {number}\r\n", encoding="utf-8")
        assert load_object(tmp_path / "mine.py", "x", True) == number


def test_nothing_runs_when_python_is_off(tmp_path):
    (tmp_path / "mine.py").write_text("open(__file__ + '.ran', 'w').close()")
    with pytest.raises(Error, match="switched off"):
        load_object(tmp_path / "mine.py", "x", False)
    assert not (tmp_path / "mine.py.ran").exists()


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (None, "cannot read the Python file"),
        ("Thing = (", "SyntaxError"),
        ("\n1 / 0", r"ZeroDivisionError: division by zero \(mine.py, line 2\)"),
        ("raise SystemExit", "SystemExit"),
        ("Things = 1", "does not define Thing; did you mean Things"),
    ],
)
def test_faults_become_errors(tmp_path, code, cause):
    if code is not None:
        (tmp_path / "mine.py").write_text(code)
    with pytest.raises(Error, match=cause):
        load_object(tmp_path / "mine.py", "Thing", True)
