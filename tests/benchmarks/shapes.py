"""Time programs of awkward shapes, and large tables, as whole processes in CPU seconds.

Each shape runs at several sizes, beside ProbLog and, if given, aspmc.
"""

import argparse
import csv
import itertools
import random
import re
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.benchmarks import tasks
from tests.benchmarks.processes import agree, installed, run


def first_true_parent(size, rng=None):
    """Each node copies the first later one that holds. With `rng`, the bodies are written out."""
    if rng is None:
        return f"""0.5::on({size}).
0.5::on(I) :- I < {size}, K is I + 1, between(K, {size}, J), off_between(K, J), on(J).
off_between(J, J).
off_between(K, J) :- K < J, \\+ on(K), L is K + 1, off_between(L, J).
query(on(1))."""
    lines = [f"0.5::on({size})."]
    for node, parent in itertools.combinations(range(1, size + 1), 2):
        before = "".join(f"\\+ on({other}), " for other in range(node + 1, parent))
        lines.append(f"{rng.uniform(0.1, 0.9):.2f}::on({node}) :- {before}on({parent}).")
    rng.shuffle(lines)
    return "\n".join([*lines, "query(on(1))."])


def growing_heads(size, spare=0):
    """Each token passes to a lower place, or with `spare` more outcomes, may be lost."""
    lines = []
    for place in range(1, size + 1):
        heads = "; ".join(f"1/{place + spare}::t({lower})" for lower in range(place))
        lines += [f"0.5::t({place}).", f"{heads} :- t({place})."]
    return "\n".join([*lines, "query(t(0))."])


def hub_steps(size, hubs, rng):
    """Where a walk may go from each node of a tree, and from hubs that link to and from all."""
    steps = {node: list(range(size, size + hubs)) for node in range(size)}
    for node in range(1, size):
        steps[rng.randrange(node)].append(node)
    return steps | {hub: [*range(size), size + hubs] for hub in range(size, size + hubs)}


def tree_with_hubs(size, hubs=2, seed=0):
    lines = ["reach(0)."]
    for node, ends in hub_steps(size, hubs, random.Random(seed)).items():
        heads = "; ".join(f"{1 / (len(ends) + 1)}::reach({end})" for end in ends)
        lines += [f"0.1::delayed({node}).", f"{heads} :- reach({node}), \\+ delayed({node})."]
    return "\n".join([*lines, f"query(reach({size + hubs}))."])


def grid_edges(width, length):
    cells = range(width * length)
    across = [(cell, cell + 1) for cell in cells if (cell + 1) % width]
    return sorted(across + [(cell, cell + width) for cell in cells[:-width]])


def any_two_dots(length, width=4):
    """Whether any two marked cells of a grid are connected."""
    lines = [f"0.1::dot({cell})." for cell in range(width * length)]
    lines += [f"0.4::dash({a}, {b})." for a, b in grid_edges(width, length)]
    return (
        "\n".join(lines)
        + """
link(A, B) :- dash(A, B) ; dash(B, A).
path(A, B) :- link(A, B).
path(A, C) :- path(A, B), link(B, C).
joined :- dot(A), path(A, B), dot(B), A \\= B.
query(joined)."""
    )


def dense_smokers(size, seed=0):
    """Each person has four random influences, so the cycle is wide for its size."""
    rng, lines = random.Random(seed), ["0.15::smokes(X) :- person(X).", "evidence(smokes(0))."]
    for person in range(size):
        lines.append(f"person({person}). query(smokes({person})).")
        for other in rng.sample([x for x in range(size) if x != person], 4):
            lines.append(f"0.2::smokes({person}) :- smokes({other}).")
    return "\n".join(lines)


def disjunction(size, name="d"):
    return "; ".join(f"1/{size}::{name}({at})" for at in range(size)) + ".\n"


def wide_disjunction(size):
    return disjunction(size) + "query(d(_))."


def wide_join(size):
    return disjunction(size) + disjunction(size, "e") + "same :- d(X), e(X). query(same)."


def few_choices(size):
    return f"""0.5::a. 0.5::b. bad(X) :- a, X > 0. bad(X) :- b, X > 0.
item(X) :- between(1, {size}, X), \\+ bad(X).
q(N) :- findall(X, item(X), L), length(L, N).
query(q(0)). query(q({size}))."""


def many_queries(size):
    facts = "".join(f"0.5::a({at}). query(q({at})).\n" for at in range(size))
    return facts + f"0.5::a({size}). 0.3::c. q(I) :- a(I), c. q(I) :- J is I + 1, a(J)."


def neural_join(size):
    return f""":- network(net, 'torch.nn':'Linear'(4, {size}), [logits]).
:- embedding([a, b], 4).
nn(net, [X], D, {list(range(size))})::digit(X, D).
same(X, Y) :- embed(X, U), embed(Y, V), digit(U, A), digit(V, A).
query(same(a, b))."""


def two_tree(size, seed=0):
    rng, edges = random.Random(seed), [(0, 1)]
    for node in range(2, size):
        edges += [(end, node) for end in rng.choice(edges)]
    return edges


def band(size, width=2, is_closed=False):
    pairs = [(a, a + step) for a in range(size) for step in range(1, width + 1)]
    return [(a, b % size) for a, b in pairs if is_closed or b < size]


def marketing(edges, more=""):
    return tasks.marketing(1 + max(map(max, edges)), edges)[0] + more


