"""Straight-line goals, against running the same function in Python in every world."""

import functools
import itertools
import math
import os
import random
from collections import Counter, defaultdict

import numpy as np
import pytest
import torch

from nsprolog import Limits, Model, Program
from nsprolog.errors import ProgramError, SemiringError
from nsprolog.inference import summarised, worlds
from nsprolog.straight.symbolic import SymbolicRun

SEEDS = int(os.environ.get("STRAIGHT", 40))

# From A and the digit D to B: as goals, and as a function that gives `None` for failure.
STEPS = [
    ("B is A + D", lambda a, d: a + d),
    ("B is (2 * A + D) mod 5", lambda a, d: (2 * a + d) % 5),
    ("C is D * D, B is max(A, C)", lambda a, d: max(a, d * d)),
    ("(D > 0 -> B is A + 1 ; B = A)", lambda a, d: a + (d > 0)),
    ("D =\\= A, B = D", lambda a, d: None if a == d else d),
    ("C is A + D, B is C - A", lambda a, d: d),
    ("apart(A, D, B)", lambda a, d: abs(a - d)),
    ("B = A", lambda a, d: a),
    ("D = 1, B is A + D", lambda a, d: a + 1 if d == 1 else None),
]
FOLDS = {
    "recursion": """total([], 0).
        total([X|Xs], B) :- digit(X, D), total(Xs, A), STEP.""",
    "accumulator": """total(L, S) :- reverse(L, R), go(R, 0, S). go([], S, S).
        go([X|Xs], A, S) :- digit(X, D), STEP, go(Xs, B, S).""",
    "cut": """total([], 0) :- !.
        total(L, B) :- L = [X|Xs], total(Xs, A), digit(X, D), STEP.""",
    "overlapping": """total([X], B) :- digit(X, D), A = 0, STEP.
        total([X|Xs], B) :- total(Xs, A), digit(X, D), STEP.""",
    "foldl": """total(L, S) :- reverse(L, R), foldl(step, R, 0, S).
        step(X, A, B) :- digit(X, D), STEP.""",
    "maplist": """total(L, S) :- maplist(digit, L, Ds), go(Ds, S). go([], 0).
        go([D|Ds], B) :- go(Ds, A), STEP.""",
    "index": """total(L, S) :- length(L, N), from(0, N, S). from(N, N, 0).
        from(I, N, B) :- I < N, J is I + 1, from(J, N, A), digit(I, D), STEP.""",
}
APART = "apart(A, D, B) :- A >= D, B is A - D. apart(A, D, B) :- A < D, B is D - A."
SEMIRINGS = {
    "probability": (sum, lambda weight: weight, lambda value: value),
    "pnorm(p=2)": (sum, lambda weight: weight**2, math.sqrt),
    "maxtimes": (max, lambda weight: weight, lambda value: value),
    "count": (sum, lambda weight: 1, lambda value: value),
}


@pytest.fixture
def made(monkeypatch):
    """The summaries that questions have used, however few their draws."""
    found, question_of = [], worlds.question_of

    def noting(inquiry):
        question = question_of(inquiry)
        found.extend(question.summaries)
        return question

    monkeypatch.setattr(summarised, "_FEWEST_DRAWS", 1)
    monkeypatch.setattr(worlds, "question_of", noting)
    return found


def random_digit(rng, place):
    """The clauses of a digit, and the weight and value of each of its outcomes."""
    if rng.random() < 0.3:
        text = f"0.3::coin({place}). digit({place}, 1) :- coin({place})."
        return f"{text} digit({place}, 0) :- \\+ coin({place}).", [(0.3, 1), (0.7, 0)]
    outcomes = list(zip(rng.choice([(0.2, 0.5, 0.3), (0.1, 0.6, 0.2)]), rng.sample(range(4), 3)))
    text = "; ".join(f"{weight}::digit({place}, {value})" for weight, value in outcomes) + "."
    return text, outcomes + [(0.1, None)] * (outcomes[0][0] == 0.1)


