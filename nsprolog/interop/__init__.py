"""Everything that touches the problog package, which is imported only once it is needed."""
