"""From a circuit, a semiring and labels to values.

`scalar` works on plain Python values, and imports neither torch nor numpy. `dispatch` works on
batches, with gradients, and picks between the layered evaluator and the fused kernel.
"""
