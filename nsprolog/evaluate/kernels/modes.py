"""The flags that say what the fused kernel is to compute. With none, it is + and × on numbers."""

FROM_LOGS = 1  # the labels are logarithms
TO_LOGS = 2  # so are the values
POWER = 4  # labels are raised to p, and values to 1/p unless they are logarithms
NORMALISE = 8  # with POWER or FROM_LOGS, each choice's labels are scaled to sum to one
MAX_TIMES = 16
MIN_PLUS = 32
WIDE = 64  # + and × with a separate exponent for each value: slower, but it cannot underflow
