"""Random rules over tables of facts, and their sums over proofs by listing them."""

import operator
import random
from collections import Counter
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
        self._listed = {}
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

    def values(self, name, args, hidden, product):
        """For each answer, the sum over its proofs of the `product` of their weights."""
        totals = Counter()
        for (answer, weights), count in self._proofs(name, args, tuple(hidden)).items():
            totals[atom(name, answer)] += count * product(weights)
        return dict(totals)

    def _proofs(self, name, args, hidden):
        """How many proofs there are of each answer with each sequence of weights."""
        if (key := (name, args, hidden)) not in self._listed:
            self._listed[key] = proofs = Counter()
            for rule in self.rules:
                if rule.name == name and (rule.body or (name, rule.args) not in hidden):
                    pairs = [(own, arg) for own, arg in zip(rule.args, args) if arg != "_"]
                    own = (rule.weight,) * (rule.weight is not None)
                    for found, weights, count in self._solve(
                        rule.body, _matched({}, pairs), hidden
                    ):
                        proofs[tuple(found.get(x, x) for x in rule.args), own + weights] += count
        return self._listed[key]

    def _solve(self, goals, known, hidden):
        if known is not None and not goals:
            yield known, (), 1
        elif known is not None:
            for pairs, weights, count in self._solutions(goals[0], known, hidden):
                for found, rest, times in self._solve(goals[1:], _matched(known, pairs), hidden):
                    yield found, weights + rest, count * times

    def _solutions(self, goal, known, hidden):
        def value(term):
            return known.get(term, "_") if isinstance(term, str) else term

        def proofs(name, args):
            return self._proofs(name, tuple(map(value, args)), hidden)

        def certainly(*solutions):
            return [(pairs, (), 1) for pairs in solutions]

        match goal:
            case "call", name, args:
                return [(zip(args, x), ws, n) for (x, ws), n in proofs(name, args).items()]
            case "test", name, left, right:
                return certainly(()) * TESTS[name](value(left), value(right))
            case "is", result, name, left, right:
                return certainly([(result, FUNCTIONS[name](value(left), right))])
            case "not", name, args:
                return certainly(()) * (not proofs(name, args))
            case "count", result, name, args:
                return certainly([(result, proofs(name, args).total())])
            case "between", result, high:
                return certainly(*([(result, number)] for number in range(1, value(high) + 1)))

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
