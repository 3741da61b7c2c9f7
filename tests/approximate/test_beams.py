"""Tables of constraints, beams and slopes, against enumeration."""

import itertools
import math
import random

import numpy as np
import pytest

from nsprolog.approximate import beams
from nsprolog.approximate.constraints import constraints_of
from nsprolog.approximate.netlist import Coins
from nsprolog.approximate.populations import Sampler
from nsprolog.compile.problem import Problem


class Puzzle:
    """Random conjuncts over two or three choices each, written as nogoods or as what is allowed."""

    def __init__(self, seed):
        rng = random.Random(seed)
        sizes = [rng.randint(2, 4) for _ in range(5)] + [7]
        numbers = itertools.count(2)
        nodes = [[next(numbers) for _ in range(size)] for size in sizes]
        rng.shuffle(nodes)
        leaves = {node: (row[0], at) for row in nodes for at, node in enumerate(row)}
        rules, self.condition = {}, []
        for _ in range(rng.randint(1, 6)):
            scope = rng.sample(nodes, rng.randint(1, 3))
            rules[atom := next(numbers)] = [
                tuple(rng.choice(row) * rng.choice([1, 1, -1]) for row in scope)
                for _ in range(rng.randint(1, 4))
            ]
            self.condition.append(atom * rng.choice([1, -1, -1]))
        labels = {row[0]: row for row in nodes}
        self.problem = Problem(rules, {}, leaves, labels, [], self.condition)
        rows = [np.array([rng.choice([0.01, 1, 1, 3]) for _ in row]) for row in nodes]
        self.shares = np.concatenate([row / row.sum() for row in rows])
        places = dict(zip(itertools.chain(*nodes), itertools.count()))
        self.joint = np.zeros(len(self.shares))
        for world in itertools.product(*nodes):
            truths = [
                any(all((abs(x) in world) == (x > 0) for x in body) for body in rules[abs(atom)])
                for atom in self.condition
            ]
            if truths == [atom > 0 for atom in self.condition]:
                picked = [places[node] for node in world]
                self.joint[picked] += self.shares[picked].prod()
        self.chance = self.joint.sum() / len(nodes)
        self.constraints = constraints_of(self.problem, self.condition)


PUZZLES = pytest.mark.parametrize("seed", range(20))


@PUZZLES
def test_a_beam_is_exact_while_it_has_room_and_then_unbiased(seed):
    puzzle, rng = Puzzle(seed), np.random.default_rng(0)

    def chance(width):
        return math.exp(beams.eliminate(puzzle.constraints, puzzle.shares, width, 1, rng)[0])

    assert chance(10_000) == pytest.approx(puzzle.chance, rel=1e-9, abs=0)
    narrow = np.array([chance(3) for _ in range(300)])
    assert abs(narrow.mean() - puzzle.chance) <= 4 * narrow.std() / 300**0.5 + 0.01 * puzzle.chance


@PUZZLES
def test_slopes_are_the_posterior_less_the_prior(seed):
    puzzle = Puzzle(seed)
    coins = Coins(puzzle.problem, puzzle.shares)
    net = coins.netlist(puzzle.condition, [], True, apart=bool(seed % 2))
    for way in puzzle.constraints, net.ranks:
        counts = Sampler(net, [seed]).hurry(way, 16).counts
        assert bool(counts[-1]) == bool(puzzle.chance)
        if puzzle.chance:
            expected = puzzle.joint / puzzle.chance - puzzle.shares
            assert net.slopes(counts) == pytest.approx(expected, abs=0.05)


def test_a_wide_or_cyclic_conjunct_has_no_table():
    leaves = {node: (node, 0) for node in range(2, 22)}
    rules = {30: [tuple(leaves)], 31: [(2,), (32,)], 32: [(3, 31)]}
    cycles = dict.fromkeys([31, 32], [31, 32])
    problem = Problem(rules, cycles, leaves, dict.fromkeys(leaves, (0, 1)), [], [])
    assert constraints_of(problem, [-30]) is constraints_of(problem, [32]) is None
    assert constraints_of(problem, [30]).domains.tolist() == [1] * 20
