import random

import pytest
from hypothesis import given, settings

from nsprolog.errors import LimitError
from nsprolog.syntax.operators import KINDS, Operators
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import Real, String, Var, make_list, struct
from tests.syntax.strategies import AWKWARD, OPERATOR_NAMES, VARIABLES, random_term, shape, terms

LEAVES = ["a", "b", 0, 1, -1, 12, Real(0.5), Real(-2e-9), String("s"), *VARIABLES]


def assert_reads_back(term, operators=None):
    for spaced in (True, False):
        text = show(term, operators, spaced=spaced)
        assert shape(read_term(text, operators)) == shape(term), text


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(terms(OPERATOR_NAMES + AWKWARD))
def test_print_then_read_is_the_identity(term):
    assert_reads_back(term)


def test_terms_dense_in_operators_read_back():
    rng = random.Random(0)
    for _ in range(1500):
        names = rng.sample(OPERATOR_NAMES, 3) + [rng.choice(AWKWARD), rng.choice("-,.")]
        assert_reads_back(random_term(rng, names, LEAVES))


def test_terms_read_back_under_random_operator_tables():
    rng = random.Random(1)
    for _ in range(600):
        operators = Operators()
        names = rng.sample(["-", "=", "likes", "e", "x1", "++", "!", "a b", "..", "é", "table"], 3)
        for name in names * 2:
            operators.add(rng.choice([0, 200, 200, 700, 1000, 1100]), rng.choice(KINDS), name)
        assert_reads_back(random_term(rng, [*names, ",", "-"], LEAVES, depth=3), operators)


@pytest.mark.parametrize(
    "text",
    [
        "path(a,b)",
        "\\+p",
        "scope1:a(1)",
        "p([(1, 1), (2, 2)])",
        "c((d, e); f,1.0)",
        "p([a, b | T],'New York',\"text\")",
        "on(table-1,a*(b+c),x mod 2)",
        "0.3::a; 0.7::b :- c, \\+d",
    ],
)
def test_layout_is_problogs(text):
    assert show(read_term(text)) == text


def test_unquoted_standard_layout():
    term = read_term("f('A b', \"c\", [1, 2|T], (a :- b, c), 1 - -1)")
    assert show(term, quoted=False, spaced=False) == "f(A b,c,[1,2|T],(a:-b,c),1- -1)"


def test_bound_variables_print_as_their_values():
    tail = Var("T")
    term = struct("f", (make_list([1], tail),))
    tail.ref = make_list([2])
    assert show(term) == "f([1, 2])"


def test_deep_terms_need_no_recursion():
    term = "z"
    for _ in range(5000):
        term = struct("s", (term,))
    assert show(term) == "s(" * 5000 + "z" + ")" * 5000


def test_huge_integers_read_back():
    assert show(10**9000) == "1" + "0" * 9000
    assert read_term(show(-(7**30_000))) == -(7**30_000)


def test_exponentially_shared_term_is_refused():
    term = "a"
    for _ in range(200):
        term = struct("f", (term, term))
    with pytest.raises(LimitError, match="too large to write"):
        show(term)


def test_cyclic_term_is_refused():
    variable = Var()
    variable.ref = make_list([1], variable)
    with pytest.raises(LimitError):
        show(variable)
