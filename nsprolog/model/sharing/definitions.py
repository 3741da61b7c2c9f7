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
        theory.read_runs()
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

    def is_own(self, key: Key) -> bool:
        """Whether the program has a predicate of its own, of any kind, under this name."""
        return key in self._predicates

    def is_python(self, key: Key) -> bool:
        """Whether the program defines a predicate by a Python function."""
        return self.is_own(key) and not self.is_defined(key)

    def clauses(self, key: Key) -> list[Clause]:
        """The clauses of one of the program's own predicates; of any other, none."""
        rules = self._predicates[key].living() if self.is_defined(key) else ()
        return list({rule.clause: None for rule in rules})

    def named(self, name: str) -> list[Key]:
        """The program's predicates of a name."""
        return self._by_name.get(name, [])

    def functions(self) -> list[object]:
        """The Python functions that have a say in what the program means."""
        found = (each for module in self._modules for each in module.predicates.values())
        solvers = (each.solve for each in found if not isinstance(each, Predicate))
        return [getattr(solve, "function", solve) for solve in solvers]

    def text(self) -> str:
        """A text that settles the rest. All that is loaded is either a directive or a clause."""
        theory = self._theory
        lines = [*map(show, theory.stated), f"{theory.arguments} {sorted(theory.operators)}"]
        for module in self._modules:
            for key, predicate in module.predicates.items():
                lines.append(f"{module.name} {key}")
                rules = predicate.living() if isinstance(predicate, Predicate) else ()
                for clause in {rule.clause: None for rule in rules}:
                    parts = make_list(clause.heads), make_list(clause.weights), clause.body
                    lines.append(f"{clause.number} {show(make_list(parts))}")
        return "\n".join(lines)
