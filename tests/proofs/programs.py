"""Random first-order programs without cycles, and their meaning by listing their proof trees.

Nothing here uses nsprolog. An atom is a tuple of its name and arguments. A tree is the weight of
its clause, or `None`, and the trees of its body; that of a negation is `Denial`.
"""

import itertools
import math
import operator
import random
from functools import cache, reduce
from typing import NamedTuple

CONSTANTS, VARIABLES = (0, 1, 2), ("X", "Y", "Z")
TESTS = {"<": operator.lt, "=\\=": operator.ne, ">=": operator.ge}
# label, ⊕, ⊗, one, and the value that users see
PLAIN = {
    "probability": (float, operator.add, operator.mul, 1, float),
    "log": (float, operator.add, operator.mul, 1, math.log),
    "maxtimes": (float, max, operator.mul, 1, float),
    "tropical": (float, min, operator.add, 0, float),
    "count": (lambda _: 1, operator.add, operator.mul, 1, int),
    "boolean": (bool, max, min, True, bool),
    "godel": (float, max, min, 1, float),
    "pnorm(p=2)": (lambda w: w**2, operator.add, operator.mul, 1, math.sqrt),
    "pnorm(p=-1)": (lambda w: 1 / w, operator.add, operator.mul, 1, lambda x: 1 / x),
}


class Clause(NamedTuple):
    heads: tuple  # of (weight or None, atom)
    body: tuple  # of atoms, tests such as ("<", "X", 1), and ("\\+", atom)

    def __str__(self):
        heads = "; ".join(
            text(atom) if w is None else f"{w}::{text(atom)}" for w, atom in self.heads
        )
        return f"{heads} :- {', '.join(map(text, self.body))}." if self.body else f"{heads}."


class Denial(NamedTuple):
    trees: tuple


def text(goal):
    name, *args = goal
    if name == "\\+":
        return f"\\+ {text(args[0])}"
    if name in TESTS:
        return f"{args[0]} {name} {args[1]}"
    return f"{name}({','.join(map(str, args))})" if args else name


def bind(goal, values):
    return tuple(bind(x, values) if type(x) is tuple else values.get(x, x) for x in goal)


class RandomProofs:
    """Tables of facts, with repeats, and then rules over what came before.

    With `complements`, goals that involve weights may be negated too.
    """

    def __init__(self, seed, complements=False):
        rng, self.clauses, self.arities, certain = random.Random(seed), [], {}, []
        self.trees = cache(self._trees)
        for number in range(6):
            name, arity = f"p{number}", rng.randint(0, 2)
            is_table, is_certain = number < 3, number in (0, 3)
            for _ in range(rng.randint(2, 4) if is_table else rng.randint(1, 2)):
                callable_ = certain if is_certain else list(self.arities)
                deniable = callable_ if complements else certain
                body, bound = ((), []) if is_table else self._body(rng, callable_, deniable)
                count = 0 if is_certain else rng.choice([0, 1, 1, 1, 2])
                weights = [rng.randint(1, 9 // count) / 10 for _ in range(count)] or [None]
                heads = [(name, *rng.choices(bound * 2 or CONSTANTS, k=arity)) for _ in weights]
                self.clauses.append(Clause(tuple(zip(weights, heads)), body))
            self.arities[name] = arity
            certain += [name] * is_certain
        self.source = "".join(f"{clause}\n" for clause in self.clauses)
        self.queries = [text((p, *VARIABLES[: self.arities[p]])) for p in ("p4", "p5")]

    def _body(self, rng, callable_, deniable):
        body = []
        for name in rng.choices(callable_, k=rng.randint(1, 3)):
            body.append((name, *rng.choices(VARIABLES * 3 + CONSTANTS, k=self.arities[name])))
        bound = [v for v in VARIABLES if any(v in goal[1:] for goal in body)]
        if bound and rng.random() < 0.3:
            body.append((rng.choice(list(TESTS)), rng.choice(bound), rng.choice([*bound, 1])))
        if rng.random() < 0.3:
            name = rng.choice(deniable)
            body.append(("\\+", (name, *rng.choices([*bound, 2], k=self.arities[name]))))
        return tuple(body), bound

    def _trees(self, goal):
        if goal[0] in TESTS:
            return ((None, ()),) * TESTS[goal[0]](*goal[1:])
        if goal[0] == "\\+":
            trees = self.trees(goal[1])
            return (Denial(trees),) if any(map(has_weight, trees)) else ((None, ()),) * (not trees)
        return tuple(
            (weight, parts)
            for weight, body in self.rules(goal)
            for parts in itertools.product(*map(self.trees, body))
        )

    def rules(self, goal):
        """The weight and body of each ground rule that proves an atom."""
        for heads, body in self.clauses:
            names = [v for v in VARIABLES if any(v in part[1:] for part in body)]
            for values in itertools.product(CONSTANTS, repeat=len(names)):
                values = dict(zip(names, values))
                for weight in [w for w, head in heads if bind(head, values) == goal]:
                    if all(map(self.trees, parts := [bind(part, values) for part in body])):
                        yield weight, parts

    def by_atoms(self, label, add_all, mul, one):
        """The value of each answer, where a sum must be taken at each atom and not over trees."""

        @cache
        def value(goal):
            terms = []
            for weight, body in self.rules(goal):
                factors = [] if weight is None else [label(weight)]
                factors += [value(part) for part in body if counts(self.trees(part))]
                terms.append(reduce(mul, factors) if factors else one)
            return add_all(terms) if len(terms) > 1 else terms[0]

        def counts(trees):
            return len(trees) > 1 or has_weight(trees[0])

        return {text(atom): value(atom) for atom in self._proved()}

    def _proved(self):
        for name in "p4", "p5":
            rows = itertools.product(CONSTANTS, repeat=self.arities[name])
            yield from filter(self.trees, ((name, *args) for args in rows))

    def answers(self):
        """The trees of each answer of the queries that has any, by its text."""
        return {text(atom): self.trees(atom) for atom in self._proved()}


def has_weight(tree):
    return type(tree) is Denial or tree[0] is not None or any(map(has_weight, tree[1]))


def total(trees, label, add, mul, one):
    """⊕ over some trees of ⊗ of their labels, bracketed as each tree is."""

    @cache
    def product(tree):
        if type(tree) is Denial:
            return 1 - reduce(add, map(product, tree.trees))
        factors = [] if tree[0] is None else [label(tree[0])]
        factors += [product(part) for part in tree[1] if has_weight(part)]
        return reduce(mul, factors) if factors else one

    return reduce(add, map(product, trees))


def over_trees(drawn, spec):
    """The value of each answer in one of the `PLAIN` semirings."""
    *algebra, read = PLAIN[spec]
    return {goal: read(total(trees, *algebra)) for goal, trees in drawn.answers().items()}


@cache
def small_programs(count, complements=False, most_trees=300):
    """The first programs that have answers, and few enough trees to list."""
    drawn = (RandomProofs(seed, complements) for seed in itertools.count())
    sized = (p for p in drawn if 0 < sum(map(len, p.answers().values())) <= most_trees)
    return list(itertools.islice(sized, count))
