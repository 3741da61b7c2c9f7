import random

import pytest

from nsprolog.circuit import ZERO, scope, smooth
from nsprolog.errors import SemiringError
from tests.compile.worlds import Case, random_case


def check(case: Case, scoped=True, **options):
    compiled = case.compile(scoped=scoped, **options)
    circuit = compiled.circuit
    labels = case.labels(normalised=not scoped)
    values, given = case.evaluate(compiled, labels)
    observed = case.models(None)
    certain = {at for at, count in enumerate(case.counts) if count == 1}
    for at, answer in enumerate(case.answers):
        models, choices = case.models(answer), case.scope(answer) - certain
        assert values[at] == case.count(models, choices, labels)
        assert given[at] == case.count(observed, case.scope(None) - certain, labels)
        assert (circuit.roots[at] == ZERO) == (not models)
        assert (circuit.given[at] == ZERO) == (not observed)
        if scoped:
            assert {compiled.choices[choice] for choice in scope(circuit, at)} == choices


@pytest.mark.parametrize("scoped", [True, False])
def test_random_formulas_match_enumeration(scoped):
    for seed in range(300):
        check(random_case(random.Random(seed)), scoped)


def test_values_do_not_depend_on_the_order():
    for seed in range(100):
        check(random_case(random.Random(seed)), order=seed)


def test_a_circuit_for_probabilities_cannot_be_smoothed():
    with pytest.raises(SemiringError, match="sum to one"):
        smooth(random_case(random.Random(0)).compile(scoped=False).circuit)
