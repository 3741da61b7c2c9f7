"""Compiling ground formulas, CNF files and SDDs into circuits."""

from nsprolog.compile.formats.dimacs import Cnf, compile_cnf, read_dimacs
from nsprolog.compile.formats.sdd_files import read_sdd
from nsprolog.compile.pipeline import CompiledFormula, compile_formula
from nsprolog.compile.sdd.export import SddTexts, sdd_texts
from nsprolog.compile.sdd.lowering import lower_sdd

__all__ = [
    "Cnf",
    "CompiledFormula",
    "SddTexts",
    "compile_cnf",
    "compile_formula",
    "lower_sdd",
    "read_dimacs",
    "read_sdd",
    "sdd_texts",
]
