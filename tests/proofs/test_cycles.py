"""Least fixpoints, against Dijkstra, linear solves and closed forms."""

import math
import random

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import dijkstra

from nsprolog import Limits, Model, Program
from nsprolog.errors import LimitError, SemiringError
from nsprolog.evaluate import dispatch
from nsprolog.limits import Budget
from nsprolog.semirings import tensor_semiring
from tests.proofs.algebras import Matrices, Signed

WALKS = "at(0).\nat(Y) :- at(X), edge(X, Y).\n"


def graph_of(text, goal):
    program = Program.from_string(text)
    compiled = program.inquiry(queries=[goal], semantics="proofs", semiring="tropical").compiled
    weights = [[*choice.weights, 0] for choice in compiled.choices]
    return compiled.circuit, torch.tensor(weights, dtype=torch.float64).view(1, -1)


def every_way(text, spec, goal):
    """The values from the scalar evaluator, the compiled passes and torch's own operations."""
    yield list(Program.from_string(text).solve(spec, queries=[goal], semantics="proofs").values())
    graph, weights = graph_of(text, goal)
    for fused in (True, False):
        yield dispatch.values(graph, tensor_semiring(spec), weights, fused)[0].tolist()


def random_edges(seed, size=7, total=None):
    """A ring with some more edges, as a matrix and as facts. Each row may have a given total."""
    rng, matrix = random.Random(seed), np.zeros((size, size))
    for node in range(size):
        for other in [(node + 1) % size, *rng.choices(range(size), k=2)]:
            matrix[node, other] = rng.uniform(0.1, 0.9)
    if total is not None:
        matrix *= total / matrix.sum(1, keepdims=True)
    facts = [f"{float(matrix[a, b])!r}::edge({a}, {b}).\n" for a, b in zip(*matrix.nonzero())]
    return matrix, WALKS + "".join(facts)


@pytest.mark.parametrize("seed", range(5))
def test_best_walks_are_dijkstras(seed):
    matrix, text = random_edges(seed)
    for found in every_way(text, "tropical", "at(_)"):
        assert found == pytest.approx(dijkstra(matrix, indices=0), rel=1e-14)
    costs = -np.log(matrix, where=matrix > 0, out=np.zeros_like(matrix))
    for found in every_way(text, "maxtimes", "at(_)"):
        assert found == pytest.approx(np.exp(-dijkstra(costs, indices=0)), rel=1e-14)
    reached = {w: np.isfinite(dijkstra(matrix >= w, indices=0)) for w in [1, *matrix[matrix > 0]]}
    widest = [max(w for w in reached if reached[w][node]) for node in range(len(matrix))]
    assert list(every_way(text, "godel", "at(_)")) == [widest] * 3


@pytest.mark.parametrize("total", [0.3, 0.9, 0.999, 0.999999])
def test_sums_of_walks_are_a_linear_solve(total):
    matrix, text = random_edges(1, total=total)
    for spec, power, read in [
        ("probability", 1, abs),
        ("log", 1, np.log),
        ("pnorm(p=2)", 2, np.sqrt),
    ]:
        wanted = read(np.linalg.inv(np.eye(len(matrix)) - matrix**power)[0])
        for found in every_way(text, spec, "at(_)"):
            assert found == pytest.approx(wanted, rel=1e-7)


def test_slow_loops_of_matrices_and_of_signed_numbers():
    def value(semiring, loops):
        program = Program.from_string(f"0.3::q. {loops}")
        return Model(program, semiring=semiring, semantics="proofs").double()(["q"])[0]

    weights = torch.tensor([0.3, 0.002, 0.9995], dtype=torch.float64)
    start, loop, _ = Matrices().encode(weights).view(3, 2, 2)
    wanted = torch.linalg.solve(torch.eye(2) - 2 * loop, start).flatten()
    torch.testing.assert_close(value(Matrices(), "0.002::q :- q. " * 2), wanted)
    start, _, loop = Signed().encode(weights)
    torch.testing.assert_close(value(Signed(), "0.9995::q :- q."), start / (1 - loop))


@pytest.mark.parametrize("split", [0.2, 0.499, 0.5, 0.501, 0.8])
def test_a_branching_process_dies_out(split):
    text = f"{1 - split}::s. {split}::s :- s, s."
    for found in every_way(text, "probability", "s"):
        assert found == pytest.approx(
            [min(1, (1 - split) / split)], rel=1e-7 if split == 0.5 else 1e-10
        )


def test_a_loop_that_nothing_enters_adds_nothing():
    assert list(every_way("0.0::q. q :- q.", "probability", "q")) == [[0]] * 3


