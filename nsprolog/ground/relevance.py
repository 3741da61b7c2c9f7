"""The relevant ground program: the rules that give an answer its scope.

How much the grounder leaves out by itself depends on the order of clauses and on how goals were
called. `relevant` leaves out all that it might have, so that a scope depends on neither:

- the rules of a goal that has a certain proof;
- a body with a goal that has no proof;
- a body with both a goal and its negation. Goals with the same rules count as one, and so do a
  goal and the only goal of its only rule.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from itertools import chain

from nsprolog.ground.formula import FALSE, TRUE, Body, Formula, Outcome
from nsprolog.syntax.terms import Term

_Definition = tuple[Term | None, frozenset[frozenset[int]]]  # a node's atom, and its bodies


def relevant(formula: Formula, roots: Sequence[int]) -> Formula:
    """A copy with the same numbering, and only the relevant bodies below some literals.

    >>> from nsprolog.ground.formula import Choice
    >>> formula = Formula()
    >>> a, b = (formula.add_choice(Choice((name,), (0.5,)))[0] for name in "ab")
    >>> q = formula.add_node([(a,), (b, formula.add_node([(a,)]), -a)])
    >>> reached_choices(formula, [q]), reached_choices(relevant(formula, [q]), [q])
    ([0, 1], [0])
    """
    formula = copy(formula)
    formula.nodes = list(formula.nodes)
    while True:
        components = list(formula.components(roots))
        certain = _settle_constants(formula, components)
        if not _drop_contradictions(formula, components, certain):
            return formula


def reached_choices(formula: Formula, literals: Iterable[int]) -> list[int]:
    """The numbers of the choices below some literals, in the order of their clauses."""
    nodes = (formula.nodes[node] for part in formula.components(literals) for node in part)
    return in_source_order(formula, {node.choice for node in nodes if isinstance(node, Outcome)})


def in_source_order(formula: Formula, numbers: Iterable[int]) -> list[int]:
    """Numbers of choices, sorted by their clauses."""
    return sorted(numbers, key=lambda number: (formula.choices[number].clause, number))


def _rules(formula: Formula, nodes: Iterable[int]) -> dict[int, list[Body]]:
    return {node: bodies for node in nodes if isinstance(bodies := formula.nodes[node], list)}


def _settle_constants(formula: Formula, components: list[list[int]]) -> set[int]:
    """Leave certain atoms an empty body, and impossible ones none. Returns the certain literals."""
    certain, impossible = {TRUE}, {FALSE}
    for component in components:
        rules = _rules(formula, component)
        if not rules:
            continue
        for atom, bodies in rules.items():
            rules[atom] = list(filter(impossible.isdisjoint, bodies))
        sure = _derivable(rules, certain.__contains__)
        unfounded = rules.keys() - _derivable(rules, None)
        for literal in chain(sure, map(int.__neg__, unfounded)):
            certain.add(literal)
            impossible.add(-literal)
        for atom, bodies in rules.items():
            live = list(filter(unfounded.isdisjoint, bodies)) if unfounded else bodies
            formula.nodes[atom] = [()] if atom in sure else live
    return certain


def _derivable(rules: dict[int, list[Body]], holds: Callable[[int], bool] | None) -> set[int]:
    """The least model of some rules, given which other literals hold. `None` means all do."""
    if len(rules) == 1:
        ((atom, bodies),) = rules.items()
        found = (atom not in body and (not holds or all(map(holds, body))) for body in bodies)
        return {atom} if any(found) else set()
    waiting: dict[int, list[tuple[int, set[int]]]] = {atom: [] for atom in rules}
    pending = []
    for atom, bodies in rules.items():
        for body in bodies:
            needed = rules.keys() & body
            if not holds or all(literal in needed or holds(literal) for literal in body):
                pending += [] if needed else [atom]
                for goal in needed:
                    waiting[goal].append((atom, needed))
    for goal in pending:
        for atom, needed in waiting.pop(goal, ()):
            needed.remove(goal)
            pending += [] if needed else [atom]
    return set(pending)


def _drop_contradictions(formula: Formula, components: list[list[int]], certain: set[int]) -> bool:
    """Drop each body that has a goal and its negation, and tell whether there was any."""
    rules = _rules(formula, chain.from_iterable(components))
    if min(chain.from_iterable(chain.from_iterable(rules.values())), default=0) >= 0:
        return False
    name = Aliases(rules, certain, {}).of
    has_dropped = False
    for atom, bodies in rules.items():
        names = (set(map(name, body)) for body in bodies)
        kept = [b for b, own in zip(bodies, names) if own.isdisjoint(map(int.__neg__, own))]
        has_dropped |= len(kept) < len(bodies)
        formula.nodes[atom] = kept
    return has_dropped


class Aliases:
    """One literal for all those that count as the same goal: the coarsest bisimulation.

    A node in `atoms` is the same only as nodes of that atom.
    """

    def __init__(
        self, rules: dict[int, list[Body]], certain: set[int], atoms: Mapping[int, Term]
    ) -> None:
        self._rules, self._atoms = rules, atoms
        self._same = dict.fromkeys(certain, TRUE)
        self._same.update((-literal, FALSE) for literal in certain)
        first: dict[_Definition, int] = {}
        unsettled = set(rules) - self._same.keys()
        for atom, bodies in rules.items():  # each follows those it uses, except within a cycle
            if atom in unsettled and unsettled.isdisjoint(map(abs, chain.from_iterable(bodies))):
                unsettled.remove(atom)
                definition = self._definition(atom)
                self._join(atom, _only_goal(definition) or first.setdefault(definition, atom))
        while unsettled and (aliases := self._refine(sorted(unsettled))):
            unsettled -= aliases.keys()
            for atom, literal in aliases.items():
                self._join(atom, literal)

    def of(self, literal: int) -> int:
        """The literal that stands for this one."""
        while (other := self._same.get(literal, literal)) != literal:
            literal = other
        return literal

    def _join(self, atom: int, literal: int) -> None:
        self._same[atom], self._same[-atom] = literal, -literal

    def _definition(self, atom: int) -> _Definition:
        bodies = (frozenset(map(self.of, body)) - {TRUE} for body in self._rules[atom])
        return self._atoms.get(atom), frozenset(bodies)

    def _refine(self, atoms: list[int]) -> dict[int, int]:
        """Split one class until its members' rules agree. Returns those that only name a goal."""
        leaders, count = [atoms[0]] * len(atoms), 1
        while True:
            for atom, leader in zip(atoms, leaders):
                self._join(atom, leader)
            definitions = list(map(self._definition, atoms))
            first: dict[object, int] = {}
            leaders = list(map(first.setdefault, zip(leaders, definitions), atoms))
            if len(first) == count:
                return {a: goal for a, d in zip(atoms, definitions) if (goal := _only_goal(d))}
            count = len(first)


def _only_goal(definition: _Definition) -> int | None:
    atom, bodies = definition
    return min(min(bodies)) if atom is None and list(map(len, bodies)) == [1] else None
