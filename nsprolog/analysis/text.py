"""The relevant ground program, as text that gives the same answers."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from math import inf

from nsprolog.analysis.names import show_operand
from nsprolog.errors import SemiringError
from nsprolog.ground.code import CONTROL, IN_PLACE
from nsprolog.ground.database import DENIED, GIVEN
from nsprolog.ground.faults import callable_parts
from nsprolog.ground.formula import FALSE, TRUE, Body, Formula, Outcome
from nsprolog.ground.grounder import Answer, Grounder
from nsprolog.ground.machine import Trace
from nsprolog.ground.relevance import Aliases, relevant
from nsprolog.ground.simulation import in_trial_worlds
from nsprolog.ground.unify import unifiable
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.questions import Question
from nsprolog.syntax.operators import DEFAULT_OPERATORS
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Struct, Term, is_ground, make_term, struct

_NESTING = CONTROL | {("call", 1)}
# A clause with one of these heads would be read as something else.
_RESERVED = {"query", "evidence", ":-", "?-", "<-", "-->", "::"}


def ground_text(inquiry: Inquiry) -> str:
    """The program's ground rules, choices, evidence and queries, with the semiring."""
    question, grounder = inquiry.traced()
    with inquiry.budget.stage("writing"):
        parts = [list(directives(inquiry)), *_Writer(inquiry, question, grounder).sections()]
    return "\n".join("".join(f"{line}\n" for line in part) for part in parts if part)


def directives(inquiry: Inquiry) -> Iterator[str]:
    """The lines that state the operators and the semiring."""
    operators = inquiry.theory.operators
    removed = [(0, kind, name) for _, kind, name in set(DEFAULT_OPERATORS) - set(operators)]
    for operator in sorted([*removed, *set(operators) - set(DEFAULT_OPERATORS)]):
        yield f":- {show(struct('op', operator))}."
    labelling = inquiry.labelling
    if labelling.spec is None:
        raise SemiringError("this semiring is a Python object, which a program cannot state")
    if labelling.spec != "probability":
        yield f":- semiring({labelling.spec})."
    if labelling.has_unwritten_parameters:
        yield "% The semiring's parameters are not in this text, and start afresh."


def _doubted(inquiry: Inquiry, question: Question) -> set[Term]:
    """The instances of queries that no trial world bears out."""
    instances = [answer for answer in question.answers if not answer.asked]
    if not instances:
        return set()
    formula = question.formula
    evidence = formula.add_node([tuple(seen.literal for seen in question.observations)])
    literals = [evidence, *(answer.literal for answer in instances)]
    agree, *holds = in_trial_worlds(formula, literals, inquiry.labelling.outcome_count)
    return {answer.term for answer, bits in zip(instances, holds) if not bits & agree}


def _queries(inquiry: Inquiry, question: Question, grounder: Grounder) -> list[Term]:
    """The instances of each query; or where only compiling could tell which hold, the query."""
    doubted = set()
    with suppress(SemiringError):  # a program can be grounded before its weights are trained
        doubted = _doubted(inquiry, question)
    general = [answer.term for answer in question.answers if not is_ground(answer.term)]
    queries, goals = [], inquiry.request.queries
    for goal in grounder.stated_queries() if goals is None else goals:
        terms = [answer.term for answer in grounder.answers(goal)]
        if is_ground(goal) or not doubted.isdisjoint(terms):
            queries.append(goal)
            continue
        # The query of an answer with variables finds its ground instances again.
        queries += [
            t for t in terms if not (is_ground(t) and any(unifiable(t, g) for g in general))
        ]
    return list(dict.fromkeys(queries))


def clause_text(head: str, goals: list[str]) -> str:
    """A clause with its full stop."""
    text = f"{head} :- {', '.join(goals)}" if goals else head
    return text + ("." if text[-1].isalnum() or text[-1] in ")]}'\"_" else " .")


def _key(term: Term) -> tuple[str, int]:
    name, args = callable_parts(term)
    return name, len(args)


