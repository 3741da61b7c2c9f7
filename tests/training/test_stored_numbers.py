"""What a checkpoint, a cache or a learned program stores means the same when it is read."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from nsprolog import Error, Model, Program, semirings
from nsprolog.model import Goal, Logits
from nsprolog.training import load_model, runs, save_model, train, write_program
from nsprolog.training.checkpoint import read_checkpoint

FORMAT_1 = Path(__file__).with_name("format1")
EITHER = "0.3::a. 0.6::b. q :- a. q :- b."
P = Program.from_string


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reloaded(before, after, goals, first=None, second=None):
    save_model(Model(P(before), semiring=first), "a.ckpt")
    return list(P(after).solve(second, queries=goals, checkpoint="a.ckpt").values())


@pytest.mark.parametrize(
    ("text", "first", "second", "expected"),
    [
        ("t(0.2)::a; t(0.3)::b.", "probability", "tropical", [0.2, 0.3]),
        ("t(0.2)::a; t(0.3)::b.", "tropical", "maxtimes", [0.2, 0.3]),
        (":- semantics(proofs). t(0.2)::a. t(0.3)::b.", "probability", "tropical", [0.2, 0.3]),
        ("t(0.2)::a; t(0.8)::b.", "probability", "tropical", [0.2, 0.8]),
        ("t(0.2, X)::f(X) :- member(X, [u]). a :- f(u). t(0.7)::b.", "log", "tropical", [0.2, 0.7]),
    ],
)
def test_weights_keep_their_numbers_under_another_weighting(text, first, second, expected):
    assert reloaded(text, text, ["a", "b"], first, second) == pytest.approx(expected)


def test_costs_that_are_no_probabilities_are_refused():
    with pytest.raises(Error, match="2.5"):
        reloaded("t(2.5)::a.", "t(_)::a.", ["a"], "tropical", "probability")


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("t(0.9)::f(X) :- i(X).", "t(_, X)::f(X) :- i(X).", [0.9, 0.9]),
        ("t(0.9)::f(X).", "t(0.1, X)::f(X).", [0.9, 0.9]),
        ("t(0.9)::f(u). t(0.4)::f(v).", "t(_)::f(u). t(0.1)::f(v).", [0.9, 0.4]),
        ("t(0.3)::f(u); 0.2::f(v).", "t(_)::f(u); 0.5::f(v).", [0.3, 0.5]),
        ("t(0.3)::f(u); t(0.7)::f(v).", "t(0.1)::f(u); t(0.1)::f(v).", [0.3, 0.7]),
    ],
)
def test_an_edited_clause_keeps_the_stored_weights(before, after, expected):
    items = " i(u). i(v)."
    assert reloaded(before + items, after + items, ["f(u)", "f(v)"]) == pytest.approx(expected)


def test_a_shared_weight_outlasts_training_and_saving_its_instances():
    save_model(Model(P("t(0.9)::f(X).")), "a.ckpt")
    program = P("t(_, X)::f(X).")
    train(load_model(program, "a.ckpt"), [("f(u)", 0.2)], out="b.ckpt", epochs=2, progress=False)
    model = load_model(program, "b.ckpt")
    write_program(model, "b.pl")
    expected = pytest.approx({"f(u)": 0.2, "f(v)": 0.9}, abs=1e-3)
    assert model.solve(["f(u)", "f(v)"]) == expected
    assert Program.from_file("b.pl").solve(queries=["f(u)", "f(v)"]) == expected


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("t(0.2)::a; t(0.3)::b.", "t(_)::a; t(_)::b."),
        ("t(0.2)::a; 0.3::b.", "0.2::a; t(0.3)::b."),
        ("t(0.6)::a; 0.3::b.", "t(_)::a; 0.7::b."),
        ("t(_, X)::f(X, Y) :- i(X, Y).", "t(_, Y)::f(X, Y) :- i(X, Y)."),
        ("t(_, X, Y)::f(X, Y) :- i(X, Y).", "t(_, Y, X)::f(X, Y) :- i(X, Y)."),
        ("t(_, X)::f(X, Y) :- i(X, Y).", "t(_, X, Y)::f(X, Y) :- i(X, Y)."),
        ("t(P)::a :- prior(P). prior(0.2).", "t(P)::a :- prior(P). prior(0.6)."),
    ],
)
def test_an_edit_that_cannot_keep_them_is_refused(before, after):
    items = " i(u, v). i(v, u)."
    with pytest.raises(Error, match="does not fit this program"):
        reloaded(before + items, after + items, [])


def test_format_1_tells_its_weighting_by_its_semiring():
    program, tensors = Program.from_file(FORMAT_1 / "program.pl"), {"x": torch.zeros(2, 2)}
    logits = read_checkpoint(FORMAT_1 / "probability.safetensors").sections["model"]
    (logit,) = (value for key, value in logits.items() if key.startswith("weights.a_"))
    model = load_model(program, FORMAT_1 / "probability.safetensors", "tropical", tensors=tensors)
    assert model.solve(["a"])["a"] == pytest.approx(logit.sigmoid().item())


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("pnorm(p=2)", "pnorm(p=1)", 0.72),
        ("pnorm(p=2)", "pnorm(1)", 0.72),
        ("pnorm(p=2)", semirings.PNorm(p=1), 0.72),
        ("pnorm(p=2)", "pnorm", 0.2232**0.5),
        ("pnorm(p=[2, 3])", "pnorm(p=1)", 0.72),
        ("product(pnorm(p=2), maxtimes)", "product(pnorm(p=1), maxtimes)", [0.72, 0.42]),
    ],
)
def test_a_stated_power_takes_the_place_of_the_stored_one(first, second, expected):
    assert reloaded(EITHER, EITHER, ["q"], first, second)[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        (EITHER, "learned(probability)", "learned(maxtimes)"),
        (EITHER, "product(pnorm(p=2), maxtimes)", "product(pnorm, godel)"),
        ("embed(k)::q.", "probability", "tropical"),
    ],
)
def test_parameters_of_one_semiring_do_not_serve_another(text, first, second):
    with pytest.raises(Error, match="holds the learned semiring|elements of"):
        reloaded(text, text, ["q"], first, second)


def test_logits_are_not_read_as_probabilities():
    program = P("nn(net, [X])::b(X).")
    save_model(Model(program, {"net": Logits(nn.Linear(1, 1))}), "a.ckpt")
    with pytest.raises(Error, match="net returned logits"):
        load_model(program, "a.ckpt", networks={"net": nn.Linear(1, 1)})


@pytest.mark.parametrize(
    ("text", "goals"),
    [
        ("t(0.3, X)::f(X).", ["f(u)", "f(v)"]),
        ("t(_, X)::f(X); t(_, X)::g(X); 0.2::h(X).", ["f(u)", "g(u)", "f(v)", "g(v)"]),
        ("t(P)::f(X) :- (X == u -> P = 0.2 ; X == v, P = 0.7).", ["f(u)", "f(v)"]),
        ("t(_, X, Y)::g(X, Y). f(X) :- g(X, X).", ["f(u)", "g(u,v)", "g(v,u)"]),
        ("t(_)::f(u). t(0.99999999999)::b. c :- \\+b.", ["f(u)", "c"]),
        ("t(_)::f(u). 0.2::extra(a). q :- extra(_).", ["f(u)", "q"]),
    ],
)
def test_the_learned_program_agrees_beyond_the_training_data(text, goals):
    program = P(text)
    program.add_facts("extra", ["b"], [0.5])
    model = Model(program)
    train(model, [("f(u)", 0.1)], epochs=2, progress=False)
    write_program(model, "b.pl")
    written = Program.from_file("b.pl").solve(queries=goals)
    assert written == pytest.approx(model.solve(goals), rel=1e-3, abs=0)


def test_a_learned_program_that_would_answer_otherwise_is_refused():
    class Mine(semirings.MaxTimes):
        pass

    Path("n.pl").write_text(":- network(net, 'torch.nn':'Linear'(1, 1)).")
    for model in Model(P("t(_)::a."), semiring=Mine()), Model(P(":- consult(n). t(_)::a.")):
        with pytest.raises(Error, match="cannot hold"):
            write_program(model, "b.pl")


COUNTING = "0.5::a. 0.5::b. p(1) :- a. p(1) :- b. n(N) :- findall(X, p(X), L), length(L, N). "
WRITING = "0.5::n(N) :- term_to_atom(to(a, b), A), atom_length(A, L), L > 6, N = 1. "
ASKING = "0.5::n(1) :- cmd_args([_]). "


@pytest.mark.parametrize(
    ("text", "more", "arguments", "expected"),
    [
        (COUNTING, ":- table p/1.", [], 0.75),
        (COUNTING, ":- consult(more).", [], 0.75),
        (WRITING, ":- op(700, xfx, to).", [], 0),
        (ASKING, "", ["x"], 0.5),
    ],
)
def test_the_cache_sees_all_that_was_loaded(text, more, arguments, expected):
    Path("more.pl").write_text(":- table p/1.")
    assert Model(P(text), cache="c")(["n(1)"]).item() != expected
    program = P(text + more)
    program.theory.arguments = arguments
    assert Model(program, cache="c")(["n(1)"]).item() == expected


RUN = """:- network(net, "net.py":make, [logits, weights("w.safetensors")]).
:- tensor(x, "x.npy"). :- tensor(y, "pictures"). :- csv_load("f.csv", f, w). :- consult(more).
nn(net, [X])::b(X). t(_)::a. q(X) :- a, f(k), b(X)."""
NET = "from torch import nn\nimport {0}\ndef make(): return nn.Linear(1, 1)\n"


class Rows:
    def __init__(self, target):
        self.target = target

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return "q(tensor(x(0)))", self.target


def weights_file(value):
    state = {"weight": torch.full((1, 1), value), "bias": torch.zeros(1)}
    safetensors.torch.save_file(state, "w.safetensors")


def start_file(value):
    model = Model(Program.from_file("p.pl"))
    next(model.weights.parameters()).data.fill_(value)
    save_model(model, "start.ckpt")


CHANGES = {
    "nothing": lambda: Path("more.pl").write_text("% only a comment"),
    "facts": lambda: Path("f.csv").write_text("a,w\nk,0.9\n"),
    "directive": lambda: Path("more.pl").write_text(":- table f/1."),
    "tensor": lambda: np.save("x.npy", np.ones((1, 1))),
    "folder": lambda: np.save("pictures/0.npy", np.ones(1)),
    "module": lambda: Path("net.py").write_text(Path("net.py").read_text() + "SCALE = 2\n"),
    "import": lambda: Path("beside_the_net.py").write_text("SCALE = 2\n"),
    "weights": lambda: weights_file(2.0),
    "load": lambda: start_file(2.0),
    "added": lambda: {"facts": ["m"]},
    "given": lambda: {"tensors": {"z": {"k": torch.ones(1)}}},
    "inputs": lambda: {"data": [(Goal("q(X)", inputs={"X": torch.ones(1)}), 0.1)]},
    "dataset": lambda: {"data": Rows(0.2)},
}


def interrupted(go, monkeypatch):
    """Stop a run once it has saved, and return its first epoch."""

    def save_and_stop(*arguments, save=runs.RunFile.save):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runs.RunFile, "save", save_and_stop)
        go()
    return read_checkpoint("r.ckpt").header["run"]["history"][0]


@pytest.mark.parametrize("change", CHANGES)
def test_a_run_resumes_only_on_what_it_began_with(change, monkeypatch):
    def go(data=None, facts=(), tensors=None):
        listed = [(Goal("q(X)", inputs={"X": torch.zeros(1)}), 0.1)]
        program = Program.from_file("p.pl")
        program.add_facts("f", facts)
        model = load_model(program, "start.ckpt", tensors=tensors or {"z": {"k": torch.zeros(1)}})
        data = data or (Rows(0.1) if change == "dataset" else listed)
        return train(model, data, out="r.ckpt", epochs=2, progress=False)

    Path("pictures").mkdir()
    files = {"p.pl": RUN, "f.csv": "a,w\nk,0.3\n", "more.pl": "", "beside_the_net.py": ""}
    for name, text in (files | {"net.py": NET.format("beside_the_net")}).items():
        Path(name).write_text(text)
    np.save("x.npy", np.zeros((1, 1))), np.save("pictures/0.npy", np.zeros(1))
    weights_file(1.0), start_file(1.0)
    first = interrupted(go, monkeypatch)
    changed = CHANGES[change]()
    if change == "nothing":
        assert go().history[0] == first
    else:
        with pytest.raises(Error, match="unfinished run with different"):
            go(**changed if isinstance(changed, dict) else {})


def test_a_run_resumes_on_a_dataset_with_a_generator_of_its_own(monkeypatch):
    class Augmented(Rows):
        def __getitem__(self, index):
            return "q", self.target.random()

    def go(seed):
        data = Augmented(np.random.default_rng(seed))
        return train(Model(P("t(_)::q.")), data, out="r.ckpt", epochs=2, progress=False)

    first = interrupted(lambda: go(0), monkeypatch)
    assert go(1).history[0] == first


def test_the_cache_sees_a_file_that_a_goal_consults():
    for weight in 0.25, 0.5:
        Path("more.pl").write_text(f"{weight}::a.")
        assert Model(P("q :- consult(more), a."), cache="c")(["q"]).item() == weight


@pytest.mark.parametrize("stated", ["", ":- semantics(worlds)."])
def test_the_learned_program_states_the_models_semantics(stated):
    write_program(Model(P(f"{stated} t(0.3)::a. q :- a, a."), semantics="proofs"), "b.pl")
    assert Program.from_file("b.pl").solve(queries=["q"]) == {"q": 0.09}
