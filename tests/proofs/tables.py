"""Random rules over tables of facts, and their sums over proofs by plain backtracking."""

import operator
import random
from collections import Counter
from functools import reduce
from itertools import product
from typing import NamedTuple

VALUES = (0, 1, 2, 3)
TESTS = {"<": operator.lt, "=<": operator.le, "\\==": operator.ne, "=:=": operator.eq}
FUNCTIONS = {"+": operator.add, "*": operator.mul, "-": operator.sub, "mod": operator.mod}


class Rule(NamedTuple):
    weight: float | None
    name: str
    args: tuple
    body: tuple = ()


def atom(name, args):
    return f"{name}({','.join(map(str, args))})"


def goal_text(goal):
    match goal:
        case "call", name, args:
            return atom(name, args)
        case "test", name, left, right:
            return f"{left} {name} {right}"
        case "is", result, name, left, right:
            return f"{result} is {left} {name} {right}"
        case "not", name, args:
            return f"\\+ {atom(name, args)}"
        case "count", result, name, args:
            return f"aggregate_all(count, {atom(name, args)}, {result})"
        case "between", result, high:
            return f"between(1, {high}, {result})"


class RandomTables:
    """Facts `e` and `w`, a certain view `v`, and `p`, `q` and `r`, which recurse on a counter."""

    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        self.rules = [Rule(None, "e", self._row()) for _ in range(draw.randint(3, 8))]
        self.rules += [Rule(self._weight(), "w", self._row()) for _ in range(draw.randint(2, 6))]
        self.rules += [self._rule("v", ["e"], None) for _ in range(2)]
        for name, lower in ("p", ["e", "v", "w"]), ("q", ["v", "w", "p"]):
            self.rules += [
                self._rule(name, lower, self._weight()) for _ in range(draw.randint(1, 2))
            ]
        step = ("call", draw.choice("vwp"), ("Y", "Z"))
        down = ("test", "<", 0, "N"), ("is", "M", "-", "N", 1)
        again = ("call", "r", ("M", "X", "Y"))
        self.rules.append(
            Rule(None, "r", (0, "X", "Y"), (("call", draw.choice("wq"), ("X", "Y")),))
        )
        self.rules.append(Rule(self._weight(), "r", ("N", "X", "Z"), (*down, again, step)))
        self.rules.append(
            Rule(None, "r", ("N", "X", "Y"), (*down, again, ("call", "w", ("Y", "_"))))
        )

    def text(self):
        return "\n".join(
            f"{rule.weight}::" * (rule.weight is not None)
            + atom(rule.name, rule.args)
            + f" :- {', '.join(map(goal_text, rule.body))}" * bool(rule.body)
            + "."
            for rule in self.rules
        )

    def goals(self):
        """A goal's name and arguments, of which "_" is free, and the facts that it hides."""
        name, free = (
            self.random.choice("evwpqrrr"),
            self.random.choice(list(product((0, 1), repeat=2))),
        )
        for _ in range(4):
            args = tuple("_" if is_free else x for x, is_free in zip(self._row(), free))
            facts = [rule for rule in self.rules if not rule.body]
            hidden = {x[1:3] for x in self.random.sample(facts, self.random.randint(0, 2))}
            yield name, (self.random.randint(0, 2),) * (name == "r") + args, sorted(hidden)

    def values(self, name, args, hidden, label, one, mul):
        """The sum, for each answer, of the product of the labels of each of its proofs."""
        totals = Counter()
        for answer, weights in self._proofs(name, args, hidden):
            totals[atom(name, answer)] += reduce(mul, map(label, weights), one)
        return dict(totals)

    def _proofs(self, name, args, hidden):
        for rule in self.rules:
            if rule.name == name and (rule.body or (name, rule.args) not in hidden):
                pairs = [(own, arg) for own, arg in zip(rule.args, args) if arg != "_"]
                if (known := _matched({}, pairs)) is not None:
                    for found, weights in self._solve(rule.body, known, hidden):
                        own = [rule.weight] * (rule.weight is not None)
                        yield tuple(found.get(x, x) for x in rule.args), own + weights

    def _solve(self, goals, known, hidden):
        if not goals:
            yield known, []
            return
        for pairs, weights in self._solutions(goals[0], known, hidden):
            if (more := _matched(known, pairs)) is not None:
                for found, rest in self._solve(goals[1:], more, hidden):
                    yield found, weights + rest

    def _solutions(self, goal, known, hidden):
        def value(term):
            return known.get(term, "_") if isinstance(term, str) else term

        def proofs(name, args):
            return list(self._proofs(name, tuple(map(value, args)), hidden))

        match goal:
            case "call", name, args:
                return [(zip(args, answer), weights) for answer, weights in proofs(name, args)]
            case "test", name, left, right:
                return [((), [])] * TESTS[name](value(left), value(right))
            case "is", result, name, left, right:
                return [([(result, FUNCTIONS[name](value(left), right))], [])]
            case "not", name, args:
                return [((), [])] * (not proofs(name, args))
            case "count", result, name, args:
                return [([(result, len(proofs(name, args)))], [])]
            case "between", result, high:
                return [([(result, number)], []) for number in range(1, value(high) + 1)]

    def _row(self):
        return tuple(self.random.choices(VALUES, k=2))

    def _weight(self):
        return self.random.choice([None, *(n / 8 for n in range(1, 8))])

    def _rule(self, name, lower, weight):
        draw, certain = self.random, [x for x in lower if x in "ev"]
        body, bound = (
            [("call", draw.choice(lower), draw.choice([("A", "B"), ("B", "A")]))],
            ["A", "B"],
        )
        for new in "CD"[: draw.randint(0, 2)]:
            old = draw.choice(bound)
            body.append(
                draw.choice(
                    [
                        ("call", draw.choice(lower), (old, new)),
                        ("call", draw.choice(lower), (new, draw.choice(VALUES))),
                        ("call", "e", (new, new)),
                        ("is", new, draw.choice(list(FUNCTIONS)), old, draw.randint(1, 2)),
                        ("count", new, draw.choice(certain), (old, "_")),
                        ("between", new, old),
                    ]
                )
            )
            bound.append(new)
            if draw.random() < 0.4:
                test = ("test", draw.choice(list(TESTS)), *draw.sample(bound, 2))
                body.append(draw.choice([test, ("not", draw.choice(certain), (new, old))]))
        return Rule(
            weight, name, tuple(draw.choices([*bound, draw.choice(VALUES)], k=2)), tuple(body)
        )


def _matched(known, pairs):
    known = dict(known)
    for term, value in pairs:
        if (
            term != "_"
            and (known.setdefault(term, value) if isinstance(term, str) else term) != value
        ):
            return None
    return known
