"""The joins against backtracking, and against the tabled grounder. JOINS=2000 runs more seeds."""

import os
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import dijkstra

from nsprolog import Limits, Model, Program
from nsprolog.errors import Error, LimitError, ProgramError
from nsprolog.inference import answering
from nsprolog.model import Goal, joining
from nsprolog.semirings import Semiring
from nsprolog.syntax.printer import show
from nsprolog.training import train
from tests.proofs.tables import RandomTables, atom

SEEDS = int(os.environ.get("JOINS", 25))
PROOFS = ":- semantics(proofs).\n"


class Ordered(Semiring):
    """2 x 2 matrices, in which no two labels commute."""

    dim, zero, one = 4, 0.0, torch.eye(2).flatten()

    def add(self, a, b):
        return a + b

    def mul(self, a, b):
        return (a.unflatten(-1, (2, 2)) @ b.unflatten(-1, (2, 2))).flatten(-2)

    def encode(self, weights):
        return torch.stack([weights, weights**2, 1 - weights, weights / 2], -1)


class Unbracketed(Ordered):
    """A product that does not associate either."""

    def mul(self, a, b):
        return (super().mul(a, b) + a).tanh()


@pytest.fixture(params=["joins", "tables"])
def route(request, monkeypatch):
    """Forces one grounder, and then checks that the other did no work."""
    monkeypatch.setattr(joining, "MANY_FACTS", 0 if request.param == "joins" else 10**9)
    if request.param == "joins":
        compiled = Model.compiled

        def only_unproved(model, goals, *rest, **options):
            prepared = compiled(model, goals, *rest, **options)
            assert not any(goal.possible for goal in prepared), "the joins gave up"
            return prepared

        monkeypatch.setattr(Model, "compiled", only_unproved)


def by_text(distribution):
    return {show(term): value for term, value in distribution.items() if value.any()}


def test_random_rules_sum_their_proofs_in_order(route):
    semiring = Ordered()

    @cache
    def product(weights):
        if not weights:
            return semiring.one
        return semiring.mul(product(weights[:-1]), semiring.encode(torch.tensor(weights[-1])))

    for seed in range(SEEDS):
        drawn = RandomTables(seed)
        model = Model(Program.from_string(PROOFS + drawn.text()), semiring=semiring)
        for asked in list(drawn.goals()), list(drawn.goals()):
            goals = [Goal(atom(n, args), hide=[atom(*x) for x in hide]) for n, args, hide in asked]
            for goal, found, total in zip(asked, model.distributions(goals), model(goals)):
                expected = drawn.values(*goal, product)
                where = f"{goal}\n{drawn.text()}"
                assert by_text(found).keys() == expected.keys(), where
                for text, value in by_text(found).items():
                    torch.testing.assert_close(value, expected[text], msg=where)
                torch.testing.assert_close(total, sum(expected.values(), torch.zeros(4)), msg=where)


def test_both_grounders_bracket_alike(monkeypatch):
    text = """0.3::e(0,1). 0.4::e(1,2). 0.6::e(2,3). 0.7::e(1,3). 0.8::e(3,4). near(1). near(2).
        p(X,Y) :- e(X,Y).  0.9::p(X,Z) :- p(X,Y), near(Y), p(Y,Z).  p(X,Z) :- e(X,Y), p(Y,Z)."""
    found = []
    for least in 0, 10**9:
        monkeypatch.setattr(joining, "MANY_FACTS", least)
        model = Model(Program.from_string(PROOFS + text), semiring=Unbracketed())
        found.append([by_text(each) for each in model.distributions(["p(0,_)", "p(_,_)"])])
    assert len(found[0][1]) == 10
    torch.testing.assert_close(*found)


def test_a_goal_with_two_certain_proofs_is_one_term_of_a_mean(route):
    text = """e(0,1). e(1,2). e(1,2). e(0,2). near(X,Y) :- e(X,Y) ; e(Y,X), Y > 0, X < 2.
        0.5::w(1). 0.1::w(2). n(1). n(2). n(2).  q(a) :- n(X), w(X).
        at(0).  at(Y) :- n(_), near(X,Y), at(X), X < Y, w(Y)."""
    model = Model(Program.from_string(PROOFS + text), semiring="powermean")
    assert model(["q(a)", "at(2)"]).tolist() == pytest.approx([0.3, (0.1 + 0.05) / 2])


