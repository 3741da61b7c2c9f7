import math

import pytest

from nsprolog import Program
from tests.analysis.random_worlds import distinct_names, weight
from tests.oracle import SEMIRINGS, RandomProgram, ground_instances, text


def explained(source, query, **options):
    return Program.from_string(source).explain(queries=[query], **options)[query]


def all_proofs(oracle, goal):
    """The assumptions of each well-founded proof that derives every atom in just one way.

    An atom that can be proved without assumptions is always proved so.
    """
    plain = [(g, None) for r in oracle.rules if not r.weights for g in r.instances()]
    rules = plain + [(choice, number) for number, choice in enumerate(oracle.choices)]

    possible, sure = set().union(*oracle.worlds.values()), set()
    for _ in range(2 * len(plain)):
        for rule, _ in plain:
            if all(atom in sure if sign else atom not in possible for sign, atom in rule.body):
                sure.add(rule.heads[0])

    def prove(goals, above, done, assumed):
        if not goals:
            yield done, assumed
            return
        (positive, atom), *rest = goals
        if not positive:
            yield from prove(rest, above, done, assumed | {("not", atom)})
        elif atom in done or atom in sure:
            yield from prove(rest, above, done, assumed)
        elif atom not in above:
            for rule, number in rules:
                for at in (at for at, head in enumerate(rule.heads) if head == atom):
                    own = assumed | ({(number, at)} if rule.weights else set())
                    for proved, needs in prove(rule.body, above | {atom}, done, own):
                        yield from prove(rest, above, proved | {atom}, needs)

    return {needs for _, needs in prove([(True, goal)], set(), frozenset(), frozenset())}


def probability(oracle, assumed):
    models = oracle.models()
    agree = [
        picks
        for picks in models
        if all(b not in oracle.worlds[picks] if a == "not" else picks[a] == b for a, b in assumed)
    ]
    return sum(weight(oracle, p) for p in agree) / sum(weight(oracle, p) for p in models)


def test_best_proofs_agree_with_enumeration():
    compared = 0
    for oracle in map(RandomProgram, range(100)):
        if oracle.values(SEMIRINGS["probability"]) is None:
            continue
        found = Program.from_string(oracle.text()).explain(top=3)
        for atom in {atom for query in oracle.queries for atom in ground_instances(query)}:
            expected = {probability(oracle, proof) for proof in all_proofs(oracle, atom)} - {0}
            why = found.get(text(atom))
            probabilities = [proof.probability for proof in why.proofs] if why else []
            assert probabilities[:1] == pytest.approx(sorted(expected)[-1:]), oracle.text()
            assert all(any(math.isclose(p, e) for e in expected) for p in probabilities)
            if probabilities:
                skipped = [e for e in expected if e > probabilities[-1] + 1e-9]
                assert all(any(math.isclose(p, e) for p in probabilities) for e in skipped)
                assert probabilities == sorted(probabilities, reverse=True)
                compared += 1
    assert compared > 100


def nudged_values(oracle, semiring, number, head, step):
    """The oracle's values once a head's weight has grown by `step`, at the others' expense."""
    choice = oracle.choices[number]

    class Nudged(type(semiring)):
        def labels(self, other):
            labels = semiring.labels(other)
            if other is choice:
                if semiring is not SEMIRINGS["tropical"]:
                    if len(labels) > len(choice.heads):
                        labels[-1] -= step
                    else:
                        share = step / (1 - labels[head])
                        labels = [
                            x if at == head else x * (1 - share) for at, x in enumerate(labels)
                        ]
                labels[head] += step
            return labels

    return oracle.values(Nudged(*semiring))


@pytest.mark.parametrize("spec", ["probability", "pnorm(p=2)", "pnorm(p=0.5)"])
@pytest.mark.parametrize("with_torch", [False, True])
def test_influences_agree_with_differences_of_enumerated_values(spec, with_torch):
    compared = 0
    for oracle in map(RandomProgram, range(40)):
        names = distinct_names(oracle)
        is_interior = all(min(choice.outcome_weights()) > 0 for choice in oracle.choices)
        if not (names and is_interior and len(oracle.worlds) < 100):
            continue
        if oracle.values(SEMIRINGS[spec]) is None:
            continue
        program = Program.from_string(oracle.text())
        options = {"model": program.model(spec)} if with_torch else {"semiring": spec}
        found = program.explain(top=100, **options)
        for number, row in enumerate(names):
            for head, name in enumerate(row):
                up, down = (
                    nudged_values(oracle, SEMIRINGS[spec], number, head, s) for s in (1e-6, -1e-6)
                )
                for query, why in found.items():
                    slope = sum(each.gradient for each in why.influences if each.choice == name)
                    assert slope == pytest.approx((up[query] - down[query]) / 2e-6, abs=1e-5)
                    compared += bool(slope)
    assert compared > 15


