"""Compiling to SDDs with PySDD, which keeps scopes exact and so suits every semiring."""
