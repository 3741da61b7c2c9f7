import random

from nsprolog.syntax.terms import Real, in_standard_order, make_list, standard_order, struct
from tests.syntax.strategies import random_term


def test_sorting_by_the_parts_that_differ_is_sorting_by_the_whole():
    rng, shared = random.Random(0), make_list(list(range(5)))
    for _ in range(300):
        parts = [random_term(rng, ["f", "g"], ["a", 1, 1000, Real(1)], depth=2) for _ in range(4)]
        terms = [struct("p", (rng.choice(parts), shared, rng.choice(parts))) for _ in range(6)]
        terms = terms[: rng.randrange(7)] + parts[: rng.randrange(2)]
        wanted = sorted(range(len(terms)), key=lambda at, own=terms: standard_order(own[at]))
        assert in_standard_order(range(len(terms)), terms.__getitem__) == wanted
