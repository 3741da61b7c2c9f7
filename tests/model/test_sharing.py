"""Sharing circuits between goals must never change a value.

The reference is the plain pipeline, which grounds each goal by itself with its own constants.
"""

import random

import pytest
import torch

from nsprolog import Model, Program, errors
from nsprolog.model import Goal
from nsprolog.model.goals import GoalReader
from nsprolog.syntax.operators import Operators
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term

BASE = "0.3::f(X). 0.6::g(X, Y). "
CONSTANTS = ["1", "2", "3", "1.0", "a", "f", "[]", '"a"']


def agree(text, goals):
    program = Program.from_string(text)
    expected = [sum(program.solve(queries=[goal]).values()) for goal in goals]
    assert Model(program).double()(goals).tolist() == pytest.approx(expected), text
    model = Model(program).double()
    assert [model([goal]).item() for goal in goals] == pytest.approx(expected), text


@pytest.mark.parametrize(
    "rules",
    [
        "q(X, Y) :- f(X), f(Y).",
        "q(X, Y) :- f(X), f(2), g(Y, X).",
        "q(X, Y) :- f(X), Z is 1 + 1, f(Z), X \\== Y.",
        "q(X, Y) :- X @< Y, f(X).",
        "q(X, Y) :- msort([X, Y], [Z|_]), f(Z), f(X).",
        "q(X, Y) :- member(Z, [X, 3]), f(Z), \\+ f(Y).",
        "q(X, Y) :- atom(X), f(Y).",
        "q(X, _) :- G =.. [f, 1], G, f(X).",
        "q(X, _) :- maplist(f, [1, 2]), f(X).",
        "q(X, Y) :- findall(Z, (member(Z, [X, Y]), f(Z)), [1]).",
        "q(X, Y) :- aggregate_all(count, (member(Z, [X, 2]), f(Z)), Y).",
        "q(X, Y) :- f(X), length(L, 2), L = [X|_], length(L, N), f(N), f(Y).",
        "q(X, Y) :- f(X), g(X, Y). evidence(f(3), false).",
        "q(X, Y) :- h(X), f(Y). h(X) :- f(X). \\+h(2) :- f(1).",
        "q(X, Y) :- f(X), (var(Y) -> fail ; true), Y is 1.",
        "q(X, Y) :- f(X), r(X, Y). r(1, 2). r(X, X). r(_, Y) :- f(3), Y is 3.",
        "q(X, Y) :- f(X), r(Y). r(_).",
    ],
)
def test_constants_that_a_program_looks_at_are_kept(rules):
    rng = random.Random(0)
    pairs = [(1, 1), (1, 2), (1, 3), (1, "a"), (2, 1), (2, 2), (3, 1), ("a", 1)]
    pairs += [rng.choices(CONSTANTS, k=2) for _ in range(4)]
    agree(":- use_module(library(apply)). " + BASE + rules, [f"q({x}, {y})" for x, y in pairs])


def test_a_goal_may_name_the_predicate_that_a_library_calls():
    agree(BASE + "q(P, X) :- maplist(P, [1]), f(X).", ["q(f, 1)", "q(f, 2)"])


def random_program(rng):
    def term():
        return rng.choice(["X", "X", "Y", "Y", "s(X)", "[X,Y]", rng.choice(CONSTANTS)])

    def literal(callees):
        name = rng.choice(["f", "g", "\\+g", "=", "\\==", "@<", *callees, *callees])
        if name in ("=", "\\==", "@<"):
            return f"{term()} {name} {term()}"
        return f"f({term()})" if name == "f" else f"{name}({term()}, {term()})"

    rules = []
    for name, callees in ("r", []), ("r", []), ("q", ["r"]), ("q", ["r"]):
        head = rng.choice(["X, Y", "X, Y", "Y, X", "s(X), Y"])
        rules.append(f"{name}({head}) :- {', '.join(literal(callees) for _ in range(2))}.")
    return BASE + " ".join(rules)


@pytest.mark.parametrize("seed", range(25))
def test_random_programs(seed):
    rng = random.Random(seed)
    terms = [*CONSTANTS, "s(1)", "s(a)", "[1,2]"]
    agree(random_program(rng), [f"q({rng.choice(terms)}, {rng.choice(terms)})" for _ in range(8)])


def test_constants_that_are_only_passed_around_share_a_circuit():
    text = "nn(net, [X, Y]) :: less(X, Y). up([_]). up([X,Y|Z]) :- less(X, Y), up([Y|Z])."
    model = Model(Program.from_string(text), {"net": lambda x, y: (x + 1) / (x + y + 1)})
    prepared = model.prepare(["up([1,2,3])", "up([7,4,0])", "up([3,3,3])"])
    assert prepared[0].template is prepared[1].template is not prepared[2].template
    assert model(prepared).tolist() == pytest.approx([2 / 4 * 3 / 6, 8 / 12, 4 / 7])


