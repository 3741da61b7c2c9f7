"""The best answers, where they can be listed and where they cannot."""

import json

import pytest
import torch
from click.testing import CliRunner
from torch import nn

from nsprolog import Limits, Model, Program, training
from nsprolog.cli.group import nsprolog
from nsprolog.errors import SemiringError
from nsprolog.inference.best import best_answers
from nsprolog.model import Goal

READING = """nn(net,[X],D,[0,1,2,3,4,5,6,7,8,9])::digit(X,D).
read(_,0,[]).
read(G,N,[D|T]) :- N > 0, M is N-1, tensor_index(G,M,X), digit(X,D), read(G,M,T)."""


def test_listed_answers_are_ranked_and_proved():
    program = Program.from_string("0.3::p(a). 0.6::p(b). 0.5::p(c). query(p(_)).")
    best = best_answers(program.inquiry(), 2)
    assert list(best.items()) == [("p(b)", 0.6), ("p(c)", 0.5)] and best.is_proved
    assert list(best_answers(program.inquiry(semiring="tropical"), 1)) == ["p(a)"]
    with pytest.raises(SemiringError, match="not single numbers"):
        best_answers(program.inquiry(semiring="pnorm(dim=2)"), 1)


def test_the_best_of_a_trillion_answers_is_found_but_not_proved(tmp_path):
    # The best answer has two worlds, neither of which is the best world.
    (tmp_path / "p.pl").write_text("""0.99::h(N). 0.4::k(a); 0.3::k(b); 0.3::k(c).
        flips(0,[]). flips(N,[X|T]) :- N > 0, (h(N), X = h ; \\+h(N), X = t), M is N-1, flips(M,T).
        out(one,L) :- k(a), flips(40,L). out(two,L) :- \\+k(a), flips(40,L). query(out(_,_)).""")
    arguments = ["run", str(tmp_path / "p.pl"), "--top", "2", "--format", "json"]
    result = CliRunner().invoke(nsprolog, arguments)
    found = json.loads(result.stdout)
    assert found["proved_best"] is False and "not proved" in result.stderr
    rows = [(row["query"].replace(" ", ""), row["value"]) for row in found["results"]]
    heads = ",".join("h" * 40)
    assert rows == [
        (f"out(two,[{heads}])", pytest.approx(0.6 * 0.99**40)),
        (f"out(one,[{heads}])", pytest.approx(0.4 * 0.99**40)),
    ]


def test_ten_digits_are_predicted():
    digits = torch.randint(10, (2, 10), generator=torch.Generator().manual_seed(0))
    logits = 3.0 * nn.functional.one_hot(digits, 10)
    texts = [str(row[::-1]).replace(" ", "") for row in digits.tolist()]
    program = Program.from_string(READING, limits=Limits(steps=40_000))
    model = Model(program, {"net": nn.Softmax(-1)}, tensors={"x": logits})
    (best,) = model.best([Goal("read(G,10,_)", inputs={"G": logits[0]})])
    ((text, value),) = best.items()
    assert text.replace(" ", "").endswith(f"{texts[0]})") and not best.is_proved
    assert value == pytest.approx(logits[0, 0].softmax(0).max().item() ** 10, rel=1e-4)
    data = [f"read(tensor(x({row})),10,{texts[at]})" for row, at in [(0, 0), (1, 1), (1, 0)]]
    assert training.evaluate(model, data, predict=-1)["accuracy"] == pytest.approx(2 / 3)


def test_goals_that_can_be_listed_share_one_call_of_the_network():
    logits, calls = torch.randn(5, 2, 10, generator=torch.Generator().manual_seed(0)), []
    network = nn.Softmax(-1)
    network.register_forward_hook(lambda *_: calls.append(1))
    model = Model(Program.from_string(READING), {"net": network})
    goals = [Goal("read(G,2,_)", inputs={"G": row}) for row in logits]
    found = model.best(goals, top=3)
    assert len(calls) == 1
    for goal, row, best in zip(goals, logits.softmax(-1), found):
        assert best.is_proved and list(best) == list(model.best([goal], top=3)[0])
        assert list(best.values()) == pytest.approx(row[0].outer(row[1]).flatten().topk(3)[0])
