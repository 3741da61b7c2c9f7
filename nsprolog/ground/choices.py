"""The last step of a probabilistic clause: it finds or makes the choice of its ground instance."""

from collections.abc import Iterable, Iterator

from nsprolog.errors import Error, ProgramError
from nsprolog.ground.clauses import Clause
from nsprolog.ground.faults import brief
from nsprolog.ground.formula import Choice
from nsprolog.ground.machine import Machine, Step
from nsprolog.ground.patterns import Layout
from nsprolog.ground.unify import Terms, unify, variant
from nsprolog.ground.weights import Learnable, Neural, ground_weight, parse_weight
from nsprolog.syntax.terms import (
    NIL,
    Term,
    Var,
    arguments,
    is_fixed,
    is_ground,
    make_list,
    split_list,
    struct,
    substitute,
    variables,
)


def _needed(written: Term) -> list[Var]:
    """The variables of a weight that must have values: all but the unknown of ``t(_)``."""
    if isinstance(weight := parse_weight(written), Learnable) and weight.start is None:
        return variables(make_list(weight.instance))
    return variables(written)


def _fill(terms: Terms, values: dict[Var, Term]) -> Terms:
    return tuple(substitute(term, lambda name: values.get(name, name)) for term in terms)


def _add(machine: Machine, clause: Clause, values: dict[Var, Term], output: Var | None) -> int:
    """Add the choice of one instance of a clause, and return its first node."""
    heads, written = clause.heads, _fill(clause.weights, values) if values else clause.weights
    try:
        if output is not None and isinstance(neural := parse_weight(written[0]), Neural):
            domain, tail = split_list(neural.domain)
            if tail != NIL or not domain:
                raise ProgramError(f"the domain {brief(neural.domain)} is not a list of outcomes")
            heads = tuple(_fill(heads, values | {output: outcome})[0] for outcome in domain)
            weights = (parse_weight(struct("nn", (neural.network, neural.inputs))),) * len(domain)
        else:
            heads = _fill(heads, values) if values else heads
            weights = tuple(map(ground_weight, written))
    except Error as error:
        raise error.at(clause.position) from None
    choice = Choice(heads, weights, clause.position, clause.number, output is not None)
    return machine.formula.add_choice(choice)[0]


def ground_choice(machine: Machine, clause: Clause) -> int:
    """The first node of the one choice of a clause that has no variables."""
    first = machine.choices.get(clause)
    if first is None:
        first = machine.choices[clause] = _add(machine, clause, {}, None)
    return first


def is_ground_fact(clause: Clause) -> bool:
    """Whether a clause has no body, no variable and no domain."""
    if clause.body != "true":
        return False
    if len(clause.heads) > 1:
        return _instances(clause).is_fixed
    if not all(map(is_fixed, clause.heads + clause.weights)):
        return False
    return not clause.weights or not arguments(clause.weights[0], "nn", 4)


class _Instances:
    """The variables that tell the instances of a probabilistic clause apart."""

    def __init__(self, clause: Clause) -> None:
        self.is_fixed = all(map(is_fixed, clause.heads + clause.weights))
        self.output: Var | None = None
        if (
            isinstance(neural := parse_weight(clause.weights[0]), Neural)
            and neural.output is not None
        ):
            if not isinstance(neural.output, Var):
                cause = f"the output {brief(neural.output)} of a neural disjunction"
                raise ProgramError(f"{cause} must be a variable", clause.position)
            self.output, self.domain = neural.output, neural.domain
        in_heads = {v for term in clause.heads for v in variables(term)}
        in_weights = {v: None for weight in clause.weights for v in _needed(weight)}
        found = instance_variables(clause)
        self.variables = [v for v in found if v is not self.output]
        self.optional = {
            v for v in found if v.name[0] == "_" and v not in in_heads and v not in in_weights
        }
        # Under proofs every use counts, so instances that differ only in the body are alike.
        self.naming = [
            at for at, v in enumerate(self.variables) if v in in_heads or v in in_weights
        ]
        self.in_weights = in_weights


