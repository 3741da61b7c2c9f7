"""Goals that share one circuit, so that each shape is grounded and compiled once."""
