"""CNF formulas in the DIMACS format, with the weight lines that model counters use."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile
from os import PathLike
from typing import NamedTuple

from nsprolog.circuit import Assumes, Builder, Circuit
from nsprolog.circuit.smoothing import scope
from nsprolog.compile.formats.lines import Line, read_lines
from nsprolog.compile.pipeline import solve
from nsprolog.compile.problem import STAGE, Problem, nodes_in
from nsprolog.ground.formula import FALSE, TRUE, Body
from nsprolog.limits import Budget

_PROJECTIONS = (["c", "p", "show"], ["c", "ind"], ["vp"])


class Cnf(NamedTuple):
    """Clauses over the variables ``1..variable_count``, and the weights of literals.

    counted: the variables over which a file asks to be counted, if it does. The others only
        need to have some values that satisfy the clauses.
    """

    variable_count: int
    clauses: list[tuple[int, ...]]
    weights: dict[int, float]
    counted: list[int] | None = None


def read_dimacs(path: str | PathLike[str]) -> Cnf:
    """Read a CNF file.

    Weights may be written ``c p weight -3 0.7 0``, as in the model counting competition;
    ``w 3 0.3``, as for Cachet; or ``c weights 0.3 0.7 ...``, true then false for each variable, as
    for miniC2D. A literal whose negation alone has a weight gets one minus that weight.
    ``c p show 1 2 0``, ``c ind 1 2 0`` and ``vp 1 2 0`` project the count onto some variables.
    """
    count = promised = 0
    header: Line | None = None
    clauses: list[tuple[int, ...]] = []
    clause: list[int] = []
    lines = read_lines(path)
    body = list(takewhile(lambda line: line.words[0] != "%", lines))  # SATLIB ends its files so
    for line in body:
        kind = _kind(line)
        if kind[0] == "p":
            if header or kind[1:2] not in (["cnf"], ["wmc"]) or len(line.words) < 4:
                raise line.error("expected one header, of the form 'p cnf VARIABLES CLAUSES'")
            header, count, promised = line, line.variable_count(2), line.integer(3)
        elif not kind[0].startswith("c") and kind[0] not in ("w", "vp"):
            if not header:
                raise line.error("expected the header 'p cnf VARIABLES CLAUSES' first")
            for at in range(len(line.words)):
                if literal := line.literal(at, count):
                    clause.append(literal)
                else:
                    clauses.append(tuple(clause))
                    clause.clear()
    if not header:
        raise lines[-1].error("the header 'p cnf VARIABLES CLAUSES' is missing")
    if clause:
        clauses.append(tuple(clause))
    if len(clauses) != promised:
        cause = f"the header promises {promised} clauses, but there are {len(clauses)}"
        raise header.error(f"{cause} (each ends with 0)", 3)
    return Cnf(count, clauses, read_weights(body, count), _counted(body, count))


def read_weights(lines: Iterable[Line], count: int) -> dict[int, float]:
    """The weights that the lines of a file give to literals of the variables up to `count`."""
    weights: dict[int, float] = {}
    for line in lines:
        kind = _kind(line)
        if kind[0] == "w" or kind[:2] == ["c", "weights"] or kind == ["c", "p", "weight"]:
            for literal, weight in _weights(line, count):
                if weights.setdefault(literal, weight) != weight:
                    raise line.error(f"the literal {literal} already has another weight")
    return {-literal: 1 - weight for literal, weight in weights.items()} | weights


def _kind(line: Line) -> list[str]:
    return [word.lower() for word in line.words[:3]]


def _counted(lines: list[Line], count: int) -> list[int] | None:
    shown: set[int] | None = None
    asks_for_count = False
    for line in lines:
        kind = _kind(line)
        asks_for_count |= kind[:2] == ["c", "t"] and "".join(kind[2:]).endswith("mc")
        for mark in _PROJECTIONS:
            if kind[: len(mark)] == mark:
                shown = shown or set()
                places = range(len(mark), len(line.words))
                shown.update(abs(line.literal(at, count)) for at in places)
    if shown is not None:
        return sorted(shown - {0})
    return list(range(1, count + 1)) if asks_for_count else None


def _weights(line: Line, count: int) -> Iterator[tuple[int, float]]:
    second = "".join(line.words[1:2]).lower()
    if second == "weights":
        if len(line.words) > 2 and not re.match(r"[-+.\d]", line.words[2]):
            return  # an ordinary comment that starts with this word
        if len(line.words) != 2 + 2 * count:
            raise line.error(f"expected {2 * count} weights, two for each variable")
        for variable in range(1, count + 1):
            yield variable, line.number(2 * variable)
            yield -variable, line.number(2 * variable + 1)
        return
    at = 3 if second == "p" else 1
    literal, weight = line.literal(at, count), line.number(at + 1)
    if not literal:
        raise line.error("0 is not a literal", at)
    if line.words[at + 2 :] not in ([], ["0"]):
        raise line.error("expected one literal and its weight on this line", at + 2)
    if at == 1 and weight == -1:  # Cachet's mark for a variable that is only counted
        yield from ((literal, 1.0), (-literal, 1.0))
    else:
        yield literal, weight


def compile_cnf(cnf: Cnf, budget: Budget | None = None, order: int | None = None) -> Circuit:
    """The circuit of a CNF: one root, and a Boolean choice for each variable.

    >>> compile_cnf(Cnf(3, [(1, -2), (2, 3)], {})).choice_count
    3
    """
    budget = budget or Budget()
    with budget.stage(STAGE):
        first_atom = TRUE + 1 + cnf.variable_count
        rules: dict[int, list[Body]] = {}
        holding = []
        for atom, clause in enumerate(cnf.clauses, first_atom):
            if clause:
                rules[atom] = [(x + TRUE if x > 0 else x - TRUE,) for x in clause]
            holding.append(atom if clause else FALSE)
        # An SDD mentions just the variables on which the formula depends, which are its scope.
        gates, root = _compile(cnf.variable_count, rules, holding, budget, order)
        if cnf.counted is not None:
            if len(cnf.counted) < cnf.variable_count:
                rules, holds = _projection(gates.build([root]), set(cnf.counted))
                gates, root = _compile(cnf.variable_count, rules, [holds], budget, order)
            free = set(cnf.counted) - {choice + 1 for choice in scope(gates.build([root]), 0)}
            root = gates.mul(root, *(gates.sum(gates.labels(v - 1)) for v in sorted(free)))
        return gates.build([root], assumes=Assumes.UNIT_TOTALS)


def _compile(
    count: int, rules: dict[int, list[Body]], holding: list[int], budget: Budget, order: int | None
) -> tuple[Builder, int]:
    """The gates and the root of the formula that all of `holding` hold."""
    gates, variables = Builder(count), range(TRUE + 1, TRUE + 1 + count)
    leaves = {variable: (variable, 0) for variable in variables}
    labels = map(gates.labels, range(count))
    holding = [literal for literal in holding if literal != TRUE]
    problem = Problem(rules, {}, leaves, dict(zip(variables, labels)), [], holding)
    return gates, solve(problem, gates, True, budget, order).evidence


def _projection(circuit: Circuit, shown: set[int]) -> tuple[dict[int, list[Body]], int]:
    """Rules, and their literal, that say that some values of the other variables fit.

    The two sides of a product share no variable, so each hidden literal can simply be true. The
    terms of a sum may then overlap, which is why the result is compiled again.
    """
    literals = [FALSE, TRUE]  # of each node
    for variable in range(1, circuit.choice_count + 1):
        literals += (variable + TRUE, -variable - TRUE) if variable in shown else (TRUE, TRUE)
    rules: dict[int, list[Body]] = {}
    for atom, gate in enumerate(circuit.gates(), TRUE + 1 + circuit.choice_count):
        bodies = {tuple(literals[x] for x in pair if literals[x] != TRUE): None for pair in gate}
        if () not in bodies:
            rules[atom] = list(bodies)
        literals.append(atom if atom in rules else TRUE)
    needed = {root := literals[circuit.roots[0]]}
    for atom in reversed(rules):
        if atom in needed:
            needed.update(nodes_in(rules[atom]))
    return {atom: bodies for atom, bodies in rules.items() if atom in needed}, root
