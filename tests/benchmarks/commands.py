"""Every subcommand under each semantics and method, on a small and a large program.

Times are CPU seconds of one whole process, children included.
"""

import argparse
import random
import tempfile
from pathlib import Path

from tests.benchmarks import families, networks
from tests.benchmarks.inference import header, network_files, row
from tests.benchmarks.processes import installed, run

WORKLOADS = ["epidemic:6", "epidemic:150", "knockout:8", "knockout:64"]
APPROXIMATE, PROOFS = "--method approximate", "--semantics proofs"
COMMANDS = [
    *("run", "run --top 3", "run --semiring maxtimes", "run --semiring algebra"),
    *(
        "explain",
        "mpe",
        "map",
        "sample -n 100",
        "ground",
        "ground --format dimacs",
        "draw -o c.dot",
    ),
    *(f"{name} {APPROXIMATE}" for name in ("run", "sample -n 100")),
    *(f"{name} {PROOFS}" for name in ("run", "explain", "ground", "draw -o c.dot")),
    *("check", "check --semiring pnorm"),
]
MOST_QUERIES_FOR_MAP = 4


def program_for(command, clauses):
    """Proofs have no evidence, and a joint assignment is asked of only a few queries."""
    if PROOFS in command:
        return [clause for clause in clauses if not clause.startswith("evidence(")]
    queries = [clause for clause in clauses if clause.startswith("query(")]
    dropped = set(queries[:-MOST_QUERIES_FOR_MAP] if command.startswith("map") else ())
    return [clause for clause in clauses if clause not in dropped]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--networks", type=network_files, default=[], metavar="FOLDER", help="Hugin .net files")
    add("--only", nargs="*", default=WORKLOADS, help="FAMILY:SIZE, not the defaults")
    add("--commands", nargs="+", default=COMMANDS, help="subcommands with their options")
    add("--timeout", type=int, default=20, help="CPU seconds for each process (default: 20)")
    options = parser.parse_args(arguments)
    programs = {Path(file).stem: networks.clauses(file) for file in options.networks}
    for workload in options.only:
        family, size = workload.split(":")
        programs[f"{family} {size}"] = getattr(families, family)(int(size), random.Random(0))
    header("command", *programs)
    for command in options.commands:
        cells = []
        for clauses in programs.values():
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "p.pl").write_text("\n".join(program_for(command, clauses)) + "\n")
                line = [installed("nsprolog"), *command.split(), "p.pl"]
                result = run(line, options.timeout, cwd=folder)
            cells.append(result.fault[:60] or f"{result.seconds:.2f}")
        row(f"`{command}`", *cells)
