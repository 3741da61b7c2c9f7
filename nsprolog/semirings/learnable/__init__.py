"""Semirings whose operations, encoder or decoder are trained."""
