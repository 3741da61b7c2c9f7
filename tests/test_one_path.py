"""Every entry point gives a question the same value, of the same type."""

import json
import math
import re

import pytest
import torch
from click.testing import CliRunner
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from nsprolog import Error, Model, Program
from nsprolog.cli.group import nsprolog
from nsprolog.errors import EvidenceError
from nsprolog.model import Goal
from nsprolog.training import load_model, save_model, write_program
from tests.oracle import SEMIRINGS, RandomProgram, ground_instances, text
from tests.proofs.programs import over_trees, small_programs

# Untrained, these are probability.
DISGUISED = ["algebra(dim=2)", "learned(probability)", "flow"]
SPECS = [*sorted(SEMIRINGS), *DISGUISED]
seeds = st.integers(0, 10**6)
quick = settings(
    max_examples=6, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)


def drawn_with_values(seed, spec):
    drawn = RandomProgram(seed)
    # Costs always leave room for "none", so these worlds do not suit a full disjunction.
    is_full = any(len(rule.heads) > 1 and sum(rule.weights) == 10 for rule in drawn.rules)
    assume(not (is_full and spec == "tropical"))
    expected = drawn.values(SEMIRINGS.get(spec, SEMIRINGS["probability"]))
    assume(expected is not None)
    return drawn, expected


def with_learnable_facts(source):
    """Each single weight below 1 as ``t(...)``, which starts with the same meaning."""
    return re.sub(r"(?m)^(0\.\d)(::[^;\n]*)$", r"t(\1)\2", source)


