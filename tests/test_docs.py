"""Runs the code blocks of the README and the manual, each page in order in a folder of its own.

A block that starts with ``% file: NAME`` or ``# file: NAME`` is saved under that name. In a
console block, ``...`` in the output stands for any text. A command must exit with status 0, or
with 1 if the page shows an error: a line that starts with ``nsprolog:``, a file's name or a place
in a file, and is not a note.
"""

import doctest
import re
import shlex
from contextlib import nullcontext
from pathlib import Path

import pytest
from click.testing import CliRunner

from nsprolog import Program
from nsprolog.cli.group import nsprolog

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ERROR = re.compile(
    r"^(nsprolog|[\w./-]+\.[a-z]\w*(:\d+)*): (?!note: |warning: |there are no answers)", re.M
)


def check_program(path, text):
    expected = re.findall(r"^% expect: (.*) (\S+)$", text, re.M)
    if expected:
        found = {atom.replace(" ", ""): v for atom, v in Program.from_file(path).solve().items()}
        for atom, value in expected:
            assert found[atom.replace(" ", "")] == pytest.approx(float(value), abs=1e-4), atom


def check_session(text):
    for command, shown in re.findall(r"^\$ (nsprolog .*)\n((?:(?!\$ ).*\n)*)", text, re.M):
        result = CliRunner().invoke(nsprolog, shlex.split(command)[1:], catch_exceptions=False)
        written, status = result.output, 1 if ERROR.search(shown) else 0
        assert result.exit_code == status, f"status {result.exit_code} from {command}:\n{written}"
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, written, flags), (command, written)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "page"}
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        named = re.match(r"[%#] file: (\S+)\n", text)
        path = Path(named[1] if named else "block.pl")
        if named or language == "prolog":
            path.write_text(text[named.end() :] if language == "csv" else text)
        if language == "prolog":
            check_program(path, text)
        elif language == "console":
            check_session(text)
        elif language == "python" and not named:
            exec(compile(text, str(page), "exec"), names)


@pytest.mark.parametrize(
    ("program", "arguments", "shown", "complaint"),
    [
        ("a. query(a).", "", "...", None),
        ("a. query(a).", "", "a: 0.5", "nsprolog run"),
        ("a. query(a", "", "...", "status 1"),
        ("a. query(a", "", "a.pl:1:9: ...", None),
        ("a. query(a).", "--no-such-option", "...", "status 2"),
        (":- writeln('a.pl:1:1: fault'). a. query(a).", "", "a.pl:1:1: fault\n...", "status 0"),
        ("a. query(a). evidnce(a).", "", "a.pl:1:14: note: ...", None),
    ],
)
def test_a_session_is_held_to_its_status(
    program, arguments, shown, complaint, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("a.pl").write_text(program)
    with pytest.raises(AssertionError, match=complaint) if complaint else nullcontext():
        check_session(f"$ nsprolog run a.pl {arguments}\n{shown}\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
