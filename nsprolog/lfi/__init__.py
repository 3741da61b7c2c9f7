"""Learning weights from interpretations by expectation-maximisation. It imports no torch."""
