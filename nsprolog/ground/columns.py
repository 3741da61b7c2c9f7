"""Tables of ground facts, kept as columns. A row becomes a clause only when something needs it."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Any

from nsprolog.errors import Position, Source
from nsprolog.ground.clauses import Clause, Rule
from nsprolog.ground.unify import Terms
from nsprolog.syntax.facts import Facts
from nsprolog.syntax.reader import Sentence
from nsprolog.syntax.terms import Term, make_term, struct

if TYPE_CHECKING:
    from nsprolog.ground.store import Module

_NO_ROW = -1


class RowRule(Rule):
    """The rule for row number `at` of a table. Its clause is made when it is first read."""

    __slots__ = ("at", "table")

    def __init__(self, table: "FactTable", at: int, args: Terms) -> None:
        self.table, self.at, self.args = table, at, args
        self.module, self.order = table.module, table.orders[at]
        self.head = self.erased = 0
        self.enter = None

    @property
    def weights(self) -> Terms:
        return () if self.table.weights is None else (self.table.weights[self.at],)

    def __getattr__(self, name: str) -> Clause:
        if name != "clause":
            raise AttributeError(name)
        self.clause = self.table.clause(self.at)
        return self.clause

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, super().__getstate__()[1] | {"at": self.at, "table": self.table}


class FactTable:
    """Facts of one predicate from one source, all with a weight or all without.

    numbers, orders: for each row, that of its clause and that of its rule.
    """

    def __init__(self, like: Facts, kind: type[Clause], module: "Module") -> None:
        self.name, self.kind, self.module = like.name, kind, module
        self.source: Source | None = like.source
        self.operators = like.operators
        self.columns: list[list[Term]] = [[] for _ in like.columns]
        self.weights: list[Term] | None = None if like.weights is None else []
        self.starts, self.ends = array("q"), array("q")
        self.numbers, self.orders = array("q"), array("q")
        self._rules: list[Any] = []
        self._clauses: dict[int, Clause] = {}
        self._indexes: dict[tuple[int, ...], _Index] = {}

    def __len__(self) -> int:
        return len(self.numbers)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_indexes": {}}  # another process has other hashes

    def suits(self, facts: Facts, kind: type[Clause]) -> bool:
        """Whether more facts of its predicate can go in this table."""
        is_alike = (self.weights is None) == (facts.weights is None) and self.kind is kind
        return is_alike and self.source is facts.source

    def extend(self, facts: Facts, first_number: int, first_order: int) -> None:
        """Add some rows."""
        for column, more in zip(self.columns, facts.columns):
            column += more
        if self.weights is not None:
            self.weights += facts.weights or ()
        self.starts.extend(facts.starts)
        self.ends.extend(facts.ends)
        self.numbers.extend(map(first_number.__add__, facts.places))
        self.orders.extend(map(first_order.__add__, facts.places))
        self._rules += repeat(None, len(facts.places))
        self._indexes = {}

    def rows(self) -> Iterable[Terms]:
        """The arguments of each fact."""
        return zip(*self.columns) if self.columns else repeat((), len(self))

    def clause(self, at: int) -> Clause:
        """The clause of a row, which is the same object each time."""
        if clause := self._clauses.get(at):
            return clause
        head, sentence = make_term(self.name, [column[at] for column in self.columns]), None
        weights = () if self.weights is None else (self.weights[at],)
        if self.source is not None:
            position = Position(self.source, self.starts[at])
            if self.operators is None:
                sentence = Sentence(head, position)
            else:
                term = struct("::", (*weights, head)) if weights else head
                sentence = Sentence(term, position, self.ends[at], self.operators)
        clause = self.kind((head,), weights, "true", sentence)
        clause.number = self.numbers[at]
        return self._clauses.setdefault(at, clause)

    def rules(self) -> list[Rule]:
        """The rule of each row."""
        made = zip(self._rules, self.rows())
        self._rules = [old or RowRule(self, at, args) for at, (old, args) in enumerate(made)]
        return self._rules

    def find(self, places: tuple[int, ...], values: Terms) -> Sequence[Rule]:
        """In order, the rules with these values at these places, and perhaps a few more."""
        if (index := self._indexes.get(places)) is None:
            index = self._indexes[places] = _Index([self.columns[place] for place in places])
        if (found := index.found.get(key := hash(values))) is None:
            found, at, rules = [], index.last.get(key, _NO_ROW), self._rules
            while at != _NO_ROW:
                if rules[at] is None:
                    rules[at] = RowRule(self, at, tuple([column[at] for column in self.columns]))
                found.append(rules[at])
                at = index.earlier[at]
            if len(found) > 1:
                found.reverse()
                index.found[key] = found
        return found


class _Index:
    """Rows by the hash of some of their values, as chains from the last row to the first."""

    def __init__(self, columns: list[list[Term]]) -> None:
        self.last: dict[int, int] = {}
        self.earlier = array("q")
        self.found: dict[int, list[Rule]] = {}
        last, link = self.last, self.earlier.append
        for at, key in enumerate(map(hash, zip(*columns))):
            link(last.get(key, _NO_ROW))
            last[key] = at
