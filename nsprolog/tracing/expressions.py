"""A graph of operations on single numbers, and its derivative in reverse mode."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from nsprolog.tracing import opcodes as op

# Nodes that are no instruction: a given number, a constant, and another name for a node.
LEAF, NUMBER, ALIAS = -1, -2, -3
ZERO, ONE = 0, 1
# Beyond this many operands the matrices are so large that torch is as fast.
_MOST_OPERANDS = 400_000

Terms: TypeAlias = list[tuple[int, int]]


class Untraceable(Exception):
    """A function that is too large, or that does something for which there is no instruction."""


class Expressions:
    """Nodes, each after its operands. Equal nodes are stored once.

    A node `varies` if it differs between rows, and is otherwise uniform, as parameters are.

    >>> graph = Expressions()
    >>> x = graph.leaf(varies=True)
    >>> slopes, _ = graph.adjoints([graph.apply(op.EXP, x)], [ONE], [x])
    >>> slopes == [graph.apply(op.EXP, x)]
    True
    """

    def __init__(self) -> None:
        self.nodes: list[tuple[int, ...]] = []
        self.varies: list[bool] = []
        self.numbers: dict[int, float] = {}
        self.guards: set[int] = set()
        self.same: list[int] = []  # each node itself, or what it is another name for
        self._has_slope: list[bool] = []
        self._known: dict[Any, int] = {}
        self._partials: dict[int, Terms] = {}
        self._collectors: dict[int, int] = {}
        self._operands = 0
        self.number(0), self.number(1)

    def leaf(self, varies: bool, has_slope: bool = True) -> int:
        """A new number that is given."""
        return self._append((LEAF,), varies, has_slope)

    def number(self, value: float) -> int:
        """A constant."""
        if (key := float(value).hex() if value else 0) not in self._known:
            self._known[key] = self._append((NUMBER,), False, False)
            self.numbers[self._known[key]] = float(value)
        return self._known[key]

    def apply(self, code: int, *operands: int) -> int:
        """The result of an instruction."""
        node = self._known.get(key := (code, *operands))
        if node is None:
            is_smooth = code not in (op.SIGN, op.LESS, op.EQUAL)
            has_slope = is_smooth and any(map(self._has_slope.__getitem__, operands))
            varies = any(map(self.varies.__getitem__, operands))
            node = self._known[key] = self._append(key, varies, has_slope)
        return node

    def with_partials(self, node: int, partials: Terms) -> int:
        """The value of a node, with these pairs of an operand and the derivative by it."""
        varies = self.varies[node]
        if not partials and not self._has_slope[node]:
            return node
        alias = self._append((ALIAS, node), varies, any(self._has_slope[x] for x, _ in partials))
        self._partials[alias] = partials
        return alias

    def resolved(self, node: int) -> list[int]:
        """An instruction's code and operands, by their own names."""
        code, *operands = self.nodes[node]
        return [code, *map(self.same.__getitem__, operands)]

    def add(self, a: int, b: int) -> int:
        """``a + b``."""
        if a == ZERO or b == ZERO:
            return a or b
        for product, other in (a, b), (b, a):
            if self.nodes[product][0] == op.MUL and self.varies[product]:
                return self.apply(op.MUL_ADD, *self.nodes[product][1:], other)
        return self.apply(op.ADD, a, b)

    def sub(self, a: int, b: int) -> int:
        """``a - b``."""
        return a if b == ZERO else self.apply(op.SUB, a, b)

    def mul(self, a: int, b: int) -> int:
        """``a * b``."""
        a, b = (a, b) if a in self.numbers else (b, a) if b in self.numbers else sorted((a, b))
        if a in (ZERO, ONE) or b in (ZERO, ONE):
            return a * b
        node = self.nodes[b]
        if a in self.numbers and node[0] == op.MUL and node[1] in self.numbers:
            return self.mul(self.number(self.numbers[a] * self.numbers[node[1]]), node[2])
        return self.apply(op.MUL, a, b)

    def div(self, a: int, b: int) -> int:
        """``a / b``."""
        if self.numbers.get(b):
            return self.mul(a, self.number(1 / self.numbers[b]))
        return self.apply(op.DIV, a, b)

    def negative(self, a: int) -> int:
        """``-a``."""
        return self.mul(self.number(-1), a)

    def where(self, condition: int, yes: int, no: int) -> int:
        """`yes` if the condition holds, and otherwise `no`."""
        if yes == no or condition in (ZERO, ONE):
            return yes if condition else no
        return self.apply(op.WHERE, condition, yes, no)

    def dot(self, terms: Iterable[tuple[int, int]]) -> int:
        """The sum of the products of some pairs."""
        varies, total = self.varies, ZERO
        weighed, alike, others = Terms(), Terms(), Terms()
        for a, b in terms:
            if a <= ONE or b <= ONE:
                others.append((a, b))
            elif varies[a] == varies[b]:
                (alike if varies[a] else others).append((a, b))
            else:
                weighed.append((b, a) if varies[a] else (a, b))
        if not weighed and not alike and not any(varies[a] or varies[b] for a, b in others):
            alike, others = [(a, b) for a, b in others if a and b], []
        if len(weighed) > 1:
            weighed += [(a, b) if b == ONE else (b, a) for a, b in others if self._is_bias(a, b)]
            others = [(a, b) for a, b in others if not self._is_bias(a, b)]
        for code, pairs in (op.WEIGH, weighed), (op.DOT, alike):
            if len(pairs) > (1 if code == op.WEIGH else 2):
                total = self.add(total, self.apply(code, *[x for pair in pairs for x in pair]))
            else:
                others += pairs
        for a, b in others:
            total = self.add(self.mul(a, b), total)
        return total

    def adjoints(
        self, outputs: Sequence[int], seeds: Sequence[int], inputs: Sequence[int]
    ) -> tuple[list[int], list[int]]:
        """The gradient by each input of the outputs times their seeds, and `COLLECT` nodes.

        Those sum over the rows whatever passes from a varying node to a uniform one.
        """
        terms: dict[int, Terms] = {}
        collecting: list[int] = []

        def pass_on(adjoint: int, partials: Terms) -> None:
            collected: list[int] = []
            for operand, partial in partials:
                if not self._has_slope[operand]:
                    continue
                if self.varies[operand] or not self.varies[adjoint]:
                    terms.setdefault(operand, []).append((adjoint, partial))
                else:
                    collected += self._collector(operand), partial
            if collected:
                collecting.append(self._append((op.COLLECT, adjoint, *collected), True, False))

        for output, seed in zip(outputs, seeds):
            pass_on(seed, [(output, ONE)])
        for node in range(max(outputs, default=0), ONE, -1):
            if node in terms and self.nodes[node][0] != LEAF:
                for step in self._steps_back(node, self.dot(terms.pop(node))):
                    pass_on(*step)
        return [self.dot(terms.get(leaf, ())) for leaf in inputs], collecting

    def collected_adjoints(self, inputs: Sequence[int]) -> list[int]:
        """The gradient by uniform inputs, from the sums that `COLLECT` nodes have made."""
        return self.adjoints(list(self._collectors), list(self._collectors.values()), inputs)[0]

    def _is_bias(self, a: int, b: int) -> bool:
        return min(a, b) == ONE and not self.varies[max(a, b)]

    def _collector(self, node: int) -> int:
        if node not in self._collectors:
            self._collectors[node] = self.leaf(varies=False, has_slope=False)
        return self._collectors[node]

    def _steps_back(self, node: int, adjoint: int) -> list[tuple[int, Terms]]:
        """Factors, each with the operands that it goes to and what it is multiplied by for each."""
        code, a, *rest = self.nodes[node]
        match code:
            case op.ADD:
                return [(adjoint, [(a, ONE), (rest[0], ONE)])]
            case op.SUB:
                return [(adjoint, [(a, ONE), (rest[0], self.number(-1))])]
            case op.MUL | op.MUL_ADD | op.DOT | op.WEIGH:
                operands = [a, *rest, *[ONE] * (code == op.MUL_ADD)]
                return [(adjoint, [(x, operands[at ^ 1]) for at, x in enumerate(operands)])]
            case op.DIV:
                share = self.div(adjoint, rest[0])
                by_divisor = self.mul(share, node), [(rest[0], self.number(-1))]
                return [(share, [(a, ONE)]), by_divisor]
            case op.EXP:
                return [(adjoint, [(a, node)])]
            case op.LOG:
                return [(self.div(adjoint, a), [(a, ONE)])]
            case op.TANH:
                return [(adjoint, [(a, self.sub(ONE, self.mul(node, node)))])]
            case op.SQRT:
                return [(self.div(adjoint, node), [(a, self.number(0.5))])]
            case op.ABS:
                return [(adjoint, [(a, self.apply(op.SIGN, a))])]
            case op.WHERE:
                sides = self.where(a, adjoint, ZERO), self.where(a, ZERO, adjoint)
                return [(side, [(x, ONE)]) for side, x in zip(sides, rest)]
        return [(adjoint, self._partials[node])]

    def _append(self, node: tuple[int, ...], varies: bool, has_slope: bool) -> int:
        self._operands += len(node)
        if self._operands > _MOST_OPERANDS:
            raise Untraceable
        self.same.append(self.same[node[1]] if node[0] == ALIAS else len(self.nodes))
        self.nodes.append(node)
        self.varies.append(varies)
        self._has_slope.append(has_slope)
        return len(self.nodes) - 1
