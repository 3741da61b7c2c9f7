import numpy as np
import pytest

from nsprolog import Model, Program
from nsprolog.errors import TrainingError
from nsprolog.training import train, write_program

WEIGHTS = """% A comment that stays.
t(_)::a.  t(0.2)::'B c' :- a.
0.2::c(1); t(_)::c(2); t(_)::c(3).
t(_, X)::d(X, Y) :- member(X-Y, [p-1, p-2, q-1]).
t(P)::e(X) :- member(X-P, [1-0.1, 2-0.7]).
"""
NEURAL = """:- network(net, 'torch.nn':'Linear'(2, 1), [logits]).
:- tensor(x, "x.npy").
:- consult(rules).
nn(net, [X])::b(X).
t(_)::a.
"""


@pytest.mark.parametrize(
    ("text", "semiring", "goals"),
    [
        (WEIGHTS, None, ["a", "'B c'", "c(2)", "d(p,1)", "d(p,2)", "d(q,1)", "e(1)", "e(2)"]),
        (":- semiring(log). t(_)::a. 0.6::b. q :- a ; b.", "pnorm(p=2)", ["q"]),
        (NEURAL, "pnorm(p=2)", ["q(0)", "q(1)"]),
    ],
)
def test_the_written_program_gives_the_models_answers(tmp_path, text, semiring, goals):
    (tmp_path / "rules.pl").write_text("q(I) :- a ; b(tensor(x(I))).")
    np.save(tmp_path / "x.npy", np.eye(2))
    (tmp_path / "a.pl").write_text(text)
    (tmp_path / "elsewhere").mkdir()
    model = Model(Program.from_file(tmp_path / "a.pl"), semiring=semiring)
    train(model, [(goal, 0.9 / n) for n, goal in enumerate(goals, 1)], epochs=5, lr=0.2)
    write_program(model, tmp_path / "elsewhere" / "b.pl")
    written = Program.from_file(tmp_path / "elsewhere" / "b.pl")
    assert written.solve(queries=goals) == pytest.approx(model.solve(goals), rel=1e-5)
    assert "t(_" not in written.theory.source.text
    assert ("% A comment" in written.theory.source.text) == ("% A comment" in text)


def test_what_text_cannot_hold_is_refused(tmp_path):
    model = Model(Program.from_string("0.5::a."), semiring="algebra(dim=2)")
    with pytest.raises(TrainingError, match="cannot hold the parameters of algebra"):
        write_program(model, tmp_path / "b.pl")
