"""Random first-order programs, and their meaning by enumeration of possible worlds.

Nothing here uses nsprolog. An atom is a tuple of its name and arguments.
"""

import itertools
import math
import random
from functools import cached_property, reduce
from typing import NamedTuple

from tests.scopes import mentions

CONSTANTS = ("a", "b")
VARIABLES = ("X", "Y", "Z")
MOST_WORLDS = 600


class Rule(NamedTuple):
    heads: tuple
    weights: tuple  # in tenths, so that sums are exact; empty for a plain rule
    body: tuple  # of (is_positive, atom)

    def variables(self):
        atoms = [*self.heads, *(atom for _, atom in self.body)]
        return sorted({arg for atom in atoms for arg in atom[1:] if arg in VARIABLES})

    def instances(self):
        names = self.variables()
        for values in itertools.product(CONSTANTS, repeat=len(names)):
            binding = dict(zip(names, values))
            heads = tuple(bind(head, binding) for head in self.heads)
            yield Rule(heads, self.weights, tuple((s, bind(a, binding)) for s, a in self.body))

    def outcome_weights(self):
        """One weight per head, then that of "none" where the rule has it."""
        rest = 10 - sum(self.weights)
        return [w / 10 for w in self.weights] + [rest / 10] * (rest > 0 or len(self.heads) == 1)

    def __str__(self):
        heads = [f"{w / 10}::{text(head)}" for w, head in zip(self.weights, self.heads)]
        goals = [("" if positive else "\\+") + text(atom) for positive, atom in self.body]
        return "; ".join(heads or [text(self.heads[0])]) + " :- " * bool(goals) + ", ".join(goals)


def bind(atom, binding):
    return (atom[0], *(binding.get(arg, arg) for arg in atom[1:]))


def text(atom):
    return f"{atom[0]}({','.join(atom[1:])})" if atom[1:] else atom[0]


def ground_instances(atom):
    return [rule.heads[0] for rule in Rule((atom,), (), ()).instances()]