def command(*words, stdin=None):
    result = CliRunner().invoke(nsprolog, list(map(str, words)), stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def reported(*words, stdin=None):
    results = json.loads(command(*words, "--format", "json", stdin=stdin))["results"]
    return {row["query"]: math.inf if row["value"] == "inf" else row["value"] for row in results}


@pytest.mark.parametrize("spec", SPECS)
@quick
@given(seed=seeds)
def test_plain_answers_agree_in_value_and_type(spec, seed, tmp_path):
    drawn, expected = drawn_with_values(seed, spec)
    goals, evidence = list(expected), {text(a): truth for a, truth in drawn.evidence.items()}
    rules = with_learnable_facts("".join(f"{rule}.\n" for rule in drawn.rules))
    stated = "".join(f"evidence({atom},{str(v).lower()}).\n" for atom, v in evidence.items())
    stated += "".join(f"query({goal}).\n" for goal in goals)
    stated += f":- semiring({spec}).\n:- semantics(worlds).\n:- method(exact).\n"
    bare, whole, saved = (tmp_path / name for name in ("bare.pl", "whole.pl", "model.ckpt"))
    bare.write_text(rules)
    whole.write_text(rules + stated)
    program, mode = Program.from_file(bare), {"semantics": "worlds", "method": "exact"}
    question = {"queries": goals, "evidence": evidence}
    save_model(model := Model(program, semiring=spec, **mode), saved, replace=True)
    asked = [f"--query={goal}" for goal in goals] + [
        f"--evidence={a}={v}" for a, v in evidence.items()
    ]
    options = [bare, f"--semiring={spec}", "--semantics=worlds", "--method=exact", *asked]
    found = {
        "keywords": program.solve(spec, **question, **mode),
        "directives": Program.from_file(whole).solve(),
        "model": model.solve(**question),
        "model with directives": Model(Program.from_file(whole)).solve(),
        "reloaded": load_model(program, saved).solve(**question),
        "checkpoint": program.solve(checkpoint=saved, **question),
        "explain": {q: why.value for q, why in program.explain(model=model, **question).items()},
        "ground": Program.from_string(command("ground", *options)).solve(),
        "run --load": reported("run", bare, "--load", saved, *asked),
        "shell": reported("shell", whole, stdin=":run\n"),
    }
    for name in "run", "explain", "check":
        found[f"{name} with options"] = reported(name, *options)
    found["run with directives"] = reported("run", whole)
    if spec not in DISGUISED:
        write_program(Model(Program.from_file(whole)), tmp_path / "learned.pl")
        found["learned"] = Program.from_file(tmp_path / "learned.pl").solve()
    kind = {"count": int, "boolean": bool}.get(spec, float)
    for name, values in found.items():
        assert {type(value) for value in values.values()} == {kind}, name
        numbers = {goal: float(value) for goal, value in values.items()}
        assert numbers == pytest.approx(expected, rel=1e-5, abs=1e-7), (name, drawn.text())


@pytest.mark.parametrize("spec", ["probability", "tropical", "count", "algebra(dim=2)"])
def test_sums_over_proofs_agree_everywhere(spec, tmp_path):
    for drawn in small_programs(2):
        wanted = over_trees(drawn, spec if spec not in DISGUISED else "probability")
        goals, rules = list(wanted), with_learnable_facts(drawn.source)
        stated = "".join(f"query({goal}).\n" for goal in goals)
        bare, whole, saved = (tmp_path / name for name in ("bare.pl", "whole.pl", "model.ckpt"))
        bare.write_text(rules)
        whole.write_text(f"{rules}{stated}:- semiring({spec}).\n:- semantics(proofs).\n")
        program, asked = Program.from_file(bare), [f"--query={goal}" for goal in goals]
        save_model(model := Model(program, semiring=spec, semantics="proofs"), saved)
        options = [bare, f"--semiring={spec}", "--semantics=proofs", *asked]
        layers = [model.layer(goal)().item() for goal in goals]
        found = {
            "keywords": program.solve(spec, queries=goals, semantics="proofs"),
            "directives": Program.from_file(whole).solve(),
            "model": model.solve(goals),
            "goals": dict(zip(goals, model(goals).tolist())),
            "prepared": dict(zip(goals, model(Model(program).prepare(goals)).tolist())),
            "layers": dict(zip(goals, layers)),
            "checkpoint": program.solve(checkpoint=saved, queries=goals),
            "ground": Program.from_string(command("ground", *options)).solve(),
            "run --load": reported("run", bare, "--load", saved, *asked),
            "shell": reported("shell", whole, stdin=":run\n"),
        }
        found |= {name: reported(name, *options) for name in ("run", "explain", "check")}
        for name, values in found.items():
            assert dict(values) == pytest.approx(wanted, rel=1e-5), (name, drawn.source)


@pytest.mark.parametrize("spec", SPECS)
@quick
@given(seed=seeds)
def test_goals_prepared_goals_and_layers_agree(spec, seed):
    drawn, expected = drawn_with_values(seed, spec)
    evidence = {text(atom): truth for atom, truth in drawn.evidence.items()}
    program = Program.from_string(with_learnable_facts("".join(f"{r}.\n" for r in drawn.rules)))
    model, other = (Model(program, semiring=each).double() for each in (spec, "probability"))
    goals = [Goal(goal, evidence) for goal in expected]
    wanted = torch.tensor(list(expected.values()), dtype=torch.float64)
    for batch in goals, model.prepare(goals), other.prepare(goals):
        torch.testing.assert_close(model(batch), wanted, rtol=1e-5, atol=1e-7)
    for query in drawn.queries:
        if any(drawn.models(atom) for atom in ground_instances(query)):
            layer = model.layer(text(query), evidence=evidence)
            values = dict(zip(layer.answers, layer()[0].tolist()))
            assert values == pytest.approx({a: expected[a] for a in values}, rel=1e-5, abs=1e-7)
            if spec in DISGUISED:
                shares = layer.log_prob()[0].exp().tolist()
                assert shares == pytest.approx(list(values.values()), rel=1e-5, abs=1e-7)
    if spec in DISGUISED:
        torch.testing.assert_close(model.log_prob(goals).exp(), wanted, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("spec", ["probability", "maxtimes", "algebra(dim=2)"])
@quick
@given(seed=seeds)
def test_a_subquery_gives_the_probability_in_any_semiring(spec, seed):
    drawn, expected = drawn_with_values(seed, "probability")
    seen = ", ".join("\\+" * (not truth) + text(atom) for atom, truth in drawn.evidence.items())
    rules = with_learnable_facts("".join(f"{rule}.\n" for rule in drawn.rules))
    program = Program.from_string(f"{rules} ask(G, P) :- subquery(G, P, [{seen}]).")
    for solve in lambda **q: program.solve(spec, **q), Model(program, semiring=spec).solve:
        for goal, probability in expected.items():
            (term,) = solve(queries=[f"ask({goal}, _)"]).terms.values()
            assert float(term.args[1]) == pytest.approx(probability, abs=1e-8)


def test_a_subquery_follows_trained_and_given_weights(tmp_path):
    program = Program.from_string("t(0.3)::a. P::q :- subquery(a, P). query(q).")
    assert program.solve() == {"q": 0.3}
    assert program.solve(weights={"a": 0.9}) == {"q": 0.9}
    model = Model(program, cache=tmp_path)
    prepared, layer = model.prepare(["q"]), model.layer("q")
    assert model(prepared).item() == layer().item() == pytest.approx(0.3)
    torch.nn.init.zeros_(*model.weights.parameters())
    values = model.solve()["q"], model(["q"]).item(), model(prepared).item(), layer().item()
    assert values == (0.5,) * 4


@pytest.mark.parametrize("weight", ["0.0", "0.5"])
def test_every_entry_point_gives_impossible_evidence_one_message(weight):
    clash = "evidence(a)." if weight == "0.0" else "evidence(a). evidence(r, false)."
    program = Program.from_string(f"{weight}::a. 0.5::b. r :- a. evidence(b). {clash} query(b).")
    messages = set()
    calls = program.solve, program.mpe, program.sample, program.explain, program.draw
    for call in *calls, Model(program).solve, Model(program, semiring="algebra").solve:
        with pytest.raises(EvidenceError) as caught:
            call()
        messages.add(str(caught.value))
    assert len(messages) == 1 and "a is true" in min(messages) and "b is" not in min(messages)


def test_a_layer_follows_a_new_semiring():
    model = Model(Program.from_string("0.3::a. 0.6::b. q :- a. q :- b."))
    layer = model.layer("q")
    model.semiring = Model(model.program, semiring="pnorm(p=2)").semiring
    assert layer().item() == pytest.approx(math.hypot(0.18, 0.12, 0.42))


@pytest.mark.parametrize("setting", ["semantics", "method"])
def test_an_unknown_setting_is_refused_at_its_place(setting):
    with pytest.raises(Error, match=f"<string>:2:.* unknown {setting} quick"):
        Program.from_string(f"a.\n:- {setting}(quick).").solve()
    with pytest.raises(Error, match=f"unknown {setting} quick"):
        Model(Program.from_string("a."), **{setting: "quick"})
