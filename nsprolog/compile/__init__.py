"""Compiling ground formulas, CNF files and SDDs into circuits."""
