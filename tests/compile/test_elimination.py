import random
from math import inf

import pytest

from nsprolog.compile import strategy
from nsprolog.compile.elimination import plans
from nsprolog.compile.elimination.eliminate import eliminate
from nsprolog.compile.elimination.rules import Rules
from tests.compile.test_pipeline import check
from tests.compile.worlds import random_case, random_network


def bucket_plan(rules):
    return plans.bucket_plan(rules)[0]


def shuffled_plan(rules):
    order = list({vertex for rule in rules.items for vertex in rule.vertices})
    return plans._buckets(rules, random.Random(0).sample(order, len(order)))


@pytest.mark.parametrize("planner", [plans.forward_plan, bucket_plan, shuffled_plan])
@pytest.mark.parametrize(("make", "count"), [(random_case, 250), (random_network, 40)])
def test_each_plan_matches_enumeration(monkeypatch, planner, make, count):
    def by_elimination(part, gates, budget):
        rules = Rules(part, gates)
        found = eliminate(rules, planner(rules), gates, budget, inf)
        assert found
        yield found

    monkeypatch.setattr(strategy, "_is_small", lambda part: False)
    monkeypatch.setattr(strategy, "_elimination_attempts", by_elimination)
    for seed in range(count):
        check(make(random.Random(seed)), scoped=seed % 3 > 0)
