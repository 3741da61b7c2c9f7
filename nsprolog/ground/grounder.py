"""The answers of goals, queries and evidence, as literals of one shared formula."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from nsprolog.errors import Error, EvidenceError, LimitError, Position, ProgramError
from nsprolog.ground.choices import instance_choice
from nsprolog.ground.clauses import Clause, TableRow, negated
from nsprolog.ground.database import MustLoad
from nsprolog.ground.faults import brief
from nsprolog.ground.formula import FALSE, Formula
from nsprolog.ground.machine import Site, Trace
from nsprolog.ground.solver import Solver, Subquery
from nsprolog.ground.store import Module, Predicate
from nsprolog.ground.theory import Theory
from nsprolog.ground.unify import Terms, fresh_copy, variant
from nsprolog.limits import Budget, collection_paused
from nsprolog.syntax.reader import Sentence
from nsprolog.syntax.terms import (
    Term,
    is_ground,
    make_list,
    split_list,
    standard_order,
    struct,
    substitute,
    variables,
)

_MOST_MEMBERS_NAMED = 10
_MOST_NODES_KEPT = 2_000_000
_MOST_GOALS_KEPT = 200_000


class Answer(NamedTuple):
    """An instance of a goal, and the literal that holds in the worlds where it does.

    `asked` says that the goal was ground, so that this is the very term that was asked for.
    """

    term: Term
    literal: int
    asked: bool = False


Shortcut: TypeAlias = Callable[[Term], list[Answer] | None]
# For a goal whose search is wasteful, another way to its answers, if there is one to try.
Joins: TypeAlias = Callable[["Grounder", Term], Callable[[], list[Answer] | None] | None]


def no_shortcut(goal: Term) -> None:
    """The `Shortcut` that leaves every goal to the search."""


class Observation(NamedTuple):
    """That `term` was seen to be `value`. `literal` holds in the worlds that agree."""

    term: Term
    value: bool
    literal: int
    position: Position | None


def _warn_of_failure(goal: Term, sentence: Sentence | None) -> None:
    import logging  # slow to import, and seldom needed

    place = f"{sentence.position}: " if sentence else ""
    logging.getLogger(__name__).warning("%swarning: the directive %s failed", place, brief(goal))


def finish_loading(theory: Theory) -> None:
    """Run the directives now if they may consult files, which may have weights and declarations."""
    if theory.directives_may_load:
        Grounder(theory).run_directives()


class Grounder:
    """Grounds goals of a theory into `formula`. Tables are kept from one goal to the next.

    With `trace`, the formula keeps a node for every answer and clause; see `Trace`.
    The `kind` of solver sets the semantics. `budget` and `subquery` may be replaced between goals.

    >>> from nsprolog import Program
    >>> grounder = Grounder(Program.from_string("0.3::a. b. q :- a, b. query(q).").theory)
    >>> (answer,) = grounder.queries()
    >>> answer.term, grounder.formula.nodes[answer.literal]
    ('q', Outcome(choice=0, head=0))
    """

    def __init__(
        self,
        theory: Theory,
        budget: Budget | None = None,
        trace: bool = False,
        kind: type[Solver] = Solver,
    ) -> None:
        self.theory, self.kind = theory, kind
        self.budget = budget or Budget(theory.limits)
        self.subquery: Subquery | None = None
        self.joins: Joins | None = None
        self._solver = kind(theory, self.budget, trace)
        self.formula: Formula = self._solver.formula
        self.trace: Trace | None = self._solver.trace
        # The first node of each choice, by its clause, with the values of any variables.
        self.instances, self.tables_of = self._solver.choices, self._solver.tables_of
        self.analyses: dict[Any, Any] = {}  # what later stages have found out about the theory
        self._answers: dict[tuple[Terms, int], list[Answer]] = {}

    @property
    def is_full(self) -> bool:
        """Whether so much has been kept that later goals should get a new grounder."""
        return len(self.formula.nodes) > _MOST_NODES_KEPT or len(self._answers) > _MOST_GOALS_KEPT

    @property
    def steps(self) -> int:
        """Roughly how many steps the last goal took. For a short one it is 0."""
        return self._solver.steps

    @contextmanager
    def trying(self, steps: int) -> Iterator[None]:
        """Give up on the block if one of its goals takes more than so many steps."""
        budget, self.budget = self.budget, self.budget.limited(steps)
        try:
            yield
        except LimitError:
            if budget.is_spent:
                raise
        finally:
            self.budget = budget

    def choice(self, clause: Clause, values: Terms) -> int:
        """The first node of the choice for one ground instance of a clause."""
        return instance_choice(self._solver, clause, values)

    def run_directives(self) -> None:
        """Run the directives that have not run yet, as any goal would first."""
        with self._grounding():
            pass

    def answers(self, goal: Term) -> list[Answer]:
        """The instances of a goal that have a proof, in standard order.

        A ground goal always has its one answer, though its literal may be `FALSE`.
        """
        with self._grounding():
            return self._answers_of(goal, None)

    def queries(self, shortcut: Shortcut = no_shortcut) -> list[Answer]:
        """The answers of the program's own queries, from the `shortcut` where it has any."""
        with self._grounding():
            return [
                answer
                for (goal,), _, sentence in self._stated("query", 1)
                for answer in shortcut(goal) or self._answers_of(goal, sentence)
            ]

    def stated_queries(self) -> list[Term]:
        """The program's own queries, as goals."""
        with self._grounding():
            return [goal for (goal,), _, _ in self._stated("query", 1)]

    def evidence(self) -> list[Observation]:
        """The program's own observations."""
        observations = []
        with self._grounding():
            stated = self._stated("evidence", 1) + self._stated("evidence", 2)
            for args, is_certain, sentence in stated:
                goal, value = (*args, "true")[:2]
                if value not in ("true", "false", "none"):
                    cause = f"the evidence value {brief(value)} is neither true nor false"
                    raise EvidenceError(cause, sentence and sentence.locate(value))
                if not is_certain:
                    cause = f"whether {brief(goal)} was observed depends on an uncertain goal"
                    raise EvidenceError(cause, sentence and sentence.position)
                if value != "none":
                    observations.append(self._observe(goal, value == "true", sentence))
        return observations

    def observe(self, goal: Term, value: bool) -> Observation:
        """The observation that a goal, or each instance of it, is true or false."""
        with self._grounding():
            return self._observe(goal, value, None)

    def _observe(self, goal: Term, value: bool, sentence: Sentence | None) -> Observation:
        while (inner := negated(goal)) is not None:
            goal, value = inner, not value
        literals = [answer.literal for answer in self._answers_of(goal, sentence)] or [FALSE]
        literal = self.formula.define([tuple(each if value else -each for each in literals)])
        return Observation(goal, value, literal, sentence and sentence.position)

    @contextmanager
    def _grounding(self) -> Iterator[None]:
        self._solver.budget, self._solver.subquery = self.budget, self.subquery
        with self.budget.stage("grounding") as sizes, collection_paused():
            self._run_directives()
            yield
            sizes.update(nodes=len(self.formula.nodes) - 2, choices=len(self.formula.choices))

    def _run_directives(self) -> None:
        # They are off the list while they run, so that a subquery in one does not run them again.
        pending, self.theory.directives = self.theory.directives, []
        try:
            while pending:
                goal, module, sentence = pending[0]
                once = struct("->", (struct("catch", (goal, "$never", "fail")), "true"))
                found = self._solve(once, module, sentence, shown=goal, keep_changes=True)
                if not found:
                    _warn_of_failure(goal, sentence)
                elif not all(self._solver.is_certain(literal) for _, literal, _ in found):
                    cause = (
                        "this directive holds in only some worlds; a rule without a head is not "
                        "a constraint, so state it as evidence"
                    )
                    raise ProgramError(cause, sentence and sentence.position)
                del pending[0]
        finally:
            self.theory.directives += pending

    def _stated(self, name: str, arity: int) -> list[tuple[Terms, bool, Sentence | None]]:
        """The arguments that the clauses of query or evidence give, and if they are certain."""
        stated = []
        for module in dict.fromkeys(self.theory.modules.values()):
            predicate = module.predicates.get((name, arity))
            for rule in predicate.living() if isinstance(predicate, Predicate) else ():
                clause = rule.clause
                if type(clause) is TableRow:
                    continue
                if clause.weights:
                    raise ProgramError(f"a clause for {name} cannot have a weight", clause.position)
                if clause.body == "true":
                    stated.append((rule.args, True, clause.sentence))
                    continue
                goal = struct("^", (make_list(rule.args), clause.body))
                for term, literal, _ in self._instances(goal, rule.module, clause.sentence):
                    is_certain = self._solver.is_certain(literal)
                    args = split_list(term.args[0])[0]  # type: ignore[union-attr]
                    stated.append((tuple(args), is_certain, clause.sentence))
        return stated

    def _answers_of(self, goal: Term, sentence: Sentence | None) -> list[Answer]:
        key = variant((goal,), [])[0]
        answers = self._answers.get((key, self.theory.version))
        if answers is None:
            answers = self._searched_or_joined(goal, sentence)
            if is_ground(goal):
                answers = [Answer(goal, answers[0].literal if answers else FALSE, asked=True)]
            self._answers[key, self.theory.version] = answers
        return list(answers)

    def _searched_or_joined(self, goal: Term, sentence: Sentence | None) -> list[Answer]:
        rescues = []

        def on_waste() -> None:
            if self.joins and (rescue := self.joins(self, goal)):
                rescues.append(rescue)
                raise LimitError("the search gives way to the joins")

        self._solver.on_waste = on_waste if self.trace is None else None
        try:
            return self._instances(goal, self.theory.user, sentence)
        except LimitError:
            if not rescues:
                raise
        finally:
            self._solver.on_waste = None
        answers = rescues[0]()
        return self._instances(goal, self.theory.user, sentence) if answers is None else answers

    def _instances(self, goal: Term, module: Module, sentence: Sentence | None) -> list[Answer]:
        found = self._solve(goal, module, sentence, shown=goal)
        names = variables(goal)
        return [
            Answer(substitute(goal, dict(zip(names, values)).__getitem__), literal)
            for values, literal, _ in sorted(found, key=lambda a: list(map(standard_order, a[0])))
        ]

    def _solve(
        self,
        goal: Term,
        module: Module,
        sentence: Sentence | None,
        shown: Term,
        keep_changes: bool = False,
    ) -> list[tuple[Terms, int, bool]]:
        solver = self._solver
        try:
            site = Site(shown, module, clause=Clause((), sentence=sentence))
            while True:
                try:
                    found = solver.solve(fresh_copy(goal), module, site, keep_changes)
                    break
                except MustLoad as asked:
                    self._load(asked)
            if cycle := self._negative_cycle():
                solver.forget_tables()
                raise self._paradox(cycle, goal, module, sentence)
        except RecursionError:
            raise LimitError(
                "the goal is nested too deeply", sentence and sentence.position
            ) from None
        except Error as error:
            raise error.at(sentence and sentence.position) from None
        finally:
            if solver.output and self.trace is None:
                sys.stdout.write("".join(solver.output))
            solver.output.clear()
            solver.calls_made, solver.calls_to_replay = {}, {}
        return found

    def _load(self, asked: MustLoad) -> None:
        try:
            self.theory.load_for(asked)
        except Error as error:
            raise self._solver.blame(error) from None
        inner = Grounder(self.theory, self.budget)  # this one's goal is not over
        inner.subquery = self.subquery
        inner.run_directives()

    def _negative_cycle(self) -> list[int]:
        """The nodes of a cycle through a negation that was assumed to be harmless, if any."""
        negated_nodes, self._solver.early_negations = set(self._solver.early_negations), []
        for component in self.formula.components(negated_nodes):
            members = set(component)
            for node in component:
                bodies = self.formula.nodes[node]
                if isinstance(bodies, list) and any(-x in members for b in bodies for x in b):
                    return component
        return []

    def _paradox(
        self, cycle: list[int], goal: Term, module: Module, sentence: Sentence | None
    ) -> Error:
        if self.trace is None:
            try:  # only a trace knows the names of the nodes
                traced = Grounder(self.theory, self.budget, trace=True)
                traced._solver.subquery = self.subquery
                traced._solve(goal, module, sentence, goal)
            except Error as error:
                return error
            return ProgramError("a goal depends on its own negation")
        names = list(
            dict.fromkeys(brief(self.trace.atoms[n]) for n in cycle if n in self.trace.atoms)
        )
        if len(names) > _MOST_MEMBERS_NAMED:
            names[_MOST_MEMBERS_NAMED:] = [f"{len(names) - _MOST_MEMBERS_NAMED} more"]
        members = set(cycle)
        clauses = [
            self.trace.clauses[body[0]]
            for node in cycle
            for body in self.formula.nodes[node]
            if isinstance(body, tuple)
            and any(-literal in members for literal in body)
            and body[0] in self.trace.clauses
        ]
        cause = "a cycle through negation has no definite meaning: " + ", ".join(names)
        return ProgramError(cause, clauses[0].position if clauses else None)
