"""``rank``, ``hide`` and ``decoder``, against scoring every candidate by itself."""

import math
import random

import pytest
from click.testing import CliRunner

from nsprolog import Model, Program
from nsprolog.cli.group import nsprolog
from nsprolog.errors import DataError, ProgramError
from nsprolog.model import Goal, joining
from nsprolog.training import evaluate, load_model, save_model, train

RULES = """
embed(first(R)) :: first(R).  embed(second(Q, R)) :: second(Q, R).
link(H, Q, T) :- edge(H, R, T), second(Q, R).
link(H, Q, T) :- edge(H, R, X), first(R), edge(X, S, T), second(Q, S).
:- rank(link(H, Q, T), entity(T), edge(H, Q, T)).
:- hide(link(H, Q, T), edge(H, Q, T)).
"""
PROOFS = ":- semantics(proofs)."
ENTITIES = range(9)


def graph(seed):
    draw = random.Random(seed)
    return sorted({(draw.randrange(8), draw.choice("ab"), draw.randrange(8)) for _ in range(14)})


def program_on(edges, text, entities=ENTITIES):
    program = Program.from_string(text)
    program.add_facts("edge", edges)
    program.add_facts("entity", entities)
    return program


@pytest.fixture(params=[0, 10**9], ids=["joins", "tables"])
def route(request, monkeypatch):
    monkeypatch.setattr(joining, "MANY_FACTS", request.param)


@pytest.mark.parametrize("seen", ["Q", "T"])
def test_ranks_are_those_of_scoring_each_candidate(seen, route):
    text = f"{PROOFS}{RULES}:- decoder(link(_, Q, T), seen({seen}))."
    edges = graph(0)
    asked = [*edges[:4], (0, "a", 8), (0, "a", 7), (8, "b", 1)]
    goals = ["link({},{},{})".format(*triple) for triple in asked]
    model = Model(program_on(edges, text), semiring="vector(dim=3)").double().eval()
    unranked = "\n".join(x for x in text.splitlines() if "rank(" not in x and "hide(" not in x)
    ranks, logs = [], []
    for head, relation, tail in asked:
        others = [edge for edge in edges if edge != (head, relation, tail)]
        rivals = [x for x in ENTITIES if (head, relation, x) not in edges + asked]
        queries = [f"link({head},{relation},{x})" for x in (tail, *rivals)]
        found = program_on(others, unranked).solve("vector(dim=3)", queries=queries)
        own, *rest = (round(found[query], 5) for query in queries)
        ranks.append(1 + sum((x > own) + (x == own) / 2 for x in rest))
        logs.append(own - math.log(sum(map(math.exp, [own, *rest]))))
    assert evaluate(model, goals) == pytest.approx(
        {
            "loss": -sum(logs) / len(asked),
            "mrr": sum(1 / rank for rank in ranks) / len(asked),
            "hits@1": ranks.count(1) / len(asked),
            "hits@10": 1,
        },
        abs=1e-4,
    )
    assert model.log_prob(goals[-1:]).item() == pytest.approx(logs[-1], abs=1e-4)


@pytest.mark.parametrize("semantics", ["worlds", "proofs"])
def test_probability_ranks_by_value_and_averages_ties(semantics):
    text = """0.5::near(1). 0.25::near(2). 0.25::near(3). n(X) :- between(1, 6, X).
        :- rank(near(X), n(X))."""
    model = Model(Program.from_string(text), semantics=semantics)
    logs, ranks, sizes = model.rank(["near(1)", "near(3)", "near(6)"])
    assert logs.exp().tolist() == pytest.approx([0.5, 0.25, 0])
    assert (ranks.tolist(), sizes.tolist()) == ([1, 2.5, 5], [6, 6, 6])


@pytest.mark.parametrize("semantics, both", [("worlds", 0.625), ("proofs", 0.75)])
def test_an_example_hides_a_fact_from_itself_alone(semantics, both):
    text = """0.5::e(a,c). 0.5::e(a,b). 0.5::e(b,c). p(X,Y) :- e(X,Y). p(X,Z) :- e(X,Y), e(Y,Z).
        q(X,Y) :- p(X,Y). :- hide(q(X,Y), e(X,Y))."""
    model = Model(Program.from_string(text), semantics=semantics)
    goals = ["p(a,c)", "q(a,c)", Goal("p(a,c)", hide=["e(b,c)"]), "p(a,c)"]
    assert model(goals).tolist() == pytest.approx([both, 0.25, 0.5, both])
    assert model.solve(["q(a,c)"]) == pytest.approx({"q(a,c)": both})


