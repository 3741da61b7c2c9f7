"""The hidden operators that the experiments take as the truth."""

import math
from itertools import product
from random import Random

import pytest

from programs.experiments import routes


@pytest.mark.parametrize("name", routes.OPERATORS)
def test_hidden_operators_agree_with_enumeration(name):
    edges, weights = ((0, 1), (1, 2), (2, 3), (0, 2), (1, 3)), [0.3, 0.8, 0.6, 0.1, 0.5]
    program = "".join(f"{w}::edge{edge}. " for w, edge in zip(weights, edges)) + routes.RULES
    worlds = []
    for world in product([True, False], repeat=5):
        reached = {0}
        for (start, end), present in sorted(zip(edges, world)):
            reached |= {end} if present and start in reached else set()
        if 3 in reached:
            chance = math.prod(w if x else 1 - w for w, x in zip(weights, world))
            worlds.append((chance, sum(world), sum(w * x for w, x in zip(weights, world))))
    expected = {
        "2-norm": math.log(math.hypot(*(chance for chance, _, _ in worlds))),
        "max-times": math.log(max(chance for chance, _, _ in worlds)),
        "shortest path": -min(cost for _, _, cost in worlds),
        "expectation": sum(chance * count for chance, count, _ in worlds),
        "count modulo 3": sum(chance for chance, count, _ in worlds if count % 3 == 0),
    }
    program = routes.nsprolog.Program.from_string(program)
    batch = routes.FormulaBatch([routes.WeightedFormula.from_program(program, "reached(3)")])
    assert routes.OPERATORS[name].value(batch).item() == pytest.approx(expected[name])


@pytest.mark.parametrize("size", [1, 5, 8, 80])
def test_a_program_has_as_many_choices_as_asked_for(size):
    assert routes.compiled(routes.network(Random(0), size)).circuit.choice_count == size
