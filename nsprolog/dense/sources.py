"""The rules of a network: from a ground program as it is written, or from any other's formula."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cache
from itertools import chain

from nsprolog.compile.problem import Problem
from nsprolog.dense.network import BayesNet, GroundRule, NotBayesian, Plus
from nsprolog.errors import Error
from nsprolog.ground.clauses import Clause, negated
from nsprolog.ground.faults import name_and_arity
from nsprolog.ground.formula import FALSE, Body, Choice, Formula
from nsprolog.ground.grounder import Answer, Grounder
from nsprolog.ground.store import Key, Module
from nsprolog.ground.theory import Theory
from nsprolog.ground.unify import unifiable
from nsprolog.ground.weights import Weight, ground_weight
from nsprolog.syntax.reader import Sentence
from nsprolog.syntax.runs import GroundRun, atom_of
from nsprolog.syntax.terms import Struct, Term, arguments, is_fixed, operands, standard_order

_STATEMENTS = ("query", 1), ("evidence", 1), ("evidence", 2)
_CERTAIN = (1.0,)
_FIRST_ATOM = 2  # as in a formula


class GroundProgram:
    """A program whose clauses are all ground and call only each other, as a network.

    `chances` gives the chances of a choice's outcomes.
    """

    def __init__(
        self, theory: Theory, chances: Callable[[Choice], Sequence[float]], plus: Plus
    ) -> None:
        if not theory.has_only_settings or theory.directives:
            raise NotBayesian
        self.atoms: dict[Term, int] = {}
        self._chances_of = chances
        parts = [(x.number, self._clause(x)) for x in theory.made]
        parts += [(x.first, self._run(x.run)) for x in theory.unread]
        try:
            rules = [rule for _, part in sorted(parts, key=lambda x: x[0]) for rule in part]
        except Error:  # the grounder says where, if a query gets that far
            raise NotBayesian from None
        heads = set(chain.from_iterable({rule[0] for rule in rules}))
        self.heads: dict[Key, list[Term]] = {}
        for term, atom in self.atoms.items():
            if atom in heads:
                self.heads.setdefault(name_and_arity(term), []).append(term)
        if not all(name_and_arity(term) in self.heads for term in self.atoms):
            raise NotBayesian
        self.network = BayesNet(rules, plus)

    def formula(self) -> tuple[Formula, list[Sequence[float]]]:
        """The same rules over the same atoms, and the chances of each of its choices."""
        formula, rows = Formula(), []
        bodies: list[list[Body]] = [[] for _ in self.atoms]
        formula.nodes += bodies
        for heads, chances, body in self.network.rules:
            if chances is _CERTAIN:
                bodies[heads[0] - _FIRST_ATOM].append(body)
                continue
            rows.append(chances)
            for head, node in zip(heads, formula.add_choice(Choice(heads, tuple(chances)))):
                bodies[head - _FIRST_ATOM].append((*body, node))
        return formula, rows

    def _atom(self, term: Term) -> int:
        if not is_fixed(term) or type(term) not in (str, Struct) or negated(term):
            raise NotBayesian
        return self.atoms.setdefault(term, len(self.atoms) + _FIRST_ATOM)

    def _chances(self, weights: tuple[Weight, ...]) -> Sequence[float]:
        return self._chances_of(Choice(("",) * len(weights), weights)) if weights else _CERTAIN

    def _clause(self, clause: Clause) -> Iterator[GroundRule]:
        if name_and_arity(clause.heads[0]) in _STATEMENTS and not clause.weights:
            return
        weights = tuple(map(ground_weight, clause.weights))
        if not all(isinstance(weight, float) for weight in weights):
            raise NotBayesian
        goals = [] if clause.body == "true" else operands(clause.body, ",")
        inner = [arguments(goal, "\\+", 1) for goal in goals]
        body = tuple(-self._atom(*x) if x else self._atom(goal) for goal, x in zip(goals, inner))
        yield tuple(map(self._atom, clause.heads)), self._chances(weights), body

    def _run(self, run: GroundRun) -> Iterator[GroundRule]:
        heads = {text: tuple(map(self._atom, terms)) for text, terms in run.terms.items()}
        literal = cache(lambda x: -literal(x[2:]) if x[0] == "\\" else self._atom(atom_of(x)))
        body = cache(lambda text: tuple(map(literal, text.split(","))) if text else ())
        chances = cache(lambda texts: self._chances(tuple(map(float, texts))))
        columns = map(heads.__getitem__, run.heads), map(chances, run.weights_by_clause())
        yield from zip(*columns, map(body, run.bodies))


class AtomFinder(Grounder):
    """Answers goals with the atoms of a `GroundProgram`, and so needs no search."""

    def __init__(self, grounder: Grounder, program: GroundProgram) -> None:
        super().__init__(copy(grounder.theory), grounder.budget)
        self.theory.unread = []
        self._program = program
        self.formula.nodes += [[] for _ in program.atoms]

    def _instances(self, goal: Term, module: Module, sentence: Sentence | None) -> list[Answer]:
        program = self._program
        if (
            type(goal) not in (str, Struct)
            or (heads := program.heads.get(name_and_arity(goal))) is None
        ):
            raise NotBayesian
        if is_fixed(goal):
            return [Answer(goal, program.atoms.get(goal, FALSE))]
        found = sorted((head for head in heads if unifiable(goal, head)), key=standard_order)
        return [Answer(head, program.atoms[head]) for head in found]


def rules_of(problem: Problem, chances: dict[int, list[float]], plus: Plus) -> list[GroundRule]:
    """The rules of a problem whose variables' outcomes have these chances.

    A variable whose outcomes serve only beside one body is that rule's own. Any other has a rule.
    """
    leaves = problem.leaves
    literals = chain.from_iterable(chain.from_iterable(problem.rules.values()))
    uses = Counter(chain(literals, problem.answers, problem.evidence))
    shared = {leaves[abs(x)][0] for x, n in uses.items() if abs(x) in leaves and (x < 0 or n > 1)}
    shared.update(leaves[x][0] for x in (*problem.answers, *problem.evidence) if x in leaves)
    private = {leaf for leaf, (variable, _) in leaves.items() if variable not in shared}
    rules: list[GroundRule] = []
    draws: dict[int, list[tuple[int, int, Body]]] = {}
    for atom, bodies in problem.rules.items():
        for body in bodies:
            if own := private.intersection(body):
                at = body.index(leaf := min(own))
                draws.setdefault(leaves[leaf][0], []).append(
                    (leaf, atom, body[:at] + body[at + 1 :])
                )
            else:
                rules.append(((atom,), _CERTAIN, body))
    outcomes: dict[int, dict[int, int]] = {}
    for leaf, (variable, outcome) in leaves.items():
        outcomes.setdefault(variable, {})[leaf] = outcome
    for variable, places in outcomes.items():
        heads, rest, draw = tuple(places), (), draws.get(variable, [])
        is_own = len(draw) == sum(map(uses.__getitem__, places)) and len({x[2] for x in draw}) == 1
        if is_own:
            named, heads, (rest, *_) = zip(*draw)
            places = {leaf: places[leaf] for leaf in named}
        else:
            rules += [((atom,), _CERTAIN, (*others, leaf)) for leaf, atom, others in draw]
        row = chances[variable]
        unnamed = set(range(len(row))).difference(places.values())
        none = [plus(map(row.__getitem__, unnamed))] if unnamed else []
        rules.append((heads, [*map(row.__getitem__, places.values()), *none], rest))
    return rules
