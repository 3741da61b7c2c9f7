"""Whole programs against the enumeration of their worlds. WORLDS=5000 runs that many seeds."""

import os
from unittest.mock import Mock

import pytest
import torch

from nsprolog import Program
from nsprolog.errors import EvidenceError
from nsprolog.evaluate import shares
from nsprolog.inference.answering import answer, compile_question
from nsprolog.semirings import tensor_semiring
from nsprolog.semirings.base import constants
from nsprolog.semirings.labels import outcome_labels
from tests.oracle import SEMIRINGS, RandomProgram, ground_instances, text

SEEDS = int(os.environ.get("WORLDS", 150))


def assert_agrees(drawn, program, spec):
    semiring, source = SEMIRINGS[spec], (spec, drawn.text())
    if (expected := drawn.values(semiring)) is None:
        with pytest.raises(EvidenceError):
            program.solve(spec)
        return
    found = program.solve(spec)
    assert found.keys() <= expected.keys(), source
    values = {atom: float(found.get(atom, semiring.zero)) for atom in expected}
    assert values == pytest.approx(expected), source


@pytest.mark.parametrize("first", range(10))
def test_each_semiring_gives_the_enumerated_count(first):
    for seed in range(first, SEEDS, 10):
        drawn = RandomProgram(seed)
        program = Program.from_string(drawn.text())
        # Costs always leave room for "none", so these worlds do not suit a full disjunction.
        is_full = any(len(rule.heads) > 1 and sum(rule.weights) == 10 for rule in drawn.rules)
        for spec in SEMIRINGS.keys() - {"tropical"} if is_full else SEMIRINGS:
            assert_agrees(drawn, program, spec)


def tensor_count(drawn, models, scope, module):
    """`RandomProgram.count` with a tensor semiring's own operations."""
    scope = sorted(scope)
    worlds = torch.tensor(sorted({tuple(picks[number] for number in scope) for picks in models}))
    products = constants(module, torch.zeros(1, dtype=torch.float64))[1].expand(len(worlds), -1)
    for number, picks in zip(scope, worlds.T):
        choice = drawn.choices[number]
        weights = torch.tensor(choice.outcome_weights(), dtype=torch.float64)
        products = module.mul(products, outcome_labels(module, weights, len(choice.heads))[picks])
    while half := len(products) // 2:
        pairs = module.add(products[:half], products[half : 2 * half])
        products = torch.cat([pairs, products[2 * half :]])
    return products[0]


@pytest.mark.parametrize("spec", ["algebra(dim=2)", "learned(pnorm(dim=2))", "pnorm(dim=2)"])
def test_shares_in_place_of_smoothing_give_the_same_count(spec, monkeypatch):
    monkeypatch.setattr(shares, "_FEWEST_ELEMENTS", 1)
    monkeypatch.setattr(shares, "_with_totals", used := Mock(wraps=shares._with_totals))
    test_tensor_semirings_give_the_enumerated_count(spec)
    assert used.called


@pytest.mark.parametrize("spec", ["log", "entropy", "algebra(dim=2)", "learned(pnorm(dim=2))"])
@torch.no_grad()
def test_tensor_semirings_give_the_enumerated_count(spec):
    torch.manual_seed(0)
    module = tensor_semiring(spec).double()
    for parameter in module.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    for seed in range(SEEDS if "WORLDS" in os.environ else 25):
        drawn = RandomProgram(seed)
        if drawn.values(SEMIRINGS["probability"]) is None:
            continue
        shared = set().union(*map(drawn.mentions, drawn.evidence))
        given = tensor_count(drawn, drawn.models(), shared, module)
        found = Program.from_string(drawn.text()).solve(module)
        for atom in {each for query in drawn.queries for each in ground_instances(query)}:
            if models := drawn.models(atom):
                element = tensor_count(drawn, models, drawn.mentions(atom) | shared, module)
                element = (
                    module.divide(element, given) if module.divides and drawn.evidence else element
                )
                expected = pytest.approx(module.decode(element).tolist(), rel=1e-5, abs=1e-9)
                assert found[text(atom)] == expected, (seed, drawn.text())


def test_the_ground_program_has_each_answers_scope():
    for seed in range(SEEDS // 3):
        drawn = RandomProgram(seed)
        if (expected := drawn.values(SEMIRINGS["count"])) is None:
            continue
        program = Program.from_string(drawn.text())
        for query in drawn.queries:
            atom = ground_instances(query)[-1]
            ground = program.ground(queries=[text(atom)], semiring="count")
            scope = drawn.mentions(atom).union(*map(drawn.mentions, drawn.evidence))
            assert sum("::" in line for line in ground.splitlines()) == len(scope), ground
            assert Program.from_string(ground).solve() == {text(atom): expected[text(atom)]}


@pytest.mark.parametrize("spec", ["probability", "pnorm(p=2)"])
def test_values_do_not_depend_on_vtree_clause_order_or_other_queries(spec):
    for seed in range(SEEDS // 3):
        drawn = RandomProgram(seed)
        if (expected := drawn.values(SEMIRINGS[spec])) is None:
            continue
        program = Program.from_string(drawn.text(shuffle=seed))
        inquiry = program.inquiry(semiring=spec)
        path = inquiry.question, inquiry.labelling, inquiry.budget
        found = answer(*path, compile_question(*path, order=seed))
        assert {atom: found.get(atom, 0) for atom in expected} == pytest.approx(expected)
        alone = text(ground_instances(drawn.queries[-1])[0])
        found = Program.from_string(drawn.text()).solve(spec, queries=[alone])
        assert found == pytest.approx({alone: expected[alone]})


def holding(drawn, test):
    """The probability that `test` holds of a world's true atoms."""
    models = {picks for picks, true in drawn.worlds.items() if test(true)}
    return drawn.count(models, range(len(drawn.choices)), SEMIRINGS["probability"])


CONSTRUCTS = {
    "once({g})": lambda n: n > 0,
    "({g} -> fail ; true)": lambda n: n == 0,
    "({g} *-> true ; fail)": lambda n: n > 0,
    "findall(x, {g}, [_|_])": lambda n: n > 0,
    "findall({g}, {g}, L), sort(L, [_])": lambda n: n == 1,
    "all_or_none({g}, {g}, [_,_|_])": lambda n: n > 1,
    "setof({g}, {g}, [_,_])": lambda n: n == 2,
    "aggregate_all(count, {g}, {g}, 1)": lambda n: n == 1,
    "findall(x, once({g}), [_])": lambda n: n > 0,
    "findall(x, ({g}, ! ; true), [_])": lambda n: True,
    "forall({g}, fail)": lambda n: n == 0,
    "catch(({g}, throw(found)), found, true)": lambda n: n > 0,
}


@pytest.mark.parametrize("construct", CONSTRUCTS)
def test_control_has_its_meaning_in_each_world(construct):
    for seed in range(SEEDS // 15):
        drawn = RandomProgram(seed)
        drawn.evidence = {}
        goal = max(drawn.queries, key=lambda query: len(ground_instances(query)))
        instances = set(ground_instances(goal))
        source = drawn.text() + f"q :- {construct.format(g=text(goal))}."
        expected = holding(drawn, lambda true: CONSTRUCTS[construct](len(true & instances)))  # noqa: B023
        assert Program.from_string(source).solve(queries=["q"])["q"] == pytest.approx(expected), (
            source
        )
