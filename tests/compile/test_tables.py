import random
from math import inf

import pytest

from nsprolog.compile import strategy
from nsprolog.compile.tables.elimination import eliminate
from nsprolog.compile.tables.plans import bucket_plan, forward_plan
from nsprolog.compile.tables.rules import Rules
from tests.compile.test_pipeline import check
from tests.compile.worlds import random_case


@pytest.mark.parametrize("planner", [forward_plan, lambda rules: bucket_plan(rules)[0]])
def test_each_plan_matches_enumeration(monkeypatch, planner):
    def by_tables(part, gates, budget):
        rules = Rules(part, gates)
        found = eliminate(rules, planner(rules), gates, budget, inf)
        assert found
        return found, None

    monkeypatch.setattr(strategy, "_FEW_VARIABLES", -1)
    monkeypatch.setattr(strategy, "_by_tables", by_tables)
    for seed in range(400):
        check(random_case(random.Random(seed)), exact_scope=False)
