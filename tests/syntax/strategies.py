"""Random terms, and a comparison of terms that does not use the printer."""

from hypothesis import strategies as st

from nsprolog.syntax.operators import Operators
from nsprolog.syntax.terms import Real, String, Struct, Var, make_list, struct, subterms

OPERATOR_NAMES = sorted({name for _, _, name in Operators()})
AWKWARD = ["", ".", "..", "[]", "{}", "!", "A", "_", "a b", "it's", "\\", "/*", "+/*", "=-", "é"]
AWKWARD += ["0", "e", "x1", "\n", "%", "中", "→", "::\\+", "--", "+.", "'", "Inf"]
VARIABLES = [Var("X"), Var("X"), Var("_"), Var("_1"), Var("Éa")]


def shape(term):
    """A flat description that is equal for terms that differ only in their variables."""
    numbers = {}
    return [
        (part.name, len(part.args))
        if type(part) is Struct
        else [numbers.setdefault(part, len(numbers))]
        if type(part) is Var
        else (type(part), part)
        for part in subterms(term)
    ]


def terms(names):
    name = st.sampled_from(names)
    leaves = st.one_of(
        name,
        st.text(max_size=4),
        st.integers(),
        st.floats().map(Real),
        st.text(max_size=4).map(String),
        st.sampled_from(VARIABLES),
    )
    return st.recursive(
        leaves,
        lambda inner: st.one_of(
            st.builds(struct, name, st.lists(inner, min_size=1, max_size=3).map(tuple)),
            st.builds(make_list, st.lists(inner, max_size=3), st.just("[]") | inner),
        ),
        max_leaves=10,
    )


def random_term(rng, names, leaves, depth=4):
    """A term dense in operators. Far quicker to draw than `terms`."""
    if depth == 0 or rng.random() < 0.25:
        return rng.choice(leaves if rng.random() < 0.7 else names)
    arity = rng.choice([1, 1, 2, 2, 2, 3])
    args = tuple(random_term(rng, names, leaves, depth - 1) for _ in range(arity))
    return struct(rng.choice(names), args)