def can_be_head(term: Term) -> bool:
    """Whether a clause with this head would define it."""
    name, _ = key = _key(term)
    is_special = key in IN_PLACE or key in _NESTING or name in _RESERVED
    return not (is_special or name.startswith((GIVEN, DENIED)))


def _definitions(answers: list[Answer], grounder: Grounder) -> dict[Term, int]:
    """The atoms that are asked for, with their literals. A compound goal asks for its parts."""
    defined = {answer.term: answer.literal for answer in answers if can_be_head(answer.term)}
    pending = [answer.term for answer in answers if answer.term not in defined]
    for goal in pending:
        if type(goal) is Struct and _key(goal) in _NESTING:
            pending += goal.args
        elif type(goal) in (str, Struct) and can_be_head(goal) and goal not in defined:
            for term, literal, _ in grounder.answers(goal) or [Answer(goal, FALSE)]:
                defined.setdefault(term, literal)
    return defined


def _rules(
    formula: Formula, trace: Trace, atoms: dict[int, Term], roots: list[int]
) -> tuple[Callable[[int], int], dict[int, dict[Body, int | None]]]:
    """What stands for each literal, and the bodies that `roots` need, with their clauses' numbers.

    Certain goals are left out. Nodes of the same atom, which different calls have made, are merged
    where they have the same definition.
    """
    formula = relevant(formula, roots)
    nodes = (node for component in formula.components(roots) for node in component)
    rules = {node: bodies for node in nodes if isinstance(bodies := formula.nodes[node], list)}
    certain = {n if bodies else -n for n, bodies in rules.items() if bodies in ([], [()])}
    literal = Aliases(rules, certain | {TRUE}, atoms).of
    kept: dict[int, dict[Body, int | None]] = {}
    pending = [abs(literal(root)) for root in roots]
    for node in pending:
        if node in rules and node not in kept and node != TRUE:
            kept[node] = {}
            for body in rules[node]:
                goals = tuple(dict.fromkeys(g for g in map(literal, body) if g != TRUE))
                clause = trace.clauses.get(body[0])
                kept[node].setdefault(goals, None if clause is None else clause.number)
                pending += map(abs, goals)
    return literal, kept


