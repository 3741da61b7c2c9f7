"""Bayesian networks: ground rules that fill tables, which are contracted whole."""