RECURSIONS = [
    "p(X,Z) :- p(X,Y), e(Y,Z).",
    "p(X,Z) :- e(X,Y), p(Y,Z).",
    "p(X,Z) :- q(X,Y), e(Y,Z). q(X,Y) :- p(X,Y).",
]


def random_graph(seed, scale):
    weights = np.random.default_rng(seed).integers(-12, 9, (7, 7)).clip(0) * scale
    edges = " ".join(f"{weights[a, b]}::e({a},{b})." for a, b in np.argwhere(weights))
    return weights, f"{PROOFS}{edges} p(X,Y) :- e(X,Y). "


@pytest.mark.parametrize("rules", RECURSIONS)
def test_cycles_sum_as_a_linear_solve(rules, route):
    for seed in range(5):
        weights, text = random_graph(seed, 1 / 64)
        goals = [f"p({a},{b})" for a in range(7) for b in range(7)]
        found = Model(Program.from_string(text + rules))(goals).reshape(7, 7)
        assert found.numpy() == pytest.approx(
            np.linalg.solve(np.eye(7) - weights, weights), rel=1e-5
        )


@pytest.mark.parametrize("rules", [*RECURSIONS, "p(X,Z) :- p(X,Y), p(Y,Z)."])
def test_cycles_give_dijkstras_costs(rules, route):
    for seed in range(5):
        weights, text = random_graph(seed, 1.0)
        pairs = [(a, b) for a in range(7) for b in range(7) if a != b]
        model = Model(Program.from_string(text + rules), semiring="tropical")
        found = model([f"p({a},{b})" for a, b in pairs])
        assert found.tolist() == [dijkstra(weights)[pair] for pair in pairs]