def test_values_are_the_enumerated_ones(made):
    for seed in range(SEEDS):
        rng = random.Random(seed)
        count, (goals, step) = rng.randint(1, 5), rng.choice(STEPS)
        clauses, digits = zip(*(random_digit(rng, place) for place in range(count)))
        text = " ".join([*clauses, APART, rng.choice(list(FOLDS.values())).replace("STEP", goals)])
        by_result = defaultdict(list)
        for world in itertools.product(*digits):
            result = 0
            for _, digit in reversed(world):
                result = None if None in (result, digit) else step(result, digit)
            by_result[result].append([weight for weight, _ in world])
        by_result.pop(None, None)
        program, start = Program.from_string(text), f"total({list(range(count))},"
        for spec, (add, encode, decode) in SEMIRINGS.items():
            expected = {
                f"{start}{result})": decode(add(math.prod(map(encode, x)) for x in own))
                for result, own in sorted(by_result.items())
            }
            found = program.solve(spec, queries=[f"{start}S)"])
            assert found == pytest.approx(expected) and list(found) == list(expected), (spec, text)
            goal = f"{start}{rng.randrange(4)})"
            assert program.solve(spec, queries=[goal])[goal] == pytest.approx(expected.get(goal, 0))
    assert len(made) > 5 * SEEDS


def test_sums_with_factors_are_the_enumerated_ones(made):
    for seed in range(SEEDS):
        rng = random.Random(seed)
        count = rng.randint(2, 5)
        clauses, digits = zip(*(random_digit(rng, place) for place in range(count)))
        drawn = [*range(count), *rng.choices(range(count), k=rng.randrange(3))]
        names, lines = [f"D{place}" for place in range(len(drawn))], []
        remainders = "({} + 7 * {}) % 3", "({} - {}) % (-4)"
        while len(names) > 1:
            a, b = names.pop(rng.randrange(len(names))), names.pop(rng.randrange(len(names)))
            forms = (
                "{} + {}",
                "10 * {} - {}",
                "-{} + ({} + 1) * 3",
                "0 * {} + {}",
                "{0} - {1} + {0}",
            )
            form = rng.choice([*forms * 2, "max({}, {})", "{} * {}", "{} + 0.5 * {}", *remainders])
            lines.append((f"V{len(lines)}", form.format(a, b)))
            names += [lines[-1][0]] + [a] * (rng.random() < 0.15)
        test = rng.choice(["S = {}", "{} > 2, S = 1", "{} =< D0, S = 1", "S is {} + 1, 3 is S - 1"])
        body = [f"digit({place}, D{at})" for at, place in enumerate(drawn)]
        body += [f"{name} is {form.replace('%', 'mod')}" for name, form in lines]
        if any("0.5" in form for _, form in lines) and "mod" in str(body):
            continue
        text = f"{' '.join(clauses)} q(S) :- loop(1), {', '.join(body)}, {test.format(names[0])}."
        text += " loop(0). loop(1) :- loop(0)."
        expected = Counter()
        for world in itertools.product(*digits):
            known = {f"D{at}": world[place][1] for at, place in enumerate(drawn)}
            if None not in known.values():
                for name, form in lines:
                    known[name] = eval(form, {}, known)
                last = known[names[0]]
                result, holds = {
                    "S =": (last, True),
                    "{} >": (1, last > 2),
                    "{} =": (1, last <= known["D0"]),
                    "S is": (last + 1, last == 3 and type(last) is int),
                }[test[:4].strip() if test[2] != "=" else "S ="]
                if holds:
                    expected[f"q({result})"] += math.prod(weight for weight, _ in world)
        found = Program.from_string(text).solve(queries=["q(S)"])
        assert {k: v for k, v in found.items() if v} == pytest.approx(dict(expected)), text
    assert len(made) > SEEDS / 2


def test_two_numbers_are_added_column_by_column():
    text = """nn(net, [X], D, [0,1,2,3,4,5,6,7,8,9])::digit(X, D).
        value([], V, V). value([X|Xs], A, V) :- digit(X, D), B is 10 * A + D, value(Xs, B, V).
        total(As, Bs, S) :- value(As, 0, A), value(Bs, 0, B), S is A + B."""
    model = Model(Program.from_string(text), {"net": torch.nn.Softmax(-1)}).double()
    layer = model.layer("total([A, B, C], [D, E, F], S)", inputs=list("ABCDEF"))
    pairs = torch.tensor([min(total, 1998 - total) + 1 for total in range(1999)]).double()
    torch.testing.assert_close(layer(*torch.zeros(6, 1, 10).double())[0], pairs / 10**6)
    assert layer._goal.template.circuit.element_count < 20_000