class RandomProgram:
    """A stratified program with cycles, disjunctions, evidence and repeated variables."""

    def __init__(self, seed):
        rng = random.Random(seed)
        while True:
            self._draw(rng)
            self.choices = [g for rule in self.rules if rule.weights for g in rule.instances()]
            if 2 < math.prod(len(c.outcome_weights()) for c in self.choices) <= MOST_WORLDS:
                return

    def _draw(self, rng):
        self.arity = {f"p{n}": rng.choice((0, 1, 1, 2, 2)) for n in range(rng.randint(3, 5))}
        self.level = {name: rng.randint(0, 2) for name in self.arity}
        names = list(self.arity)
        heads = names + rng.choices(names, k=rng.randint(2, 6))
        self.rules = [self._rule(rng, name) for name in heads]
        rng.shuffle(self.rules)
        self.queries = [self._atom(rng, name, CONSTANTS + VARIABLES[:2]) for name in names]
        observed = [self._atom(rng, rng.choice(names), CONSTANTS) for _ in range(2)]
        self.evidence = {atom: rng.random() < 0.6 for atom in observed[: rng.choice((0, 0, 1, 2))]}

    def _atom(self, rng, name, terms):
        return (name, *rng.choices(terms, k=self.arity[name]))

    def _rule(self, rng, name):
        level = self.level[name]
        lower = [other for other in self.arity if self.level[other] < level]
        same = [other for other in self.arity if self.level[other] == level]
        count = rng.choice((0, 0, 1, 1, 2, 2))
        body = [
            (True, self._atom(rng, rng.choice(lower + same), VARIABLES * 2 + CONSTANTS))
            for _ in range(count)
        ]
        bound = Rule((), (), tuple(body)).variables() * 2 + list(CONSTANTS)
        if lower and rng.random() < 0.5:
            body.append((False, self._atom(rng, rng.choice(lower), bound)))
        kind = rng.choice((0, 0, 1, 1, 1, 2, 3) if not body else (0, 0, 0, 0, 1, 2))
        heads = [name] + rng.choices(same, k=max(kind - 1, 0))
        cuts = [0, *sorted(rng.sample(range(1, 11), kind))]
        weights = tuple(high - low for low, high in itertools.pairwise(cuts))
        return Rule(tuple(self._atom(rng, head, bound) for head in heads), weights, tuple(body))

    def text(self, shuffle=None):
        """The program's text, with its clauses in another order if `shuffle` is a seed."""
        lines = [f"{rule}." for rule in self.rules]
        lines += [f"evidence({text(a)},{str(v).lower()})." for a, v in self.evidence.items()]
        lines += [f"query({text(query)})." for query in self.queries]
        if shuffle is not None:
            random.Random(shuffle).shuffle(lines)
        return "\n".join(lines) + "\n"

    @cached_property
    def worlds(self):
        """For each pick of one outcome per choice, the set of true atoms."""
        plain = [(g.heads[0], g.body) for r in self.rules if not r.weights for g in r.instances()]
        worlds = {}
        for picks in itertools.product(*(range(len(c.outcome_weights())) for c in self.choices)):
            picked = [(c.heads[i], c.body) for c, i in zip(self.choices, picks) if i < len(c.heads)]
            true = set()
            for level in range(3):
                rules = [rule for rule in plain + picked if self.level[rule[0][0]] == level]
                while new := {
                    head
                    for head, body in rules
                    if head not in true and all((atom in true) == sign for sign, atom in body)
                }:
                    true |= new
            worlds[picks] = true
        return worlds

    def models(self, atom=None):
        """The picks in which the evidence, and `atom` if given, hold."""
        wanted = [*self.evidence.items(), *[(atom, True)] * (atom is not None)]
        return {p for p, true in self.worlds.items() if all((a in true) == v for a, v in wanted)}

    @cached_property
    def mentions(self):
        """For an atom, the numbers of the choices that its ground program mentions."""
        rules, leaves = {}, {}
        for rule in (g for r in self.rules if not r.weights for g in r.instances()):
            rules.setdefault(rule.heads[0], []).append(rule.body)
        for number, choice in enumerate(self.choices):
            for pick, head in enumerate(choice.heads):
                leaves[number, pick] = number
                rules.setdefault(head, []).append((*choice.body, (True, (number, pick))))
        return mentions(rules, leaves)

    def count(self, models, scope, semiring):
        """The algebraic model count over the choices in `scope`."""
        scope = sorted(scope)
        labels = [semiring.labels(self.choices[number]) for number in scope]
        distinct = {tuple(picks[number] for number in scope) for picks in models}
        products = (
            reduce(semiring.mul, (own[pick] for own, pick in zip(labels, picks)), semiring.one)
            for picks in distinct
        )
        return reduce(semiring.add, products, semiring.zero)

    def values(self, semiring):
        """The value of each ground instance of a query, or `None` if the evidence has value 0."""
        shared = {number for atom in self.evidence for number in self.mentions(atom)}
        normaliser = self.count(self.models(), shared, semiring)
        if normaliser == semiring.zero:
            return None
        values = {}
        for atom in (instance for query in self.queries for instance in ground_instances(query)):
            models = self.models(atom)
            value = self.count(models, self.mentions(atom) | shared, semiring)
            values[text(atom)] = value / normaliser if semiring.divides else value
        return values


class Semiring(NamedTuple):
    zero: object
    one: object
    add: object
    mul: object
    divides: bool = False
    label: object = float

    def labels(self, choice):
        return [self.label(weight) for weight in choice.outcome_weights()]


class Costs(Semiring):
    def labels(self, choice):
        return [weight / 10 for weight in choice.weights] + [0.0]


def _times(a, b):
    return a * b


def _pnorm(p):
    return Semiring(0.0, 1.0, lambda a, b: (a**p + b**p) ** (1 / p), _times, divides=True)


SEMIRINGS = {
    "probability": _pnorm(1),
    "pnorm(p=2)": _pnorm(2),
    "pnorm(p=0.5)": _pnorm(0.5),
    "maxtimes": Semiring(0.0, 1.0, max, _times, divides=True),
    "godel": Semiring(0.0, 1.0, max, min),
    "count": Semiring(0, 1, lambda a, b: a + b, _times, label=lambda _: 1),
    "boolean": Semiring(0, 1, max, min, label=lambda weight: int(weight > 0)),
    "tropical": Costs(math.inf, 0.0, min, lambda a, b: a + b),
}
