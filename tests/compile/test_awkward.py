"""Shapes that once took exponential time, against their closed forms or a direct search."""

import itertools
import math
import random
import re

import pytest

from nsprolog import Program
from nsprolog.circuit import Builder
from tests.benchmarks import shapes
from tests.compile.test_pipeline import check
from tests.compile.worlds import Case


def value(source):
    (found,) = Program.from_string(source).solve().values()
    return found


def test_first_true_parent():
    size, source = 24, shapes.first_true_parent(24, random.Random(0))
    rules = re.findall(r"(\S+)::on\((\d+)\) :-.*on\((\d+)\)\.", source)
    copies = {(int(node), int(parent)): float(weight) for weight, node, parent in rules}
    first = {size: 0.5}  # the chance that each later node is the first to hold
    for node in range(size - 1, 0, -1):
        holds = sum(p * copies[node, parent] for parent, p in first.items())
        first = {parent: p * (1 - copies[node, parent]) for parent, p in first.items()}
        first[node] = holds
    assert value(source) == pytest.approx(first[1])
    assert value(shapes.first_true_parent(40)) == pytest.approx(0.25)


def test_every_token_of_growing_heads_ends_at_the_bottom():
    assert 1 - value(shapes.growing_heads(15)) == pytest.approx(0.5**15)


@pytest.mark.parametrize(("size", "hubs"), [(20, 1), (12, 2), (6, 3)])
@pytest.mark.parametrize("evidence", ["", "evidence(delayed(0), false)."])
def test_a_walk_with_hubs_is_the_sum_of_its_simple_paths(size, hubs, evidence):
    steps = shapes.hub_steps(size, hubs, random.Random(0))

    def arrives(node, seen):
        if node not in steps:
            return 1
        onward = sum(arrives(end, seen | {end}) for end in steps[node] if end not in seen)
        return 0.9 * onward / (len(steps[node]) + 1)

    found = value(shapes.tree_with_hubs(size, hubs) + "\n" + evidence)
    assert found == pytest.approx(arrives(0, {0}) / (0.9 if evidence else 1))


def test_any_two_dots():
    edges, apart = shapes.grid_edges(2, 4), 0
    for kept in itertools.product([False, True], repeat=len(edges)):
        parts = [{cell} for cell in range(8)]
        for edge in itertools.compress(edges, kept):
            met = [part for part in parts if not part.isdisjoint(edge)]
            parts = [part for part in parts if part not in met] + [set().union(*met)]
        lone = (0.9 ** len(part) + 0.1 * len(part) * 0.9 ** (len(part) - 1) for part in parts)
        apart += math.prod(0.4 if k else 0.6 for k in kept) * math.prod(lone)
    assert value(shapes.any_two_dots(4, 2)) == pytest.approx(1 - apart)


def test_paths_between_all_pairs_leave_a_diagram_that_grows_with_the_grid():
    def size(length):
        program = Program.from_string(shapes.any_two_dots(length, 2))
        return program.inquiry().compiled.circuit.element_count

    assert size(12) < 3 * size(6)


def test_cycles_that_one_atom_reads():
    for seed in range(60):
        rng, case = random.Random(seed), Case()
        coins, bodies = [case.coin() for _ in range(6)], []
        for _ in range(rng.randint(1, 3)):
            cycle = [case.formula.add_node([(rng.choice(coins),)]) for _ in range(3)]
            for atom, other in itertools.permutations(cycle, 2):
                more = rng.choices(cycle, k=rng.random() < 0.1)
                case.formula.nodes[atom].append((other, rng.choice(coins), *more))
            late = case.formula.add_node([(coin,) for coin in rng.sample(coins, 2)])
            case.strata += [cycle, [late]]
            for atom in cycle:
                bodies.append((atom * rng.choice([1] * 9 + [-1]), rng.choice([*coins, -late])))
        case.answers = [case.formula.add_node(bodies)]
        case.strata.append(case.answers)
        check(case, scoped=False)


def test_a_join_of_wide_disjunctions():
    assert value(shapes.wide_join(600)) == pytest.approx(1 / 600)


def test_a_sum_without_some_outcomes_shares_its_long_runs():
    count, gates = 1000, Builder([1000])
    places = [[at, at * 7 % count][: 1 + at % 2] for at in range(count)]
    circuit = gates.build([gates.sum_without(gates.labels(0), out) for out in places])
    values = [0, 1, *(1 << at for at in range(count))]
    for pairs in circuit.gates():
        values.append(sum(values[left] * values[right] for left, right in pairs))
    for root, out in zip(circuit.roots, places):
        assert values[root] == (1 << count) - 1 - sum(1 << at for at in set(out))
    assert circuit.element_count < 50 * count
