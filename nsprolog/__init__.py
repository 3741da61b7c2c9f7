"""ProbLog with neural predicates and learnable semirings.

>>> from nsprolog import Program
>>> Program.from_string("0.3::a. 0.6::b. q :- a, b. query(q).").solve()
{'q': 0.18}
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nsprolog.errors import Error

if TYPE_CHECKING:
    from nsprolog import semirings
    from nsprolog.circuit import Circuit
    from nsprolog.limits import Limits
    from nsprolog.model import Model
    from nsprolog.program import Program

__all__ = ["Circuit", "Error", "Limits", "Model", "Program", "semirings"]

# Names load on first use, so a plain program never pays for importing torch.
_HOMES = {"Circuit": "circuit", "Limits": "limits", "Model": "model", "Program": "program"}


def load_ipython_extension(ipython: Any) -> None:
    """What ``%load_ext nsprolog`` calls. It adds the ``%%nsprolog`` cell."""
    run_cell = import_module("nsprolog.cli._notebook").run_cell
    ipython.register_magic_function(run_cell, "cell", "nsprolog")


def __getattr__(name: str) -> Any:
    if name == "semirings":
        return import_module("nsprolog.semirings")
    if name in _HOMES:
        return getattr(import_module(f"nsprolog.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'nsprolog' has no attribute {name!r}")
