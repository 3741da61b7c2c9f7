"""Time nsprolog beside its peers.

    python -m tests.benchmarks [inference|circuits|training|tasks|approximate|proofs] [options]

With no name, all run with their defaults. Each takes --help.
"""

import sys
from importlib import import_module

BENCHMARKS = ["inference", "circuits", "training", "tasks", "approximate", "proofs"]

if __name__ == "__main__":
    names, options = sys.argv[1:2] or BENCHMARKS, sys.argv[2:]
    if names[0] not in BENCHMARKS:
        sys.exit(__doc__)
    for name in names:
        import_module(f"tests.benchmarks.{name}").main(options)
