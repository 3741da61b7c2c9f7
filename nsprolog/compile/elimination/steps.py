"""One pass over a factor: what becomes of each row when some rules are taken in."""

from collections.abc import Sequence
from itertools import product
from typing import Any, TypeAlias

from nsprolog.circuit import ONE, Builder
from nsprolog.compile.elimination.bits import bits_of
from nsprolog.compile.elimination.support import Support
from nsprolog.compile.problem import STAGE
from nsprolog.limits import Budget

# For each key, the elements of a gate that is made only once it has to be multiplied.
Rows: TypeAlias = dict[int, list[int]]
Move: TypeAlias = tuple[int, int]  # some bits, and the node that weighs them
Draw: TypeAlias = Sequence[Move]  # its weights sum to one
_Rule: TypeAlias = tuple[int, int, int, Any]  # read, wanted, effect, and its draw if any

_FEW_RULES = 8


class Step:
    """Guess some values, make one random draw, fire rules, and finish with some atoms.

    The draw is of a variable that enters the factor, or of the own variables of one group's rules.
    All masks are of values, the lower bits of their pairs.
    """

    def __init__(self, gates: Builder, support: Support) -> None:
        self.gates = gates
        self.support = support
        self.guesses = [0]
        self.labels: Sequence[int] = ()  # of the variable's outcomes
        self.patterns: Sequence[int] = ()  # the bit that each of these sets, if any
        self.own_draws_for = 0
        # A rule fires where `key & read == wanted`. It then sets the bits of its effect, or if it
        # has a draw those of one outcome.
        self.rules: list[_Rule] = []
        self.read = 0
        self.guessed = 0  # heads whose value is known, so that a rule may fire only if it is true
        self.verified = 0  # those of them that now have all their rules
        self.assigned = 0  # other heads that now have all their rules
        self.cyclic = 0
        self.leaving = 0
        self.marks: dict[int, int] = {}  # for each answer that leaves, the node that marks it true
        self._weights: dict[tuple[Any, ...], Any] = {}

    def fan_out(self) -> int:
        """About the most rows that one row can become."""
        own = max((len(draw) for *_, draw in self.rules if draw), default=1)
        return len(self.guesses) * (len(self.labels) or own)

    def apply(self, rows: Rows, budget: Budget) -> Rows:
        """The rows after this step. Those given are used up."""
        self._prepare()
        mask, add = self._mask, self.gates.gate
        known: dict[int, list[Move]] = {}
        result: Rows = {}
        for key, elements in rows.items():
            local = key & mask
            moves = known.get(local)
            if moves is None:
                moves = known[local] = self._moves(local)
                if not len(known) & 8191:
                    budget.check(STAGE)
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
        self._scanned: list[_Rule] = []
        self._indexed: dict[int, list[_Rule]] = {}  # by one of the bits that they want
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
                draw = self._variable_draw(uncertain)
            elif uncertain:
                draw = uncertain[0][1] if len(uncertain) == 1 else self._joint_draw(uncertain)
            else:
                if result := self._finish(key, before):
                    moves.append(self._move(result, ONE))
                continue
            results: dict[tuple[int, int], list[int]] = {}
            for effect, weight in draw:
                if result := self._finish(key | effect, before):
                    results.setdefault(result, []).append(weight)
            for result, weights in results.items():
                weight = ONE if len(weights) == len(draw) else self._sum(weights)
                moves.append(self._move(result, weight))
        return moves

    def _variable_draw(self, fired: list[tuple[int, Any]]) -> Draw:
        effects = list(self.patterns)
        for effect, outcomes in fired:
            for outcome in outcomes:
                effects[outcome] |= effect
        return list(zip(effects, self.labels))

    def _joint_draw(self, fired: list[tuple[int, Any]]) -> Draw:
        key = tuple(fired)
        if key not in self._weights:
            joint = fired[0][1]
            for _, draw in fired[1:]:
                sums: dict[int, list[int]] = {}
                for (first, left), (second, right) in product(joint, draw):
                    sums.setdefault(first | second, []).extend((left, right))
                joint = [(effect, self.gates.gate(elements)) for effect, elements in sums.items()]
            self._weights[key] = joint
        return self._weights[key]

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
                    self._weights[pair] = self.gates.gate(pair[:2])
                weight = self._weights[pair]
        return key, weight

    def _sum(self, weights: list[int]) -> int:
        if len(weights) == 1:
            return weights[0]
        key = tuple(weights)
        if key not in self._weights:
            self._weights[key] = self.gates.sum(weights)
        return self._weights[key]