@pytest.mark.parametrize("domain, body", [("[a,b,c]", "true"), ("[a|L]", "L = [b,c]")])
def test_the_values_of_a_neural_disjunction_are_kept(domain, body):
    text = f"nn(net, [X], Y, {domain}) :: f(X, Y) :- {body}."
    model = Model(Program.from_string(text), {"net": lambda places: torch.eye(3)[places]})
    assert model(["f(0, a)", "f(1, b)", "f(2, c)", "f(2, d)"]).tolist() == [1, 1, 1, 0]


def test_a_tensor_that_the_program_names_keeps_its_identity():
    text = "nn(identity, [X]) :: on(X). evidence(on(tensor(x(0))))."
    model = Model(Program.from_string(text), tensors={"x": torch.tensor([0.25, 0.5])})
    assert model(["on(tensor(x(1)))", "on(tensor(x(0)))"]).tolist() == [0.5, 1]


def test_an_error_shows_the_goals_own_constants():
    with pytest.raises(errors.EvidenceError, match=r"f\(7\)"):
        Model(Program.from_string(BASE))([Goal("true", [("f(7)", True), ("f(7)", False)])])


@pytest.mark.parametrize(
    "outline",
    [
        "p(#,[#, #|T],T)",
        "p(-#, - #,(#))",
        "p(#.#,1.#e#,a#)",
        "p('(#)',#)",
        "-(#), \\+ p(#)",
        "p(0x#,#)",
    ],
)
def test_goals_read_the_same_from_a_known_outline(outline):
    reader = GoalReader(Operators())
    for number in "1", "20", "03":
        text = outline.replace("#", number)
        assert show(reader.read(text)) == show(read_term(text))


CACHED = "t(0.25)::a. nn(identity, [X]) :: on(X). 0.5::'b c'(_). q(X) :- a, on(X), 'b c'(\"s\")."


def cached_value(folder, text=CACHED):
    model = Model(Program.from_string(text), cache=folder, tensors={"x": torch.tensor([0.5])})
    return model([read_term("q(tensor(x(0)))")]).item()


def test_the_disk_cache_spares_grounding_and_survives_damage(tmp_path, monkeypatch):
    assert cached_value(tmp_path) == 1 / 16
    (entry,) = tmp_path.iterdir()
    sound = entry.read_bytes()
    for damaged in b"", sound[:-9], sound.replace(b"0.5", b"0.7"):
        entry.write_bytes(damaged)
        assert cached_value(tmp_path) == 1 / 16
        assert entry.read_bytes() == sound
    assert cached_value(tmp_path, CACHED.replace("0.5::", "1.0::")) == 1 / 8
    monkeypatch.delattr("nsprolog.ground.grounder.Grounder.answers")
    monkeypatch.setattr("nsprolog.ground.grounder.Grounder.evidence", lambda self: [])
    assert cached_value(tmp_path) == 1 / 16


def test_python_predicates_bypass_the_disk_cache(tmp_path):
    for holds in True, False:
        program = Program.from_string("0.5::a. q :- a, check.")
        program.theory.add_foreign("check", 0, lambda args, holds=holds: [()] * holds)
        assert Model(program, cache=tmp_path)(["q"]).item() == holds / 2


def test_a_batch_that_comes_again_reads_its_own_tensors():
    text = "nn(identity, [X]) :: on(X). both(X, Y) :- on(X), on(Y)."
    model, rng = Model(Program.from_string(text)), torch.Generator().manual_seed(0)
    for x, y, z in torch.rand(4, 3, generator=rng):
        goals = [Goal("on(X)", inputs={"X": x}), Goal("both(X, Y)", inputs={"X": y, "Y": z})]
        assert model(goals).tolist() == pytest.approx([x.item(), (y * z).item()])


def test_texts_with_one_outline_get_the_shapes_of_their_own_integers():
    rules = "q(X, Y) :- f(X), f(Y), f(2). r(X, Y) :- f(X), X < Y."
    pairs = [(1, 3), (4, 4), (2, 5), (6, 7), (7, 2), (2, 2)]
    agree(BASE + rules, [f"{name}({x}, {y})" for x, y in pairs for name in "qr"])


def test_solving_keeps_every_digit_of_p():
    model = Model(Program.from_string("0.3::a. 0.6::b. q :- a. q :- b."), semiring="pnorm").double()
    model.semiring.log_scale.data.fill_(0.123456789)
    p = model.semiring.p.item()
    expected = sum(weight**p for weight in (0.3 * 0.6, 0.3 * 0.4, 0.7 * 0.6)) ** (1 / p)
    assert model.solve(["q"])["q"] == pytest.approx(expected, rel=1e-13)
