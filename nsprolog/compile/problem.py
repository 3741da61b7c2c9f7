"""What there is to compile: the needed part of a formula, without constants, split into parts."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from nsprolog.circuit import Builder
from nsprolog.ground.formula import FALSE, TRUE, Body, Formula

STAGE = "compiling"


class Problem(NamedTuple):
    """Atoms that rules define from the outcomes of independent variables.

    Literals are as in `Formula`. A variable is named by one of its leaves.

    rules: the bodies of each atom. An atom follows those that it uses, except within a cycle.
    cycles: for each atom that depends on itself, the atoms of its strongly connected component.
    leaves: the variable and the outcome of each node that is not an atom.
    labels: the circuit node of each outcome of each variable.
    answers, evidence: literals. Only these may be `TRUE` or `FALSE`.
    """

    rules: dict[int, list[Body]]
    cycles: dict[int, list[int]]
    leaves: dict[int, tuple[int, int]]
    labels: dict[int, Sequence[int]]
    answers: list[int]
    evidence: list[int]

    def vertex(self, literal: int) -> int:
        """The atom or the variable that a literal speaks of."""
        leaf = self.leaves.get(abs(literal))
        return leaf[0] if leaf else abs(literal)

    def inputs(self, atom: int) -> list[int]:
        """The atoms and variables that an atom's bodies mention, each once."""
        leaves = self.leaves
        mentioned = nodes_in(self.rules[atom])
        return list({leaves[node][0] if node in leaves else node: None for node in mentioned})

    @property
    def rule_count(self) -> int:
        """The number of bodies, over all atoms."""
        return sum(map(len, self.rules.values()))

    @property
    def bit_count(self) -> int:
        """The number of Boolean variables that it takes to encode all variables."""
        return sum((len(labels) - 1).bit_length() for labels in self.labels.values())


class Solution(NamedTuple):
    """Circuit nodes for a problem: each answer together with the evidence, and the evidence."""

    joint: list[int]
    evidence: int


def nodes_in(bodies: Iterable[Body]) -> Iterable[int]:
    """The nodes that some bodies mention, each once, in order."""
    return dict.fromkeys(map(abs, chain.from_iterable(bodies)))


def extract(
    formula: Formula,
    answers: Sequence[int],
    evidence: Sequence[int],
    outcome_count: Callable[[int], int],
    names: Mapping[int, Hashable] | None = None,
) -> tuple[Problem, list[int]]:
    """The problem below some literals, and the formula's number for each of its variables.

    Atoms with the same rules become one, unless they have different `names`.
    """
    names = names or {}
    rules: dict[int, list[Body]] = {}
    cycles: dict[int, list[int]] = {}
    leaves: dict[int, tuple[int, int]] = {}
    variables: dict[int, int] = {}
    counts: list[int] = []
    same = {TRUE: TRUE, FALSE: FALSE}  # literals that stand for a constant or an earlier literal
    defined: dict[Hashable, int] = {}  # calls of different shapes ground an atom repeatedly
    replaced, nodes = same.keys(), formula.nodes
    for component in formula.components(chain(answers, evidence)):
        for node in component:
            bodies = nodes[node]
            if not isinstance(bodies, list):
                choice, head = bodies
                if choice not in variables:
                    count = outcome_count(choice)
                    if count == 1:
                        same[node], same[-node] = TRUE, FALSE
                        continue
                    variables[choice] = node
                    counts.append(count)
                leaves[node] = variables[choice], head
                continue
            if not replaced.isdisjoint(chain.from_iterable(bodies)):
                bodies = _substitute(bodies, same)
            distinct = frozenset(bodies)
            if len(distinct) < len(bodies):
                bodies = list(dict.fromkeys(bodies))
            if len(component) > 1:
                rules[node], cycles[node] = bodies, component
                defined[names.get(node), distinct] = node
                continue
            if node in chain.from_iterable(bodies):
                bodies = [body for body in bodies if node not in body]
                distinct = frozenset(bodies)
            if () in distinct or not bodies:
                literal = TRUE if bodies else FALSE
            elif len(bodies) == 1 and len(bodies[0]) == 1 and node not in names:
                literal = bodies[0][0]
            elif (literal := defined.setdefault((names.get(node), distinct), node)) == node:
                rules[node] = bodies
                continue
            same[node], same[-node] = literal, -literal
    nodes_of = map(Builder(counts).labels, range(len(counts)))
    labels: dict[int, Sequence[int]] = dict(zip(variables.values(), nodes_of))
    answers = [same.get(literal, literal) for literal in answers]
    evidence = [x for x in dict.fromkeys(map(same.get, evidence, evidence)) if x != TRUE]
    return Problem(rules, cycles, leaves, labels, answers, evidence), list(variables)


def _substitute(bodies: list[Body], same: dict[int, int]) -> list[Body]:
    changed = [tuple(map(same.get, body, body)) for body in bodies]
    return [
        tuple(literal for literal in body if literal != TRUE) if TRUE in body else body
        for body in changed
        if FALSE not in body
    ]


def _connected(problem: Problem) -> Iterable[list[int]]:
    """The nodes that the answers and the evidence need, in connected groups."""
    rules, leaves = problem.rules, problem.leaves
    group_of: dict[int, int] = {}
    groups: dict[int, list[int]] = {}
    pending = [abs(root) for root in chain(problem.answers, problem.evidence) if abs(root) != TRUE]
    expanded: set[int] = set()
    while pending:
        node = pending.pop()
        if node in expanded:
            continue
        expanded.add(node)
        near = {node, *nodes_in(rules[node])} if node in rules else {node, leaves[node][0]}
        new = near.difference(group_of)
        met = set(map(group_of.__getitem__, near - new))
        largest = max(met, key=lambda group: len(groups[group])) if met else node
        pending += new
        for group in met - {largest}:
            new.update(groups.pop(group))
        groups.setdefault(largest, []).extend(new)
        group_of.update(dict.fromkeys(new, largest))
    return groups.values()


def split(problem: Problem) -> list[Problem]:
    """The parts that share no variable. Each keeps only what its answers and evidence need."""
    parts: list[Problem] = []
    part_of: dict[int, Problem] = {}
    for members in _connected(problem):
        parts.append(Problem({}, {}, {}, {}, [], []))
        part_of.update(dict.fromkeys(members, parts[-1]))
    for atom, bodies in problem.rules.items():
        if atom in part_of:
            part_of[atom].rules[atom] = bodies
    pieces: dict[tuple[int, int], list[int]] = {}  # constants may have broken a cycle apart
    for atom, component in problem.cycles.items():
        if atom in part_of:
            part = part_of[atom]
            part.cycles[atom] = pieces.setdefault((id(part), component[0]), [])
            part.cycles[atom].append(atom)
    for node, leaf in problem.leaves.items():
        if node in part_of:
            part_of[node].leaves[node] = leaf
            part_of[node].labels[leaf[0]] = problem.labels[leaf[0]]
    for literal in dict.fromkeys(problem.answers):
        if abs(literal) != TRUE:
            part_of[abs(literal)].answers.append(literal)
    for literal in problem.evidence:
        if abs(literal) != TRUE:
            part_of[abs(literal)].evidence.append(literal)
    return parts
