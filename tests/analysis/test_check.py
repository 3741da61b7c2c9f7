import json

import pytest
import torch
from click.testing import CliRunner
from numpy import poly

from nsprolog import Model, Program
from nsprolog.analysis.check import check
from nsprolog.analysis.check_known import name_algebra, nearest_known
from nsprolog.analysis.plot import operation_tables
from nsprolog.cli.check import check as check_command
from nsprolog.cli.plot import plot as plot_command
from nsprolog.semirings import Learned, Semiring
from nsprolog.training import save_model
from tests.semirings.perturbed import perturbed

PROGRAM = "0.3::a. 0.6::b. 0.2::c. 0.9::d. q :- a, b. q :- c, \\+ d. q :- b, d. query(q)."


@pytest.fixture
def file(tmp_path):
    (tmp_path / "q.pl").write_text(PROGRAM)
    return str(tmp_path / "q.pl")


@pytest.mark.parametrize(("spec", "moves"), [("algebra(dim=2)", False), ("flow", True)])
def test_values_move_between_vtrees_only_where_a_law_is_soft(spec, moves):
    report = check(Model(Program.from_string(PROGRAM), semiring=perturbed(spec)))
    assert (report.answers["q"].spread > 1e-6) == moves
    error, by_construction = report.laws["distributivity"]
    assert (error > 1e-6) == moves != by_construction


def test_the_nearest_semiring_sees_through_a_learned_representation():
    # Squaring the weights and taking the root of the result turns probability into the 2-norm.
    semiring = Learned("probability", hidden=0)
    semiring.encoder.network.weight.data *= 2
    semiring.decoder.network.weight.data /= 2
    [(name, distance)] = nearest_known(semiring)
    assert name == "pnorm(p=2)" and distance < 1e-6


@pytest.mark.parametrize(
    ("roots", "name"),
    [
        ([3], "real numbers"),
        ([1 + 2j, 1 - 2j], "complex numbers"),
        ([0.5 + 0.01j, 0.5 - 0.01j], "dual numbers"),
        ([0, 0.01, -0.01], "counts up to 2"),
        ([2, 1j, -1j], "R x C, as for counts modulo 3"),
        ([1, 1, 3, 4], "R[x]/(x^2) x R x R"),
    ],
)
def test_algebras_are_named_by_their_roots(roots, name):
    assert name_algebra(torch.tensor(poly(roots).real[:0:-1].copy())) == name


def test_the_command_reads_a_checkpoint(file, tmp_path):
    save_model(Model(Program.from_file(file), semiring="pnorm(p=3.1)"), tmp_path / "m.ckpt")
    arguments = [file, "--load", str(tmp_path / "m.ckpt")]
    report = json.loads(CliRunner().invoke(check_command, [*arguments, "--format", "json"]).stdout)
    assert report["parameters"]["p"] == [pytest.approx(3.1)]
    assert report["nearest"][0]["semiring"] == "pnorm(p=3)"
    assert report["results"][0]["query"] == "q" and report["results"][0]["spread"] < 1e-6
    text = CliRunner().invoke(check_command, arguments).stdout
    assert text.count("by construction") == 8 and "pnorm(p=3), from which" in text


def test_a_broken_law_that_is_claimed_is_flagged():
    class Mean(Semiring):
        dim, zero, one = 1, 0.0, 1.0

        def add(self, a, b):
            return (a + b) / 2

        def mul(self, a, b):
            return a * b

    laws = check(Model(Program.from_string(PROGRAM), semiring=Mean())).laws
    broken = {name for name, law in laws.items() if law.by_construction and law.error > 1e-6}
    assert broken == {"associativity_add", "identity_add"}


def test_the_plotted_tables_are_the_operations():
    a = torch.linspace(0.02, 1, 50, dtype=torch.float64)
    plus, times = operation_tables("pnorm(p=[1, 2])")
    torch.testing.assert_close(plus[..., 1], torch.hypot(a[:, None], a))
    torch.testing.assert_close(times[..., 0], a[:, None] * a)


def test_the_plot_command(file, tmp_path):
    out = tmp_path / "operations.svg"
    arguments = [file, "--semiring", "flow", "--beside", "count", "--out"]
    assert CliRunner().invoke(plot_command, [*arguments, str(out)]).exit_code == 0
    assert "<!-- flow -->" in out.read_text() and "<!-- 2 everywhere -->" in out.read_text()
    assert CliRunner().invoke(plot_command, [*arguments, "a.docx"]).exit_code == 2
