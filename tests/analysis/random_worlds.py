"""The enumerated worlds of a random program, over the choices that nsprolog names."""

import math
from collections import Counter, defaultdict

from tests.oracle import Rule, ground_instances, text


def head_names(choice):
    body = Rule((("x",),), (), choice.body)
    return [
        f"({text(head)}{str(body)[1:]})" if choice.body else text(head) for head in choice.heads
    ]


def distinct_names(program):
    """The names of each choice's heads, or `None` if some are equal and so need numbers."""
    names = [head_names(choice) for choice in program.choices]
    counts = Counter(name for row in names for name in row)
    return names if max(counts.values()) == 1 else None


def weight(program, picks):
    return math.prod(c.outcome_weights()[pick] for c, pick in zip(program.choices, picks))


def enumerated(program, named):
    """For each world over the `named` heads, as its picked heads: its probability and answers.

    It checks that the choices left out have no say in the evidence or the answers.
    """
    names = distinct_names(program)
    instances = {atom for query in program.queries for atom in ground_instances(query)}
    models, groups = program.models(), defaultdict(list)
    for picks in program.worlds:
        picked = {row[pick] for row, pick in zip(names, picks) if pick < len(row)}
        groups[frozenset(picked & set(named))].append(picks)
    worlds = {}
    for picked, group in groups.items():
        if any(picks in models for picks in group):
            assert all(picks in models for picks in group)
            (answers,) = {frozenset(map(text, program.worlds[p] & instances)) for p in group}
            if probability := sum(weight(program, picks) for picks in group):
                worlds[picked] = probability, answers
    return worlds


def true_ones(truths):
    return frozenset(name for name, holds in truths.items() if holds)
