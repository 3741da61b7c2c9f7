import pytest
import torch

from nsprolog import Circuit, Error, Program
from nsprolog.compile.formats.dimacs import compile_cnf
from nsprolog.semirings import (
    DeepSet,
    Flow,
    Learned,
    Product,
    Semiring,
    check_laws,
    law_loss,
    observing,
)
from nsprolog.semirings.laws import is_soft
from nsprolog.training.formulas import FormulaBatch, WeightedFormula
from tests.semirings.perturbed import perturbed, random_cnf, uniform

EXACT = [
    "pnorm(p=[-2, 0.5, 3, 500])",
    "algebra(dim=1)",
    "algebra(dim=2)",
    "algebra(dim=5, layers=2)",
    "learned(pnorm(p=2, dim=2))",
    "learned(tropical)",
    "expectation",
    "entropy",
    "product(log, tropical, algebra(dim=2), expectation)",
]
FLOWS = [
    "flow",
    "flow(dim=3, layers=2)",
    "flow(decomposition=product)",
    "flow(dim=2, decomposition=product)",
]
DEEP_SETS = ["deepset", "deepset(decomposition=product)", "deepset(dim=1, autoencoder=true)"]


def broken_laws(semiring):
    return {law for law, error in check_laws(semiring, samples=200).items() if not error < 1e-6}


@pytest.mark.parametrize("spec", EXACT)
def test_exact_families_hold_every_law(spec):
    for seed in range(2):
        assert broken_laws(perturbed(spec, seed)) == set()


@pytest.mark.parametrize("spec", FLOWS)
def test_flow_breaks_distributivity_alone(spec):
    for seed in range(2):
        assert broken_laws(perturbed(spec, seed)) == {"distributivity"}


@pytest.mark.parametrize("spec", DEEP_SETS)
def test_deepset_is_commutative_and_promises_nothing_else(spec):
    semiring = perturbed(spec)
    measured = set(check_laws(semiring, samples=10))
    assert broken_laws(semiring) == measured - {"commutativity_add", "commutativity_mul"}
    assert not is_soft(semiring, "commutativity_add")


class Lukasiewicz(Semiring):
    """Bounded sum and product, which do not distribute."""

    dim, zero, one = 1, 0.0, 1.0
    soft_laws = ("distributivity",)
    law_weight = 3.0

    def add(self, a, b):
        return (a + b).clamp(max=1)

    def mul(self, a, b):
        return a * b


def test_distributivity_loss_is_the_weighted_squared_difference():
    # 0.75 (0.75 ⊕ 0.75) is 0.75, and 0.5625 ⊕ 0.5625 is 1.
    assert law_loss(Lukasiewicz(), torch.tensor([[0.75]])) == pytest.approx(3 * 0.25**2)
    assert check_laws(Lukasiewicz(), torch.tensor([[0.75]]))["distributivity"] == 0.25
    assert broken_laws(Lukasiewicz()) == {"distributivity"}


class Matrices(Semiring):
    """Plain weights give multiples of the identity, which commute."""

    dim, zero, one = 4, 0.0, (1.0, 0.0, 0.0, 1.0)
    calls = 0

    def add(self, a, b):
        return a + b

    def mul(self, a, b):
        self.calls += 1
        return (a.unflatten(-1, (2, 2)) @ b.unflatten(-1, (2, 2))).flatten(-2)

    def encode(self, weights):
        return weights.unsqueeze(-1) * weights.new_tensor(self.one)


@pytest.mark.parametrize("wrap", [lambda s: s, Learned, lambda s: Product("probability", s)])
def test_a_product_that_does_not_commute_is_measured_and_refused_for_worlds(wrap):
    assert broken_laws(wrap(Matrices())) == {"commutativity_mul"}
    formula = WeightedFormula.from_program(Program.from_string("0.5::a. 0.5::b."), "a, b", 1.0)
    with pytest.raises(Error, match="does not commute"):
        FormulaBatch([formula]).evaluate(wrap(Matrices()))
    with pytest.raises(Error, match="does not commute"):
        Program.from_string("0.5::a. 0.5::b. q :- a, b. query(q).").solve(wrap(Matrices()))


def test_a_given_graph_keeps_the_order_of_its_products():
    graph, labels = Circuit.builder(2), torch.tensor([[[1.0, 1, 0, 1], [1, 0, 1, 1]]])
    a, b = graph.literal(1), graph.literal(2)
    both = graph.build([graph.mul(a, b), graph.mul(b, a)])
    assert both.evaluate(Matrices(), labels, labels).tolist() == [[[2, 1, 1, 1], [1, 1, 1, 2]]]


def test_commutativity_is_tested_once_and_can_be_declared():
    class Entries(Matrices):
        def mul(self, a, b):
            self.calls += 1
            return a * b

    program, tested, declared = Program.from_string("0.5::q. query(q)."), Entries(), Matrices()
    declared.commutes = True
    for semiring in tested, tested, declared:
        assert program.solve(semiring)["q"] == [0.5, 0, 0, 0.5]
    assert (tested.calls, declared.calls) == (2, 0)


def test_a_misspelt_law_is_refused():
    semiring = Lukasiewicz()
    semiring.soft_laws = ("distributive",)
    with pytest.raises(Error, match="unknown law distributive"):
        law_loss(semiring, uniform(9, 1))


def test_a_nan_is_not_reported_as_a_small_error():
    semiring = Lukasiewicz()
    semiring.mul = lambda a, b: a * b * torch.nan
    assert "commutativity_mul" in broken_laws(semiring)


@pytest.mark.parametrize("spec", ["flow(dim=2)", "deepset", "product(probability, flow)"])
def test_the_loss_uses_what_was_observed(spec):
    torch.manual_seed(0)
    semiring = perturbed(spec)
    batch = FormulaBatch([WeightedFormula(compile_cnf(random_cnf(0)), [0.0, 0.3, 0.6, 1.0])])
    with observing() as seen:
        assert law_loss(semiring, seen) == 0
        batch.evaluate(semiring)
    loss = law_loss(semiring, seen)
    loss.backward()
    gradients = torch.cat([p.grad.flatten() for p in semiring.parameters() if p.grad is not None])
    assert loss > 0 and gradients.isfinite().all() and gradients.any()


def test_the_weight_of_the_loss_can_be_changed():
    flow = perturbed("flow")
    flow.law_weight = 0
    assert law_loss(flow, uniform(9, 1)) == 0
    assert Flow(law_weight=2).law_weight == 2


@pytest.mark.parametrize(
    ("semiring", "laws"),
    [
        (lambda: perturbed("flow"), ["distributivity"]),
        (lambda: DeepSet(dim=1, hidden=0).double(), ["associativity_add", "identity_add"]),
        (lambda: DeepSet(1, "product", True, hidden=0).double(), ["invertibility"]),
    ],
)
def test_the_loss_brings_laws_nearer(semiring, laws):
    torch.manual_seed(0)
    semiring, elements = perturbed(semiring(), seed=1), uniform(200, 1)
    before = check_laws(semiring, elements)
    optimiser = torch.optim.Adam(semiring.parameters(), lr=0.03)
    for _ in range(80):
        optimiser.zero_grad()
        law_loss(semiring, elements).backward()
        optimiser.step()
    after = check_laws(semiring, elements)
    assert all(after[law] < before[law] / 2 for law in laws), (before, after)
