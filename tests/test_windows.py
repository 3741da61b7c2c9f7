"""The rules of Windows, imposed on the system that runs the tests."""

import ntpath
import os
import sqlite3
import subprocess
import sys
import sysconfig
from pathlib import Path, PureWindowsPath

import pytest

from nsprolog import Model, Program
from nsprolog.compile.sdd import isolation
from nsprolog.training import write_program

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the simulation is for Linux")


def python(*arguments, stack=None, **variables):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))

    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | variables,
        preexec_fn=stack and limit,
        capture_output=True,
    )
    return done.returncode, (done.stdout + done.stderr).decode()


@pytest.mark.parametrize("count", [22, 44, 64])
def test_a_stack_of_two_megabytes_is_enough(tmp_path, count):
    text = f"""0.5::f(X) :- between(1, {count}, X).
        odd(N) :- N > 0, M is N - 1, (f(N), \\+odd(M) ; \\+f(N), odd(M)).
        all(0). all(N) :- N > 0, M is N - 1, f(N), all(M).
        q :- odd({count}), f(_), \\+all({count}). query(q)."""
    (tmp_path / "p.pl").write_text(text)
    command = "-m", "nsprolog", "ground", tmp_path / "p.pl", "--out", tmp_path / "q.sdd"
    assert python(*command, stack=2_000_000)[0] == 0


def test_the_worker_imports_from_a_folder_beside_the_library(tmp_path):
    library, dlls = tmp_path / "lib" / Path(os.__file__).parent.name, tmp_path / "DLLs"
    (library / "lib-dynload").mkdir(parents=True)
    dlls.symlink_to(sysconfig.get_config_var("DESTSHARED"))
    for path in Path(os.__file__).parent.iterdir():
        if path.name not in ("lib-dynload", "site-packages"):
            (library / path.name).symlink_to(path)
    (tmp_path / "p.pl").write_text("0.5::f(X) :- between(1, 70, X). q :- f(_). query(q).")
    paths = os.pathsep.join(map(str, [dlls, ROOT, sysconfig.get_path("purelib")]))
    command = "-m", "nsprolog", "ground", tmp_path / "p.pl", "--out", tmp_path / "q.sdd"
    status, said = python(*command, PYTHONHOME=str(tmp_path), PYTHONPATH=paths)
    assert status == 0, said


def test_a_thread_s_stack_stays_below_256_mebibytes(tmp_path, monkeypatch):
    rule = """import threading
def stack_size(size, set_size=threading.stack_size):
    if size >= 2**28:
        raise ValueError("size not valid")
    return set_size(size)
threading.stack_size = stack_size
"""
    monkeypatch.setattr(isolation, "_BOOT", rule + isolation._BOOT)
    text = "0.5::f(X) :- between(1, 5000, X). q :- f(_). query(q)."
    assert Program.from_string(text).save_sdds(tmp_path / "q.sdd")["q"].exists()


@pytest.mark.parametrize(
    ("command", "text", "shown"),
    [
        ("run", "0.3::'ж'. query('ж').", "ж:"),
        ("explain", "0.3::a. q :- a. query(q).", "└─"),
        ("draw", "0.3::a. 0.5::b. q :- a ; b. query(q).", "⊕"),
        ("run", "query(café).", "unknown predicate café"),
    ],
)
def test_redirected_output_is_utf_8(tmp_path, command, text, shown):
    (tmp_path / "p.pl").write_text(text, encoding="utf-8")
    said = python("-m", "nsprolog", command, tmp_path / "p.pl", PYTHONIOENCODING="cp1252")[1]
    assert shown in said


def test_a_learned_program_may_be_on_another_drive(tmp_path, monkeypatch):
    (tmp_path / "rules.pl").write_text("q :- a.")
    (tmp_path / "p.pl").write_text(":- consult(rules). t(0.3)::a. query(q).")
    model = Model(Program.from_file(tmp_path / "p.pl"))
    monkeypatch.setattr(os.path, "relpath", lambda a, b: ntpath.relpath(f"C:{a}", f"D:{b}"))
    write_program(model, tmp_path / "b.pl")
    monkeypatch.undo()
    assert Program.from_file(tmp_path / "b.pl").solve() == {"q": 0.3}


def test_a_database_may_be_on_a_network_share(tmp_path, monkeypatch):
    database = sqlite3.connect(tmp_path / "a b.db")
    database.executescript("CREATE TABLE f (x); INSERT INTO f VALUES (1);")
    database.close()
    # As a share, /tmp/x is \\tmp\x. Linux reads //tmp/x as the same file.
    share = PureWindowsPath(f"/{tmp_path}/a b.db")
    monkeypatch.setattr(Path, "as_uri", lambda _: share.as_uri())
    program = Program.from_string(f':- sqlite_load("{tmp_path}/a b.db"). query(f(1)).')
    assert program.solve() == {"f(1)": 1}
