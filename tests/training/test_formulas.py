import math

import pytest
import torch
from pysdd.sdd import SddManager
from torch.utils.data import DataLoader

from nsprolog import Error
from nsprolog.compile.formats.dimacs import compile_cnf
from nsprolog.semirings import Algebra, Flow, Learned, PNorm, Probability, check_laws
from nsprolog.training.formulas import FormulaBatch, WeightedFormula
from nsprolog.training.formulas_fit import fit_formulas
from nsprolog.training.formulas_table import read_formulas
from tests.semirings.perturbed import chance, models, perturbed, random_cnf, uniform


def examples(count, value):
    """Formulas of three to five variables, with `value` of their models' probabilities."""
    formulas = []
    for seed in range(count):
        cnf = random_cnf(seed, 3 + seed % 3)
        weights = uniform(cnf.variable_count, seed=seed).tolist()
        target = value([chance(world, weights) for world in models(cnf)])
        formulas.append(WeightedFormula(compile_cnf(cnf), weights, target))
    return formulas


def test_formulas_of_different_shapes_share_one_evaluation():
    for batch in DataLoader(examples(9, max), batch_size=5, collate_fn=FormulaBatch):
        torch.testing.assert_close(batch.evaluate("maxtimes"), batch.targets)


@pytest.mark.parametrize("spec", ["deepset", "flow(dim=2)", "algebra"])
def test_a_value_does_not_depend_on_its_batch_or_on_how_weights_are_given(spec):
    semiring, formulas = perturbed(spec), examples(3, sum)
    alone = torch.cat([FormulaBatch([formula]).evaluate(semiring) for formula in formulas])
    formulas[1] = formulas[1].with_weights([[w, 1 - w] for w in formulas[1].weights])
    torch.testing.assert_close(FormulaBatch(formulas).evaluate(semiring), alone)


@pytest.mark.parametrize(("hidden", "start"), [(3, 1), (-2, -1)])
def test_fitting_recovers_p(hidden, start):
    formulas = examples(12, lambda chances: sum(x**hidden for x in chances) ** (1 / hidden))
    semiring = PNorm(p=start).double()
    fit_formulas(semiring, formulas, steps=10, batch_size=5, polish=30)
    assert semiring.p.item() == pytest.approx(hidden, rel=1e-4)


def test_fitting_classes():
    torch.manual_seed(0)
    formulas = examples(12, lambda chances: int(sum(chances) > 0.65))
    semiring = Learned("log", classes=2, frozen=["encoder"])
    fit_formulas(semiring, formulas, steps=20, polish=40)
    batch = FormulaBatch(formulas)
    assert 0 < batch.targets.mean() < 1
    assert torch.equal(batch.evaluate(semiring).argmax(-1), batch.targets.long())


def test_the_objective_includes_the_law_loss():
    errors = []
    for weight in 0, 1:
        torch.manual_seed(0)
        semiring = perturbed(Flow(law_weight=weight))
        fit_formulas(semiring, examples(2, sum), steps=40, lr=0.05, loss=lambda v, t: 0 * v.sum())
        errors.append(check_laws(semiring, -uniform(50, 1) * 3)["distributivity"])
    assert errors[1] < errors[0] / 2


def test_a_table_of_dimacs_and_sdd_files(tmp_path):
    (tmp_path / "or.cnf").write_text("p cnf 2 1\nw 1 0.3\nw 2 0.6\n1 2 0\n")
    manager = SddManager(3)
    (manager.literal(1) & manager.literal(-2)).save(bytes(tmp_path / "and.sdd"))
    manager.vtree().save(bytes(tmp_path / "and.vtree"))
    table = tmp_path / "data.csv"
    table.write_text(
        "file,target,weights\nor.cnf,0.72,\nor.cnf,0.75,0.5 0.5\nand.sdd,0.12,0.3 0.6 0.9\n"
    )
    batch = FormulaBatch(read_formulas(table))
    torch.testing.assert_close(batch.evaluate("probability"), batch.targets)
    table.write_text("file,target,Weight\nor.cnf,0.75,0.5 0.5\n")
    with pytest.raises(Error, match="did you mean weights"):
        read_formulas(table)
    for row, cause in [
        ("or.cnf,high,", "expected a number, not 'high'"),
        ("or.cnf,1,0.5", r"the weights have shape \[1\], for 2 variables"),
        (",1,", "this row names no file"),
        ("lost.cnf,1,", ".*lost.cnf"),
    ]:
        table.write_text(f"file,target,weights\n{row}\n")
        with pytest.raises(Error, match=f"data.csv:2:1: {cause}"):
            read_formulas(table)


@pytest.mark.parametrize(
    ("semiring", "change", "cause"),
    [
        (PNorm, {"weights": [0.5, 0.5, 1.5]}, "1.5 is out of range"),
        (PNorm, {"weights": [0.5, math.nan, 0.5]}, "formula 0: the weights hold nan"),
        (PNorm, {"weights": "abc"}, "not an array of numbers"),
        (PNorm, {"target": None}, "no targets"),
        (PNorm, {"target": math.inf}, "formula 0: .* not finite; training stopped at step 1"),
        (lambda: PNorm(dim=2), {}, r"a value has shape \[2\], but a target has shape \[\]"),
        (lambda: Algebra(classes=3), {"target": 3}, "a class from 0 to 2"),
        (Probability, {}, "nothing to learn"),
    ],
)
def test_bad_examples_are_refused(semiring, change, cause):
    with pytest.raises(Error, match=cause):
        fit_formulas(semiring(), [examples(1, sum)[0]._replace(**change)], steps=1)