COIN = """0.5::bit(X, 0); 0.5::bit(X, 1).
    sum([], 0). sum([X|Xs], S) :- bit(X, D), sum(Xs, R), S is D + R."""


@pytest.mark.parametrize("function", [sum, max, min])
def test_a_list_of_draws_is_reduced_one_at_a_time(function, made):
    text = f"{COIN} all(L, S) :- maplist(bit, L, Bits), {function.__name__}_list(Bits, S)."
    expected = Counter(map(function, itertools.product((0, 1), repeat=7)))
    found = Program.from_string(text).solve("count", queries=["all([a, b, c, d, e, f, g], S)"])
    assert list(found.values()) == [expected[value] for value in sorted(expected)] and made


def test_a_cut_after_a_draw_commits_only_some_worlds(made):
    text = f"{COIN} first([X|_], X) :- bit(X, 1), !. first([_|Xs], Y) :- first(Xs, Y)."
    found = Program.from_string(text).solve(queries=["first([a, b, c], X)"])
    assert list(found.values()) == [0.5, 0.25, 0.125]


def test_a_choice_that_is_used_twice_has_one_outcome(made):
    assert Program.from_string(COIN).solve(queries=["sum([a, a], S)"]) == {
        "sum([a, a],0)": 0.5,
        "sum([a, a],2)": 0.5,
    }


def test_evidence_and_other_queries_see_the_same_choices(made):
    program, goal = Program.from_string(COIN), "sum([a, b],2)"
    assert program.solve(queries=[goal, "bit(a,1)", "sum([b, c],1)"]) == {
        goal: 0.25,
        "bit(a,1)": 0.5,
        "sum([b, c],1)": 0.5,
    }
    assert len(made) == 2
    assert program.solve(queries=[goal], evidence={"bit(a, 1)": True}) == {goal: 0.5}


def test_a_cycle_is_left_to_the_search_at_once(monkeypatch):
    calls, call = [], SymbolicRun._call
    monkeypatch.setattr(SymbolicRun, "_call", lambda *args: calls.append(1) or call(*args))
    program = Program.from_string("0.5::a(1). p(X) :- q(X), a(X). q(X) :- p(X). query(p(1)).")
    assert program.solve() == {"p(1)": 0} and 0 < len(calls) < 100


def test_a_fault_keeps_its_message(made):
    with pytest.raises(ProgramError, match="zero") as caught:
        Program.from_string(COIN.replace("D + R", "R / D")).solve(queries=["sum([a, b], S)"])
    assert caught.value.position


@pytest.mark.parametrize("spec", ["probability", "pnorm(p=2)"])
def test_a_long_sum_is_a_convolution(spec):
    count, power = 12, 2 if "p=2" in spec else 1
    text = "nn(net, [X], D, [0, 1, 2])::digit(X, D)." + FOLDS["accumulator"]
    program = Program.from_string(text.replace("STEP", "B is A + D"))
    names = [f"X{at}" for at in range(count)]
    model = Model(program, {"net": torch.nn.Softmax(-1)}, spec).double()
    layer = model.layer(f"total([{', '.join(names)}], S)", inputs=names)
    logits = torch.randn(count, 1, 3, generator=torch.manual_seed(0)).double().requires_grad_()
    expected = torch.ones(1).double()
    for shares in (power * logits[:, 0]).softmax(-1):
        expected = sum(
            torch.nn.functional.pad(expected * x, (d, 2 - d)) for d, x in enumerate(shares)
        )
    found = layer.log_prob(*logits)[0]
    torch.testing.assert_close(found, expected.log())
    slopes = [torch.autograd.grad(each, logits) for each in (found[5], expected[5].log())]
    torch.testing.assert_close(*slopes)


