"""One pass over a table: what becomes of each row when some rules are taken in."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from nsprolog.circuit import ONE, ZERO
from nsprolog.compile.gates import Gates
from nsprolog.compile.tables.bits import bits_of
from nsprolog.compile.tables.support import Support

# For each key, the elements of a gate that is made only once it has to be multiplied.
Rows: TypeAlias = dict[int, list[int]]
Move: TypeAlias = tuple[int, int]  # a new key, and the node that weighs it

_FEW_RULES = 8


class Step:
    """Guess some values, make one random draw, fire rules, and finish with some atoms.

    The draw is either a variable that enters the table, or the coins of rules with one effect.
    All masks are of values, the lower bits of their pairs.
    """

    def __init__(self, gates: Gates, support: Support) -> None:
        self.gates = gates
        self.support = support
        self.guesses = [0]
        self.labels: Sequence[int] = ()  # of the variable's outcomes
        self.patterns: Sequence[int] = ()  # the bit that each of these sets, if any
        self.coin_effect = 0
        # A rule fires where `key & read == wanted`, and then sets the bits of its effect.
        self.rules: list[tuple[int, int, int, Any]] = []
        self.read = 0
        self.guessed = 0  # heads whose value is known, so that a rule may fire only if it is true
        self.verified = 0  # those of them that now have all their rules
        self.assigned = 0  # other heads that now have all their rules
        self.cyclic = 0
        self.leaving = 0
        self.marks: dict[int, int] = {}  # for each answer that leaves, the node that marks it true
        self._weights: dict[tuple[Any, ...], Any] = {}

    def apply(self, rows: Rows) -> Rows:
        """The rows after this step. Those given are used up."""
        self._prepare()
        mask, add = self._mask, self.gates.add
        known: dict[int, list[Move]] = {}
        result: Rows = {}
        for key, elements in rows.items():
            local = key & mask
            moves = known.get(local)
            if moves is None:
                moves = known[local] = self._moves(local)
            key ^= local
            if len(moves) == 1 and moves[0][1] == ONE:
                key |= moves[0][0]
                if key in result:
                    result[key] += elements
                else:
                    result[key] = elements
            elif moves:
                node = add(elements)
                for new, weight in moves:
                    new |= key
                    if new in result:
                        result[new] += node, weight
                    else:
                        result[new] = [node, weight]
        return result

    def _prepare(self) -> None:
        """Replace each rule's tests of the drawn variable by the outcomes that pass them."""
        drawn = sum(self.patterns)
        self._draw_leaves = not drawn & ~self.leaving
        self._marked = sum(self.marks)
        self._closed = self.verified | self.assigned
        self._kept = ~(self._closed << 1 | self.leaving * 3)
        self._mask = self.read | (self.guessed | self._closed | self.cyclic | self.leaving) * 3
        if self.cyclic:
            self._mask |= self.support.mask
        passing: dict[tuple[int, int], list[int]] = {}
        self._scanned, self._indexed = [], {}
        for read, wanted, effect, detail in self.rules:
            self._mask |= effect
            if test := read & drawn:
                both = test, wanted & drawn
                if both not in passing:
                    passing[both] = [
                        at for at, x in enumerate(self.patterns) if x & test == both[1]
                    ]
                read, wanted, detail = read & ~drawn, wanted & ~drawn, passing[both]
            rule = read, wanted, effect, detail
            if wanted and len(self.rules) > _FEW_RULES:
                self._indexed.setdefault(wanted & -wanted, []).append(rule)
            else:
                self._scanned.append(rule)

    def _moves(self, local: int) -> list[Move]:
        moves: list[Move] = []
        for guess in self.guesses:
            before = key = local | guess
            rules = self._scanned
            if self._indexed:
                rules = rules + [x for bit in bits_of(key) for x in self._indexed.get(bit, ())]
            uncertain = []
            for read, wanted, effect, detail in rules:
                if before & read == wanted:
                    if detail is None:
                        key |= effect
                    else:
                        uncertain.append((effect, detail))
            if self.labels and (uncertain or not self._draw_leaves):
                moves += self._draw_variable(key, before, uncertain)
                continue
            failed = self._finish(key, before)
            succeeded = self._finish(key | self.coin_effect, before) if uncertain else failed
            if succeeded != failed:
                holds, fails = self._any_coin(uncertain)
                if succeeded and holds:
                    moves.append(self._move(succeeded, holds))
                if failed and fails:
                    moves.append(self._move(failed, fails))
            elif failed:
                moves.append(self._move(failed, ONE))
        return moves

    def _draw_variable(self, key: int, before: int, fired: list[tuple[int, Any]]) -> list[Move]:
        keys = [key | pattern for pattern in self.patterns]
        for effect, outcomes in fired:
            for outcome in outcomes:
                keys[outcome] |= effect
        groups: dict[tuple[int, int], list[int]] = {}
        for key, label in zip(keys, self.labels):
            if result := self._finish(key, before):
                groups.setdefault(result, []).append(label)
        return [self._move(result, self._any_label(labels)) for result, labels in groups.items()]

    def _finish(self, key: int, before: int) -> tuple[int, int] | None:
        """The key without what leaves, and the answers that leave as true. `None` if refuted."""
        fired = key >> 1
        if fired & self.guessed & ~key or key & self.verified & ~fired:
            return None
        key |= fired & self.assigned
        if cyclic := self.cyclic:
            if (key ^ before) & cyclic:  # a rule fired for an atom that was guessed false
                return None
            state = key & (self.support.mask | cyclic << 1)
            settled = self.support.settle(state, key & cyclic & self.leaving)
            if settled is None:
                return None
            key = key ^ state | settled
        return key & self._kept, key & self._marked

    def _move(self, result: tuple[int, int], weight: int) -> Move:
        key, true_answers = result
        if true_answers:
            for bit in bits_of(true_answers):
                pair = weight, self.marks[bit], None
                if pair not in self._weights:
                    self._weights[pair] = self.gates.add(pair[:2])
                weight = self._weights[pair]
        return key, weight

    def _any_label(self, labels: list[int]) -> int:
        if len(labels) == len(self.labels):
            return ONE
        if len(labels) == 1:
            return labels[0]
        key = tuple(labels)
        if key not in self._weights:
            self._weights[key] = self.gates.sum(labels)
        return self._weights[key]

    def _any_coin(self, fired: list[tuple[int, Any]]) -> tuple[int, int]:
        """The nodes for at least one coin coming up, and for none."""
        if len(fired) == 1:
            return fired[0][1]
        key = tuple(fired)
        if key not in self._weights:
            holds, fails = ZERO, ONE
            for _, (up, down) in fired:
                holds = self.gates.sum([holds, self.gates.product(fails, up)])
                fails = self.gates.product(fails, down)
            self._weights[key] = holds, fails
        return self._weights[key]
