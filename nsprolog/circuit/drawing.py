"""Pictures of circuits, laid out by Graphviz."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nsprolog.circuit import FIRST_LABEL, ONE, Assumes, Circuit
from nsprolog.errors import Error
from nsprolog.io.display import show_value
from nsprolog.io.outputs import write_files

MAX_NODES = 60
FORMATS = ("dot", "svg", "png", "pdf")

_LONGEST_TEXT = 200
_MOST_NODES_UPRIGHT = 40
_RESULT = {"shape": "box", "fillcolor": "#ffe9a8", "penwidth": "1.5"}
LABEL = {"shape": "box", "fillcolor": "#dcebfa", "style": "filled,rounded"}
SUM = {"fillcolor": "#e3f3dc"}
PRODUCT = {"fillcolor": "#f2f2f2"}
_SUMMARY = {"shape": "box", "style": "dashed", "fontcolor": "#555555"}


class Drawing(NamedTuple):
    """A picture as DOT text. A notebook shows it inline. `save` replaces none of `inputs`."""

    dot: str
    inputs: Sequence[Path] = ()

    def render(self, format: str = "svg") -> bytes:
        """The contents of a file in one of `FORMATS`."""
        import graphviz

        if format not in FORMATS:
            raise Error(f"a picture's format is one of {', '.join(FORMATS)}, not '{format}'")
        if format == "dot":
            return self.dot.encode()
        try:
            return bytes(graphviz.pipe("dot", format, self.dot.encode(), quiet=True))
        except graphviz.ExecutableNotFound:
            raise Error(
                f"making {format} needs Graphviz's dot program, which is not on PATH"
            ) from None
        except graphviz.CalledProcessError as error:
            raise Error(f"dot failed: {error.stderr.decode(errors='replace').strip()}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file in the format that its suffix names."""
        write_files([(path, self.render(Path(path).suffix[1:].lower()))], self.inputs)

    def __str__(self) -> str:
        return self.dot

    def _repr_svg_(self) -> str | None:
        try:
            return self.render("svg").decode()
        except Error:
            return None  # the notebook falls back on text


class Result(NamedTuple):
    """A box at the top of a picture, and the node that it points to."""

    lines: list[str]
    node: int


