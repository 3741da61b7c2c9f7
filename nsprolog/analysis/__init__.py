"""Ways to look inside a program's reasoning."""
