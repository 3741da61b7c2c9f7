"""Saying what made a question too hard to compile, and what to try instead."""

from collections import Counter

from nsprolog.compile.problem import extract, split
from nsprolog.errors import LimitError
from nsprolog.ground.faults import brief
from nsprolog.ground.formula import Outcome
from nsprolog.inference.questions import Question
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Struct

_ADVICE = (
    "Try --method approximate, with which run and train estimate values, "
    "or --semantics proofs, which sums over proofs instead of worlds"
)


def blamed(error: LimitError, question: Question) -> LimitError:
    """The error, with the size of the question's largest part and its commonest predicate."""
    formula, count = question.formula, len(question.answers)
    literals = question.literals
    problem, _ = extract(formula, literals[:count], literals[count:], lambda _: 2)
    part = max(split(problem), key=lambda each: each.rule_count, default=None)
    if part is None or not part.rules:
        return error
    leaves = (formula.nodes[node] for node in part.labels)
    choices = [formula.choices[leaf.choice] for leaf in leaves if isinstance(leaf, Outcome)]
    heads = (choice.heads[0] for choice in choices)
    keys = [(head.name, len(head.args)) if type(head) is Struct else (head, 0) for head in heads]
    if not keys:
        return error
    ((key, most),) = Counter(keys).most_common(1)
    own = set(part.answers)
    goals = (a.term for a, literal in zip(question.answers, problem.answers) if literal in own)
    subject = brief(goal) if (goal := next(goals, "true")) != "true" else "the goal"
    subject = f"{subject} with the evidence" if part.evidence else subject
    share = "all" if most == len(keys) else f"{most:,}"
    cycle = max(map(len, part.cycles.values()), default=0)
    error.cause += (
        f". {len(keys):,} choices, {share} of {show(key[0])}/{key[1]}, are tied together by the "
        f"{part.rule_count:,} ground rules of {subject}"
        + (f", with {cycle:,} atoms in one cycle" if cycle else "")
        + f". {_ADVICE}"
    )
    error.args = (error.cause,)
    error.at(choices[keys.index(key)].position)
    return error
