"""`explain`, `ground` and `draw` under proofs, each from the same named ground rules."""
