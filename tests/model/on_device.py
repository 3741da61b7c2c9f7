"""Run by test_devices.py: each family on the stand-in accelerator, against the CPU."""

import math
import traceback

import torch
from torch import nn

from nsprolog import Circuit, Model, Program
from nsprolog.model import Logits
from nsprolog.training import evaluate, load_model, train
from tests.model import standin_device
from tests.model.standin_device import DEVICE

TEXT = """
nn(net, [X], B, [0, 1]) :: bit(X, B).
t(0.8)::sound. t(_)::c(1); t(_)::c(2); 0.1::c(3). 0.3::plain.
total(X, Y, S) :- sound, (c(1) ; plain), bit(X, A), bit(Y, B), S is A + B.
evidence(c(3), false).
"""
GOALS = [f"total(tensor(x({i})), tensor(x({i + 1})), {i % 3})" for i in range(4)]
X = {"x": torch.randn(5, 3, generator=torch.Generator().manual_seed(0))}
SPECS = """probability log maxtimes tropical godel pnorm(p=2) pnorm(p=[1,2]) learned(pnorm)
    algebra(dim=2) flow deepset(dim=2) deepset(dim=2,decomposition=product)""".split()


def network():
    torch.manual_seed(0)
    return nn.Linear(3, 2)


def model(spec, net):
    return Model(Program.from_string(TEXT), {"net": Logits(net)}, spec, X)


def same_as_on_the_cpu(spec):
    here = model(spec, network())
    for there in model(spec, network()).to(DEVICE), model(spec, network().to(DEVICE)):
        for log in False, True:
            values = there(GOALS, log=log)
            assert values.device == DEVICE
            torch.testing.assert_close(values.cpu(), here(GOALS, log=log), rtol=1e-3, atol=1e-5)
        values.sum().backward()
        found, expected = (torch.tensor(m.solve(["plain"])["plain"]) for m in (there, here))
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-5)


def a_spec_follows_the_labels():
    builder = Circuit.builder(2)
    circuit = builder.build([builder.add(builder.literal(1), builder.literal(2))])
    pos = torch.tensor([[[0.3], [0.4]]]).to(DEVICE)
    assert math.isclose(circuit.evaluate("pnorm(p=2)", pos, 1 - pos).item(), 0.5, rel_tol=1e-5)


def labels_do_not_saturate():
    program = Program.from_string("nn(net, [X])::f(X). t(1.0)::a. no(X) :- \\+f(X), \\+a.")
    layer = Model(program, {"net": Logits(nn.Identity())}).to(DEVICE).layer("no(X)", ["X"])
    found = layer.log_prob(torch.tensor([40.0])).item()
    assert math.isclose(found, -40 + math.log(1e-9), rel_tol=1e-5), found


def training_goes_through(path):
    trained = model("pnorm", network())
    run = train(
        trained, GOALS, epochs=3, device=str(DEVICE), out=path, progress=False, restart=True
    )
    assert run.history[-1]["loss"] < run.history[0]["loss"]
    again = load_model(trained.program, path, networks={"net": Logits(network())}, tensors=X)
    assert math.isclose(
        evaluate(again, GOALS)["loss"], evaluate(trained, GOALS)["loss"], rel_tol=1e-4
    )
    weight = Model(Program.from_string("t(_)::a."))
    train(weight, [("a", 0.2)], epochs=3, device=str(DEVICE), progress=False)
    assert math.isclose(weight.solve(["a"])["a"], 0.2, abs_tol=1e-3)


def failures(path):
    checks = [(same_as_on_the_cpu, spec) for spec in SPECS]
    checks += [
        (a_spec_follows_the_labels,),
        (labels_do_not_saturate,),
        (training_goes_through, path),
    ]
    for standin_device.has_float64 in True, False:
        for check, *arguments in checks:
            try:
                check(*arguments)
            except Exception:
                yield f"{check.__name__}{arguments}, float64: {standin_device.has_float64}"
                yield traceback.format_exc(limit=-4)
