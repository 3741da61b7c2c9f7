import pytest

from nsprolog import Program
from nsprolog.analysis.remarks import remarks

NETWORK = ":- network(n, 'torch.nn':'Linear'(2, 2){})."


@pytest.mark.parametrize(
    ("text", "is_trained", "expected"),
    [
        ("a. qurey(a).", False, "did you mean query"),
        ("a. evident(a). query(evident(a)).", False, None),
        ("a. evidence(a, true). query(a).", False, None),
        (NETWORK.format(""), False, "untrained"),
        (NETWORK.format(""), True, None),
        (NETWORK.format(", [weights(w)]"), False, None),
    ],
)
def test_remarks(text, is_trained, expected):
    found = list(remarks(Program.from_string(text).theory, is_trained))
    assert [expected in remark for remark in found] == [True] * (expected is not None)
