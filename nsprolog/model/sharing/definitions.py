"""A program's own predicates, as the analyses of goals see them."""

from nsprolog.ground.clauses import Clause
from nsprolog.ground.store import Key, Predicate
from nsprolog.ground.theory import Theory
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import make_list


class Definitions:
    """Looks up clauses by predicate. `has_modules` means that some may be out of its sight."""

    def __init__(self, theory: Theory) -> None:
        self._theory = theory
        self._predicates = theory.user.predicates
        self._modules = [m for m in dict.fromkeys(theory.modules.values()) if not m.is_library]
        self.has_modules = len(self._modules) > 1 or theory.has_ambiguous_tables
        self._by_name: dict[str, list[Key]] = {}
        for key in self._predicates:
            if self.is_defined(key):
                self._by_name.setdefault(key[0], []).append(key)

    def is_defined(self, key: Key) -> bool:
        """Whether the program defines a predicate by clauses."""
        return isinstance(self._predicates.get(key), Predicate)

    def is_python(self, key: Key) -> bool:
        """Whether the program defines a predicate by a Python function."""
        return key in self._predicates and not self.is_defined(key)

    def clauses(self, key: Key) -> list[Clause]:
        """The clauses of one of the program's own predicates; of any other, none."""
        rules = self._predicates[key].living() if self.is_defined(key) else ()
        return list({rule.clause: None for rule in rules})

    def named(self, name: str) -> list[Key]:
        """The program's predicates of a name."""
        return self._by_name.get(name, [])

    def text(self) -> str | None:
        """A text that settles what the program means, or `None` if Python has a say in that."""
        lines = [str(self._theory.unknown_fails)]
        for module in self._modules:
            lines += [f"{key} {home.name} {name}" for key, (home, name) in module.imports.items()]
            for key, predicate in module.predicates.items():
                if not isinstance(predicate, Predicate):
                    return None
                lines.append(f"{module.name} {key}")
                for clause in {rule.clause: None for rule in predicate.living()}:
                    parts = make_list(clause.heads), make_list(clause.weights), clause.body
                    lines.append(f"{clause.number} {show(make_list(parts))}")
        return "\n".join(lines)