def test_many_ground_calls_of_a_recursion_share_one_search():
    program = Program.from_string(
        PROOFS + "at(0). 0.5::at(Y) :- at(X), e(X,Y). total(a) :- e(_,Y), at(Y)."
    )
    program.add_facts("e", [(n // 10, n + 1) for n in range(1110)])
    # Each call on its own would meet all 1,111 answers.
    model = Model(program, limits=Limits(steps=20_000))
    assert model(["total(a)"]).item() == 10 / 2 + 100 / 4 + 1000 / 8


def test_a_ground_call_is_not_looked_up_where_a_free_argument_means_something_else(route):
    text = """at(0). at(Y) :- at(X), allowed(Y), e(X,Y). allowed(Y) :- \\+ closed(Y), e(_,Y).
        e(0,1). e(0,2). e(0,3). closed(3)."""
    found = Model(Program.from_string(PROOFS + text))([f"at({n})" for n in range(4)])
    assert found.tolist() == [1, 1, 1, 0]


def test_a_sum_that_diverges_names_its_predicate_only_if_it_is_needed(route):
    text = "e(a,a). e(b,c). p(X,Y) :- e(X,Y). p(X,Z) :- p(X,Y), e(Y,Z). q(Y) :- p(_,Z), Z == Y."
    model = Model(Program.from_string(PROOFS + text))
    assert model(["q(c)"]).item() == 1
    with pytest.raises(Error, match="p/2"):
        model(["q(a)"])


def test_terms_and_numbers_keep_their_prolog_meaning(route):
    text = """n(1). n(1.0). n(-0.0). n(9007199254740993). pair(f(1, a)). pair(g(2)). pair(f(3, b)).
        twice(Y) :- n(X), Y is 2 * X.  one(X) :- n(X), X =:= 1.  zero(Y) :- n(1), Y is 0 * -1.
        above(X) :- n(X), X > 9007199254740992.  inner(h(B)) :- pair(f(A, B)), (A > 2 ; A < 2).
        sign(S) :- n(X), (X > 0 -> S = up ; S = down).  twin(X) :- n(1), member(X, [a, b, a])."""
    goals = ["twice(_)", "one(_)", "zero(_)", "above(_)", "inner(_)", "sign(_)", "twin(_)"]
    found = Model(Program.from_string(PROOFS + text)).distributions(goals)
    assert [{k: v.item() for k, v in by_text(each).items()} for each in found] == [
        {"twice(2)": 1, "twice(2.0)": 1, "twice(-0.0)": 1, "twice(18014398509481986)": 1},
        {"one(1)": 1, "one(1.0)": 1},
        {"zero(0)": 1},
        {"above(9007199254740993)": 1},
        {"inner(h(a))": 1, "inner(h(b))": 1},
        {"sign(up)": 3, "sign(down)": 1},
        {"twin(a)": 2, "twin(b)": 1},
    ]


def test_each_kind_of_label_has_its_value_and_gradient(route):
    text = """n(1). n(2). t(0.25, X)::a(X) :- n(X).  nn(net, [X])::b(X).  embed(k(X), 0.5)::c(X).
        0.1::d(X, x); 0.7::d(X, y) :- n(X).  q(X) :- n(X), a(X), b(X), c(X), d(X, y)."""
    model = Model(Program.from_string(PROOFS + text), {"net": lambda x: x / 4}).double()
    values = model(model.prepare(["q(1)", "q(2)"]))
    (table,) = model.elements.parameters()
    rows = [model.elements.places[f"k({x})"] for x in (1, 2)]
    expected = 0.25 * torch.tensor([0.25, 0.5]) * table[rows, 0].exp() / 2 * 0.7
    torch.testing.assert_close(values, expected)
    slopes = [torch.autograd.grad(x.sum(), table) for x in (values, expected)]
    torch.testing.assert_close(*slopes)


@pytest.mark.parametrize(
    "rules, value",
    [
        ("q(X) :- e(X,_), !.", 1),
        ("q(X) :- findall(Y, e(X,Y), L), member(_, L).", 2),
        ("0.5::a(_). q(X) :- e(X,Y), \\+ a(Y).", 1),
        ("q(X) :- e(X,_), aggregate_all(count, r(1), 2). r(0). r(0). r(1) :- r(0).", 2),
        (":- table t/1. t(X) :- e(X,_). q(X) :- aggregate_all(count, t(X), 1).", 1),
        ("any(_). q(X) :- e(X,_), any(Y), var(Y).", 2),
        ("q(X) :- e(X,_), down(5000). down(0). down(N) :- N > 0, M is N - 1, down(M).", 2),
    ],
)
def test_anything_else_goes_to_the_tabled_grounder(rules, value):
    program = Program.from_string(PROOFS + rules)
    program.add_facts("e", [(n // 2, n) for n in range(joining.MANY_FACTS)])
    assert Model(program)(["q(3)", "q(a)"]).tolist() == [value, 0]


def test_a_fault_in_a_join_has_its_place():
    program = Program.from_string(PROOFS + "q(X) :- e(X,Y),\n  0 < 1 / Y.")
    program.add_facts("e", [(n, n) for n in range(joining.MANY_FACTS)])
    model = Model(program)
    with pytest.raises(ProgramError, match=":3:.*division by zero"):
        model(["q(1)", "q(0)"])
    assert model(["q(1)"]).item() == 1


def test_a_batch_past_the_limits_is_joined_in_parts(route):
    program = Program.from_string(PROOFS + "0.5::q(X,Y) :- e(X,Y). r(X) :- q(X,_).")
    program.add_facts("e", [(n // 50, n) for n in range(500)])
    model = Model(program, limits=Limits(ground_size=150))
    assert model([f"r({n})" for n in range(10)]).tolist() == [25] * 10


def test_a_result_is_normalised_over_its_other_values(route):
    text = "e(1,a). e(1,b). e(1,b). e(2,a). t(0.25, Y)::w(Y). q(X,Y) :- e(X,Y), w(Y)."
    model = Model(Program.from_string(PROOFS + text))
    logs = model.log_prob(model.prepare(["q(1,a)"]))
    assert logs.exp().tolist() == pytest.approx([1 / 3])
    logs.sum().backward()
    assert sorted(x.grad.item() for x in model.parameters()) == pytest.approx([-0.5, 0.5])


@pytest.mark.parametrize("spec", ["probability", "count", "tropical", "vector(dim=2)"])
def test_a_large_question_gives_what_a_small_one_does(spec, monkeypatch):
    extra = "\n0.25::d(X, 1); 0.5::d(X, 2) :- e(X, _). query(r(2,0,_))."
    extra += " query(d(_,_)). query(p(9,9))."
    for seed in range(5):
        program = Program.from_string(PROOFS + RandomTables(seed).text() + extra)
        tabled = program.solve(spec)
        with monkeypatch.context() as patch:
            patch.setattr(answering, "pose", Mock(side_effect=LimitError("too many steps")))
            found = program.solve(spec)
        assert [(k, type(v)) for k, v in found.items()] == [(k, type(v)) for k, v in tabled.items()]
        assert found == pytest.approx(tabled, abs=1e-6)


def test_distributions_are_shares_of_the_answers_or_of_the_results(route):
    text = """0.2::e(1,a). 0.6::e(1,b). 0.3::e(2,a). 0.1::e(2,c). 0.5::e(3,c). 0.4::e(3,d).
        q(X,Y) :- e(X,Y)."""
    goals = ["q(1,_)", "q(_,c)", "q(_,b)", "q(2,a)", "q(2,b)", "q(4,_)"]
    expected = [[1 / 4, 3 / 4], [1 / 6, 5 / 6], [3 / 4], [3 / 4], [0], []]
    found = Model(Program.from_string(PROOFS + text)).distributions(goals, log=True)
    for own, shares in zip(found, expected, strict=True):
        assert [x.exp().item() for x in own.values()] == pytest.approx(shares)


def test_a_large_layer_and_goals_with_tensors_are_joined(monkeypatch, tmp_path):
    text = """e(a,0,b). e(a,1,c). e(b,2,c). nn(net, [Cell])::pay(Cell). t(0.5, Y)::stop(Y).
        at(_, a).  at(Map, Y) :- at(Map, X), e(X,N,Y), tensor_index(Map, N, Cell), pay(Cell).
        end(Map, Y) :- at(Map, Y), stop(Y)."""
    maps, pose = torch.rand(2, 3), answering.pose
    expected = torch.stack([torch.ones(2), maps[:, 0], maps[:, 1] + maps[:, 0] * maps[:, 2]], 1) / 2

    def too_large(grounder, request):
        if request.queries:
            raise LimitError("too many steps")
        return pose(grounder, request)

    monkeypatch.setattr(answering, "pose", too_large)
    for _ in "compiled", "from the cache":
        model = Model(Program.from_string(PROOFS + text), {"net": lambda x: x}, cache=tmp_path)
        layer = model.layer("end(Map, Y)", ["Map"])
        assert layer.answers == ["end(Map,a)", "end(Map,b)", "end(Map,c)"]
        torch.testing.assert_close(layer(maps), expected)
        torch.testing.assert_close(layer.log_prob(maps).exp(), expected / expected.sum(1, True))
        goals = [Goal(f"end(Map, {y})", inputs={"Map": maps[0]}) for y in "c_d"]
        torch.testing.assert_close(
            model(goals), torch.tensor([expected[0, 2], expected[0].sum(), 0])
        )


def test_evidence_is_refused_beside_a_large_table():
    program = Program.from_string(PROOFS + "0.5::q(X) :- e(X). evidence(q(1)).")
    program.add_facts("e", range(joining.MANY_FACTS))
    with pytest.raises(Error, match="no meaning under proofs"):
        Model(program)(["q(2)"])


def test_a_decoder_learns_from_true_goals_on_a_large_table():
    program = Program.from_string(PROOFS + "embed(w(R))::w(R). q(X,Y) :- e(X,R,Y), w(R).")
    program.add_facts("e", [(n // 3, "abc"[n % 3], n) for n in range(300)])
    model, goals = (
        Model(program, semiring="vector(dim=4)"),
        [f"q({n},{3 * n + n // 50})" for n in range(100)],
    )
    for right, wrong in (goals[:50], goals[50:]), (goals[50:], goals[:50]):
        train(model, right[:25], epochs=30, progress=False)
        assert (
            model.log_prob(right[25:]).exp().min() > 0.9 > 0.1 > model.log_prob(wrong).exp().max()
        )