def test_costs_that_cancel_round_a_cycle():
    text = WALKS + "0.1::edge(0, 1). 0.7::edge(1, 2). -0.8::edge(2, 0)."
    for found in every_way(text, "tropical", "at(_)"):
        assert found == pytest.approx([0, 0.1, 0.8])


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("0.5::q.\nq :- q.", "probability"),
        ("0.5::q.\nq :- q.", "log"),
        ("0.5::q.\n0.6::q :- q. 0.401::q :- q.", "probability"),
        ("0.5::q.\n0.501::q :- q, q.", "probability"),
        ("0.5::q.\n0.501::q :- q, q.", "pnorm(p=1)"),
        ("q.\nq :- q, q.", "probability"),
        ("0.5::q.\n0.1::q :- q.", "count"),
        ("0.5::q.\nq :- q, q.", "count"),
        ("2::q.\n-0.001::q :- q.", "tropical"),
        ("-1::q.\nq :- q, q.", "tropical"),
    ],
)
def test_divergence_names_the_predicate(text, spec):
    graph, weights = graph_of(text, "q")
    for run in [
        lambda: Program.from_string(text).solve(spec, queries=["q"], semantics="proofs"),
        lambda: dispatch.values(graph, tensor_semiring(spec), weights),
        lambda: dispatch.values(graph, tensor_semiring(spec), weights.float(), fused=False),
    ]:
        with pytest.raises(SemiringError, match="proofs of q/0 diverges") as caught:
            run()
        assert caught.value.position.line == 2


@pytest.mark.parametrize(
    "spec", ["probability", "log", "tropical", "maxtimes", "godel", "pnorm(p=2)", Matrices, Signed]
)
@pytest.mark.parametrize("total", [0.3, 0.98])
def test_derivatives_through_cycles(spec, total):
    semiring = (tensor_semiring(spec) if isinstance(spec, str) else spec()).double()
    text = random_edges(2, 4, total)[1] + "0.00001::at(1) :- at(2), at(3)."
    graph, weights = graph_of(text, "at(_)")
    weights = weights.clamp(min=1e-5).requires_grad_()
    scale = 0.6 if spec is Matrices else 1  # their sum would diverge

    def run(weights):
        return dispatch.values(graph, semiring, scale * semiring.encode(weights))

    options = {"eps": 1e-8, "atol": 1e-3, "fast_mode": True}
    assert torch.autograd.gradcheck(run, weights, **options)
    assert torch.autograd.gradgradcheck(run, weights, **options)


def test_a_semirings_own_parameters_learn_through_a_cycle():
    program = Program.from_string("0.3::q. 0.8::q :- q.")
    model = Model(program, semiring="pnorm(p=2)", semantics="proofs").double()
    (found,) = torch.autograd.grad(model(["q"]), model.semiring.log_scale)
    p = model.semiring.p
    (wanted,) = torch.autograd.grad(0.3 / (1 - 0.8**p) ** (1 / p), model.semiring.log_scale)
    torch.testing.assert_close(found, wanted)


@pytest.mark.parametrize("seed", range(12))
def test_random_recursive_rules_agree_with_plain_iteration(seed):
    rng, atoms = random.Random(seed), "abcde"
    rules = [
        (rng.choice(atoms), rng.randint(1, 3) / 10, rng.choices(atoms, k=n))
        for n in [0, 0] + [1, 2] * 4
    ]
    text = "".join(
        f"{w}::p({h}) :- {''.join(f'p({x}), ' for x in body)}true.\n" for h, w, body in rules
    )
    values = dict.fromkeys(atoms, 0.0)
    for _ in range(500):
        terms = [(head, w * math.prod(map(values.get, body))) for head, w, body in rules]
        values = {atom: sum(term for head, term in terms if head == atom) for atom in atoms}
    for found in every_way(text, "probability", "p(_)"):
        assert found == pytest.approx([value for value in values.values() if value], rel=1e-12)


def test_a_large_slow_sum_keeps_to_the_time_limit():
    program = Program.from_string(random_edges(0, 400, 0.999)[1])
    inquiry = program.inquiry(queries=["at(0)"], semantics="proofs")
    assert inquiry.compiled.circuit.has_cycles
    inquiry.budget.limits = Limits(timeout=1e-9)
    with pytest.raises(LimitError, match="evaluating at/1|grounding|compiling"):
        inquiry.results()


def test_a_cycle_of_negative_cost_is_seen_without_a_round_for_each_node():
    program = Program.from_string(
        """at(0). 1::at(Y) :- at(X), Y is (X + 1) mod 500. -2::at(0) :- at(1). query(at(9))."""
    )
    stages = []
    budget = Budget(on_progress=lambda stage, _: stages.append(stage))
    with pytest.raises(SemiringError, match="at/1 diverges"):
        program.solve("tropical", semantics="proofs", budget=budget)
    assert 0 < stages.count("evaluating") < 10
