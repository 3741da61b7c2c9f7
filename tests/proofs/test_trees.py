"""Programs under proofs, against their listed proof trees."""

import os

import pytest
import torch

from nsprolog import Error, Model, Program
from nsprolog.model import joining
from nsprolog.semirings import tensor_semiring
from nsprolog.semirings.base import constants
from nsprolog.semirings.labels import fact_labels
from nsprolog.semirings.learnable.power_mean import PowerMean
from tests.proofs.algebras import Cross, Matrices, Relations, Signed
from tests.proofs.programs import PLAIN, over_trees, small_programs, total

COUNT = int(os.environ.get("PROOFS", 40))


@pytest.fixture(scope="module")
def programs():
    return small_programs(COUNT)


def solve(text, semiring=None, **options):
    return Program.from_string(text).solve(semiring, semantics="proofs", **options)


def proved(found, wanted):
    """Without the ground queries that have no proof."""
    return {goal: value for goal, value in found.items() if goal in wanted or "(" in goal}


@pytest.mark.parametrize("spec", PLAIN)
def test_scalar_semirings(programs, spec):
    for drawn in programs:
        found, wanted = solve(drawn.source, spec, queries=drawn.queries), over_trees(drawn, spec)
        assert proved(found, wanted) == pytest.approx(wanted), drawn.source


@pytest.mark.parametrize("spec", ["probability", "godel"])
def test_complements(spec):
    for drawn in small_programs(COUNT, complements=True):
        found, wanted = solve(drawn.source, spec, queries=drawn.queries), over_trees(drawn, spec)
        assert proved(found, wanted) == pytest.approx(wanted), drawn.source


