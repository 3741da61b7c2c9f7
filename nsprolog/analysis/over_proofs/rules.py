"""The ground rules of a question under proofs, with their atoms and their source clauses."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from nsprolog.circuit import ONE, ZERO
from nsprolog.errors import SemiringError
from nsprolog.ground.clauses import Clause
from nsprolog.ground.formula import Body, Choice, Formula, Outcome
from nsprolog.ground.grounder import Answer
from nsprolog.inference.answering import Inquiry, answer
from nsprolog.inference.proofs import reduced_program


class Rule(NamedTuple):
    """One term of a node's sum: the label of its clause if it has one, and then its body."""

    clause: Clause | None
    label: int | None
    body: Body

    @property
    def factors(self) -> Body:
        """The nodes of its product."""
        return self.body if self.label is None else (self.label, *self.body)


class GroundRules:
    """What the answers need. An atom that several calls have found is one node.

    roots: the node of each answer, or `None` if it has no proof.
    rules: those of each node that is not a label or a negation.
    labels: the outcome of each label. denied: the node that each negation denies.
    """

    def __init__(self, inquiry: Inquiry) -> None:
        self.inquiry, (self.question, grounder) = inquiry, inquiry.traced()
        assert grounder.trace is not None
        self.trace, self.atoms = grounder.trace, grounder.trace.atoms
        reduced = reduced_program(self.question, inquiry.labelling)
        self.formula, self._meaning = reduced.formula, reduced.meaning
        self.rules: dict[int, list[Rule]] = {}
        self.labels: dict[int, Outcome] = {}
        self.denied: dict[int, int] = {}
        self.roots = [
            None if meaning == ZERO else self._named(each.literal)
            for each, meaning in zip(self.question.answers, reduced.roots)
        ]
        self._read([root for root in self.roots if root is not None])
        self._merge()
        self.choices = sorted({outcome.choice for outcome in self.labels.values()})

    def ground_choices(self) -> list[Choice]:
        """The `choices` themselves."""
        return [self.formula.choices[number] for number in self.choices]

    def by_label(self, rows: Sequence[Sequence[Any]]) -> dict[int, Any]:
        """For each label its entry, from a row for each of the `choices`."""
        row_of = dict(zip(self.choices, rows))
        return {node: row_of[choice][head] for node, (choice, head) in self.labels.items()}

    def weights(self) -> dict[int, float]:
        """The weight of each label, unless some are semiring elements."""
        with suppress(SemiringError):
            return self.by_label(self.inquiry.labelling.weights(self.ground_choices()))
        return {}

    def values(self, nodes: Sequence[int]) -> list[Any]:
        """The values of some nodes."""
        answers = [Answer(at, node, asked=True) for at, node in enumerate(nodes)]
        question = self.question._replace(answers=answers)
        return list(answer(question, self.inquiry.labelling, self.inquiry.budget).values())

    def levels(self) -> list[list[int]]:
        """The nodes that have rules, in groups that read only themselves and earlier groups."""
        merged = Formula()
        merged.nodes = [[] for _ in self.formula.nodes]
        for node, rules in self.rules.items():
            merged.nodes[node] = [rule.body for rule in rules]
        depths: dict[int, int] = {}
        levels: dict[int, list[int]] = {}
        for component in merged.components(self.rules):
            below = [depths.get(x, 0) for node in component for x in merged.children(node)]
            depths |= dict.fromkeys(component, depth := 1 + max(below, default=0))
            levels.setdefault(depth, []).extend(x for x in component if x in self.rules)
        return [levels[depth] for depth in sorted(levels) if levels[depth]]

    def _named(self, node: int) -> int:
        """The node, or the one whose value it only passes on."""
        bodies: Any = self.formula.nodes[node]
        is_single = isinstance(bodies, list) and len(bodies) == 1 == len(bodies[0])
        is_alias = is_single and node not in self.atoms and bodies[0][0] > 0
        return self._named(bodies[0][0]) if is_alias else node

    def _read(self, pending: list[int]) -> None:
        markers, negations = self.trace.clauses, self.formula.negations
        seen = set(pending)
        while pending:
            bodies = self.formula.nodes[node := pending.pop()]
            if isinstance(bodies, Outcome):
                self.labels[node] = bodies
                continue
            if node in negations and self._meaning[node] != ONE:
                below = [self.denied.setdefault(node, self._named(-bodies[0][0]))]
            else:
                proved = [b for b in bodies if ZERO not in (self._meaning[abs(x)] for x in b)]
                rules = self.rules[node] = []
                for body in [()] if node in negations else proved:
                    clause = next((markers[x] for x in body[:2] if x in markers), None)
                    parts = [self._named(x) for x in body if x not in markers]
                    has_label = node in self.atoms and clause is not None and clause.weights
                    rules.append(Rule(clause, parts.pop(0) if has_label else None, tuple(parts)))
                below = [factor for rule in rules for factor in rule.factors]
            pending += (new := [x for x in dict.fromkeys(below) if x not in seen])
            seen.update(new)

    def _merge(self) -> None:
        """Start with one class for each atom, and split those whose members' rules differ."""
        firsts: dict[Any, int] = {}
        same = {x: firsts.setdefault((self.atoms[x],), x) for x in self.rules if x in self.atoms}
        same |= {x: firsts.setdefault(None, x) for x in self.rules if x not in self.atoms}
        same |= {x: firsts.setdefault("denial", x) for x in self.denied}

        def renamed(rule: Rule) -> Rule:
            return rule._replace(body=tuple([same.get(x, x) for x in rule.body]))

        def content(node: int) -> Any:
            if node in self.denied:
                return same.get(self.denied[node], self.denied[node])
            return frozenset(Counter(map(renamed, self.rules[node])).items())

        count = 0
        while count != len(firsts):
            self.inquiry.budget.check("merging atoms")
            count, firsts = len(firsts), {}
            same = {x: firsts.setdefault((first, content(x)), x) for x, first in same.items()}
        self.rules = {x: list(map(renamed, own)) for x, own in self.rules.items() if same[x] == x}
        self.denied = {x: same.get(y, y) for x, y in self.denied.items() if same[x] == x}
        self.roots = [root and same.get(root, root) for root in self.roots]
