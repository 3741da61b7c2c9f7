import random
from math import inf

import pytest

from nsprolog.compile import strategy
from nsprolog.compile.branching import search
from tests.compile.test_pipeline import check
from tests.compile.worlds import random_case, random_network


@pytest.mark.parametrize("few_leaves", [0, 8])
@pytest.mark.parametrize(("make", "count"), [(random_case, 250), (random_network, 30)])
def test_branching_matches_enumeration(monkeypatch, make, count, few_leaves):
    def by_branching(part, gates, budget):
        yield search.branch(part, gates, budget, inf)

    monkeypatch.setattr(search, "_FEW_LEAVES", few_leaves)
    monkeypatch.setattr(strategy, "_is_small", lambda part: False)
    monkeypatch.setattr(strategy, "_elimination_attempts", by_branching)
    for seed in range(few_leaves * count, (few_leaves + 1) * count):
        check(make(random.Random(seed)), scoped=seed % 3 > 0)
