"""The predicates that are written in Python. A program may redefine any of them."""

from nsprolog.ground.builtins import (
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
from nsprolog.ground.builtins.kinds import Builtin
from nsprolog.ground.store import Key

BUILTINS: dict[Key, Builtin] = {
    key: builtin
    for module in (aggregates, collect, control, dynamic, lists, output, scopes, structure, text)
    for key, builtin in module.builtins.items()
}
