"""`explain`, `ground` and `draw` under proofs."""

import re

import pytest
import torch

from nsprolog import Error, Program
from tests.proofs.algebras import Matrices
from tests.proofs.programs import PLAIN, small_programs, total

LOOP = ":- semantics(proofs).\n0.5::a.\nb.\n0.3::q :- a, b.\n0.6::q :- q, a.\nquery(q)."


@pytest.mark.parametrize("spec", ["probability", "log", "tropical", "godel", "pnorm(p=-1)"])
def test_the_heaviest_proofs_are_those_of_the_listed_trees(spec):
    *algebra, read = PLAIN[spec]
    for drawn in small_programs(20, complements=spec == "godel"):
        program = Program.from_string(drawn.source)
        found = program.explain(4, semiring=spec, semantics="proofs", queries=drawn.queries)
        for goal, trees in drawn.answers().items():
            products = sorted(
                (total([tree], *algebra) for tree in trees), reverse=spec != "tropical"
            )
            weights = [proof.weight for proof in found[goal].proofs]
            assert weights == pytest.approx(list(map(read, products[:4]))), drawn.source


def test_the_size_of_a_matrix_is_its_norm():
    semiring = Matrices()
    for drawn in small_programs(8, most_trees=12):
        program = Program.from_string(drawn.source)
        found = program.explain(semiring=semiring, semantics="proofs", queries=drawn.queries)
        algebra = lambda w: semiring.encode(torch.tensor(w)), None, semiring.mul, semiring.one
        for goal, trees in drawn.answers().items():
            norms = sorted((total([tree], *algebra).norm().item() for tree in trees), reverse=True)
            weights = [proof.weight for proof in found[goal].proofs]
            assert weights == pytest.approx(norms[:3], rel=1e-5)


def test_proofs_may_go_round_a_cycle():
    why = Program.from_string(LOOP).explain()["q"]
    assert [proof.probability for proof in why.proofs] == pytest.approx([0.15, 0.045, 0.0135])
    steps = [(step.depth, step.goal, step.line, step.weight) for step in why.proofs[1].steps]
    assert steps == [
        (0, "q", 5, 0.6),
        (1, "q", 4, 0.3),
        (2, "a", 2, 0.5),
        (2, "b", 3, None),
        (1, "a", 2, 0.5),
    ]
    assert "proof 2, weight 0.045" in str(why) and why.is_exact


def test_the_ground_program_gives_the_same_answers():
    for drawn in small_programs(30, complements=True):
        program, options = Program.from_string(drawn.source), {"queries": drawn.queries}
        text = program.ground(semantics="proofs", **options)
        wanted = program.solve(semantics="proofs", **options)
        assert Program.from_string(text).solve() == pytest.approx(wanted), text


@pytest.mark.parametrize(
    ("rules", "value"),
    [
        ("q :- \\+ \\+ (a, a).", 0.09),
        ("q :- catch(r, _, fail), a. 0.5::r :- a.", 0.045),
        ("q :- p(_), p(1). 0.2::p(1). 0.5::p(X) :- p(X).", 0.16),
        ("q :- f(_), f(2). f(1) :- !, a. f(2) :- a, a.", 0.027),
        ("q :- aux(1), g(_). 0.5::aux(1). 0.2::g(_).", 0.1),
    ],
)
def test_goals_without_an_atom_of_their_own(rules, value):
    program = Program.from_string(f":- semantics(proofs). 0.3::a. {rules} query(q). query((q, a)).")
    found = Program.from_string(program.ground()).solve()
    assert list(found.values()) == pytest.approx([value, value * 0.3])
    assert all(why.proofs for why in program.explain().values()) and program.draw().dot


@pytest.mark.parametrize("spec", ["probability", "vector(dim=3)"])
def test_the_ground_program_keeps_its_decoder(spec):
    program = Program.from_string(
        f""":- semantics(proofs). :- semiring({spec}). :- decoder(p(X, _, _), key(X)).
        :- decoder(other(X), key(X)). other(1). embed(e(X))::e(X). query(p(_, a, _)).
        p(X, a, Y) :- member(X-Y, [1-b, 2-c]), e(X). query(p(3, a, b))."""
    )
    assert Program.from_string(program.ground()).solve() == pytest.approx(program.solve(), abs=1e-6)


def test_a_picture_has_each_atoms_value_and_the_order_of_products():
    dot = Program.from_string(LOOP).draw().dot
    names = dict(re.findall(r'(\w+) \[label="([^"]*)" f', dot))
    products = {}
    for product, factor, place in re.findall(r"(p\w+) -> (\w+) \[label=(\d)\]", dot):
        products.setdefault(product, []).append((int(place), names[factor]))
    loop = [(1, "weight of q\\n0.6"), (2, "q\\n0.21428571"), (3, "a\\n0.5")]
    assert loop in products.values() and len(products) == 2


def test_a_large_picture_is_cut_short():
    text = ":- semantics(proofs). p(0). 0.9::p(N) :- N > 0, M is N - 1, p(M). query(p(500))."
    dot = Program.from_string(text).draw(20).dot
    assert "the top of 501 atoms" in dot and dot.count("fillcolor") < 30


def test_what_needs_worlds_says_so(tmp_path):
    program = Program.from_string(LOOP)
    calls = [program.mpe, program.map, program.dt, program.sample, lambda: program.ground("dimacs")]
    for call in [*calls, lambda: program.save_sdds(tmp_path / "q.sdd")]:
        with pytest.raises(Error, match="needs possible worlds"):
            call()
