import re
import shutil
from xml.etree import ElementTree

import pytest

from nsprolog import Circuit, Error, Program
from nsprolog.circuit.drawing import draw_circuit

AWKWARD = [
    "'say \"hi\"'",
    "'{a|b}'",
    "'<b>x</b>'",
    "'back\\\\slash \\\\N \\\\l\\\\'",
    "'&amp; &#65; & &lt;'",
    "'line\\nbreak \\\\\"'",
    "<=>",
    "'Zoë $x$'",
]
needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


def awkward_program():
    return Program.from_string("".join(f"0.5::({atom}). query(({atom})). " for atom in AWKWARD))


def texts(markup, tag):
    elements = ElementTree.fromstring(markup).iter()
    return [element.text for element in elements if element.tag.rpartition("}")[2] == tag]


@needs_dot
def test_atoms_appear_as_typed_in_svg():
    shown = texts(awkward_program().draw()._repr_svg_(), "text")
    assert [shown.count(atom) for atom in AWKWARD] == [2] * len(AWKWARD)


def test_atoms_appear_as_typed_in_html():
    shown = texts(awkward_program().solve()._repr_html_(), "code")
    assert shown == ["query", "probability", *(cell for atom in AWKWARD for cell in (atom, "0.5"))]


def test_a_long_table_says_what_it_leaves_out():
    results = Program.from_string("query(between(1, 250, _)).").solve()
    assert texts(results._repr_html_(), "code")[-1] == "and 50 more"


@pytest.mark.parametrize("spec, add", [("probability", sum), ("maxtimes", max), ("count", sum)])
def test_each_gate_shows_the_value_of_its_children(spec, add):
    source = "0.3::a. 0.6::b. 0.2::c; 0.5::d. q :- a, c; b, \\+d. evidence((a; b)). query(q)."
    dot = Program.from_string(source).draw(semiring=spec).dot
    nodes = {
        n: (kind, float(v)) for n, kind, v in re.findall(r'(n\d+) \[label="(.*)\\n(.*?)"', dot)
    }
    gates = {node: shown for node, shown in nodes.items() if shown[0] in "⊕⊗"}
    assert len(gates) > 4
    for node, (kind, value) in gates.items():
        below = [nodes[child][1] for child in re.findall(rf"{node} -> (n\d+)", dot)]
        assert value == pytest.approx(add(below) if kind == "⊕" else below[0] * below[1])


def test_a_large_circuit_is_summarised():
    source = "0.5::x(N) :- between(1, 300, N). q(K) :- between(1, 40, K), x(N), N > K. query(q(_))."
    dot = Program.from_string(source).draw().dot
    assert dot.count("[label=") < 100
    assert "34 more results" in dot and "the top of a circuit of" in dot


def test_a_bare_circuit_names_its_variables():
    builder = Circuit.builder(2)
    dot = draw_circuit(builder.build([builder.mul(builder.literal(1), builder.literal(-2))])).dot
    assert all(name in dot for name in ("root 0", "x1", "¬x2", "⊗"))


def test_without_graphviz_only_dot_text_can_be_saved(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    drawing = awkward_program().draw()
    drawing.save(tmp_path / "c.dot")
    assert (tmp_path / "c.dot").read_text(encoding="utf-8") == drawing.dot
    assert drawing._repr_svg_() is None
    with pytest.raises(Error, match="needs Graphviz"):
        drawing.save(tmp_path / "c.svg")
    assert not (tmp_path / "c.svg").exists()
