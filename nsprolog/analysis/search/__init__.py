"""Searches for the best values of some variables, with all other choices summed out."""