class _Writer:
    """Gives each node a name of its own, which is its atom wherever that is free."""

    def __init__(self, inquiry: Inquiry, question: Question, grounder: Grounder) -> None:
        assert grounder.trace is not None
        self.inquiry, self.question, self.formula = inquiry, question, question.formula
        self.queries = _queries(inquiry, question, grounder)
        self.goals: dict[tuple[str, int], list[Term]] = {}
        for goal in (goal for goal in self.queries if not is_ground(goal)):
            self.goals.setdefault(_key(goal), []).append(goal)
        self.defined = _definitions(question.answers, grounder)
        traced = grounder.trace.atoms.items()
        self.atoms = {node: t for node, t in traced if is_ground(t) and can_be_head(t)}
        self.roots = [*self.defined.values(), *(seen.literal for seen in question.observations)]
        self.literal, self.bodies = _rules(self.formula, grounder.trace, self.atoms, self.roots)
        # A clause with a variable would prove other atoms of its predicate too.
        self.open = {_key(term) for term in self.defined if not is_ground(term)}
        used = {_key(term)[0] for term in (*self.atoms.values(), *self.defined)}
        self.suffix = ""
        while not used.isdisjoint([f"aux{self.suffix}", f"choice{self.suffix}"]):
            self.suffix += "_"
        self.names: dict[int, Term] = {TRUE: "true"}
        self.taken = set(self.defined)
        self.made = 0
        self.facts = {c.number for c in grounder.trace.clauses.values() if c.body == "true"}
        self.weighted: set[tuple[int, Body]] = set()  # rules that a choice's clause stands for
        for term, literal in self.defined.items():
            node = self.literal(literal)
            if self.atoms.get(node) == term and _key(term) not in self.open:
                self.names[node] = term
        for node in self.bodies:
            if node not in self.names:
                self.names[node] = self._claim(self.atoms.get(node), "aux")

    def sections(self) -> list[list[str]]:
        """The lines of the clauses, in the order of their source, and those of the question."""
        clauses = self._choices()
        for node, bodies in self.bodies.items():
            for body, number in bodies.items():
                if (node, body) not in self.weighted:
                    clauses.append((number, self._clause(self._show(self.names[node]), body)))
        for term, literal in self.defined.items():
            if self.names.get(literal := self.literal(literal)) != term:
                clauses.append(
                    (None, self._clause(self._show(term), (literal,) * (literal != TRUE)))
                )
        clauses.sort(key=lambda clause: inf if clause[0] is None else clause[0])
        asked = [struct("query", (term,)) for term in self.queries]
        for seen in self.question.observations:
            if (literal := self.literal(seen.literal)) != TRUE:
                truth = "true" if literal > 0 else "false"
                asked.append(struct("evidence", (self.names[abs(literal)], truth)))
        return [[text for _, text in clauses], [f"{self._show(term)}." for term in asked]]

    def _choices(self) -> list[tuple[int | None, str]]:
        """A clause for each choice. Where it can, it takes the place of the rules that use it."""
        uses: dict[int, list[tuple[int, Body, int]]] = {}
        rules = [(node, body) for node, bodies in self.bodies.items() for body in bodies]
        for node, body in [*rules, (0, tuple(map(self.literal, self.roots)))]:
            for literal in body:
                if isinstance(outcome := self.formula.nodes[abs(literal)], Outcome):
                    uses.setdefault(outcome.choice, []).append((node, body, literal))
        numbers = sorted(uses)
        clauses = [self._place(number, uses[number]) for number in numbers]
        choices = [self.formula.choices[number] for number in numbers]
        lines: list[tuple[int | None, str]] = []
        for choice, weights, (heads, body) in zip(
            choices, self.inquiry.labelling.terms(choices), clauses
        ):
            parts = (
                show(struct("::", pair), self.question.operators) for pair in zip(weights, heads)
            )
            lines.append((choice.clause, self._clause("; ".join(parts), body)))
        return lines

    def _place(self, number: int, uses: list[tuple[int, Body, int]]) -> tuple[list[Term], Body]:
        """The heads and the body with which a choice is written."""
        choice = self.formula.choices[number]
        head_of = {
            literal: outcome.head
            for _, _, literal in uses
            if isinstance(outcome := self.formula.nodes[abs(literal)], Outcome)
        }
        rests = {body[:-1] for _, body, _ in uses}
        if (
            len(rests) == 1
            and len(head_of) == len(uses)
            and all(node and 0 < literal == body[-1] for node, body, literal in uses)
        ):
            self.weighted.update((node, body) for node, body, _ in uses)
            used = {head_of[literal]: self.names[node] for node, _, literal in uses}
            heads = enumerate(choice.heads)
            return [
                used[at] if at in used else self._claim(h, "choice") for at, h in heads
            ], rests.pop()
        own = [self._claim(head, "choice", choice.clause in self.facts) for head in choice.heads]
        self.names.update((abs(literal), own[head]) for literal, head in head_of.items())
        return own, ()

    def _claim(self, atom: Term | None, kind: str, may_be_itself: bool = True) -> Term:
        """A name that nothing else has: the atom itself, or else one of a kind with a number."""
        is_free = atom is not None and atom not in self.taken and _key(atom) not in self.open
        if atom is not None and may_be_itself and is_free and can_be_head(atom):
            goals = self.goals.get(_key(atom), ())  # which would take the atom for an answer
            if not any(unifiable(atom, goal) for goal in goals):
                self.taken.add(atom)
                return atom
        self.made += 1
        return make_term(kind + self.suffix, [self.made] if atom is None else [self.made, atom])

    def _clause(self, head: str, body: Body) -> str:
        goals = [self.names[g] if g > 0 else struct("\\+", (self.names[-g],)) for g in body]
        texts = ["fail" if g == FALSE else self._show(goal) for g, goal in zip(body, goals)]
        return clause_text(head, texts)

    def _show(self, term: Term) -> str:
        return show_operand(term, self.question.operators)
