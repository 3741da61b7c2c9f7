"""Grounding a table at a time: each step of a clause is one join, for a whole batch of goals."""
