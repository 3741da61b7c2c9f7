"""What is asked of the SDD compiler, in a form that can be sent to another process."""

from math import inf
from typing import NamedTuple

from nsprolog.compile.problem import Problem

STACK_BYTES_PER_BIT = 52_000  # an operation keeps large buffers in each of its frames


class Task(NamedTuple):
    """A problem, the order of its variables, and the number of elements at which to give up.

    The result is a `Solution`; or with `as_text`, the vtree, the evidence and then each answer
    with the evidence, as the texts of files. `max_pairs` limits the product of the sizes of the
    two SDDs in any one operation, which bounds the time and memory that it can take. In another
    process it is also given up after `seconds` of CPU time.
    """

    problem: Problem
    order: list[int]
    limit: float
    as_text: bool = False
    max_pairs: float = inf
    seconds: float = inf
