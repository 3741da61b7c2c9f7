"""Time nsprolog beside its peers.

    python -m tests.benchmarks [NAME] [options]

With no name, all run with their defaults. Each takes --help.
"""

import sys
from importlib import import_module

BENCHMARKS = [
    "inference",
    "dense",
    "commands",
    "circuits",
    "training",
    "tasks",
    "approximate",
    "proofs",
    "shapes",
]

if __name__ == "__main__":
    names, options = sys.argv[1:2] or BENCHMARKS, sys.argv[2:]
    if names[0] not in BENCHMARKS:
        sys.exit(f"{__doc__}The names are {', '.join(BENCHMARKS)}.")
    for name in names:
        import_module(f"tests.benchmarks.{name}").main(options)
