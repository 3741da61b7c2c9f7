import math

import pytest
from pysdd.sdd import SddManager, Vtree

from nsprolog import Circuit, Program
from nsprolog.compile.formats.dimacs import read_dimacs
from tests.analysis.random_worlds import weight
from tests.oracle import RandomProgram, ground_instances, text


def joint_probabilities(oracle):
    atoms = {atom for query in oracle.queries for atom in ground_instances(query)}
    return {text(a): sum(weight(oracle, picks) for picks in oracle.models(a)) for a in atoms}


def comments(path, *start):
    lines = (line.split(None, len(start)) for line in path.read_text().splitlines())
    return [words[-1] for words in lines if tuple(words[:-1]) == start]


def weighted_count(clauses, weights, free):
    """By splitting on variables and propagating unit clauses."""
    if () in clauses:
        return 0
    if not clauses:
        return math.prod(weights[variable] + weights[-variable] for variable in free)
    units = [clause for clause in clauses if len(clause) == 1]
    total = 0
    for literal in units[0] if units else (min(free), -min(free)):
        rest = [tuple(x for x in c if x != -literal) for c in clauses if literal not in c]
        total += weights[literal] * weighted_count(rest, weights, free - {abs(literal)})
    return total


def test_dimacs_counts_agree_with_enumeration(tmp_path):
    path, compared = tmp_path / "out.cnf", 0
    for oracle in map(RandomProgram, range(60)):
        if len(oracle.worlds) < 100:
            path.write_text(Program.from_string(oracle.text()).ground("dimacs"))
            count, clauses, weights, _ = read_dimacs(path)
            expected = joint_probabilities(oracle)
            for literal, query in (line.split(" ", 1) for line in comments(path, "c", "query")):
                found = weighted_count(
                    [*clauses, (int(literal),)], weights, set(range(1, count + 1))
                )
                assert found == pytest.approx(expected[query])
                compared += 1
    assert compared > 100


def test_dimacs_keeps_the_least_model_of_a_cycle(tmp_path):
    path = tmp_path / "out.cnf"
    path.write_text(Program.from_string("0.3::x. a :- x; b. b :- a. evidence(b).").ground("dimacs"))
    count, clauses, weights, _ = read_dimacs(path)
    assert weighted_count(clauses, weights, set(range(1, count + 1))) == pytest.approx(0.3)


def test_sdd_files_are_read_by_pysdd_and_count_right(tmp_path):
    compared = 0
    for oracle in map(RandomProgram, range(30)):
        written = Program.from_string(oracle.text()).save_sdds(tmp_path / "out.sdd")
        expected = joint_probabilities(oracle)
        manager = SddManager.from_vtree(Vtree.from_file(bytes(tmp_path / "out.vtree")))
        for query, path in written.items():
            weights = [line.split() for line in comments(path, "c", "p", "weight")]
            node = manager.read_sdd_file(bytes(path))
            if weights and query in expected:
                counter = node.wmc(log_mode=False)
                for literal, value, _ in weights:
                    counter.set_literal_weight(int(literal), float(value))
                assert counter.propagate() == pytest.approx(expected[query])
                assert Circuit.from_sdd(path, tmp_path / "out.vtree").var_count == len(weights) / 2
                compared += 1
    assert compared > 50
