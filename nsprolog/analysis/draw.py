"""A picture of the circuit that answers a question, with its labels and values."""

from nsprolog.analysis.names import head_names
from nsprolog.analysis.subject import Subject, check_count
from nsprolog.circuit import ONE, smooth
from nsprolog.circuit.drawing import MAX_NODES, Drawing, Result, draw_circuit
from nsprolog.io.display import show_value
from nsprolog.syntax.printer import show


def draw(subject: Subject, max_nodes: int | None) -> Drawing:
    """The circuit as it is evaluated, which is smoothed where the semiring needs that."""
    max_nodes = MAX_NODES if max_nodes is None else max_nodes
    check_count("the number of nodes", max_nodes)
    question, values = subject.question, subject.results()
    circuit, numbers = subject.compile()
    choices = [question.formula.choices[number] for number in numbers]
    if not subject.sums_to_one(choices):
        circuit = smooth(circuit)
    labels = []
    for heads, count in zip(head_names(subject.grounder, numbers), circuit.outcome_counts):
        none = f"\\+{heads[0]}" if len(heads) == 1 else f"none of {heads[0]}, …"
        labels += [*heads, none][:count]
    results = []
    for answer, root in zip(question.answers, circuit.roots):
        if (text := show(answer.term, question.operators)) in values:
            results.append(Result([text, show_value(values[text])], root))
    title = values.semiring or type(subject.semiring).__name__
    if (given := circuit.given[0]) != ONE:
        results.insert(0, Result(["evidence"], given))
        title += "; each answer's gate includes the evidence"
    return draw_circuit(
        circuit, labels, results, lambda part: subject.values(part, choices), title, max_nodes
    )
