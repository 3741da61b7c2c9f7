"""Variable elimination on sparse factors.

A factor maps the states of the few atoms and variables in play to gates. One pass over the rules
gives the weight of the evidence, and one pass back over its gates gives every answer.
"""
