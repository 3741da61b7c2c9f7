"""The lark grammar, shipped as package data."""
