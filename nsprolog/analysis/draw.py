"""A picture of the circuit that answers a question, with its labels and values."""

from nsprolog.analysis.names import head_names
from nsprolog.analysis.over_proofs import draw as over_proofs
from nsprolog.circuit import ONE, smooth
from nsprolog.circuit.drawing import MAX_NODES, Drawing, Result, draw_circuit
from nsprolog.errors import check_count
from nsprolog.inference.answering import Inquiry
from nsprolog.io.display import show_value
from nsprolog.syntax.printer import show


def draw(inquiry: Inquiry, max_nodes: int | None) -> Drawing:
    """The circuit as it is evaluated, which is smoothed where the semiring needs that."""
    max_nodes = MAX_NODES if max_nodes is None else max_nodes
    check_count("the number of nodes", max_nodes)
    if inquiry.labelling.mode.sums_proofs:
        return over_proofs.draw(inquiry, max_nodes)._replace(inputs=inquiry.inputs)
    question, values = inquiry.question, inquiry.results()
    circuit, choices, _, numbers = inquiry.compiled
    if not inquiry.labelling.sums_to_one({type(choice.weights[0]) for choice in choices}):
        circuit = smooth(circuit)
    labels = []
    for heads, count in zip(head_names(inquiry.grounder, numbers), circuit.outcome_counts):
        none = f"\\+{heads[0]}" if len(heads) == 1 else f"none of {heads[0]}, …"
        labels += [*heads, none][:count]
    results = []
    for answer, root in zip(question.answers, circuit.roots):
        if (text := show(answer.term, question.operators)) in values:
            results.append(Result([text, show_value(values[text])], root))
    title = inquiry.labelling.name
    if (given := circuit.given[0]) != ONE:
        results.insert(0, Result(["evidence"], given))
        title += "; each answer's gate includes the evidence"
    return draw_circuit(
        circuit,
        labels,
        results,
        lambda part: inquiry.labelling.values(part, choices),
        title,
        max_nodes,
    )._replace(inputs=inquiry.inputs)
