"""From clauses to a ground formula: the clause store, the tabled solver and its builtins."""