def _instances(clause: Clause) -> _Instances:
    instances = clause.instances = clause.instances or _Instances(clause)
    return instances


def instance_variables(clause: Clause) -> list[Var]:
    """The variables whose values tell a clause's choices apart."""
    in_weights = (variable for weight in clause.weights for variable in _needed(weight))
    return list(dict.fromkeys([*clause.choice_variables(), *in_weights]))


def instance_choice(machine: Machine, clause: Clause, values: Terms) -> int:
    """The first node of the choice for ground values of a clause's `instance_variables`."""
    if not values and clause.body == "true" and all(map(is_fixed, clause.weights)):
        return ground_choice(machine, clause)
    if (first := machine.choices.get((clause, values))) is None:
        named = dict(zip(instance_variables(clause), values))
        first = machine.choices[clause, values] = _add(machine, clause, named, None)
    return first


class Chooser:
    """Compiles the choice of one head of a clause, after its body has been laid out."""

    def __init__(self, clause: Clause, head: int, layout: Layout) -> None:
        self.clause, self.head, self.instances = clause, head, _instances(clause)
        self.output = self.instances.output
        if self.output is not None:
            self.build_output = layout.builder([self.output, self.instances.domain])
        self.build = layout.builder(self.instances.variables)
        self._domains: dict[Term, dict[Term, list[tuple[int, Term]]]] = {}

    def _candidates(self, output: Term, domain: Term) -> Iterable[tuple[int, Term]]:
        """The outcomes of a domain that may match `output`, with their places."""
        if not (is_fixed(output := substitute(output)) and is_fixed(domain := substitute(domain))):
            return enumerate(split_list(domain)[0])
        if (places := self._domains.get(domain)) is None:
            places = {}
            for place, outcome in enumerate(split_list(domain)[0]):
                places.setdefault(outcome, []).append((place, outcome))
            self._domains[domain] = places
        return places.get(output, ())

    def _first_node(self, machine: Machine) -> int:
        terms, names = self.build(machine.env), self.instances.variables
        if machine.counts_proofs:
            naming = self.instances.naming
            terms, names = tuple(terms[at] for at in naming), [names[at] for at in naming]
        key, values, unbound = variant(terms, machine.trail)
        first = machine.choices.get((self.clause, key))
        if first is None:
            named = dict(zip(names, values))
            if unbound:
                needed = self.instances.in_weights if machine.counts_proofs else named
                self._check_bound({v: value for v, value in named.items() if v in needed})
            first = _add(machine, self.clause, named, self.output)
            machine.choices[self.clause, key] = first
        return first

    def _check_bound(self, values: dict[Var, Term]) -> None:
        for variable, value in values.items():
            if variable not in self.instances.optional and not is_ground(value):
                sentence = self.clause.sentence
                raise ProgramError(
                    f"variable {variable.name} is unbound in the probabilistic clause for "
                    f"{brief(self.clause.heads[self.head])}, so it makes no definite choice; "
                    "bind it in the call or in every branch of the body",
                    None if sentence is None else sentence.locate(variable),
                )

    def link(self, then: Step) -> Step:
        """The step that goes on with `then` where this head is chosen."""
        is_fact = self.clause.body == "true"

        def choose(machine: Machine) -> Step | None:
            node = self._first_node(machine) + self.head
            return then if (machine.assume if is_fact else machine.choose)(node) else None

        def outcomes(machine: Machine) -> Iterator[bool]:
            first = self._first_node(machine)
            assume = machine.assume if is_fact else machine.choose
            output, domain = self.build_output(machine.env)
            for place, outcome in self._candidates(output, domain):
                yield unify(output, outcome, machine.trail) and assume(first + place)

        return choose if self.output is None else lambda m: m.attempt(outcomes(m), then)
