"""A question's semantics and method. Each pair that works together has a module of its own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from nsprolog.errors import Error, ProgramError, suggestion
from nsprolog.ground.solver import Solver
from nsprolog.ground.theory import Theory
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import arguments

if TYPE_CHECKING:
    from nsprolog.approximate.accuracy import Accuracy

# The module's `results_of` answers an inquiry, and its `compile_answers` takes a question to its
# `Compiled` form. A method that estimates also has `compile_or_simulate` for a model's batches.
_MODULES = {
    ("worlds", "exact"): "nsprolog.inference.worlds",
    ("worlds", "approximate"): "nsprolog.inference.approximate",
    ("proofs", "exact"): "nsprolog.inference.proofs",
}


class Mode(NamedTuple):
    """What a value ranges over, and how it is worked out. A method may have options."""

    semantics: str = "worlds"
    method: str = "exact"

    @property
    def module(self) -> Any:
        """The module that answers questions in this mode."""
        return import_module(_MODULES[self.semantics, self.method.partition("(")[0]])

    @property
    def accuracy(self) -> "Accuracy | None":
        """What is asked of estimates, or `None` if the method is exact."""
        return None if self.method == "exact" else _accuracy_of(self.method)

    @property
    def sums_proofs(self) -> bool:
        """Whether the semantics is that of proofs."""
        return self.semantics == "proofs"

    def require_worlds(self, wanted: str) -> None:
        """Refuse to give something that has no meaning under proofs."""
        if self.sums_proofs:
            cause = f"{wanted} needs possible worlds, which semantics(proofs) does not have"
            raise ProgramError(f"{cause}; take semantics(worlds), or explain for the best proofs")

    @property
    def solver(self) -> type[Solver]:
        """The search that grounds questions in this mode."""
        return import_module("nsprolog.proofs.solver").ProofSolver if self.sums_proofs else Solver


def mode_of(theory: Theory, semantics: str | None = None, method: str | None = None) -> Mode:
    """The mode that a caller asks for, or else the program's, or else the default.

    >>> from nsprolog import Program
    >>> mode_of(Program.from_string(":- semantics(worlds).").theory)
    Mode(semantics='worlds', method='exact')
    """
    values = []
    for place, (name, given) in enumerate(zip(Mode._fields, (semantics, method))):
        stated = theory.settings.get(name) if given is None else None
        value = show(stated.term) if stated else given or Mode()[place]
        try:
            values.append(_known(name, value, [key[place] for key in _MODULES]))
        except Error as error:
            raise error.at(stated.position if stated else None) from None
    mode = Mode(*values)
    if mode.accuracy and mode.sums_proofs:
        cause = f"the method approximate samples worlds, so it does not go with {mode.semantics}"
        raise ProgramError(
            f"{cause}, whose values are exact at little cost", stated.position if stated else None
        )
    for term, position in () if mode.sums_proofs else theory.declarations:
        if arguments(term, "decoder", 2):
            raise ProgramError("a decoder sees a key only under semantics(proofs)", position)
    return mode


def _known(name: str, value: Any, known: list[str]) -> str:
    text = str(value).strip().lower()
    if name == "method" and text.partition("(")[0].rstrip() == "approximate":
        return str(_accuracy_of(text))
    if text not in known:
        listed = " or ".join(dict.fromkeys(known))
        hint = suggestion(text.partition("(")[0], set(known) - {"exact"} if "(" in text else known)
        raise ProgramError(f"unknown {name} {value}{hint or f'; it can be {listed}'}")
    return text


def _accuracy_of(method: str) -> "Accuracy":
    from nsprolog.approximate.accuracy import accuracy_of

    return accuracy_of(method)
