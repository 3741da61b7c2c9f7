"""Estimating probabilities from sampled worlds, with intervals."""
