"""Compiling from the top down: draw a variable, simplify the rules, and remember what is left.

Elimination keeps the values of the atoms in play. This keeps only the rules that can still fire, so
it gains where one value makes many others irrelevant: long bodies, wide disjunctions and walks.
"""
