"""Random ground formulas, and their meaning by enumeration of worlds in exact arithmetic."""

import itertools
import math
import random
from fractions import Fraction
from functools import cached_property

from nsprolog.circuit import smooth
from nsprolog.compile.pipeline import compile_formula
from nsprolog.ground.formula import FALSE, TRUE, Choice, Formula
from tests.scopes import mentions


class Case:
    def __init__(self):
        self.formula = Formula()
        self.counts = []
        self.strata = []
        self.answers = []
        self.evidence = []

    def choice(self, heads=1, none=True):
        self.counts.append(heads + none)
        return list(self.formula.add_choice(Choice(("h",) * heads, (0.1,) * heads)))

    def coin(self):
        return self.choice()[0]

    def compile(self, **options):
        outcome_count = self.counts.__getitem__
        return compile_formula(self.formula, self.answers, self.evidence, outcome_count, **options)

    def labels(self, normalised):
        rng = random.Random(0)
        rows = [[rng.randint(1, 99) for _ in range(count)] for count in self.counts]
        return [[Fraction(x, sum(row)) for x in row] for row in rows] if normalised else rows

    def evaluate(self, compiled, labels):
        circuit = compiled.circuit
        circuit = circuit if circuit.totals is None else smooth(circuit)
        values = [0, 1] + [label for choice in compiled.choices for label in labels[choice]]
        for pairs in circuit.gates():
            values.append(sum(values[left] * values[right] for left, right in pairs))
        return [values[node] for node in circuit.roots], [values[node] for node in circuit.given]

    @cached_property
    def worlds(self):
        return {
            world: self._least_model(world) for world in itertools.product(*map(range, self.counts))
        }

    def _least_model(self, world):
        nodes = self.formula.nodes
        true = {TRUE} | {
            at
            for at, node in enumerate(nodes)
            if isinstance(node, tuple) and world[node[0]] == node[1]
        }
        for stratum in self.strata:
            while new := {
                atom
                for atom in stratum
                if atom not in true
                and any(all((abs(x) in true) == (x > 0) for x in body) for body in nodes[atom])
            }:
                true |= new
        return true

    def models(self, answer):
        literals = [*self.evidence, answer or TRUE]
        return {
            world
            for world, true in self.worlds.items()
            if all((abs(x) in true) == (x > 0) for x in literals)
        }

    @cached_property
    def mentions(self):
        nodes = list(enumerate(self.formula.nodes))
        rules = {at: node for at, node in nodes if isinstance(node, list)}
        signed = {at: [[(x > 0, abs(x)) for x in body] for body in rules[at]] for at in rules}
        return mentions(signed, {at: node[0] for at, node in nodes if at not in rules})

    def scope(self, answer):
        return {c for x in (*self.evidence, answer or TRUE) for c in self.mentions(abs(x))}

    def count(self, models, choices, labels):
        projected = {tuple((at, world[at]) for at in choices) for world in models}
        return sum(math.prod(labels[at][x] for at, x in world) for world in projected)


def random_case(rng, worlds=100):
    """Stratified rules with cycles, constants, and both shared and private choices."""
    case = Case()
    lower = [TRUE] if rng.random() < 0.3 else []
    for _ in range(rng.randint(1, 3)):
        lower += case.choice(rng.choice([1, 1, 1, 2, 3, 4]), none=rng.random() < 0.8)

    def literal(stratum):
        roll = rng.random()
        if roll < 0.25 and 2 * math.prod(case.counts) <= worlds:
            return case.coin() * rng.choice([1, 1, -1])
        return rng.choice(stratum) if roll > cyclic else rng.choice(lower) * rng.choice([1, 1, -1])

    for _ in range(rng.randint(0, 4)):
        cyclic = rng.choice([1, 1, 0.7, 0.5])
        stratum = [case.formula.add_node([]) for _ in range(rng.randint(1, 4))]
        for atom in stratum:
            for _ in range(rng.choice([0, *[1, 2, 2, 3, 3] * 4, 10])):
                length = rng.choice([0, *[1, 1, 2, 2, 2, 3] * 8, 6, 6])
                case.formula.nodes[atom].append(tuple(literal(stratum) for _ in range(length)))
        case.strata.append(stratum)
        lower += stratum
    literals = [*lower, *lower[-4:] * 3, FALSE]
    case.answers = [rng.choice(literals) * rng.choice([1, 1, -1]) for _ in range(rng.randint(1, 5))]
    case.evidence = [
        rng.choice(literals) * rng.choice([1, -1]) for _ in range(rng.choice([0, 0, 1, 1, 2]))
    ]
    return case


def random_network(rng, worlds=200):
    """Nodes with several values that exclude each other, given by tables with gaps and flaws."""
    case = Case()
    nodes = [case.choice(rng.randint(2, 3), none=rng.random() < 0.2), [coin := case.coin(), -coin]]
    for _ in range(rng.randint(2, 4)):
        parents = rng.sample(nodes, rng.randint(1, 2))
        bodies = [[] for _ in range(rng.randint(2, 3))]
        flawed = rng.random() < 0.3
        for row in itertools.product(*parents):
            if flawed and rng.random() < 0.2:
                row = rng.choice([row[1:], (-row[0], *row[1:]), (*row, FALSE)])
            if rng.random() < 0.5 and 4 * math.prod(case.counts) <= worlds:
                for own, outcome in zip(bodies, case.choice(len(bodies), none=rng.random() < 0.2)):
                    own.append((*row, outcome))
            else:
                rng.choice(bodies).append(row)
        nodes.append([case.formula.add_node(own) for own in bodies])
        case.strata.append(nodes[-1])
    literals = [literal for node in nodes for literal in node]
    case.answers = rng.sample(literals, 5)
    case.evidence = [x * rng.choice([1, -1]) for x in rng.sample(literals, rng.randint(0, 2))]
    return case
