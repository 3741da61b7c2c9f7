"""Semirings with nothing to learn."""
