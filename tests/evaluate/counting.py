"""Random functions of a few choices, their circuits, and algebraic model counts by enumeration."""

import itertools
import math
import operator
import random
from functools import cache, reduce
from typing import NamedTuple

from nsprolog.circuit import ONE, ZERO, Assumes, Builder
from nsprolog.ground.formula import Choice


class Meaning(NamedTuple):
    add: object
    mul: object
    zero: float
    one: float
    divides: bool
    encode: object = float
    decode: object = float


def pnorm(p):
    def add(a, b):
        if p < 0 and 0 in (a, b):
            return 0.0
        return (a**p + b**p) ** (1 / p)

    return Meaning(add, operator.mul, 0 if p > 0 else math.inf, 1, True)


def log(x):
    return math.log(x) if x else -math.inf


MEANINGS = {
    "probability": Meaning(operator.add, operator.mul, 0, 1, True),
    "log": Meaning(operator.add, operator.mul, 0, 1, True, decode=log),
    "maxtimes": Meaning(max, operator.mul, 0, 1, True),
    "tropical": Meaning(min, operator.add, math.inf, 0, False),
    "count": Meaning(operator.add, operator.mul, 0, 1, False, encode=lambda w: 1),
    "boolean": Meaning(max, min, 0, 1, False, encode=lambda w: w > 0),
    "godel": Meaning(max, min, 0, 1, False),
    "pnorm(p=2)": pnorm(2),
    "pnorm(p=0.5)": pnorm(0.5),
    "pnorm(p=-2)": pnorm(-2),
}


class Case:
    """Queries and evidence as sets of worlds, with an unsmoothed d-DNNF on a random vtree."""

    def __init__(self, seed, evidence=None, counts=None):
        self.rng = rng = random.Random(seed)
        self.counts = counts or [rng.choice([2, 2, 2, 3, 4]) for _ in range(rng.randint(2, 5))]
        self.worlds = list(itertools.product(*map(range, self.counts)))
        self.evidence = frozenset(self.worlds)
        if rng.random() < 0.5 if evidence is None else evidence:
            self.evidence = self._function() or self.evidence
        self.queries = [self._function() & self.evidence for _ in range(4)]
        self.queries += [frozenset(), self.evidence]
        self.circuit = self.compile(seed)

    def _function(self):
        rng, choices = self.rng, range(len(self.counts))
        terms = [
            [
                (c, rng.sample(range(self.counts[c]), rng.randrange(1, self.counts[c])))
                for c in rng.sample(choices, rng.randint(1, min(3, len(choices))))
            ]
            for _ in range(rng.randint(1, 4))
        ]
        return frozenset(
            w for w in self.worlds if any(all(w[c] in xs for c, xs in term) for term in terms)
        )

    def scope(self, models, choices=None):
        """Positions in the models' tuples on which being a model depends."""
        return [
            at
            for at, choice in enumerate(range(len(self.counts)) if choices is None else choices)
            if any(
                (*w[:at], x, *w[at + 1 :]) not in models
                for w in models
                for x in range(self.counts[choice])
            )
        ]

    def compile(self, seed):
        rng, builder = random.Random(seed), Builder(self.counts)

        @cache
        def node(models, choices):
            kept = self.scope(models, choices)
            if not kept:
                return ONE if models else ZERO
            if len(kept) == 1:
                outcomes = sorted({w[kept[0]] for w in models})
                return builder.add(*(builder.label(choices[kept[0]], x) for x in outcomes))
            rng.shuffle(kept)
            cut = rng.randrange(1, len(kept))
            sides, subs, primes = (kept[:cut], kept[cut:]), {}, {}
            for w in sorted(models):
                left, right = (tuple(w[at] for at in side) for side in sides)
                subs.setdefault(left, set()).add(right)
            for left, sub in subs.items():
                primes.setdefault(frozenset(sub), set()).add(left)
            above, below = (tuple(choices[at] for at in side) for side in sides)
            return builder.sum_of_products(
                [(node(frozenset(prime), above), node(sub, below)) for sub, prime in primes.items()]
            )

        every = tuple(range(len(self.counts)))
        roots = [node(query, every) for query in self.queries]
        return builder.build(
            roots, [node(self.evidence, every)] * len(roots), assumes=Assumes.UNIT_TOTALS
        )

    def weights(self, spec="probability", zeros=False):
        """For each choice, one weight per outcome. The last outcome is "none"."""
        rows = []
        for count in self.counts:
            cuts = sorted(self.rng.sample(range(1, 128), count - 1))
            if zeros and self.rng.random() < 0.5:
                cuts = [0, *cuts[1:]] if count > 2 or self.rng.random() < 0.5 else [128]
            rows.append([(b - a) / 128 for a, b in itertools.pairwise([0, *cuts, 128])])
        return [[*row[:-1], 0.0] for row in rows] if spec == "tropical" else rows

    def count(self, meaning, models, scope, weights):
        products = [
            reduce(meaning.mul, (meaning.encode(weights[c][x]) for c, x in world), meaning.one)
            for world in sorted({tuple((c, w[c]) for c in scope) for w in models})
        ]
        return reduce(meaning.add, products) if products else meaning.zero

    def evidence_value(self, meaning, weights):
        return self.count(meaning, self.evidence, self.scope(self.evidence), weights)

    def values(self, meaning, weights):
        given = self.evidence_value(meaning, weights)
        values = []
        for query in self.queries:
            scope = sorted({*self.scope(query), *self.scope(self.evidence)})
            value = self.count(meaning, query, scope, weights)
            values.append(meaning.decode(value / given if meaning.divides else value))
        return values


def choices(weights):
    return [Choice(("h",) * (len(row) - 1), tuple(row[:-1])) for row in weights]


def flat(weights):
    return [weight for row in weights for weight in row]


def observed_chain(length):
    """The last two variables' disjunction, given that all the others are true."""
    builder = Builder(length + 2)
    evidence = ONE
    for variable in range(1, length + 1):
        evidence = builder.mul(builder.literal(variable), evidence)
    a, b = length + 1, length + 2
    either = builder.sum_of_products(
        [(builder.literal(a), ONE), (builder.literal(-a), builder.literal(b))]
    )
    return builder.build([builder.mul(either, evidence)], [evidence], assumes=Assumes.UNIT_TOTALS)