def family(seed, size=40):
    """Each person's parent and friends, and so their grandparent and their friends' friends."""
    draw, people = random.Random(seed), [f"p{seed}_{n}" for n in range(size)]
    parent = {child: draw.choice(people) for child in people}
    edges = [(x, "parent", parent[x]) for x in people]
    edges += [(x, "friend", draw.choice(people)) for x in people for _ in range(3)]
    names = {"parent": "grandparent", "friend": "acquaintance"}
    pairs = [(x, r, z) for x, r, y in edges for middle, s, z in edges if (middle, s) == (y, r)]
    goals = [f"link({x},{names[r]},{z})" for x, r, z in dict.fromkeys(pairs)]
    return edges, people, goals


def test_what_is_learned_on_some_facts_ranks_on_others(tmp_path):
    text = f"{PROOFS}{RULES}:- semiring(vector(dim=4)). :- decoder(link(_, Q, _), asked(Q))."
    (edges, people, goals), (new_edges, new_people, new_goals) = family(0, 60), family(1, 60)
    model, other = Model(program_on(edges, text, people)), program_on(new_edges, text, new_people)
    before = evaluate(Model(other), new_goals)["mrr"]
    train(model, goals, epochs=4, progress=False)
    save_model(model, tmp_path / "model.ckpt")
    loaded = load_model(other, tmp_path / "model.ckpt")
    assert before < 0.6 < 0.95 < evaluate(loaded, new_goals)["mrr"]
    assert other.solve(queries=new_goals[:3], checkpoint=tmp_path / "model.ckpt") == pytest.approx(
        dict(zip(new_goals, loaded(new_goals[:3]).tolist())), rel=1e-4
    )


def test_the_commands_train_and_report_ranks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edges, people, goals = family(2, 60)
    facts = ["edge({},{},{}).".format(*x) for x in edges] + [f"entity({x})." for x in people]
    (tmp_path / "m.pl").write_text("\n".join([PROOFS, RULES, *facts]))
    (tmp_path / "d.pl").write_text("".join(f"{goal}.\n" for goal in goals))
    trained = CliRunner().invoke(nsprolog, "train m.pl --data d.pl --out m.ckpt --epochs 4".split())
    assert trained.exit_code == 0, trained.output
    shown = CliRunner().invoke(nsprolog, "evaluate m.pl --data d.pl --load m.ckpt".split()).output
    figures = dict(line.replace(":", "").split() for line in shown.splitlines())
    assert float(figures["mrr"]) > 0.9 and {"hits@1", "hits@10"} < figures.keys()


@pytest.mark.parametrize(
    "directive, cause",
    [
        ("rank(p(X, a), e(X))", "a variable of its own"),
        ("rank(p(_, _), e(_))", "must give values"),
        ("rank(r(X), e(X))", "unknown predicate r/1"),
        ("rank(p(_, X), f(X))", "unknown predicate f/1"),
        ("rank(p(_, X), p(_, X))", "cannot be uncertain"),
        ("hide(p(X, _), f(X))", "no facts of f/1"),
        ("hide(p(_, _), e(_))", "has a variable that"),
        ("decoder(p(_, _), key(_))", "has a variable that"),
    ],
)
def test_a_faulty_directive_is_named(directive, cause):
    program = Program.from_string(f"{PROOFS} e(1). 0.5::p(1, 1).\n:- {directive}.")
    with pytest.raises(ProgramError, match=f":2:.*{cause}"):
        Model(program).log_prob(["p(1, 1)"])


def test_ranked_examples_are_true_and_all_alike():
    model = Model(Program.from_string("t(_)::p(1). t(_)::q. e(1). :- rank(p(X), e(X))."))
    with pytest.raises(DataError, match="must be true"):
        evaluate(model, [("p(1)", 0)])
    with pytest.raises(DataError, match="no rank directive fits"):
        evaluate(model, ["p(1)", "q"])


def test_a_decoder_needs_proofs_and_nothing_else():
    program = Program.from_string("0.25::p(1). :- decoder(p(X), key(X)).")
    with pytest.raises(ProgramError, match=":1:.*only under semantics"):
        program.solve(queries=["p(1)"])
    model = Model(program, semantics="proofs")
    model.prepare(["p(1)"])
    (raw,) = model.elements.parameters()
    expected = raw.item() + math.exp(raw.item()) * math.log(0.25)
    assert program.solve(queries=["p(1)"], semantics="proofs") == pytest.approx({"p(1)": expected})
