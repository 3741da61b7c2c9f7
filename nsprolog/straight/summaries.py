"""The distribution of the answers of a symbolic run, as gates over its draws.

Placeholders that depend on the same draws form a block, with a gate for each of their joint values.
A function multiplies out the blocks that it reads, and sums over what nothing later needs.

Sums of independent integers wait until their value is read, and are then added from the smallest
factor up. Two numbers are thus added column by column, and not as each pair of their values.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from nsprolog.circuit import ONE, ZERO, Builder
from nsprolog.ground.arithmetic import COMPARISONS
from nsprolog.ground.unify import Terms
from nsprolog.limits import Budget
from nsprolog.proofs.joins.purity import Unsupported
from nsprolog.straight.functions import Functions, Solve
from nsprolog.straight.linear import Linear, is_small, linear_step
from nsprolog.straight.symbolic import Choose, Function
from nsprolog.syntax.terms import Term

_WIDEST = 4  # beyond it, the search and elimination may well find a better order than the program's
_ELEMENTS_PER_ANSWER = 10  # an element is that much smaller than what the search keeps for one
# With more searches than these, it is quicker to leave the whole goal to one.
_SEARCHES_PER_STEP, _ROWS_PER_SEARCH = 300, 20


class Summary(NamedTuple):
    """Smooth gates over some of a formula's choices, whose `roots` split those choices' worlds.

    choices: their numbers in the formula, with their numbers of outcomes.
    values: the joint values of some placeholders at each root but the last, which is for failure.
    """

    gates: Builder
    roots: list[int]
    choices: dict[int, int]
    values: list[Terms]


class _Block(NamedTuple):
    names: Terms
    nodes: dict[tuple[Any, ...], int]
    failed: int = ZERO


class _Tangled(Exception):
    """A value that waits in a sum is needed outside it too."""


_EMPTY = _Block((), {(): ONE})


def summarise(
    steps: Sequence[Choose | Function], wanted: Terms, functions: Functions, budget: Budget
) -> Summary:
    """The joint distribution of the placeholders that are `wanted` after some steps."""
    counts = {step.choice: len(step.values) for step in steps if isinstance(step, Choose)}
    reads: defaultdict[Term, list[int]] = defaultdict(list)
    for at, step in enumerate([*steps, Function(wanted, (), "true")]):
        for name in step.inputs if isinstance(step, Function) else ():
            reads[name].append(at)

    def run(is_trial: bool, repeats: bool) -> Summary:
        blocks = _Blocks(list(counts.values()), reads, budget, is_trial, repeats)
        functions.searches_left = _SEARCHES_PER_STEP * len(steps)
        for at, step in enumerate(steps):
            if isinstance(step, Choose):
                blocks.draw(step, at)
            elif not blocks.add(step, at):
                rows = blocks.apply(step, functions.of(step), at)
                functions.searches_left += rows / _ROWS_PER_SEARCH
        _, nodes, failed = blocks.joined(wanted)
        return Summary(blocks.gates, [*nodes.values(), failed], counts, list(nodes))

    # In a trial, the names alone show how wide the blocks get.
    with suppress(_Tangled):
        run(is_trial=True, repeats=True)
        return run(is_trial=False, repeats=True)
    run(is_trial=True, repeats=False)
    return run(is_trial=False, repeats=False)


def _picker(names: Terms, wanted: Terms) -> Callable[[Terms], Terms]:
    places = list(map(names.index, wanted))
    first = places[0] if places else 0
    if places == list(range(first, first + len(places))):
        return itemgetter(slice(first, first + len(places)))
    return itemgetter(*places)


def _against_zero(comparison: str, values: tuple[Any, ...]) -> Terms | None:
    return () if COMPARISONS[comparison](values[0], 0) else None


class _Blocks:
    """`reads` has the steps that read each name. With `repeats`, a sum may take a value twice."""

    def __init__(
        self,
        counts: list[int],
        reads: Mapping[Term, list[int]],
        budget: Budget,
        is_trial: bool,
        repeats: bool,
    ) -> None:
        self.gates, self._reads, self._budget = Builder(counts), reads, budget
        self._room = _ELEMENTS_PER_ANSWER * budget.limits.ground_size
        self._is_trial, self._repeats, self._drawn = is_trial, repeats, 0
        self._holders: dict[Term, _Block] = {}
        self._sums: dict[Term, Linear] = {}  # over the pairs of a name and a step that reads it
        self._closed = _EMPTY

    def draw(self, step: Choose, at: int) -> None:
        names = self._live(step.outputs, at)
        pick, outcomes = _picker(step.outputs, names), defaultdict[Any, list[int]](list)
        for values, label in zip(step.values, self.gates.labels(self._drawn)):
            outcomes[values and pick(values)].append(label)
        self._drawn += 1
        nodes = {} if self._is_trial else {x: self.gates.sum(own) for x, own in outcomes.items()}
        failed = nodes.pop(None, ZERO)
        self._keep(_Block(names, nodes, failed))

    def apply(self, step: Function, solve: Solve, at: int) -> int:
        """Apply a function, and return the number of rows that it was given."""
        first, second = self._two(step.inputs)
        names = self._live(first.names + second.names + step.outputs, at)
        self._keep(self._product(first, second, names, step, solve))
        return len(first.nodes) * len(second.nodes)

    def add(self, step: Function, at: int) -> bool:
        """Take a step if it is a sum of independent integers."""
        needed = self._live(step.inputs, at)
        if any(name in self._sums or not self._repeats for name in needed):
            return False
        if not (linear := linear_step(step)) or (total := self._sum(linear.form, at)) is None:
            return False
        for name in step.inputs:
            self._sums.pop(name, None)
        names = self._live(step.outputs, at)
        if linear.test is not None:
            block = self._added(total, "sum")
            check = Function(block.names, (), step.goal)
            self._keep(self._product(_EMPTY, block, (), check, partial(_against_zero, linear.test)))
        elif names and linear.modulus is None:
            self._sums[names[0]] = total
        else:
            block = self._added(total, step.outputs[0], linear.modulus)
            self._keep(self._product(_EMPTY, block, names))
        return True

    def _sum(self, form: Linear, at: int) -> Linear | None:
        total = Linear(form.constant, {})
        for name, factor in form.factors.items():
            if name not in self._sums:
                block = self._holders[name]
                if block.names != (name,) or not is_small(*(value for (value,) in block.nodes)):
                    return None
            total = total.plus(factor, self._sums.get(name) or Linear(0, {(name, at): 1}))
        return total if is_small(total.constant, max(map(abs, total.factors.values()))) else None

    def _added(self, total: Linear, output: Term, modulus: int | None = None) -> _Block:
        factors, steps = Counter[Term](), defaultdict[Term, list[int]](list)
        for (name, at), factor in total.factors.items():
            factors[name] += factor
            steps[name].append(at)
        if any(sorted(own) != self._reads[name][-len(own) :] for name, own in steps.items()):
            raise _Tangled
        nodes, failed = {total.constant: ONE}, ZERO
        for name, factor in sorted(factors.items(), key=lambda term: abs(term[1])):
            block = self._holders[name]
            self._reserve(len(nodes) * len(block.nodes))
            elements: defaultdict[int, list[int]] = defaultdict(list)
            for (value,), right in block.nodes.items():
                self._budget.check("grounding")
                shift = factor * value
                for so_far, left in nodes.items():
                    key = so_far + shift
                    elements[key % modulus if modulus else key] += left, right
            failed = self.gates.gate(self._failures(nodes, failed, block))
            nodes = {value: self.gates.gate(own) for value, own in elements.items()}
        return _Block((output,), {(value,): node for value, node in nodes.items()}, failed)

    def joined(self, wanted: Terms) -> _Block:
        """All that is left, as one block with these names."""
        first, second = self._two(wanted)
        return self._product(self._closed, self._product(first, second, wanted), wanted)

    def _live(self, names: Terms, at: int) -> Terms:
        return tuple(name for name in names if name in self._reads and self._reads[name][-1] > at)

    def _keep(self, block: _Block) -> None:
        self._holders.update(dict.fromkeys(block.names, block))
        if not block.names:
            self._closed = self._product(self._closed, block, ())

    def _two(self, names: Terms) -> tuple[_Block, _Block]:
        """The blocks that hold some names: all but the largest as one, and the largest."""
        for name in filter(self._sums.__contains__, names):
            self._keep(self._added(self._sums.pop(name), name))
        held = {id(block): block for block in map(self._holders.__getitem__, names)}
        *others, largest = sorted([_EMPTY, *held.values()], key=lambda block: len(block.nodes))
        joint = _EMPTY
        for block in others:
            joint = (
                block if joint is _EMPTY else self._product(joint, block, joint.names + block.names)
            )
        return joint, largest

    def _product(
        self,
        first: _Block,
        second: _Block,
        names: Terms,
        step: Function = Function((), (), "true"),  # noqa: B008
        solve: Solve = lambda _: (),
    ) -> _Block:
        """Two blocks together, extended by a function, and summed over all but `names`."""
        both, gates = first.names + second.names, self.gates
        if len(both) > _WIDEST:
            raise Unsupported
        if self._is_trial:
            return _Block(names, {})
        self._reserve(len(first.nodes) * len(second.nodes))
        inputs, kept = _picker(both, step.inputs), _picker(both + step.outputs, names)
        elements: defaultdict[Terms, list[int]] = defaultdict(list)
        failures: list[int] = []
        for left, left_node in first.nodes.items():
            self._budget.check("grounding")
            for right, right_node in second.nodes.items():
                if (outputs := solve(inputs(row := left + right))) is None:
                    failures += left_node, right_node
                else:
                    elements[kept(row + outputs)] += left_node, right_node
        failures += self._failures(first.nodes, first.failed, second)
        return _Block(
            names, {x: gates.gate(own) for x, own in elements.items()}, gates.gate(failures)
        )

    def _failures(self, nodes: dict[Any, int], failed: int, other: _Block) -> list[int]:
        """The elements for the worlds in which one of two blocks has failed already."""
        elements = [failed, self.gates.sum([*other.nodes.values(), other.failed])] if failed else []
        if other.failed and nodes:
            elements += self.gates.sum(nodes.values()), other.failed
        return elements

    def _reserve(self, elements: int) -> None:
        self._room -= elements
        if self._room < 0:
            raise Unsupported
