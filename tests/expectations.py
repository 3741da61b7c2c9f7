"""Checks a program against the ``% expect:`` or ``% expect-error:`` lines in its comments."""

import re

import pytest

from nsprolog import Error, Program


def check(path):
    text = path.read_text(encoding="utf-8")
    if error := re.search(r"^% expect-error: (.*)", text, re.M):
        with pytest.raises(Error) as raised:
            Program.from_file(path).solve()
        assert re.match(re.escape(str(path)) + r":\d+:\d+: ", str(raised.value))
        assert all(word.strip() in raised.value.cause for word in error[1].split(","))
        return
    lines = re.findall(r"^% expect: (.*) (\S+)$", text, re.M)
    expected = {atom.replace(" ", ""): float(value) for atom, value in lines}
    found = {atom.replace(" ", ""): v for atom, v in Program.from_file(path).solve().items()}
    assert expected, f"{path} states no expected answers"
    for atom in expected.keys() | found.keys():
        assert found.get(atom, 0) == pytest.approx(expected.get(atom, 0), abs=1e-7), atom
