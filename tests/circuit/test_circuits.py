import itertools
import pickle
import random

import pytest
import torch
from pysdd.sdd import SddManager, Vtree

from nsprolog.circuit import Circuit
from nsprolog.errors import DataError, SemiringError
from nsprolog.semirings import tensor_semiring

COUNT = 12
RNG = random.Random(0)
# The last variable is in no clause, so it is outside the scope.
CLAUSES = [[v * RNG.choice([-1, 1]) for v in RNG.sample(range(1, COUNT), 4)] for _ in range(40)]
WORLDS = torch.tensor(list(itertools.product([True, False], repeat=COUNT - 1)))
HOLDS = [torch.stack([WORLDS[:, abs(x) - 1] == (x > 0) for x in c]).any(0) for c in CLAUSES]
MODELS = WORLDS[torch.stack(HOLDS).all(0)]
BY_ENUMERATION = {
    "probability": lambda labels, _: labels.prod(2).sum(1),
    "log": lambda labels, _: labels.sum(2).logsumexp(1),
    "maxtimes": lambda labels, _: labels.prod(2).amax(1),
    "tropical": lambda labels, _: labels.sum(2).amin(1),
    "godel": lambda labels, _: labels.amin(2).amax(1),
    "pnorm(p=[2, -3])": lambda labels, s: (labels.prod(2) ** s.p).sum(1) ** (1 / s.p),
    "pnorm(p=800)": lambda labels, s: ((labels.log().sum(2) * s.p).logsumexp(1) / s.p).exp(),
}


def sdd(vtree_type="balanced"):
    manager = SddManager.from_vtree(Vtree(COUNT, vtree_type=vtree_type))
    node = manager.true()
    for a, b, c, d in (map(manager.literal, clause) for clause in CLAUSES):
        node &= a | b | c | d
    return node


@pytest.mark.parametrize("batch", [1, 5])
@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("spec", BY_ENUMERATION)
def test_values_and_gradients_equal_enumeration(spec, fused, batch):
    semiring, generator = tensor_semiring(spec).double(), torch.Generator().manual_seed(0)
    labels = 0.1 + torch.rand(2, batch, COUNT, semiring.dim, generator=generator).double()
    pos, neg = labels.requires_grad_()
    taken = torch.where(MODELS[None, :, :, None], pos[:, None, :-1], neg[:, None, :-1])
    expected = BY_ENUMERATION[spec](taken, semiring).unsqueeze(1)
    inputs = [labels, *list(semiring.parameters())[:1]]
    mix = torch.rand(expected.shape, generator=generator).double()
    slopes = torch.autograd.grad(expected, inputs, mix, retain_graph=True)
    for vtree_type in "balanced", "right":
        values = Circuit.from_sdd(sdd(vtree_type)).evaluate(semiring, pos, neg, fused=fused)
        torch.testing.assert_close(values, expected)
        if spec != "godel":  # its ties are shared out in more than one valid way
            found = torch.autograd.grad(values, inputs, mix, retain_graph=True)
            torch.testing.assert_close(found, slopes)


def test_a_variable_with_no_weight_at_all():
    circuit, labels = Circuit.from_sdd(sdd()), torch.zeros(2, 2, COUNT, 1)
    labels[:, 0, -1] = labels[:, 1, 0] = -torch.inf  # outside the scope, and inside it
    values = circuit.evaluate("log", *labels.requires_grad_())
    assert values.exp().flatten().tolist() == pytest.approx([len(MODELS), 0])
    assert torch.autograd.grad(values, labels, torch.ones_like(values))[0].isfinite().all()


def test_files_and_pickles_give_the_same_count(tmp_path):
    lines = [f"p cnf {COUNT} {len(CLAUSES)}", *(" ".join(map(str, [*c, 0])) for c in CLAUSES)]
    (tmp_path / "f.cnf").write_text("\n".join(lines))
    node = sdd()
    node.save(bytes(tmp_path / "f.sdd"))
    node.manager.vtree().save(bytes(tmp_path / "f.vtree"))
    circuits = [
        Circuit.from_dimacs(tmp_path / "f.cnf"),
        Circuit.from_dimacs(tmp_path / "f.cnf", order=1),
        pickle.loads(pickle.dumps(Circuit.from_sdd(tmp_path / "f.sdd", tmp_path / "f.vtree"))),
    ]
    ones = torch.ones(1, 3 * COUNT, 1)
    merged = Circuit.merge(circuits)
    assert merged.evaluate("count", ones, ones).flatten().tolist() == [len(MODELS)] * 3
    shares = merged.log_prob("pnorm(p=2)", ones, ones).exp().flatten().tolist()
    assert shares == pytest.approx([len(MODELS) / len(WORLDS)] * 3)


def test_a_given_graph_is_evaluated_as_written():
    builder = Circuit.builder([3, 2])
    x, y = builder.label(0, 2), builder.label(1, 0)
    circuit = builder.build([builder.add(builder.mul(x, x), y, 1)])
    labels = torch.tensor([9.0, 9, 3, 5, 9]).view(1, 5, 1)
    for fused in True, False:
        assert circuit.evaluate("probability", labels, fused=fused).item() == 15
    with pytest.raises(SemiringError, match="not all Boolean"):
        circuit.evaluate("probability", labels, labels)
    with pytest.raises(DataError, match="node 99"):
        builder.build([builder.mul(x, 99)])


@pytest.mark.parametrize(
    ("pos", "neg", "cause"),
    [
        (torch.ones(2, COUNT), torch.ones(2, COUNT), r"\[batch, 12, 1\]"),
        (torch.ones(2, COUNT, 1), torch.ones(3, COUNT, 1), r"\[3, 12, 1\]"),
        (torch.ones(2, COUNT, 1), None, "neg is missing"),
        ([0.5], [0.5], "not list"),
    ],
)
def test_wrong_labels_are_named(pos, neg, cause):
    with pytest.raises(SemiringError, match=cause):
        Circuit.from_sdd(sdd()).evaluate("log", pos, neg)
