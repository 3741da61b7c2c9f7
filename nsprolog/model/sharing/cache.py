"""Compiled goals on disk, as JSON under a hash of everything that they depend on.

An entry that fails its checksum counts as missing, and is written again.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

from nsprolog.circuit import FIRST_LABEL, Assumes, Circuit
from nsprolog.errors import DataError, Error, Position
from nsprolog.ground.formula import Choice
from nsprolog.ground.weights import parse_weight, term_of
from nsprolog.inference.questions import Compiled
from nsprolog.io.outputs import replace_files
from nsprolog.proofs.graph import ProofGraph, Rules, Stratum
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import Term

_ARRAYS = ("choice_offsets", "gate_offsets", "left", "right", "roots", "given")


class Cache:
    """The entries for one `context`: a text that names the program and how it is compiled.

    `positions` gives the place of each clause by its number.
    """

    def __init__(self, folder: Path, context: str, positions: dict[int, Position | None]) -> None:
        self._folder = folder
        self._context = _digest(context.encode() + _code_digest())
        self._positions = positions
        self._terms: dict[str, Term] = {}

    def load(self, key: str) -> Compiled | None:
        """The entry for `key`, if there is a sound one."""
        path = self._path(key)
        try:
            checksum, _, body = path.read_bytes().partition(b"\n")
            if checksum != _checksum(path, body):
                return None
            fields, choices, answers = json.loads(body)
            circuit = self._graph(**fields) if type(fields) is dict else _circuit(fields)
            choices = [self._choice(*choice) for choice in choices]
            return Compiled(circuit, choices, list(self._read(answers)))
        except (OSError, ValueError, TypeError, OverflowError, Error):
            return None

    def save(self, key: str, compiled: Compiled) -> None:
        """Write an entry in one step, so that other processes never see half of it."""
        choices = [
            [
                list(map(show, c.heads)),
                [show(term_of(w)) for w in c.weights],
                c.clause,
                c.exhaustive,
            ]
            for c in compiled.choices
        ]
        answers = list(map(show, compiled.answers))
        circuit: Any = compiled.circuit
        fields = self._graph_fields(circuit) if type(circuit) is ProofGraph else _fields(circuit)
        entry = [fields, choices, answers]
        # A graph from the joins holds arrays.
        text = json.dumps(entry, separators=(",", ":"), default=lambda array: array.tolist())
        body, path = text.encode(), self._path(key)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as fault:
            raise DataError(f"cannot write to the cache {self._folder}: {fault.strerror}") from None
        replace_files([(path, _checksum(path, body) + b"\n" + body)], sync=False)

    def _path(self, key: str) -> Path:
        return self._folder / f"{_digest((self._context + key).encode())[:40]}.circuit"

    def _graph_fields(self, graph: ProofGraph) -> dict[str, Any]:
        places = self._positions.items() if graph.has_cycles else ()
        clauses = {position: number for number, position in places}
        strata = [
            [len(nodes), rules, cycle, cycle and clauses.get(position)]
            for nodes, rules, cycle, position in graph.strata
        ]
        ends = {"roots": graph.roots, "keys": graph.keys}
        return {"counts": graph.outcome_counts, "strata": strata, **ends}

    def _graph(self, counts: list[int], strata: list[Any], roots: Any, keys: Any) -> Any:
        read, first = [], FIRST_LABEL + sum(counts)
        for size, blocks, cycle, clause in strata:
            rules = [Rules(heads, tuple(factors), bool(flag)) for heads, factors, flag in blocks]
            nodes = range(first, first := first + size)
            read.append(Stratum(nodes, rules, cycle, self._positions.get(clause)))
        graph = ProofGraph(counts, read, roots)
        graph.keys = keys
        graph.check()
        return graph

    def _choice(self, heads: list[str], weights: list[str], clause: int, full: bool) -> Choice:
        position = self._positions.get(clause)
        parsed = tuple(map(parse_weight, self._read(weights)))
        return Choice(self._read(heads), parsed, position, clause, full)

    def _read(self, texts: list[str]) -> tuple[Term, ...]:
        for text in texts:
            if text not in self._terms:
                self._terms[text] = read_term(text)
        return tuple(self._terms[text] for text in texts)


def _fields(circuit: Circuit) -> list[Any]:
    arrays = (getattr(circuit, name).tolist() for name in _ARRAYS)
    return [*arrays, circuit.assumes, circuit.totals and _fields(circuit.totals)]


def _circuit(fields: list[Any]) -> Circuit:
    fields[-2:] = Assumes(fields[-2]), fields[-1] and _circuit(fields[-1])
    circuit = Circuit(*fields)
    circuit.check()
    return circuit


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum(path: Path, body: bytes) -> bytes:
    return _digest(path.name.encode() + body).encode()


def _code_digest() -> bytes:
    """Changes with nsprolog's own code, so that a fix never leaves wrong entries in use."""
    files = sorted(Path(__file__).parents[2].rglob("*.p[yl]"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()
