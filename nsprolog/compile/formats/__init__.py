"""Readers for the file formats of other knowledge compilers."""