@pytest.mark.parametrize(
    "spec, expected",
    [
        ("probability", {"a": 0.4, "b": 0.7}),
        ("log", {"a": 0.4 / 0.72, "b": 0.7 / 0.72}),
        ("maxtimes", {"a": -0.6, "b": 0.7}),  # (1 - a) b
        ("godel", {"b": 1}),  # min(1 - a, b)
        ("tropical", {"a": 1}),
        ("count", {}),
    ],
)
def test_influences_in_fixed_semirings(spec, expected):
    why = explained("0.3::a. 0.6::b. q :- a; b.", "q", semiring=spec)
    assert {each.choice: each.gradient for each in why.influences} == pytest.approx(expected)


def test_a_tree_names_its_clauses_and_lines():
    source = "0.3::a.\nb(1).\n0.5::q(X) :-\n  a, % why\n  b(X), \\+ c.\n0.1::c."
    (proof,) = explained(source, "q(1)").proofs
    assert proof.probability == pytest.approx(0.3 * 0.5 * 0.9)
    rows = [(step.depth, step.goal, step.line, step.weight) for step in proof.steps]
    assert rows == [
        (0, "q(1)", 3, 0.5),
        (1, "a", 1, 0.3),
        (1, "b(1)", 2, None),
        (1, "\\+c", None, None),
    ]
    assert proof.steps[0].clause == "0.5::q(X) :- a, b(X), \\+c."


def test_a_shared_choice_is_paid_for_once():
    why = explained("0.5::a. 0.4::b. l :- a. r :- a. q :- b. q :- l, r.", "q", top=1)
    assert (why.proofs[0].probability, why.is_exact) == (0.5, True)
    assert [step.repeated for step in why.proofs[0].steps] == [False] * 4 + [True]


def test_proofs_that_cannot_hold_are_left_out():
    source = "0.5::a; 0.5::b. 0.1::c. 0.9::d. q :- a, b. q :- c. q :- d. q :- q. evidence(\\+d)."
    (proof,) = explained(source, "q").proofs
    assert [step.goal for step in proof.steps] == ["q", "c"]
    assert "no proof" in str(explained("0.5::a; 0.5::b. q :- a, b.", "q"))


def test_an_atom_may_follow_from_itself_under_another_call():
    source = "d(1). p(X) :- var(X), !, d(X), p(X). 0.5::p(1). q :- p(_)."
    assert [proof.probability for proof in explained(source, "q").proofs] == [0.5]


def test_costs_rank_proofs_in_the_tropical_semiring():
    why = explained("5::a. 1::b. 2::c. q :- a. q :- b, c.", "q", semiring="tropical")
    assert [[step.goal for step in p.steps] for p in why.proofs] == [["q", "b", "c"], ["q", "a"]]
    assert why.proofs[0].probability is None


def test_a_deep_proof_among_exponentially_many():
    source = """
        0.9::e(N, hi). 0.5::e(N, lo).
        p(0).
        p(N) :- N > 0, M is N - 1, p(M), e(N, _)."""
    why = explained(source, "p(600)", top=2)
    best = 600 * math.log(0.9)
    assert [p.log_probability for p in why.proofs] == pytest.approx([best, best + math.log(5 / 9)])
    assert max(map(len, str(why).split("\n"))) < 200
    assert why.is_exact


def test_a_search_that_is_cut_short_says_so():
    source = """
        0.6::e(N, hi). 0.5::e(N, lo). 0.9::shared.
        p(0).
        p(N) :- N > 0, M is N - 1, p(M), e(N, _), shared."""
    why = explained(source, "p(40)", top=1)
    assert why.proofs[0].probability == pytest.approx(0.9 * 0.6**40)
    assert not why.is_exact and "cut short" in str(why)


def test_an_influence_among_many_follows_the_evidence_that_is_tied_to_it():
    source = "0.5::a(_). 0.5::b(_). 0.5::c(_). seen(I) :- a(I) ; b(I). also(I) :- b(I) ; c(I).\n"
    each = "query(a({0})). evidence(seen({0})). evidence(also({0}))."
    explained = Program.from_string(source + " ".join(map(each.format, range(60)))).explain()
    for at in range(60):  # the value is a (b + (1 - b) c) / (b + (1 - b) a c)
        slopes = {x.choice: x.gradient for x in explained[f"a({at})"].influences}
        assert slopes == pytest.approx({f"a({at})": 0.96, f"b({at})": -0.32, f"c({at})": 0.16})


def test_each_of_many_answers_has_its_own_influences():
    count = 120
    source = "".join(f"0.5::a({at}). query(q({at})). " for at in range(count))
    source += f"0.5::a({count}). 0.3::c. q(I) :- a(I), c. q(I) :- J is I + 1, a(J)."
    source += f"all :- \\+ (between(0, {count - 1}, I), \\+ q(I)). query(all)."
    explained = Program.from_string(source).explain()
    for at in range(count):  # the value is b + (1 - b) a c
        slopes = {each.choice: each.gradient for each in explained[f"q({at})"].influences}
        assert slopes == pytest.approx({f"a({at + 1})": 0.85, "c": 0.25, f"a({at})": 0.15})
    assert explained["all"].influences[0].choice == "c"
