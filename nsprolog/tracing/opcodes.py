"""The machine's instructions. Each is five numbers: its code, its result, and operands a, b, c.

`DOT`, `WEIGH` and `COLLECT` are followed by `a` pairs of further operands. `w` is one of the
uniform numbers, which are the same for all rows.
"""

ADD = 0
SUB = 1
MUL = 2
MUL_ADD = 3  # a b + c
DIV = 4
EXP = 5
LOG = 6
TANH = 7
SQRT = 8
ABS = 9
SIGN = 10
LESS = 11  # truth values are 1 and 0
EQUAL = 12
WHERE = 13  # b if a, and otherwise c
DOT = 14  # the sum of x y over the pairs (x, y)
WEIGH = 15  # the sum of w x over the pairs (w, x)
COLLECT = 16  # for each pair (w, x), add b x, summed over the rows, to w
# These two have a mask of `guards` in place of a result.
GUARD = 17  # it holds if a is true in some lane
SKIP = 18  # followed by `a` registers: unless a guard holds, clear those and skip `b` numbers
