import random

import pytest

from nsprolog.circuit import ZERO, scope
from tests.compile.worlds import Case, random_case


def check(case: Case, exact_scope, order=None):
    compiled = case.compile(exact_scope=exact_scope, order=order)
    circuit = compiled.circuit
    labels = case.labels(normalised=not exact_scope)
    values, given = case.evaluate(compiled, labels)
    observed = case.models(None)
    for at, answer in enumerate(case.answers):
        models = case.models(answer)
        choices = case.depends_on(models) | case.depends_on(observed)
        assert values[at] == case.count(models, choices, labels)
        assert given[at] == case.count(observed, case.depends_on(observed), labels)
        assert (circuit.roots[at] == ZERO) == (not models)
        assert (circuit.given[at] == ZERO) == (not observed)
        if exact_scope:
            assert {compiled.choices[choice] for choice in scope(circuit, at)} == choices


@pytest.mark.parametrize("exact_scope", [True, False])
def test_random_formulas_match_enumeration(exact_scope):
    for seed in range(300):
        check(random_case(random.Random(seed)), exact_scope)


def test_values_do_not_depend_on_the_order():
    for seed in range(100):
        check(random_case(random.Random(seed)), True, order=seed)
