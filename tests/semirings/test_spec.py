import pytest
import torch

from nsprolog import semirings
from nsprolog.errors import Error, Position, SemiringError, Source
from nsprolog.semirings import scalar_semiring, tensor_semiring
from nsprolog.semirings.fixed.definitions import DEFINITIONS

OWN = """
import torch

class Scaled(torch.nn.Module):
    dim, zero, one = 1, 0.0, 1.0
    def __init__(self, k):
        super().__init__()
        self.k = k
    def add(self, a, b): return a + b
    def mul(self, a, b): return a * b
    def encode(self, weights): return self.k * weights[..., None]
"""


@pytest.mark.parametrize("name", DEFINITIONS)
def test_fixed_semirings_have_both_forms(name):
    assert scalar_semiring(name).spec == tensor_semiring(name).spec == name


@pytest.mark.parametrize(
    ("spec", "p", "is_scalar"),
    [
        ("pnorm", [1], True),
        (" pnorm( p = -2.5 ). ", [-2.5], True),
        ("pnorm(3)", [3], True),
        ("pnorm(p=2, dim=1)", [2], True),
        ("pnorm(p=1/4)", [0.25], True),
        ("pnorm(p=2, dim=3)", [2, 2, 2], False),
        ("pnorm(p=[1, -2])", [1, -2], False),
        ("pnorm(p=1e8)", [1e8], True),
    ],
)
def test_pnorm_options(spec, p, is_scalar):
    semiring = tensor_semiring(spec)
    assert semiring.p.tolist() == tensor_semiring(semiring.spec).p.tolist() == p
    assert (scalar_semiring(spec) is not None) == is_scalar


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("pnrom(p=2)", "unknown semiring pnrom; did you mean pnorm"),
        ("Probability", "did you mean probability"),
        ("PNorm(p=2)", "did you mean pnorm"),
        ("max-times", "did you mean maxtimes"),
        ("xyz", "the semirings are probability, log"),
        ("pnorm(dims=2)", "no option dims; did you mean dim"),
        ("pnorm(p=0)", "p cannot be 0"),
        ("pnorm(p=inf)", "maxtimes"),
        ("pnorm(p=1" + "0" * 400 + ")", "p cannot be"),
        ("pnorm(p=two)", "must be a number"),
        ("pnorm(p=1/0)", "not a number"),
        ("pnorm(p=f(x))", "not a number"),
        ("pnorm(p=[])", "dim must be"),
        ("pnorm(p=[1,2], dim=3)", "2 values"),
        ("pnorm(dim=0)", "dim must be"),
        ("pnorm(dim=1.0)", "dim must be"),
        ("pnorm(dim=10000000000)", "dim must be"),
        ("pnorm(p=1, p=2)", "twice"),
        ("pnorm(1, 2, 3)", "wrong options"),
        ("pnorm(p=X)", "not a semiring"),
        ("pnorm(p=2", "cannot read"),
        ("", "cannot read"),
        ("3", "not a semiring"),
        ("log(p=2)", "no options"),
        ("product(" * 50 + "log" + ")" * 50, "nested"),
    ],
)
def test_a_bad_spec_names_its_cause_and_place(spec, cause):
    position = Position(Source("a.pl", ":- semiring(x)."), 3)
    with pytest.raises(SemiringError, match=cause) as caught:
        scalar_semiring(spec, position) or tensor_semiring(spec, position=position)
    assert caught.value.position == position


def test_a_users_class_is_loaded_only_where_python_is_allowed(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    spec = """"own.py":'Scaled'(k=2)"""
    assert scalar_semiring(spec) is None
    assert tensor_semiring(spec, tmp_path).labels(torch.tensor([0.25]), True).tolist() == [
        [0.5],
        [1.5],
    ]
    for text in spec, f"product(log, {spec})":
        with pytest.raises(Error, match="switched off"):
            tensor_semiring(text, tmp_path, allow_python=False)
    with pytest.raises(SemiringError, match="missing 1 required"):
        tensor_semiring("'own.py':'Scaled'", tmp_path)


def test_objects_that_are_not_semirings():
    with pytest.raises(SemiringError, match="has no dim, zero, one, add, mul"):
        tensor_semiring(torch.nn.Identity())
    with pytest.raises(SemiringError, match="is a class"):
        tensor_semiring(semirings.PNorm)
