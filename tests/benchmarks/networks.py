"""Turns a Bayesian network in Hugin's .net format into a program that asks for every posterior.

Run on such a file, it prints the same posteriors from pyAgrum's junction tree.
"""

import itertools
import random
import re
import sys
from pathlib import Path
from typing import NamedTuple

OBSERVED_LEAVES = 3


class Variable(NamedTuple):
    states: int
    parents: list[str]
    rows: list[list[float]]  # one for each combination of the parents' states, the last fastest


def read(path):
    """The variables by name, as declared. Rows are scaled to sum to one, as files round them."""
    text = Path(path).read_text()
    states, variables = {}, {}
    for name, body in re.findall(r"node\s+(\S+)\s*\{(.*?)\}", text, re.S):
        listed = re.search(r"states\s*=\s*\((.*?)\)\s*;", body, re.S)[1]
        states[name] = len(re.findall(r'"[^"]*"', listed))
    for head, body in re.findall(r"potential\s*\((.*?)\)\s*\{(.*?)\}", text, re.S):
        name, *parents = head.replace("|", " ").split()
        numbers = [float(x) for x in re.findall(r"[0-9.]+(?:[eE][-+]?\d+)?", body)]
        rows = [numbers[at : at + states[name]] for at in range(0, len(numbers), states[name])]
        variables[name] = Variable(states[name], parents, [[p / sum(r) for p in r] for r in rows])
    if not states or states.keys() != variables.keys():
        raise SystemExit(f"{path}: expected nodes in Hugin's format, each with a potential")
    return {name: variables[name] for name in states}


def sampled(variables, names, rng):
    """The states of some variables in one sampled world."""
    world = {}

    def draw(name):
        if name not in world:
            states, parents, rows = variables[name]
            index = 0
            for parent in parents:
                index = index * variables[parent].states + draw(parent)
            world[name] = rng.choices(range(states), rows[index])[0]
        return world[name]

    return {name: draw(name) for name in names}


def observe(variables, rng):
    """The states of a few leaves in one sampled world, so that the evidence is possible."""
    inner = {parent for variable in variables.values() for parent in variable.parents}
    leaves = [name for name in variables if name not in inner]
    return sampled(variables, rng.sample(leaves, min(OBSERVED_LEAVES, len(leaves))), rng)


def atom(name, state=None):
    predicate = re.sub(r"\W", "_", name)
    return f"n_{predicate}({'_' if state is None else f's{state}'})"


def clauses(path):
    """One annotated disjunction for each row of each table, then the evidence and the queries."""
    variables, lines = read(path), []
    for name, (_, parents, rows) in variables.items():
        combinations = itertools.product(*(range(variables[parent].states) for parent in parents))
        for given, row in zip(combinations, rows, strict=True):
            heads = {atom(name, state): p for state, p in enumerate(row) if p > 0}
            head = "; ".join(x if len(heads) == 1 else f"{p:.15g}::{x}" for x, p in heads.items())
            body = ", ".join(map(atom, parents, given))
            lines.append(f"{head} :- {body}." if body else f"{head}.")
    seen = observe(variables, random.Random(1))
    lines += [f"evidence({atom(name, state)})." for name, state in seen.items()]
    return lines + [f"query({atom(name)})." for name in variables if name not in seen]


def print_pyagrum_posteriors(path):
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    variables, network = read(path), pyagrum.BayesNet()
    for name, variable in variables.items():
        network.add(name, variable.states)
    for name, (_, parents, rows) in variables.items():
        for parent in parents[::-1]:
            network.addArc(parent, name)
        network.cpt(name).fillWith(list(itertools.chain(*rows)))
    engine, seen = pyagrum.LazyPropagation(network), observe(variables, random.Random(1))
    engine.setEvidence(seen)
    engine.makeInference()
    for name in variables.keys() - seen.keys():
        posterior = enumerate(engine.posterior(name).tolist())
        print(*(f"{atom(name, state)}: {p}" for state, p in posterior), sep="\n")


if __name__ == "__main__":
    print_pyagrum_posteriors(sys.argv[1])