def test_a_score_is_normalised_over_the_other_sums():
    text = "nn(net, [X], D, [0, 1])::digit(X, D)." + FOLDS["recursion"].replace(
        "STEP", "B is A + D"
    )
    names, program = [f"X{at}" for at in range(7)], Program.from_string(text)
    model = Model(program, {"net": torch.nn.Softmax(-1)}, "algebra")
    layer = model.layer(f"total([{', '.join(names)}], S)", inputs=names)
    found = layer.log_prob(*torch.randn(7, 3, 2, generator=torch.manual_seed(0)))
    assert found.shape == (3, 8)
    torch.testing.assert_close(found.exp().sum(-1), torch.ones(3))


def test_a_product_that_does_not_commute_is_still_refused():
    with pytest.raises(SemiringError):
        Program.from_string(COIN).solve("matrix(dim=2)", queries=["sum([a, b, c, d, e, f, g], S)"])


LISTED = "nn(net, [X], D, [0,1,2,3,4,5,6,7,8,9])::digit(X, D). " + FOLDS["recursion"].replace(
    "STEP", "B is A + D"
)
LISTED += """ flat(L, S) :- maplist(digit, L, Ds), sum_list(Ds, S).
    folded(L, S) :- maplist(digit, L, Ds), foldl(plus_, Ds, 0, S). plus_(D, A, B) :- B is A + D."""
IMAGES = f"[{', '.join(f'tensor(x({at}))' for at in range(8))}]"


def listed_model(spec, **options):
    logits = torch.randn(8, 10, generator=torch.manual_seed(0)).double()
    networks, limits = {"net": torch.nn.Softmax(-1)}, Limits(ground_size=100_000)
    program = Program.from_string(LISTED)
    return Model(program, networks, spec, {"x": logits}, limits=limits, **options).double(), logits


def sums_of(logits):
    return torch.tensor(functools.reduce(np.convolve, logits.softmax(-1).numpy()))


@pytest.mark.parametrize("name", ["total", "flat", "folded"])
def test_a_sum_has_the_same_rivals_however_it_is_written(name):
    model, _ = listed_model("learned(pnorm)")
    with torch.no_grad():
        for parameter in model.semiring.parameters():
            parameter += 0.05 * torch.randn(parameter.shape, generator=torch.manual_seed(1))
        goals = [f"{name}({IMAGES}, {total})" for total in range(73)]
        found = model.log_prob(goals if name != "folded" else goals[30:31])
        scores = model.log_prob([f"total({IMAGES}, 30)"])
    assert name == "folded" or found.exp().sum().item() == pytest.approx(1)
    assert found[30 % len(found)].item() == pytest.approx(scores.item())


@pytest.mark.parametrize(
    "spec, method", [("flow", "exact"), ("probability", "exact"), ("probability", "approximate")]
)
def test_a_list_of_digits_is_never_multiplied_out(spec, method):
    model, logits = listed_model(spec, method=method)
    sums, goal = sums_of(logits), f"flat({IMAGES}, 30)"
    twice = torch.zeros(19).double()
    twice[::2] = logits[0].softmax(-1)
    expected = {
        goal: sums[30],
        f"\\+ {goal}": 1 - sums[30],
        f"flat({IMAGES}, S), S > 40": sums[41:].sum(),
        goal.replace("x(7)", "x(0)"): np.convolve(sums_of(logits[1:7]), twice)[30],
    }
    wanted = list(map(float, expected.values()))
    assert model(list(expected)).tolist() == pytest.approx(wanted, rel=1e-5)
    assert list(model.solve([goal]).values()) == pytest.approx(wanted[:1], rel=1e-5)


def test_a_goal_that_its_open_form_does_not_give_has_no_rivals():
    text = f"{COIN} q(L, S) :- (S == 3 -> T = 4 ; T = S), sum(L, R), R = T."
    goal = "q([a, b, c, d, e, f, g], 3)"
    text = text.replace("0.5::bit(X, 0); 0.5::", "0.4::bit(X, 0); 0.6::")
    found = Model(Program.from_string(text), semiring="algebra").log_prob([goal]).exp().item()
    assert found == pytest.approx(math.comb(7, 4) * 0.6**4 * 0.4**3)
