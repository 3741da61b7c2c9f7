"""A picture of the ground rules under proofs, with cycles and with the order of products."""

from nsprolog.analysis.over_proofs.rules import GroundRules
from nsprolog.circuit import ZERO, drawing
from nsprolog.circuit.drawing import Drawing, Result
from nsprolog.inference.answering import Inquiry
from nsprolog.io.display import show_value
from nsprolog.syntax.printer import show


def draw(inquiry: Inquiry, max_nodes: int) -> Drawing:
    """Atoms with their values, from the answers down, until about `max_nodes` are drawn."""
    results, ground = inquiry.results(), GroundRules(inquiry)
    operators = ground.question.operators
    texts = (show(each.term, operators) for each in ground.question.answers)
    answers = [(text, root) for text, root in zip(texts, ground.roots) if text in results]
    size = len(answers) + sum(1 + len(rules) for rules in ground.rules.values())
    fits = size + len(ground.labels) <= 2 * max_nodes
    shown = answers if fits else answers[: max(1, max_nodes // 10)]

    nodes = list(dict.fromkeys(root for _, root in shown if root is not None))
    drawn: dict[int, list[tuple[int, ...]]] = {}
    seen, count = set(nodes), len(shown) + len(nodes)
    for node in nodes:
        terms = [rule.factors for rule in ground.rules.get(node, ())]
        terms = [(ground.denied[node],)] if node in ground.denied else terms
        drawn[node] = terms if fits else terms[: max(3, max_nodes // 15) * (count < max_nodes)]
        new = [x for x in dict.fromkeys(x for term in drawn[node] for x in term) if x not in seen]
        seen.update(new)
        nodes += new
        count += len(new) + sum(len(term) > 1 for term in drawn[node])

    title = f"{inquiry.labelling.name}, over proofs"
    title += "" if fits else f"; the top of {len(ground.rules):,} atoms"
    tops = [Result([text, show_value(results[text])], root or ZERO) for text, root in shown]
    graph = drawing.canvas(title, count, tops, len(answers) - len(shown))
    if any(top.node == ZERO for top in tops):
        graph.node(f"n{ZERO}", "zero", **drawing.LABEL)
    for node, value in zip(nodes, ground.values(nodes)):
        name, style = "1 −" if node in ground.denied else "⊕", drawing.SUM
        if node in ground.labels:
            choice, head = ground.labels[node]
            term = ground.formula.choices[choice].heads[head]
            name, style = f"weight of {show(term, operators)}", drawing.LABEL
        elif node in ground.atoms:
            name = show(ground.atoms[node], operators)
        left_out = len(ground.rules.get(node, ())) - len(drawn[node])
        lines = [name, show_value(value), *[f"{left_out:,} terms not drawn"] * (left_out > 0)]
        graph.node(f"n{node}", drawing.label(lines), **style)
        for number, factors in enumerate(drawn[node]):
            if len(factors) == 1:
                graph.edge(f"n{node}", f"n{factors[0]}")
            elif factors or len(drawn[node]) > 1:
                graph.node(f"p{node}_{number}", "⊗" if factors else "one", **drawing.PRODUCT)
                graph.edge(f"n{node}", f"p{node}_{number}")
                for place, factor in enumerate(factors, 1):
                    graph.edge(f"p{node}_{number}", f"n{factor}", str(place))
    return Drawing(graph.source)
