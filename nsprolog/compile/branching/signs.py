"""Cheap signs that branching will beat elimination."""

from nsprolog.compile.problem import Problem

_MOST_RULES = 70_000  # the masks take memory by their square
_MANY_OUTCOMES, _RULES_PER_LEAF = 256, 8
_SHORT_BODY, _FEW_ATOMS = 4, 16


def is_wide(problem: Problem) -> bool:
    """Whether a variable has very many outcomes, or most bodies are long but form no table."""
    if problem.rule_count > _MOST_RULES:
        return False
    if max(map(len, problem.labels.values()), default=0) > _MANY_OUTCOMES:
        return problem.rule_count < _RULES_PER_LEAF * len(problem.leaves)  # more are a table
    if len(problem.rules) < _FEW_ATOMS:
        return False
    lengths = dict.fromkeys([*problem.leaves, *(-leaf for leaf in problem.leaves)], 0)
    lengths.update(dict.fromkeys(problem.cycles, 1))
    excess, length = 0, lengths.__getitem__
    for atom, bodies in problem.rules.items():
        total = sum([sum(map(length, body)) for body in bodies])
        is_conjunction = len(bodies) == 1 and atom not in problem.cycles
        lengths[atom], lengths[-atom] = min(total, len(problem.rules)) if is_conjunction else 1, 1
        if not is_conjunction:
            excess += total - len(bodies) * (_SHORT_BODY + len(bodies).bit_length() - 1)
    return excess > 0


def is_routed(problem: Problem) -> bool:
    """Whether most rules of its cycles need one of several outcomes, as the steps of a walk do."""
    labels, leaves = problem.labels, problem.leaves
    steps = {x for x, (variable, _) in leaves.items() if len(labels[variable]) > 2}
    bodies = [body for atom in problem.cycles for body in problem.rules[atom]]
    routed = sum(not steps.isdisjoint(body) for body in bodies)
    return problem.rule_count <= _MOST_RULES and 2 * routed > len(bodies)
