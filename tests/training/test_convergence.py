import pytest

from nsprolog import Model, Program
from nsprolog.training import Example, train


def trained(start, true, total, **settings):
    model = Model(Program.from_string(f"t({start})::a."))
    train(model, [Example("a", float(at < true)) for at in range(total)], **settings)
    return model.learned()[0].weights[0]


@pytest.mark.parametrize(("start", "true", "total"), [("_", 1, 500), (0.001, 6, 10), ("_", 5, 5)])
def test_a_frequency_is_reached_in_silence(start, true, total, caplog):
    assert trained(start, true, total, epochs=3) == pytest.approx(true / total, rel=1e-4)
    assert not caplog.text


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"epochs": 3, "polish": 0}, "--epochs"),
        ({"epochs": 1, "polish": 0, "batch_size": 1}, "--epochs"),
        ({"epochs": 1, "polish": 1}, "--polish"),
    ],
)
def test_a_run_that_is_cut_short_says_so(settings, remedy, caplog):
    assert trained(0.1, 12, 12, lr=0.3, **settings) < 0.999
    assert f"still improving; raise {remedy}" in caplog.text