@pytest.mark.parametrize(
    "spec",
    [*PLAIN, "expectation", "entropy", "algebra(dim=2)", "flow", "learned(pnorm(p=[1, 3]))"]
    + ["matrix", "product(probability, maxtimes)", Matrices, Cross, Signed, Relations],
)
def test_tensor_semirings(programs, spec):
    semiring = (tensor_semiring(spec) if isinstance(spec, str) else spec()).double()
    one = constants(semiring, torch.zeros(1).double())[1]

    def label(weight):
        return fact_labels(semiring, torch.tensor(weight, dtype=torch.float64))[0]

    for drawn in programs[: COUNT // (20 if spec == "flow" else 8)]:
        model = Model(Program.from_string(drawn.source), semiring=semiring, semantics="proofs")
        answers = drawn.answers()
        wanted = [total(x, label, semiring.add, semiring.mul, one) for x in answers.values()]
        found = model.double()(list(answers))
        torch.testing.assert_close(found, semiring.decode(torch.stack(wanted)), msg=drawn.source)


@pytest.mark.parametrize("many_facts", [0, 10**9], ids=["joins", "tables"])
@pytest.mark.parametrize("p", [None, -1])
def test_semirings_that_do_not_distribute_sum_at_each_atom(programs, p, many_facts, monkeypatch):
    monkeypatch.setattr(joining, "MANY_FACTS", many_facts)
    base = Relations(saturation=2)
    semiring = (base if p is None else PowerMean(base, p)).double()

    def label(weight):
        return base.encode(torch.tensor(weight, dtype=torch.float64))

    def add_all(terms):
        return sum(terms) if p is None else (torch.stack(terms) ** p).mean(0) ** (1 / p)

    for drawn in programs[: COUNT // 8]:
        model = Model(Program.from_string(drawn.source), semiring=semiring, semantics="proofs")
        wanted = drawn.by_atoms(label, add_all, base.mul, base.one)
        found = model.double()(list(wanted))
        torch.testing.assert_close(found, torch.stack([*wanted.values()]).sum(1), msg=drawn.source)


LARGE = f"length(L, {600})"  # a call with so many variables is not tabled


@pytest.mark.parametrize(
    "rules",
    [
        "0.5::q :- a, r. 0.2::r :- b, c.",
        f"q :- {LARGE}, s(L). 0.5::s(_) :- a, r(_). 0.2::r(_) :- b, c.",
        "q :- catch(s, _, fail). 0.5::s :- a, r. 0.2::r :- b, c.",
        "0.5::q :- a, member(X, [1, 2]), (X > 1 -> call(r) ; fail). 0.2::r :- b, true, c.",
    ],
)
def test_the_label_comes_first_and_the_tree_gives_the_brackets(rules):
    semiring = Cross()
    half, fifth, a, b, c = semiring.encode(torch.tensor([0.5, 0.2, 0.3, 0.6, 0.9]))
    mul = semiring.mul
    wanted = mul(mul(half, a), mul(mul(fifth, b), c))
    found = solve(f"0.3::a. 0.6::b. 0.9::c. {rules}", semiring, queries=["q"])
    assert found["q"] == pytest.approx(wanted.tolist(), rel=1e-5)


@pytest.mark.parametrize(
    ("rules", "value"),
    [
        ("q :- a, a.", 0.09),
        ("q. q.", 2),
        ("q :- a ; a.", 0.6),
        ("q :- member(_, [x, y, x]), a.", 0.9),
        ("q :- a, \\+ a.", 0.21),
        ("0.2::q; 0.5::r. 0.1::q.", 0.3),
        ("q :- two, !, a. q.", 0.3),
        ("q :- once(two), (two -> a ; fail).", 0.3),
        ("q :- (two *-> a ; fail).", 0.6),
        ("q :- a, \\+ two. q :- \\+ \\+ two.", 1),
        ("q :- \\+ (two, a).", 0.4),
        ("q :- a, findall(x, two, [_, _]), setof(x, two, [_]), forall(two, two).", 0.3),
        ("q :- a, catch(throw(x), x, two).", 0.6),
        ("q :- \\+ p. q :- a. p. p :- throw(never).", 0.3),
        ("q :- \\+ l(3), (l(2) -> a). l(1). l(2) :- l(1). l(X) :- l(X).", 0.3),
        ("q :- assertz(new), new, a.", 0.3),
        ("q :- maplist([_]>>a, [1, 2]).", 0.09),
        ("q :- phrase(s, [x, x]). 0.5::s --> [x], s. 0.4::s --> [].", 0.1),
        ("q :- free(_). 0.5::free(_X).", 0.5),
        ("q :- subquery((a, a), P), P < 0.1.", 1),
        (
            "q :- e(X), X = 2. e(0). e(N) :- e(M), M < 2, \\+ o(M), N is M+2. o(X) :- e(X), X > 5.",
            1,
        ),
    ],
)
def test_every_use_counts_and_the_rest_is_prolog(rules, value):
    assert solve(f"0.3::a. two. two. {rules}", queries=["q"]) == {"q": pytest.approx(value)}


@pytest.mark.parametrize(
    ("line", "spec", "cause"),
    [
        ("q :- r, !.", None, "r/0 involves a weight.* before a cut"),
        ("q :- (a -> true ; true).", None, "a/0 involves a weight.* a condition"),
        ("q :- once(r).", None, "involves a weight.* a condition"),
        ("q :- (\\+ a -> true ; true).", None, "a/0 involves a weight.* cut"),
        ("q :- findall(x, a, _).", None, "findall/3 involves a weight"),
        ("q :- setof(x, r, _).", None, "setof/3 involves a weight"),
        ("q :- a, assertz(z).", None, "side effect"),
        ("q :- catch((a, throw(x)), x, true).", None, "no error can be caught"),
        ("q :- \\+ r.", "tropical", "needs a complement.* tropical has not"),
        ("q :- \\+ \\+ r.", "pnorm(p=1)", "needs a complement"),
        ("q. evidence(a).", None, "the evidence on a has no meaning under proofs"),
        ("q :- a, \\+ q.", None, "cycle through negation"),
    ],
)
def test_what_has_no_meaning_is_refused_at_its_line(line, spec, cause):
    with pytest.raises(Error, match=cause) as caught:
        solve(f"0.3::a.\nr :- a, a.\n{line}\n\nquery(q).", spec)
    assert caught.value.position.line == 3


def test_one_program_answers_in_both_semantics():
    program = Program.from_string("0.5::a. q :- a, a. query(q).")
    values = [program.solve(semantics=name)["q"] for name in ("worlds", "proofs", "worlds")]
    assert values == [0.5, 0.25, 0.5]
