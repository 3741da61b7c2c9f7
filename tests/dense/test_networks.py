"""Networks answered from tables, against enumeration. NETWORKS=5000 runs that many seeds."""

import itertools
import math
import os
import pickle
import random
from collections import Counter
from fractions import Fraction

import pytest

from nsprolog import Program
from nsprolog.analysis import map as assignments
from nsprolog.dense import orders, tree
from nsprolog.dense.network import NotDense
from nsprolog.errors import EvidenceError, ProgramError, SemiringError
from nsprolog.inference import bayesian, worlds
from nsprolog.limits import Budget
from nsprolog.syntax import runs
from tests.oracle import SEMIRINGS, RandomProgram
from tests.scopes import mentions
from tests.test_worlds import assert_agrees

SEEDS = int(os.environ.get("NETWORKS", 48))


def outcomes(heads):
    """The weight of each outcome of a clause, and the atoms that it gives."""
    found = [(Fraction(10 if weight is None else weight, 10), {atom}) for weight, atom in heads]
    rest = 1 - sum(weight for weight, _ in found)
    has_none = rest or (len(heads) == 1 and heads[0][0] is not None)
    return found + [(rest, set())] * bool(has_none)


class RandomNetwork:
    """Tables as people write them: with rows missing, merged or certain, and weights of zero."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.states, self.rules, self.queries = [], [], []  # by variable
        for name in range(rng.randint(2, 6)):
            form = rng.choice(["v{}({})", "value({}, {})", "v{}({}, 'A')", 'v{}({}, "a.")'])
            atoms = [form.format(name, state) for state in range(rng.randint(1, 3))]
            parents = rng.sample(self.states, min(len(self.states), rng.randint(0, 3)))
            self.rules.append(list(self._table(atoms, parents)))
            self.states.append(atoms)
            self.queries.append(form.format(name, "_"))
        self.atoms = sorted({head for own in self.rules for heads, _ in own for _, head in heads})
        seen = rng.sample(self.atoms, min(len(self.atoms), rng.randint(0, 2)))
        self.evidence = {atom: rng.random() < 0.6 for atom in seen}

    def _table(self, atoms, parents):
        rng = self.rng
        tests = [own + ["\\+" + own[0]] * (len(own) == 1) for own in parents]
        if parents and rng.random() < 0.2:
            tests[0] = [parents[0][0], "\\+" + parents[0][0]]
        bodies = [list(row) for row in itertools.product(*tests)]
        if len(atoms) == 1 and parents and rng.random() < 0.3:  # a noisy or
            bodies = [rng.sample(row, rng.randint(1, len(row))) for row in bodies[:4]]
        for at, body in enumerate(bodies):
            cuts = sorted(rng.choices(range(11), k=len(atoms)))
            cuts[-1] = cuts[-1] if rng.random() < 0.2 or len(atoms) == 1 else 10
            heads = [(high - low, x) for low, high, x in zip([0, *cuts], cuts, atoms)]
            if at and rng.random() < 0.3:
                heads = [(None, rng.choice(atoms))]
            if rng.random() < 0.1:
                rng.shuffle(body)
            if not at or rng.random() < 0.95:
                yield heads, body

    def text(self):
        lines = []
        for heads, body in itertools.chain(*self.rules):
            head = "; ".join(x if w is None else f"{w / 10}::{x}" for w, x in heads)
            lines.append(head + " :- " * bool(body) + ", ".join(body) + ".")
        lines += [f"evidence({x}, {str(truth).lower()})." for x, truth in self.evidence.items()]
        lines += [f"query({query})." for query in self.queries]
        if self.rng.random() < 0.3:
            self.rng.shuffle(lines)
        return "".join(line + self.rng.choice(["\n", " ", " % a. b :- c.\n"]) for line in lines)

    def worlds(self, power=1, plus=sum):
        """The weight of each set of true atoms that fits the evidence, even if that is zero."""
        found = Counter({frozenset(): Fraction(1)})
        for heads, body in itertools.chain(*self.rules):
            powers = [(weight**power, new) for weight, new in outcomes(heads)]
            shares = [(weight / plus(x for x, _ in powers), new) for weight, new in powers]
            before, found = found, Counter()
            for true, weight in before.items():
                fires = all((x.removeprefix("\\+") in true) != (x[0] == "\\") for x in body)
                for chance, new in shares if fires else [(1, set())]:
                    found[true | new] = plus([found[true | new], weight * chance])
        fits = lambda true: all((x in true) == truth for x, truth in self.evidence.items())  # noqa: E731
        return {true: weight for true, weight in found.items() if fits(true)}


@pytest.fixture(params=["written", "read", "grounded", "arrays", "halved"])
def route(request, monkeypatch):
    """Sends even the smallest program by one of the routes to tables."""
    monkeypatch.setattr(worlds, "fills_tables", lambda _: request.param == "grounded")
    monkeypatch.setattr(runs, "_FEWEST_RULES", 1e9 if request.param in ("read", "grounded") else 1)
    monkeypatch.setattr(worlds, "writes_tables", lambda _: request.param != "grounded")
    monkeypatch.setattr(assignments, "writes_tables", worlds.writes_tables)
    monkeypatch.setattr(assignments, "fills_tables", worlds.fills_tables)
    if request.param == "arrays":
        monkeypatch.setattr(tree, "_WORTH_NUMPY", -1)
    if request.param == "halved":
        monkeypatch.setattr(orders, "COST_OF_A_VARIABLE", 0)
    return request.param


def test_marginals_are_the_enumerated_ones(route):
    from_tables = 0
    for seed in range(SEEDS):
        network, budget = RandomNetwork(seed), Budget()
        weights, text = network.worlds(), network.text()
        if not (total := sum(weights.values())):
            with pytest.raises(EvidenceError, match="the evidence is impossible"):
                Program.from_string(text).solve()
            continue
        expected = {
            atom.replace(" ", ""): float(
                sum(w for true, w in weights.items() if atom in true) / total
            )
            for atom in set().union(*weights)
        }
        assert Program.from_string(text).solve(budget=budget) == pytest.approx(expected), text
        from_tables += "compiling" not in budget.seconds
    assert from_tables > SEEDS / 2


def test_any_program_has_its_enumerated_values(monkeypatch):
    monkeypatch.setattr(worlds, "fills_tables", lambda _: True)
    for seed in range(SEEDS):
        drawn = RandomProgram(seed)
        for spec in SEMIRINGS:
            if spec.startswith(("probability", "pnorm", "maxtimes")):
                assert_agrees(drawn, Program.from_string(drawn.text()), spec)


@pytest.mark.parametrize(("spec", "power", "plus"), [("pnorm(p=2)", 2, sum), ("maxtimes", 1, max)])
def test_a_value_is_scaled_by_the_totals_in_its_scope(route, spec, power, plus):
    for seed in range(SEEDS // 3):
        network = RandomNetwork(seed)
        weights, text = network.worlds(power, plus), network.text()
        if not (total := plus([0, *weights.values()])):
            continue
        rules, leaves, totals = {}, {}, []
        for number, (heads, body) in enumerate(itertools.chain(*network.rules)):
            goals = [(x[0] != "\\", x.removeprefix("\\+")) for x in body]
            totals.append(plus(weight**power for weight, _ in outcomes(heads)))
            for pick, (weight, head) in enumerate(heads):
                leaves[number, pick] = number
                own = [] if weight is None else [(True, (number, pick))]
                rules.setdefault(head, []).append((*goals, *own))
        scope = mentions(rules, leaves)
        shared = set().union(*map(scope, network.evidence))
        expected = {}
        for atom in set().union(*weights):
            share = plus(weight for true, weight in weights.items() if atom in true) / total
            scale = math.prod(totals[number] for number in scope(atom) - shared)
            expected[atom.replace(" ", "")] = (share * scale) ** (1 / power)
        assert Program.from_string(text).solve(spec) == pytest.approx(expected), text


def test_so_has_a_traced_program(monkeypatch):
    monkeypatch.setattr(worlds, "fills_tables", lambda _: True)
    tried = []

    def traced_only(inquiry, semiring, *traced):
        tried.append(bool(traced))
        if not traced:
            raise NotDense
        return grounded(inquiry, semiring, *traced)

    grounded = bayesian._grounded
    monkeypatch.setattr(bayesian, "_grounded", traced_only)
    for seed in range(SEEDS):
        drawn = RandomProgram(seed)
        assert_agrees(drawn, Program.from_string(drawn.text()), "pnorm(p=2)")
    assert any(tried)


def test_the_best_assignments_are_the_enumerated_ones(route):
    from_tables = 0
    for seed in range(SEEDS // 2):
        network, budget = RandomNetwork(seed), Budget()
        weights, text = network.worlds(), network.text()
        if not (total := sum(weights.values())):
            with pytest.raises(EvidenceError):
                Program.from_string(text).map()
            continue
        asked, joint = network.rng.sample(network.atoms, (len(network.atoms) + 1) // 2), Counter()
        for true, weight in weights.items():
            joint[tuple(atom in true for atom in asked)] += weight / total
        best = Program.from_string(text).map(4, queries=asked, budget=budget)
        expected = [float(share) for _, share in (+joint).most_common(4)]
        rows = [tuple(each.assignment.values()) for each in best]
        assert [each.probability for each in best] == pytest.approx(expected), text
        assert [float(joint[row]) for row in dict.fromkeys(rows)] == pytest.approx(expected), text
        from_tables += "searching" not in budget.seconds
    assert from_tables > SEEDS / 4


def test_an_estimate_from_tables_is_exact():
    found = Program.from_string(chain(30)).solve(queries=["seen(1)"], method="approximate")
    assert found.intervals == {"seen(1)": pytest.approx((1.5e-9, 1.5e-9), abs=0)}


def chain(length, more=""):
    """A hidden state that never changes, seen at every step through much noise."""
    lines = ["0.5::on."]
    for step in range(length):
        lines += [f"1e-9::seen({step}) :- on.", f"2e-9::seen({step}) :- \\+on."]
    return "\n".join(lines) + "\n" + more


@pytest.mark.parametrize("length", [100, 1200])
def test_long_evidence_does_not_underflow(length, monkeypatch):
    monkeypatch.setattr(tree, "_WORTH_NUMPY", -1)
    program, evidence = (
        Program.from_string(chain(length)),
        {f"seen({x})": True for x in range(length)},
    )
    found = program.solve("log", queries=["on"], evidence=evidence)
    assert found["on"] == pytest.approx(-length * math.log(2))
    assert program.theory.unread


def test_clauses_keep_their_order_when_a_run_is_read_late():
    rules = "".join(f"n({x}) :- a.\n" for x in range(1, 61))
    program = Program.from_string(f"a.\n{rules}n((61)).\n{rules}all(L) :- findall(X, n(X), L).")
    assert len(program.theory.unread) == 2
    expected = ", ".join(map(str, [*range(1, 62), *range(1, 61)]))
    copy = pickle.loads(pickle.dumps(program))
    assert program.solve(queries=["all(L)"]) == {f"all([{expected}])": 1}
    assert [clause.number for clause in copy.theory.clauses] == list(range(123))


@pytest.mark.parametrize(
    ("line", "error", "cause"),
    [
        ("0.7::on; 0.7::off.", SemiringError, "sum to 1.4"),
        ("on :- sene(1).", ProgramError, "did you mean seen/1"),
        ("0.5::on; off :- seen(1).", ProgramError, "has no weight"),
        ("true :- on.", ProgramError, "built in"),
    ],
)
def test_a_fault_within_a_run_has_its_line(line, error, cause):
    with pytest.raises(error, match=cause) as caught:
        Program.from_string(chain(30, line + "\n")).solve(queries=["on"])
    assert caught.value.position.line == 62


def test_a_changed_program_gets_new_tables():
    program = Program.from_string(chain(30))
    assert program.solve(queries=["on"]) == {"on": 0.5}
    program.add_facts("on", [()], weights=[0.5])
    assert program.solve(queries=["on"]) == {"on": 0.75}
