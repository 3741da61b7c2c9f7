"""Straight-line programs, such as long sums: their choices decide values, never what is called.

Such a goal is run once, with a placeholder for each value, in place of once for each value.
"""
