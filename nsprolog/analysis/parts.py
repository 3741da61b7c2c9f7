"""Circuits for one answer each, where a pass over that of all answers would cost far more."""

from collections.abc import Iterator
from itertools import chain

from nsprolog.compile.graphs import graph_of
from nsprolog.ground.formula import Formula, Outcome
from nsprolog.ground.grounder import Answer, Observation
from nsprolog.inference.answering import Inquiry, compile_question
from nsprolog.inference.questions import Compiled, Question

_FEW_ANSWERS, _FEW_ELEMENTS = 8, 200
_ELEMENTS_PER_LITERAL = 20  # compiling a literal takes about as long as a pass over so many


def in_parts(inquiry: Inquiry) -> Iterator[tuple[list[Answer], Compiled]]:
    """Each answer that has few rules with a circuit of its own, and then the rest with theirs."""
    question, labelling, formula = inquiry.question, inquiry.labelling, inquiry.question.formula
    most = (inquiry.compiled.circuit.element_count - _FEW_ELEMENTS) // _ELEMENTS_PER_LITERAL
    if most <= 0 or len(question.answers) <= _FEW_ANSWERS or not labelling.has_laws:
        yield question.answers, inquiry.compiled
        return

    def part(answers: list[Answer], observed: list[Observation]) -> tuple[list[Answer], Compiled]:
        asked = question._replace(answers=answers, observations=observed)
        return answers, compile_question(asked, labelling, inquiry.budget)

    # In a distribution, the evidence that is not tied to an answer cancels out.
    groups, others = _connected(question) if labelling.powers() else None, []
    for answer in question.answers:
        observed = question.observations
        if groups and (below := _few_below(formula, [answer.literal], most)):
            met = {id(group): group for x in below if (group := groups.get(_key(formula, x)))}
            observed = [*chain.from_iterable(met.values())]
        if _few_below(formula, [answer.literal, *(each.literal for each in observed)], most):
            yield part([answer], observed)
        else:
            others.append(answer)
    if len(others) == len(question.answers):
        yield others, inquiry.compiled
    elif others:
        yield part(others, question.observations)


def _few_below(formula: Formula, roots: list[int], most: int) -> set[int] | None:
    """The nodes below `roots`, unless they have `most` literals. It looks at no more than that."""
    pending, seen, most = list(roots), set(), most - len(roots)
    while pending and most > 0:
        if (node := abs(pending.pop())) not in seen:
            seen.add(node)
            for body in bodies if isinstance(bodies := formula.nodes[node], list) else ():
                pending += body
                most -= len(body)
    return seen if most > 0 else None


def _key(formula: Formula, node: int) -> int:
    """One number for all the outcomes of a choice, and for any other node its own."""
    return -1 - leaf.choice if isinstance(leaf := formula.nodes[node], Outcome) else node


def _connected(question: Question) -> dict[int, list[Observation]]:
    """For the `_key` of each node below the evidence, the observations that are tied to it."""
    formula, observations = question.formula, question.observations
    nodes = chain.from_iterable(formula.components(each.literal for each in observations))
    stars = ([_key(formula, x) for x in (node, *formula.children(node))] for node in nodes)
    graph = graph_of((star[0], other) for star in stars for other in star)
    groups: dict[int, list[Observation]] = {}
    for each in observations:
        if (key := _key(formula, abs(each.literal))) not in groups:
            group, layer = list[Observation](), {key}
            while layer:
                groups.update(dict.fromkeys(layer, group))
                layer = {other for x in layer for other in graph[x] if other not in groups}
        groups[key].append(each)
    return groups
