import random

from nsprolog.compile import strategy, walks
from tests.compile.test_pipeline import check
from tests.compile.worlds import Case, random_case


def random_walk(rng):
    """Each atom draws its successor, perhaps behind a coin. Some have a flaw that makes no walk."""
    case = Case()
    atoms = [case.formula.add_node([]) for _ in range(4)]
    case.strata.append(atoms)
    guard = case.coin()
    for at, source in enumerate([(), *zip(atoms)]):
        outcomes = case.choice(rng.choice([1, 2, 2, 3]), none=rng.random() < 0.4)
        outcomes += [-outcomes[0]] * (len(outcomes) == 1 or rng.random() < 0.1)
        own = (guard * rng.choice([1, -1]),) * (at == 1 or rng.random() < 0.03)
        for outcome in outcomes:
            case.formula.nodes[rng.choice(atoms)].append((*source, *own, outcome))
    case.answers = rng.sample(atoms, rng.randint(1, 4))
    return case


def test_walks_match_enumeration(monkeypatch):
    solved = []

    def by_walks(part, gates, budget):
        solved.append(walks.sum_walks(part, gates, budget, 10**6))
        yield solved[-1]

    monkeypatch.setattr(strategy, "_is_small", lambda part: False)
    monkeypatch.setattr(strategy, "is_routed", lambda part: False)
    monkeypatch.setattr(strategy, "_elimination_attempts", by_walks)
    for seed in range(150):
        check(random_walk(random.Random(seed)), scoped=seed % 3 > 0)
        check(random_case(random.Random(seed)), scoped=False)
    assert sum(map(bool, solved)) > 50 and not all(solved)
