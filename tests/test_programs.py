"""The examples and the regression cases give the answers that their comments state."""

from pathlib import Path

import pytest

from tests.expectations import check

ROOT = Path(__file__).parent.parent
FILES = sorted([*ROOT.glob("programs/*.pl"), *ROOT.glob("tests/cases/*.pl")])


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_stated_answers(path):
    check(path)
