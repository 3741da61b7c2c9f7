import itertools
import math
import random

import pytest
from pysdd.sdd import SddManager, Vtree

from nsprolog import Circuit
from nsprolog.circuit import ONE, ZERO, scope, smooth
from nsprolog.compile.formats.dimacs import read_dimacs
from nsprolog.compile.formats.sdd_files import read_sdd
from nsprolog.compile.pipeline import CompiledFormula
from nsprolog.compile.sdd.export import sdd_texts
from nsprolog.compile.sdd.lowering import lower_sdd
from nsprolog.errors import DataError
from tests.compile.worlds import random_case

COUNT = 6
LABELS = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37]


def random_clauses(rng):
    return [
        [rng.choice([1, -1]) * rng.randint(1, COUNT) for _ in range(rng.randint(1, 4))]
        for _ in range(rng.randint(0, 9))
    ]


def assert_counts_models(circuit, clauses):
    """The count over all variables is the root's, times the totals of those outside its scope."""
    models = {
        world
        for world in itertools.product((0, 1), repeat=COUNT)
        if all(any(world[abs(x) - 1] == (x < 0) for x in clause) for clause in clauses)
    }
    needed = [
        at
        for at in range(COUNT)
        if any((*w[:at], 1 - w[at], *w[at + 1 :]) not in models for w in models)
    ]
    assert scope(circuit, 0) == needed
    projected = {tuple(LABELS[2 * at + world[at]] for at in needed) for world in models}
    circuit = smooth(circuit)
    values = [0, 1, *LABELS]
    for pairs in circuit.gates():
        values.append(sum(values[left] * values[right] for left, right in pairs))
    assert values[circuit.roots[0]] == sum(map(math.prod, projected))


def sdd_of(clauses, shape):
    manager = SddManager(vtree=Vtree(var_count=COUNT, vtree_type=shape))
    node = manager.true()
    for clause in clauses:
        node &= sum(map(manager.literal, clause), manager.false())
    return node


def written(tmp_path, text, name="f.cnf"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


def test_dimacs_files_match_enumeration(tmp_path):
    for seed in range(100):
        clauses = random_clauses(random.Random(seed))
        body = "".join(" ".join(map(str, clause)) + " 0\n" for clause in clauses)
        path = written(tmp_path, f"p cnf {COUNT} {len(clauses)}\n{body}")
        assert_counts_models(Circuit.from_dimacs(path), clauses)


@pytest.mark.parametrize("shape", ["balanced", "left", "right"])
def test_sdds_and_their_files_match_enumeration(tmp_path, shape):
    for seed in range(30):
        clauses = random_clauses(random.Random(seed))
        node = sdd_of(clauses, shape)
        node.manager.minimize()
        assert_counts_models(lower_sdd(node), clauses)
        node.save(bytes(tmp_path / "f.sdd"))
        node.manager.vtree().save(bytes(tmp_path / "f.vtree"))
        assert_counts_models(read_sdd(tmp_path / "f.sdd", tmp_path / "f.vtree"), clauses)


def test_sdds_of_different_managers_are_refused():
    with pytest.raises(DataError, match="different managers"):
        lower_sdd([SddManager(2).literal(1), SddManager(2).literal(1)])


@pytest.mark.parametrize(("text", "root"), [("p cnf 0 0", ONE), ("p cnf 2 2\n1 0\n0", ZERO)])
def test_constant_cnfs(tmp_path, text, root):
    assert list(Circuit.from_dimacs(written(tmp_path, text)).roots) == [root]


@pytest.mark.parametrize(
    "text",
    [
        "p cnf 2 2\n1 -2 0\n2 0\nc p weight 1 0.25 0\nc p weight -1 3/4 0\nc p weight -2 .5 0\n",
        "\ufeffc weights are below\r\nP CNF 2 2\r\n\r\nw 1 0.25\r\nw\t2 0.5\r\n1\r\n-2 0 2",
        "c weights 0.25 0.75 0.5 0.5\np cnf 2 2\n 1 -2 0\n2 0\n%\n0\n",
    ],
)
def test_dialects_of_dimacs_read_the_same(tmp_path, text):
    weights = {1: 0.25, -1: 0.75, 2: 0.5, -2: 0.5}
    assert read_dimacs(written(tmp_path, text))[:3] == (2, [(1, -2), (2,)], weights)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1:1: the file is empty"),
        ("1 2 0", "1:1: expected the header"),
        ("p wcnf 2 1\n1 0", "1:1: expected one header"),
        ("p cnf 2 1\n1 3 0", "2:3: variable 3 is past"),
        ("p cnf 2 1\n1  x 0", "2:4: expected an integer, but found 'x'"),
        ("p cnf 2 2\n1 2 0", "1:9: the header promises 2 clauses, but there are 1"),
        ("p cnf 99999999999 0", "1:7: the number of variables"),
        ("p cnf 2 0\nw 1 nan", "2:5: expected a finite number"),
        ("p cnf 2 0\nw 1", "2:3: expected a number, but found the end"),
    ],
)
def test_bad_dimacs_is_pointed_at(tmp_path, text, message):
    with pytest.raises(DataError, match=f"f.cnf:{message}"):
        Circuit.from_dimacs(written(tmp_path, text))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("D 0 1 2 1 3 2 9", "6:15: node 9 is not defined"),
        ("D 0 1 2 1 3 2", "6:7: expected 2 pairs"),
        ("D 0 1 2 3 1 4 2", "6:9: node 3 is on the wrong side"),
        ("D 0 1 2 1 3 1 4", "6:1: the primes of this node overlap"),
        ("D 0 1 2 1 3 2 3", "6:1: this node is not compressed"),
        ("L 0 2 1", "6:7: 1 is not a literal of vtree node 2"),
        ("T 4", "6:3: node 4 is defined twice"),
        ("", "1:5: the header promises 5 nodes"),
    ],
)
def test_bad_sdds_are_pointed_at(tmp_path, last, message):
    text = f"sdd 5\nL 1 0 1\nL 2 0 -1\nL 3 2 2\nL 4 2 -2\n{last}\n"
    with pytest.raises(DataError, match=f"f.sdd:{message}"):
        read_sdd(written(tmp_path, text, "f.sdd"))


def test_a_bad_vtree_is_pointed_at(tmp_path):
    vtree = written(tmp_path, "vtree 3\nL 0 1\nL 2 1\nI 1 0 2\n", "f.vtree")
    with pytest.raises(DataError, match="f.vtree:3:5: expected each of the variables 1 to 2"):
        read_sdd(written(tmp_path, "sdd 1\nT 0", "f.sdd"), vtree)


def test_exported_sdds_read_back_as_the_answers(tmp_path):
    cases = [random_case(random.Random(seed), worlds=32) for seed in range(150)]
    for case in (case for case in cases if set(case.counts) == {2} and len(case.counts) > 1):
        if any(isinstance(node, tuple) and node[1] for node in case.formula.nodes):
            continue
        vtree, sdds, choices = sdd_texts(case.formula, case.answers, case.evidence)
        labels = case.labels(normalised=True)
        for answer, sdd in zip(case.answers, sdds, strict=True):
            circuit = read_sdd(written(tmp_path, sdd, "f.sdd"), written(tmp_path, vtree, "f.vtree"))
            values, _ = case.evaluate(CompiledFormula(circuit, choices or [0]), labels)
            assert values == [case.count(case.models(answer), range(len(labels)), labels)]
