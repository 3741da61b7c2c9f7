"""The predicates that are written in Python. A program may redefine any of them."""

from nsprolog.ground.builtins import (  # noqa: F401 - each adds its predicates to `builtins`
    aggregates,
    collect,
    control,
    dynamic,
    lists,
    output,
    scopes,
    structure,
    text,
)
from nsprolog.ground.builtins.kinds import builtins

BUILTINS = builtins
