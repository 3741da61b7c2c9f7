"""Running small networks as one compiled call, from a trace of their own torch code.

A learned semiring applies a few hundred operations to each of many short vectors. In torch each of
those is a call and a pass over memory. Here they stay in the cache, and so does their gradient.

    function -symbols-> Expressions -tapes-> Program -machine-> values and gradients
"""

# A logarithm below this counts as that of 0.
LOG_ZERO = -1e15