# The subcommand, the generator, and the arguments of each run.
SHAPES = {
    "first true parent": ("run", first_true_parent, [30, 60, 120]),
    "first true parent, written out": (
        "run",
        lambda size: first_true_parent(size, random.Random(0)),
        [30, 60],
    ),
    "growing heads": ("run", growing_heads, [17, 20, 22]),
    "growing heads that lose tokens": ("run", lambda size: growing_heads(size, 1), [17, 20]),
    "tree with 2 hubs": ("run", tree_with_hubs, [30, 60, 120]),
    "tree with 3 hubs": ("run", lambda size: tree_with_hubs(size, 3), [30, 60, 120]),
    "any two dots, 4 wide": ("run", any_two_dots, [4, 8]),
    "any two dots, 3 wide": ("run", lambda length: any_two_dots(length, 3), [8, 16, 32]),
    "dense smokers": ("run", dense_smokers, [10, 12]),
    "wide disjunction": ("run", wide_disjunction, [4000, 8000, 16000]),
    "join of two wide disjunctions": ("run", wide_join, [4000, 8000, 16000]),
    "join of neural predicates": ("run", neural_join, [4000, 8000, 16000]),
    "findall over two choices": ("run", few_choices, [24, 4000, 8000, 16000]),
    "explain, many queries": ("explain", many_queries, [600, 1200, 2400]),
    "dt, band": ("dt", lambda size: marketing(band(size)), [50, 100]),
    "dt, band of width 3": ("dt", lambda size: marketing(band(size, 3)), [50]),
    "dt, grid 3 wide": ("dt", lambda size: marketing(grid_edges(3, size // 3)), [51]),
    "dt, random 2-tree": ("dt", lambda size: marketing(two_tree(size)), [50]),
    "dt, closed band": ("dt", lambda size: marketing(band(size, 2, True)), [50]),
    "dt, band with a buyer": ("dt", lambda n: marketing(band(n), "evidence(buys(20))."), [50]),
}
_PURCHASES = "both :- bought(u7, Item), bought(User, Item), User \\= u7.\nquery(both).\n"


def write_table(folder, form, count):
    """A program that reads so many weighted rows from a file of this form, and joins a few."""
    rng, path = random.Random(0), folder / f"bought.{form}"
    rows = (
        (f"u{at // 10}", rng.randrange(count // 100) * 10 + at % 10, rng.randint(1, 999) / 1000)
        for at in range(count)
    )
    if form == "pl":
        path.write_text("".join(f"{p}::bought({user}, {item}).\n" for user, item, p in rows))
        return f":- consult('{path.name}').\n{_PURCHASES}"
    if form == "csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(itertools.chain([("user", "item", "p")], rows))
        return f":- use_module(library(db)).\n:- csv_load('{path.name}', bought, p).\n{_PURCHASES}"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE bought (user TEXT, item INTEGER, p REAL)")
        database.executemany("INSERT INTO bought VALUES (?, ?, ?)", rows)
    return f":- use_module(library(db)).\n:- sqlite_load('{path.name}', p).\n{_PURCHASES}"


def for_aspmc(text):
    """It reads ground programs with decimal weights."""
    return re.sub(r"1/(\d+)::", lambda match: f"{1 / int(match[1]) - 1e-15:.15f}::", text) + "\n"


def main(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks shapes", description=__doc__)
    parser.add_argument("--timeout", type=int, default=30, help="CPU seconds for each run")
    parser.add_argument("--only", default="", help="only the jobs whose names have this")
    parser.add_argument("--aspmc", help="the command of aspmc")
    parser.add_argument("--alone", action="store_true", help="run no peer")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of each table")
    options = parser.parse_args(arguments)
    print("| job | size | nsprolog | MB | ProbLog | aspmc |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for job, (command, generate, sizes) in SHAPES.items():
            peers = peers_of(job, command, options)
            for size in sizes if options.only in job else ():
                compare(job, size, command, generate(size), peers, folder, options.timeout)
        for form, job in {"csv": "CSV", "db": "SQLite", "pl": "facts"}.items():
            if options.only in (job := f"rows of {job}"):
                text = write_table(folder, form, options.rows)
                peers = peers_of(job, "run", options) if form == "pl" else {}
                compare(job, options.rows, "run", text, peers, folder, options.timeout)


def peers_of(job, command, options):
    peers = {}
    if not options.alone and command in ("run", "dt") and "neural" not in job:
        peers["ProbLog"] = [installed("problog"), *["dt"] * (command == "dt")]
    if options.aspmc and re.match("tree|growing|first.*out", job):
        peers["aspmc"] = [options.aspmc, "-m", "problog", "-c"]
    return peers


def compare(job, size, command, text, peers, folder, timeout):
    """Print a row. A peer that fails is taken out of `peers`, to spare it the larger sizes."""
    path, cells = folder / "program.pl", {}
    path.write_text(text)
    ours = run([installed("nsprolog"), command, path], timeout)
    for name, peer in list(peers.items()):
        path.write_text(for_aspmc(text) if name == "aspmc" else text)
        theirs = run([*peer, path], timeout)
        cells[name] = theirs.fault[:40] or f"{theirs.seconds:.2f} s"
        if theirs.fault:
            del peers[name]
        elif (name, command) == ("ProbLog", "run") and not (ours.fault or agree(ours, theirs)):
            sys.exit(f"the answers differ on {job} at size {size}")
    row = [job, f"{size:,}", ours.fault[:40] or f"{ours.seconds:.2f} s", f"{ours.megabytes:.0f}"]
    print(
        "|", " | ".join([*row, cells.get("ProbLog", ""), cells.get("aspmc", "")]), "|", flush=True
    )
