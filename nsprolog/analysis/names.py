"""Names that tell ground choices apart."""

from collections import Counter
from collections.abc import Sequence

from nsprolog.ground.clauses import Clause
from nsprolog.ground.code import CONTROL, IN_PLACE
from nsprolog.ground.formula import Outcome
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.relevance import in_source_order
from nsprolog.ground.weights import Neural, parse_weight
from nsprolog.syntax.operators import Operators, joined
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Struct, Term, make_list, operands, struct, substitute


def show_operand(term: Term, operators: Operators) -> str:
    """A term as it is written between commas.

    >>> show_operand(struct(",", ("a", "b")), Operators())
    '(a, b)'
    """
    return show(make_list([term]), operators)[1:-1]


def head_names(grounder: Grounder, numbers: Sequence[int]) -> list[list[str]]:
    """A distinct name for each head of the grounder's choices with these numbers.

    It is the head itself for a fact, and for a rule its ground instance without the arithmetic.
    Where names would be equal, the later ones are numbered.
    """
    formula, operators = grounder.formula, grounder.theory.operators
    rules: dict[int, tuple[Clause, tuple[Term, ...]]] = {}
    for key, node in grounder.instances.items():
        clause, values = (key, ()) if isinstance(key, Clause) else key
        if clause.body != "true" and isinstance(outcome := formula.nodes[node], Outcome):
            rules[outcome.choice] = clause, values
    seen: Counter[str] = Counter()
    names = {}
    for number in in_source_order(formula, numbers):
        heads = formula.choices[number].heads
        if number in rules and (body := _body(*rules[number])) != "true":
            texts = [f"({show(struct(':-', (head, body)), operators)})" for head in heads]
        else:
            texts = [show(head, operators) for head in heads]
        row = []
        for text in texts:
            seen[text] += 1
            row.append(text if seen[text] == 1 else f"{text} #{seen[text]}")
        names[number] = row
    return [names[number] for number in numbers]


def _body(clause: Clause, values: tuple[Term, ...]) -> Term:
    weight = parse_weight(clause.weights[0])
    output = weight.output if isinstance(weight, Neural) else None
    bound = dict(zip((v for v in clause.choice_variables() if v is not output), values))
    goals = [goal for goal in operands(clause.body, ",") if not _is_arithmetic(goal)]
    body = joined(goals, ",") if goals else "true"
    return substitute(body, lambda variable: bound.get(variable, variable))


def _is_arithmetic(goal: Term) -> bool:
    return type(goal) is Struct and (goal.name, len(goal.args)) in IN_PLACE - CONTROL