def draw_circuit(
    circuit: Circuit,
    label_names: Sequence[str] | None = None,
    results: Sequence[Result] | None = None,
    evaluate: Callable[[Circuit], Sequence[Any]] | None = None,
    title: str = "",
    max_nodes: int = MAX_NODES,
) -> Drawing:
    """The gates as written, from the top down, until about `max_nodes` are drawn.

    By default the results are the roots, and labels are named by their numbers. `evaluate` gives
    the values of the roots of a circuit over the same labels.

    >>> "⊕" in draw_circuit(Circuit([0, 2, 4], [0, 2], [2, 3], [ONE, 4], roots=[6])).dot
    True
    """
    if results is None:
        results = [Result([f"root {at}"], root) for at, root in enumerate(circuit.roots)]
    fits = circuit.node_count + circuit.element_count + len(results) <= 3 * max_nodes
    shown = results if fits else results[: max(1, max_nodes // 10)]
    view = _View(circuit, [result.node for result in shown], None if fits else max_nodes)
    nodes = list(view.children)
    values = dict(zip(nodes, evaluate(view.valued(nodes)))) if evaluate and nodes else {}
    names = _numbered(circuit) if label_names is None else label_names

    if view.left_out or len(shown) < len(results):
        sizes = f"{circuit.gate_count:,} gates over {circuit.choice_count:,} choices"
        title += f"{'; ' * bool(title)}the top of a circuit of {sizes}"
    graph = canvas(title, len(nodes), shown, len(results) - len(shown))
    for node, children in view.children.items():
        left_out = view.left_out.get(node, 0)
        if node < FIRST_LABEL:
            lines, style = ["one" if node == ONE else "zero"], LABEL
        elif node < circuit.first_gate:
            lines, style = [names[node - FIRST_LABEL]], LABEL
        else:
            lines, style = (["⊗"], PRODUCT) if view.is_product(node) else (["⊕"], SUM)
        lines += [show_value(values[node])] if values else []
        if left_out and not children:
            lines[0] += " …" if view.is_product(node) else f" of {left_out:,} terms"
            style = _SUMMARY
        graph.node(f"n{node}", label(lines), **style)
        graph.edges((f"n{node}", f"n{child}") for child in children)
        if left_out and children:
            graph.node(f"m{node}", f"{left_out:,} more terms", **_SUMMARY)
            graph.edge(f"n{node}", f"m{node}")
    return Drawing(graph.source)


def canvas(title: str, node_count: int, shown: Sequence[Result], left_out: int) -> Any:
    """A Graphviz graph with its results, which point to nodes that are named n0, n1 and so on."""
    import graphviz

    is_wide = node_count > _MOST_NODES_UPRIGHT  # text takes less room stacked than side by side
    font = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "11"}
    graph = graphviz.Digraph(
        graph_attr={
            "label": label([title]),
            "labelloc": "t",
            "rankdir": "LR" if is_wide else "TB",
            "ranksep": "0.35",
            **font,
        },
        node_attr={
            "style": "filled",
            "margin": "0.08,0.04",
            "height": "0.3",
            "width": "0.4",
            **font,
        },
        edge_attr={"arrowsize": "0.6", "color": "#666666", **font},
    )
    with graph.subgraph(graph_attr={"rank": "source"}) as top:
        for at, result in enumerate(shown):
            top.node(f"r{at}", label(result.lines), **_RESULT)
        if left_out:
            top.node("more", f"{left_out:,} more results", **_SUMMARY)
    graph.edges((f"r{at}", f"n{result.node}") for at, result in enumerate(shown))
    return graph


def _numbered(circuit: Circuit) -> list[str]:
    return [
        f"{'¬' * outcome}x{choice}" if count == 2 else f"x{choice} = {outcome}"
        for choice, count in enumerate(circuit.outcome_counts, 1)
        for outcome in range(count)
    ]


def label(lines: Sequence[str]) -> str:
    """Lines as a label in which Graphviz finds no escape, entity or markup."""
    import graphviz

    lines = [line if len(line) <= _LONGEST_TEXT else line[:_LONGEST_TEXT] + "…" for line in lines]
    escaped = (graphviz.escape(line.replace("&", "&amp;")) for line in lines)
    return str(graphviz.nohtml("\\n".join(escaped)))


class _View:
    """The nodes that are drawn. The products within a gate get nodes after the circuit's own.

    left_out: for a gate, how many of its terms are not drawn.
    """

    def __init__(self, circuit: Circuit, tops: Sequence[int], max_nodes: int | None) -> None:
        self._circuit = circuit
        self._products: dict[tuple[int, int], int] = {}
        self.children: dict[int, list[int]] = {top: [] for top in tops}
        self.left_out: dict[int, int] = {}
        most_terms = circuit.element_count if max_nodes is None else max(3, max_nodes // 15)
        queue = list(self.children)
        for node in queue:
            if node < circuit.first_gate:
                continue
            terms = self._circuit.elements(node)
            is_full = max_nodes is not None and len(self.children) >= max_nodes
            drawn = [] if is_full else terms if len(terms) <= most_terms + 1 else terms[:most_terms]
            if len(drawn) < len(terms):
                self.left_out[node] = len(terms) - len(drawn)
            for term in drawn:
                factors = [factor for factor in term if factor != ONE] or [ONE]
                if len(terms) > 1 and len(factors) > 1:
                    product = self._products.setdefault(
                        term, circuit.node_count + len(self._products)
                    )
                    self.children[product] = factors
                    self.children[node].append(product)
                else:
                    self.children[node] += factors
                for factor in factors:
                    if factor not in self.children:
                        self.children[factor] = []
                        queue.append(factor)

    def is_product(self, node: int) -> bool:
        """Whether a node that is not a label has just one term."""
        return node >= self._circuit.node_count or len(self._circuit.elements(node)) == 1

    def valued(self, nodes: Sequence[int]) -> Circuit:
        """A circuit whose roots are some of the drawn nodes."""
        circuit, pairs = self._circuit, self._products
        ends = range(circuit.element_count + 1, circuit.element_count + 1 + len(pairs))
        left, right = (
            [*circuit.left, *(a for a, _ in pairs)],
            [*circuit.right, *(b for _, b in pairs)],
        )
        offsets = [*circuit.gate_offsets, *ends]
        return Circuit(circuit.choice_offsets, offsets, left, right, nodes, assumes=Assumes.NOTHING)
