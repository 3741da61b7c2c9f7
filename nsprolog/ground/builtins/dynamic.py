"""Reading and changing the program's own clauses."""

from collections.abc import Iterator

from nsprolog.ground.builtins.kinds import builtins
from nsprolog.ground.clauses import Rule, make_clause
from nsprolog.ground.database import MustLoad
from nsprolog.ground.faults import callable_parts, unbound
from nsprolog.ground.machine import Site, Step
from nsprolog.ground.solver import Solver
from nsprolog.ground.store import Module, Predicate
from nsprolog.ground.unify import fresh_copy, unifiable, unify
from nsprolog.syntax.terms import (
    CONS,
    Real,
    Term,
    Var,
    arguments,
    deref,
    make_list,
    make_term,
    struct,
    substitute,
    variables,
)


def _home(solver: Solver, site: Site) -> Module:
    return solver.database.user if site.module.is_library else site.module


def _rules(solver: Solver, site: Site, head: Term) -> Iterator[tuple[Predicate, Rule]]:
    """The rules that may match a head, as they are at this moment."""
    module, version = _home(solver, site), solver.database.version
    if type(head) is Var:
        found, args = list(module.predicates.values()), None
    else:
        name, args = callable_parts(head)
        found = [module.find((name, len(args))) or solver.database.user.find((name, len(args)))]
    for predicate in found:
        if type(predicate) is Predicate:
            rules = predicate.rules if args is None else predicate.candidates(args)
            for number in range(len(rules)):
                if not 0 < rules[number].erased <= version:
                    yield predicate, rules[number]


def _as_term(predicate: Predicate, rule: Rule) -> Term:
    """A copy of a rule, as the list of its head, body and weight."""
    clause = rule.clause
    weight = clause.weights[rule.head] if clause.weights else Real(1)
    return fresh_copy(make_list([make_term(predicate.key[0], rule.args), clause.body, weight]))


@builtins.control("clause", 2, 3)
def _clause(solver: Solver, then: Step, site: Site, head: Term, *rest: Term) -> Step:
    wanted = make_list([head, *rest], Var())
    attempts = (unify(wanted, _as_term(*r), solver.trail) for r in _rules(solver, site, head))
    return solver.attempt(attempts, then)


@builtins.control("assert asserta assertz", 1)
def _assert(solver: Solver, then: Step, site: Site, term: Term) -> Step:
    callable_parts(term)
    sentence = solver.site.clause.sentence if solver.site and solver.site.clause else None
    clause = make_clause(fresh_copy(term), sentence)
    solver.before_change(name := site.key[0])
    solver.database.add(clause, _home(solver, site), solver.journal, first=name == "asserta")
    return then


def _erase(solver: Solver, predicate: Predicate, rule: Rule) -> bool:
    database = solver.database
    database.declare(predicate.key, predicate.module, solver.journal)
    database.version += 1
    predicate.erase(rule, database.version)
    return True


@builtins.control("retract", 1)
def _retract(solver: Solver, then: Step, site: Site, term: Term) -> Step:
    head, body = arguments(term, ":-", 2) or (term, "true")
    callable_parts(head)
    wanted = make_list([head, body], Var())

    def attempts() -> Iterator[bool]:
        for predicate, rule in _rules(solver, site, deref(head)):
            found = not rule.erased and unify(wanted, _as_term(predicate, rule), solver.trail)
            if found:
                solver.before_change("retract")
            yield found and _erase(solver, predicate, rule)

    return solver.attempt(attempts(), then)


@builtins.control("retractall", 1)
def _retract_all(solver: Solver, then: Step, site: Site, head: Term) -> Step:
    name, args = callable_parts(head)
    solver.before_change("retractall")
    module = _home(solver, site)
    if module.find((name, len(args))) is None:
        solver.database.declare((name, len(args)), module, solver.journal)
    for predicate, rule in list(_rules(solver, site, head)):
        if unifiable(make_list([head], Var()), _as_term(predicate, rule)):
            _erase(solver, predicate, rule)
    return then


# The directives that may also be goals.
LOADING_GOALS = {
    *((name, 1) for name in ("consult", "ensure_loaded", "dynamic", "unknown")),
    *((name, arity) for name in ("use_module", "sqlite_load") for arity in (1, 2)),
    *(("csv_load", 2), ("csv_load", 3), (CONS, 2)),
}


def _load(solver: Solver, then: Step, site: Site, *args: Term) -> Step:
    goal, database = substitute(make_term(site.key[0], args)), solver.database
    if names := variables(goal):
        raise unbound(names[0])
    position = solver.site and solver.site.clause and solver.site.clause.position
    directory = database.directories.get(position.source.name if position else "")
    asked = goal, _home(solver, site), directory or database.directory
    if (numbers := database.loaded_by_goals.get(asked)) is None:
        if not arguments(args[0], "library", 1):
            solver.check_certain(site.key[0])
        raise MustLoad(*asked)
    # The file's clauses arrive here, after whatever this search has asserted or retracted.
    for predicate, earlier in list(solver.journal.items()):
        if loaded := [rule for rule in earlier or () if rule.clause.number in numbers]:
            solver.before_change(site.key[0])
            others = [rule for rule in predicate.living() if rule.clause.number not in numbers]
            predicate.replace(others + loaded)
            database.version += 1
    return then


for _name, _arity in LOADING_GOALS:
    builtins.control(_name, _arity)(_load)


@builtins.test("seq", 1)
def _next_number(solver: Solver, number: Term) -> bool:
    solver.before_change("seq")
    solver.sequence += 1
    return unify(number, solver.sequence, solver.trail)


@builtins.test("cmd_args", 1)
def _command_line_arguments(solver: Solver, listed: Term) -> bool:
    return unify(listed, make_list(solver.database.arguments), solver.trail)


@builtins.search("current_predicate", 1)
def _current_predicate(solver: Solver, wanted: Term) -> Iterator[bool]:
    for key, predicate in list(solver.database.user.predicates.items()):
        if type(predicate) is not Predicate or predicate.rules:
            yield unify(wanted, struct("/", key), solver.trail)


@builtins.search("current_op", 3)
def _current_op(solver: Solver, *wanted: Term) -> Iterator[bool]:
    for operator in solver.database.operators:
        yield unify(make_list(wanted), make_list(operator), solver.trail)
