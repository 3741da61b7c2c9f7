"""CNF formulas in the DIMACS format, with the weight lines that model counters use."""

import re
from collections.abc import Iterator
from os import PathLike
from typing import NamedTuple

from nsprolog.circuit import Assumes, Builder, Circuit
from nsprolog.compile.formats.lines import Line, read_lines
from nsprolog.compile.pipeline import solve
from nsprolog.compile.problem import STAGE, Problem
from nsprolog.ground.formula import FALSE, TRUE, Body
from nsprolog.limits import Budget


class Cnf(NamedTuple):
    """Clauses over the variables ``1..variable_count``, and the weights of literals."""

    variable_count: int
    clauses: list[tuple[int, ...]]
    weights: dict[int, float]


def read_dimacs(path: str | PathLike[str]) -> Cnf:
    """Read a CNF file.

    Weights may be written ``c p weight -3 0.7 0``, as in the model counting competition;
    ``w 3 0.3``, as for Cachet; or ``c weights 0.3 0.7 ...``, true then false for each variable, as
    for miniC2D. A literal whose negation alone has a weight gets one minus that weight.
    """
    count = promised = 0
    header: Line | None = None
    weight_lines: list[Line] = []
    clauses: list[tuple[int, ...]] = []
    clause: list[int] = []
    lines = read_lines(path)
    for line in lines:
        kind = [word.lower() for word in line.words[:3]]
        if kind[0] == "%":  # SATLIB ends its files so
            break
        if kind[0] == "w" or kind[:2] == ["c", "weights"] or kind == ["c", "p", "weight"]:
            weight_lines.append(line)
        elif kind[0] == "p":
            if header or kind[1:2] not in (["cnf"], ["wmc"]) or len(line.words) < 4:
                raise line.error("expected one header, of the form 'p cnf VARIABLES CLAUSES'")
            header, count, promised = line, line.variable_count(2), line.integer(3)
        elif not kind[0].startswith("c"):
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
    weights = dict(pair for line in weight_lines for pair in _weights(line, count))
    return Cnf(count, clauses, {-literal: 1 - x for literal, x in weights.items()} | weights)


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
        gates = Builder(cnf.variable_count)
        variables = range(TRUE + 1, TRUE + 1 + cnf.variable_count)
        rules: dict[int, list[Body]] = {}
        holding = []
        for atom, clause in enumerate(cnf.clauses, variables.stop):
            if clause:
                rules[atom] = [(x + TRUE if x > 0 else x - TRUE,) for x in clause]
            holding.append(atom if clause else FALSE)
        leaves = {variable: (variable, 0) for variable in variables}
        labels = map(gates.labels, range(cnf.variable_count))
        problem = Problem(rules, {}, leaves, dict(zip(variables, labels)), [], holding)
        # An SDD mentions just the variables on which the formula depends, which are its scope.
        root = solve(problem, gates, True, budget, order).evidence
        return gates.build([root], assumes=Assumes.UNIT_TOTALS)
