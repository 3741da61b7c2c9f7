"""What one sentence of a program says: its heads, their weights and its body."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nsprolog.errors import Position, ProgramError
from nsprolog.ground.faults import brief
from nsprolog.ground.grammar_rules import grammar_clause
from nsprolog.syntax.precedence import AGGREGATE
from nsprolog.syntax.reader import Sentence
from nsprolog.syntax.terms import (
    Real,
    Struct,
    Term,
    Var,
    arguments,
    deref,
    fold,
    is_fixed,
    make_list,
    operands,
    parts_of,
    struct,
    subterms,
    variables,
)

if TYPE_CHECKING:
    from nsprolog.ground.store import Module

# For each goal that binds nothing through some arguments, how many leading ones those are.
_LOCAL_ARGUMENTS = {
    ("\\+", 1): 1,
    ("not", 1): 1,
    ("forall", 2): 2,
    ("findall", 3): 2,
    ("findall", 4): 2,
    ("all", 3): 2,
    ("all_or_none", 3): 2,
    ("aggregate_all", 3): 2,
    ("aggregate", 5): 4,
}
_CONNECTIVES = (",", ";", "->", "*->")


class Clause:
    """A fact, rule or annotated disjunction. `weights` has one term per head, or none.

    `number` tells the clauses of a program apart. `sentence` is its text, if it has one.
    """

    __slots__ = ("body", "heads", "instances", "number", "sentence", "weights")

    def __init__(
        self,
        heads: tuple[Term, ...],
        weights: tuple[Term, ...] = (),
        body: Term = "true",
        sentence: Sentence | None = None,
    ) -> None:
        self.heads = heads
        self.weights = weights
        self.body = body
        self.sentence = sentence
        self.number = -1
        self.instances: Any = None  # what all its heads share, once one has been compiled

    @property
    def position(self) -> Position | None:
        """Where the clause starts."""
        return None if self.sentence is None else self.sentence.position

    def choice_variables(self) -> list[Var]:
        """The variables whose values tell one ground instance of the clause from another."""
        found = {v: None for head in self.heads for v in variables(head)}
        pending = [self.body]
        while pending:
            goal = pending.pop()
            if type(goal) is not Struct:
                found.update(dict.fromkeys(variables(goal)))
            elif goal.name in _CONNECTIVES:
                pending += reversed(goal.args)
            else:
                if goal.name in ("bagof", "setof", "aggregate") and len(goal.args) == 3:
                    local, _ = split_quantifiers(goal.args[0], goal.args[1])
                    found.update({v: None for v in variables(goal) if v not in local})
                    continue
                skipped = _LOCAL_ARGUMENTS.get((goal.name, len(goal.args)), 0)
                found.update({v: None for arg in goal.args[skipped:] for v in variables(arg)})
        return list(found)


class TableRow(Clause):
    """A fact that a database has named. It is data, even if its name is ``evidence``."""

    __slots__ = ()


class Rule:
    """One head of a clause, as stored under its predicate.

    `enter` is compiled on first use. `erased` is 0, or the database's version without the rule.
    """

    __slots__ = ("args", "clause", "enter", "erased", "head", "module", "order")

    def __init__(self, args: tuple[Term, ...], clause: Clause, head: int, module: "Module") -> None:
        self.args = args
        self.clause = clause
        self.head = head
        self.module = module
        self.order = 0
        self.erased = 0
        self.enter: Callable[..., Any] | None = None

    @property
    def weights(self) -> tuple[Term, ...]:
        """Those of its clause."""
        return self.clause.weights

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {name: getattr(self, name) for name in Rule.__slots__} | {"enter": None}


def split_quantifiers(template: Term, goal: Term) -> tuple[set[Var], Term]:
    """The variables that bagof/3 keeps to itself, and the goal without its leading ``V^``."""
    local = set(variables(template))
    while quantified := arguments(goal, "^", 2):
        local.update(variables(quantified[0]))
        goal = deref(quantified[1])
    return local, goal


def negated(term: Term) -> Term | None:
    """The goal inside a negation, or `None` for any other term, such as the head ``not(G)``."""
    if type(term) is Struct and term.name in ("\\+", "not") and len(term.args) == 1:
        return None if type(term.args[0]) is Var else term.args[0]
    return None


def make_clause(term: Term, sentence: Sentence | None) -> Clause:
    """The clause that a term stands for."""
    head: Term = term
    body: Term = "true"
    if type(term) is Struct and len(term.args) == 2:
        if term.name in (":-", "<-"):
            head, body = term.args
        elif term.name == "-->":
            head, body = grammar_clause(*term.args)
    weights: tuple[Term, ...] = ()
    if weighted := arguments(head, "::", 2):
        heads, weights = weighted[1:], weighted[:1]
        if type(weights[0]) is Struct and (deterministic := arguments(weights[0], "nn", 3)):
            network, inputs, output = deterministic
            tensor = struct("tensor", (struct("nn", (network, inputs)),))
            body, weights = struct(",", (body, struct("=", (output, tensor)))), ()
    elif arguments(head, ";", 2):
        weights, heads = _disjunction(head)
    else:
        heads = (head,)
    for head in heads:
        if type(head) is not str:
            _check_head(head)
    if not all(map(is_fixed, heads)):
        heads, body = _expand_aggregate(heads, body)
    return Clause(heads, weights, body, sentence)


def _check_head(head: Term) -> None:
    if type(head) is not Struct or type(negated(head) or head) not in (str, Struct):
        raise ProgramError(f"{brief(head)} cannot be the head of a clause")
    if head.name == ":":
        if type(head.args[0]) is Real:
            raise ProgramError("a weight is followed by two colons, as in 0.5::heads")
        _refuse_cplint(head)


def _refuse_cplint(head: Term) -> None:
    """``heads:0.5`` would else be read as a fact in the scope `heads`."""
    if parts := arguments(head, ":", 2):
        atom, weight = parts
        is_fraction = [type(part) for part in arguments(weight, "/", 2)] == [int, int]
        if is_fraction or (type(weight) is Real and 0 <= weight <= 1):
            form = brief(struct("::", (weight, atom)))
            raise ProgramError(f"this is cplint's notation; the weight comes first, as in {form}")


def _disjunction(head: Term) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
    pairs = []
    for part in operands(head, ";"):
        if not (pair := arguments(part, "::", 2)):
            _refuse_cplint(part)
            raise ProgramError(f"the head {brief(part)} of a disjunction has no weight")
        if arguments(pair[0], "nn", 3) or arguments(pair[0], "nn", 4):
            raise ProgramError(f"{brief(pair[0])} must be the only head of its clause")
        pairs.append(pair)
    weights, heads = zip(*pairs)
    return weights, heads


def _expand_aggregate(heads: tuple[Term, ...], body: Term) -> tuple[tuple[Term, ...], Term]:
    """Turn ``p(Group, avg<X>) :- Body`` into a call of library(aggregate)."""
    parts = (part for head in heads for part in subterms(head, into_ground=False))
    found = {arguments(part, AGGREGATE, 2) for part in parts if type(part) is Struct} - {()}
    if not found:
        return heads, body
    if len(found) > 1:
        raise ProgramError("a head may hold only one aggregate")
    if body == "true":
        raise ProgramError("an aggregate needs a body that gives its values")
    result = Var()

    def replaced(term: Term, args: list[Term]) -> Term:
        if type(term) is not Struct:
            return term
        return result if term.name == AGGREGATE else struct(term.name, tuple(args))

    heads = tuple(fold(head, parts_of, replaced) for head in heads)
    group = make_list(v for v in variables(make_list(heads)) if v is not result)
    return heads, struct("aggregate", (*found.pop(), group, body, struct(",", (group, result))))
