"""The package as a whole: one-way imports, light start-up, and no changes to global state."""

import ast
import configparser
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "nsprolog"
# Each may import only from those before it.
LAYERS = """grammar errors limits jit syntax io ground circuit compile dense proofs straight
    approximate tracing semirings evaluate inference lfi model training analysis interop program
    cli __main__""".split()
# The conveniences of the public `Circuit`, which import their stage when they are called.
UPWARD = {"circuit/circuit.py": ("nsprolog.compile.", "nsprolog.evaluate.literals")}
ONLY_IMPORTERS = {"lark": "syntax/", "pysdd": "compile/", "problog": "interop/", "click": "cli/"}
FILES = sorted(path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    for path in FILES:
        name = path.relative_to(PACKAGE).as_posix()
        own = LAYERS.index(name.split("/")[0].removesuffix(".py"))
        for module in imported(path):
            top, _, rest = module.partition(".")
            if top == "nsprolog" and not module.startswith(UPWARD.get(name, ())):
                assert LAYERS.index(rest.split(".")[0]) <= own, f"{name} imports {module}"
            assert name.startswith(ONLY_IMPORTERS.get(top, "")), f"{name} imports {module}"


def test_every_package_is_shipped():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    folders = {p.parent.relative_to(ROOT).as_posix() for p in PACKAGE.rglob("__init__.py")}
    expected = {folder.replace("/", ".") for folder in folders} | {"nsprolog.grammar"}
    assert set(config["options"]["packages"].split()) == expected


def python(code):
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()


@pytest.mark.parametrize("spec", ["probability", "pnorm(p=2)"])
def test_a_plain_program_needs_no_heavy_import(spec):
    code = f"""
import sys, nsprolog
nsprolog.Program.from_string("0.5::a. q :- member(X, [1]), a. query(q).").solve({spec!r})
print(sorted({{"torch", "numba", "numpy", "problog"}} & set(sys.modules)))"""
    assert python(code) == "[]"


def test_use_changes_no_global_state():
    code = """
import gc, os, random, sys, warnings, torch
def state():
    return (os.environ["PATH"], sys.getrecursionlimit(), list(sys.path), gc.isenabled(),
            sys.get_int_max_str_digits(), random.getstate(), torch.get_rng_state().tolist(),
            torch.get_default_dtype(), torch.get_num_threads(),
            torch.distributions.Distribution._validate_args)
before = state()
import nsprolog
program = nsprolog.Program.from_string("q :- select_uniform(k, [a,b], a, _). query(q).")
program.solve(), program.solve("flow")
nsprolog.Program.from_string("query(enum_groups([a], [1], _, _)).").solve()
print(state() == before)"""
    assert python(code) == "True"
