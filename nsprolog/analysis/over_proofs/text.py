"""The ground program under proofs, as text that gives the same answers."""

from itertools import count, filterfalse

from nsprolog.analysis.names import show_operand
from nsprolog.analysis.over_proofs.rules import GroundRules
from nsprolog.analysis.text import can_be_head, clause_text, directives
from nsprolog.ground.examples import name_and_arity
from nsprolog.inference.answering import Inquiry
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term, arguments, is_ground, struct


def ground_text(inquiry: Inquiry) -> str:
    """A clause for each ground rule, and then the queries."""
    ground = GroundRules(inquiry)
    operators, answers = ground.question.operators, ground.question.answers
    weights = ground.by_label(inquiry.labelling.terms(ground.ground_choices()))
    taken = {*ground.atoms.values(), *(each.term for each in answers)}
    spare = filterfalse(taken.__contains__, (struct("aux", (number,)) for number in count(1)))
    names: dict[int, Term] = {}
    lines: list[str] = []
    asked: dict[Term, str] = {}

    def add(head: Term, weight: Term | None, goals: list[Term]) -> None:
        weighted = head if weight is None else struct("::", (weight, head))
        body = [show_operand(goal, operators) for goal in goals]
        lines.append(clause_text(show_operand(weighted, operators), body))

    def name(node: int, atom: Term | None) -> None:
        is_free = atom is not None and atom not in used and is_ground(atom) and can_be_head(atom)
        used.add(names.setdefault(node, atom if atom and is_free else next(spare)))

    used: set[Term] = {each.term for each, root in zip(answers, ground.roots) if root is None}
    for each, root in zip(answers, ground.roots):
        if root is not None and root not in names:
            name(root, each.term)
    in_bodies = [x for rules in ground.rules.values() for rule in rules for x in rule.body]
    for node in [
        *ground.rules,
        *(x for x in in_bodies if x not in ground.denied),
        *ground.denied.values(),
    ]:
        if node not in names:
            name(node, ground.atoms.get(node))
    goals = {node: struct("\\+", (names[denied],)) for node, denied in ground.denied.items()}

    for node, head in names.items():
        if node not in ground.rules:
            add(head, weights.get(node), [goals[node]] if node in goals else [])
        for _, label, body in ground.rules.get(node, ()):
            add(head, weights.get(label or 0), [goals.get(x) or names[x] for x in body])
    for (term, _, is_asked), root in zip(answers, ground.roots):
        if root is not None or is_asked:
            is_own = is_ground(term) and can_be_head(term)
            goal = term if is_own else next(spare) if root is None else names[root]
            if root is None or names[root] != goal:
                add(goal, None, ["fail" if root is None else names[root]])
            remark = "" if is_own else f"  % {show(term, operators)}"
            asked[goal] = f"{show(struct('query', (goal,)), operators)}.{remark}"
    parts = [
        [":- semantics(proofs).", *directives(inquiry), *_decoders(inquiry, [*asked])],
        lines,
        list(asked.values()),
    ]
    return "\n".join("".join(f"{line}\n" for line in part) for part in parts if part)


def _decoders(inquiry: Inquiry, queries: list[Term]) -> list[str]:
    """The ``decoder`` directives of the predicates that are asked."""
    asked, theory = set(map(name_and_arity, queries)), inquiry.theory
    lines = [
        f":- {show(term, theory.operators)}."
        for term, _ in theory.declarations
        if (parts := arguments(term, "decoder", 2)) and name_and_arity(parts[0]) in asked
    ]
    return lines and [*lines, "% What a decoder's keys have learned is not in this text."]
