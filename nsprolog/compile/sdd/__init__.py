"""Compiling to SDDs with PySDD."""
