"""The evaluators of a `ProofGraph`. `scalar` imports neither torch nor numpy."""
