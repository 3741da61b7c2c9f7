"""Grounding one batch of goals.

A call's table is finished before its caller goes on, except within a recursion. There the caller's
rows wait, and each meets each answer once, in rounds. So every ground rule is found exactly once.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from nsprolog.circuit import FIRST_LABEL, ONE
from nsprolog.errors import Position
from nsprolog.ground.arithmetic import COMPARISONS
from nsprolog.ground.faults import indicator
from nsprolog.ground.store import Predicate
from nsprolog.proofs.graph import Rules
from nsprolog.proofs.joins.catalog import Catalog
from nsprolog.proofs.joins.frames import Frame
from nsprolog.proofs.joins.hidden import Hidden
from nsprolog.proofs.joins.indexes import Column, Groups, Numbering, Places, block, grown
from nsprolog.proofs.joins.labels import NO_LABEL
from nsprolog.proofs.joins.plans import (
    CALL,
    EXAMPLE,
    Builtin,
    Call,
    Compare,
    Constant,
    Copy,
    Count,
    Label,
    Pattern,
    Plan,
    Step,
)
from nsprolog.proofs.joins.purity import Unsupported
from nsprolog.syntax.terms import Var

Then: TypeAlias = Callable[[Frame], None]

# A round costs as much as the tabled grounder takes for this many rows.
_ROWS_PER_ROUND, _FREE_ROUNDS = 20, 2000
# With this many ground calls for each open one, listing its answers is no more work than they are.
_CALLS_PER_LOOKUP = 4


class TooLarge(Unsupported):
    """A batch is past the limits, though its goals may not be."""


class CallTable:
    """The calls of a predicate in one pattern, each with its answers.

    calls: their bound arguments, and the example if it hides anything that they read.
    rows: for each call, the free arguments of each answer, and then its node if it has a value.
    """

    def __init__(self, predicate: Predicate, pattern: Pattern, catalog: Catalog) -> None:
        purity, free = catalog.purity, pattern.count(False)
        self.predicate, self.pattern = predicate, pattern
        self.has_values, self.is_hidden = purity.has_values(predicate), purity.is_hidden(predicate)
        self.component = purity.component(predicate)
        self.calls, self.started = Numbering(sum(pattern) + self.is_hidden), 0
        self.answers, self.nodes = Numbering(1 + free), np.empty(0, np.int32)
        self.rows = Groups(free + self.has_values)
        self.waiting: dict[Call, tuple[Groups, list[Var], Then]] = {}


class Engine:
    """Collects `rules`, whose atoms are numbered from 2 up and whose `labels` from -1 down."""

    def __init__(self, catalog: Catalog, hidden: Hidden) -> None:
        self.catalog, self.symbols, self.hidden = catalog, catalog.symbols, hidden
        self.rules: list[Rules] = []
        self.labels = Numbering(1)
        self.node_count = FIRST_LABEL
        self._tables: dict[tuple[Predicate, Pattern], CallTable] = {}
        self._running: set[Predicate] = set()
        self._rows = self._rounds = 0

    def call(self, step: Call, frame: Frame, then: Then) -> None:
        """Join each row with its call's answers. Within a recursion, `then` may run many times."""
        purity = self.catalog.purity
        if purity.is_table(step.predicate) and not purity.has_values(step.predicate):
            keys = frame.block(step.inputs)
            asking, found, columns = self._facts(step.predicate, step.pattern, keys, frame)
            if step.repeats and self.catalog.has_repeats(step.predicate):
                then(self._merged(step, frame, asking, found, columns))
            else:
                then(frame.at(asking, step.kept).taking(step, columns, found))
            return
        if looked_up := self._looked_up(step, frame):
            then(looked_up)
            return
        table, calls = self._calls(step, frame)
        if step.predicate in self._running:
            names = list(step.kept - {*step.outputs})
            rows, names, _ = table.waiting.setdefault(step, (Groups(len(names)), names, then))
            # A column of `Call.repeats` may come only with later rows.
            rows.add(calls, [frame.columns.get(name, ONE) for name in names])
        if step.repeats and table.answers.count < table.rows.count:
            then(self._merged(step, frame, *self._match(table.rows, calls), table.rows.columns))
        else:
            then(self._joined(step, frame, table.rows, calls))

    def add_rules(self, heads: Column, factors: Sequence[Column]) -> None:
        """Add a ground rule for each of `heads`."""
        self.rules.append(Rules(heads, tuple(factors)))

    def new_nodes(self, count: int) -> Column:
        """The numbers of some more atoms."""
        self.node_count += count
        return np.arange(self.node_count - count, self.node_count, dtype=np.int32)

    def blame(self, node: int) -> tuple[str, Position | None]:
        """The predicate of an atom, and where it is defined."""
        table = next(t for t in self._tables.values() if node in t.nodes[: t.answers.count])
        return indicator(*table.predicate.key), table.predicate.living()[-1].clause.position

    def _calls(self, step: Call, frame: Frame) -> tuple[CallTable, Column]:
        """A step's table and each row's call there, which is finished unless it is running."""
        key, catalog = (step.predicate, step.pattern), self.catalog
        table = self._tables.get(key) or catalog.tables.get(key)
        if table is None:
            table = CallTable(*key, catalog)
            (self._tables if table.has_values or table.is_hidden else catalog.tables)[key] = table
        keys = frame.block([*step.inputs, *[EXAMPLE] * table.is_hidden])
        if table.is_hidden and (anchors := catalog.sharing.anchors(*key)):
            keys[-1] = self.hidden.concerned(keys[-1], [keys[place] for place in anchors])
        calls = table.calls.add(keys)
        if table.started < table.calls.count and step.predicate not in self._running:
            self._finish(table)
        return table, calls

    def _looked_up(self, step: Call, frame: Frame) -> Frame | None:
        """Many ground calls of a recursion, found among the answers of a few open ones."""
        predicate, catalog = step.predicate, self.catalog
        if predicate in self._running or not all(step.pattern) or frame.size < _CALLS_PER_LOOKUP:
            return None
        if not (pattern := catalog.sharing.wider(predicate)):
            return None
        wider = Call(list(compress(step.inputs, pattern)), [], predicate, pattern)
        keys = frame.block([*wider.inputs, *[EXAMPLE] * catalog.purity.is_hidden(predicate)])
        if (Numbering(len(keys)).add(keys).max() + 1) * _CALLS_PER_LOOKUP > frame.size:
            return None
        table, calls = self._calls(wider, frame)
        rest = [frame.columns[name] for name, is_bound in zip(step.inputs, pattern) if not is_bound]
        answers = table.answers.find(block([calls, *rest], frame.size))
        rows = np.flatnonzero(answers >= 0)
        return frame.at(rows, step.kept).adding(step.outputs, [table.nodes.take(answers[rows])])

    def _finish(self, table: CallTable) -> None:
        if not table.component:
            self._start(table)
            self._publish(table)
            return
        self._running |= table.component
        while True:
            tables = [t for t in self._tables.values() if t.predicate in table.component]
            # Answers wait until no call is new, so that as many as possible go on together.
            if any(list(map(self._start, tables))) or any(list(map(self._publish, tables))):
                self._rounds += 1
                self.catalog.budget.check("grounding", indicator(*table.predicate.key))
                if self._rounds > _FREE_ROUNDS + self._rows / _ROWS_PER_ROUND:
                    raise Unsupported
            else:
                break
        self._running -= table.component

    def _start(self, table: CallTable) -> bool:
        """Run a table's clauses on its new calls, and tell whether it had any."""
        first, table.started = table.started, table.calls.count
        if first == table.started:
            return False
        keys, numbers = table.calls.rows(first), np.arange(first, table.started, dtype=np.int32)
        frame = Frame({CALL: numbers}, len(numbers)).adding([EXAMPLE] * table.is_hidden, keys[::-1])
        name = table.predicate, table.pattern
        if self.catalog.facts(*name).rows.count:
            asking, found, columns = self._facts(*name, keys[: sum(table.pattern)], frame)
            *free, _, labels = columns.take(found, 1)
            factors = [self._nodes_of(labels)] if table.has_values else []
            self._answer(table, numbers.take(asking), free, factors)
        for plan in self.catalog.plans(*name):
            conclude = partial(self._conclude, table, plan)
            self._run(plan.steps, conclude, frame.adding(plan.bound, keys))
        return True

    def _conclude(self, table: CallTable, plan: Plan, frame: Frame) -> None:
        free = [frame.columns[name] for name in plan.free]
        factors = [frame.columns[name] for name in plan.factors if name in frame.columns]
        self._answer(table, frame.columns[CALL], free, factors)

    def _answer(
        self, table: CallTable, calls: Column, free: list[Column], factors: list[Column]
    ) -> None:
        first = table.answers.count
        answers = table.answers.add(block([calls, *free], len(calls)))
        if not table.has_values:
            table.rows.add(calls, free)
            return
        table.nodes = grown(table.nodes, table.answers.count)
        table.nodes[first : table.answers.count] = self.new_nodes(table.answers.count - first)
        self.add_rules(table.nodes.take(answers), factors)

    def _publish(self, table: CallTable) -> bool:
        """Give a table's new answers to the rows that wait, and tell whether it had any."""
        first = table.rows.count
        if not table.has_values or first == table.answers.count:
            return False
        calls, *columns = *table.answers.rows(first), table.nodes[first : table.answers.count]
        table.rows.add(calls, columns)
        # All are matched first: a row that starts waiting later has met these answers already.
        matches = [
            (step, site, self._match(site[0], calls)) for step, site in table.waiting.items()
        ]
        for step, (rows, names, then), (answers, found) in matches:
            frame = Frame(dict(zip(names, rows.columns.take(found, 1))), len(found))
            then(frame.adding(step.outputs, [column.take(answers) for column in columns]))
        return True

    def _run(self, steps: Sequence[Step], then: Then, frame: Frame) -> None:
        for number, step in enumerate(steps):
            if not frame.size:
                return
            if type(step) is Call:
                self.call(step, frame, partial(self._run, steps[number + 1 :], then))
                return
            frame = self._step(step, frame)
        if frame.size:
            then(frame)

    def _step(self, step: Step, frame: Frame) -> Frame:
        inputs = [frame.columns[name] for name in step.inputs]
        match step:
            case Constant():
                return frame.adding(step.outputs, [self.symbols.of([step.term]).repeat(frame.size)])
            case Copy():
                return frame.adding(step.outputs, inputs)
            case Compare():
                return _where((inputs[0] == inputs[1]) == step.same, frame, step)
            case Label():
                labels = self.catalog.labels.of(step.clause, step.head, frame.block(step.inputs))
                return frame.adding(step.outputs, [self._nodes_of(labels)])
            case Count():
                counts = sum(self._counts(branch, step, frame) for branch in step.branches)
                if not step.outputs:
                    return _where(counts == 0, frame, step)
                return frame.adding(step.outputs, [self.symbols.of_numbers(counts * 1.0)])
        assert isinstance(step, Builtin)
        is_assignment = step.goal.name == "is"
        if (is_assignment or step.goal.name in COMPARISONS) and len(step.outputs) == is_assignment:
            result = self.symbols.arithmetic(step.goal, frame.columns, frame.size)
            if result is not None:
                return (
                    frame.adding(step.outputs, [result])
                    if is_assignment
                    else _where(result, frame, step)
                )
        memo = self.catalog.memo(step)
        return self._joined(step, frame, memo.solutions, memo.groups(frame.block(step.inputs)))

    def _counts(self, steps: list[Step], step: Count, frame: Frame) -> Places:
        counts = np.zeros(frame.size, np.intp)

        def add(found: Frame) -> None:
            counts[:] += np.bincount(found.columns[CALL], minlength=frame.size)

        self._run(steps, add, frame.adding([CALL], [np.arange(frame.size, dtype=np.int32)]))
        return counts

    def _facts(
        self, predicate: Predicate, pattern: Pattern, keys: Column, frame: Frame
    ) -> tuple[Places, Places, Column]:
        """Each row and fact that match, unless that row hides it; and all facts' columns."""
        facts = self.catalog.facts(predicate, pattern)
        asking, found = self._match(facts.rows, facts.keys.find(keys))
        if hidden := self.hidden.atoms.get(predicate):
            visible = hidden.visible(
                frame.columns[EXAMPLE], asking, facts.rows.columns[-2].take(found)
            )
            asking, found = asking[visible], found[visible]
        return asking, found, facts.rows.columns

    def _joined(self, step: Step, frame: Frame, rows: Groups, groups: Column) -> Frame:
        asking, found = self._match(rows, groups, sizes := rows.sizes(groups))
        if len(asking) != frame.size or not sizes.all():
            frame = frame.at(asking, step.kept)
        return frame.taking(step, rows.columns, found)

    def _merged(
        self, step: Call, frame: Frame, asking: Places, found: Places, columns: Column
    ) -> Frame:
        """A row for each distinct answer of each row's call, with one ⊕ one for two proofs."""
        assert step.repeats is not None
        outputs = columns[: len(step.outputs)].take(found, 1)
        answers = Numbering(1 + len(outputs)).add(block([asking, *outputs], len(asking)))
        _, firsts, counts = np.unique(answers, return_index=True, return_counts=True)
        counts, kinds = np.unique(counts, return_inverse=True)
        sums = self.new_nodes(len(counts))  # that of a single proof comes to one
        self.add_rules(sums.repeat(counts), [])
        frame = frame.at(asking[firsts], step.kept).taking(step, columns, found[firsts])
        return frame.adding([step.repeats], [sums.take(kinds)])

    def _match(
        self, rows: Groups, groups: Column, sizes: Column | None = None
    ) -> tuple[Places, Places]:
        sizes = rows.sizes(groups) if sizes is None else sizes
        self._rows += int(sizes.sum(dtype=np.intp))
        limits = self.catalog.budget.limits
        if self._rows > limits.steps or self.node_count > limits.ground_size:
            raise TooLarge
        return rows.match(groups, sizes)

    def _nodes_of(self, labels: Column) -> Column:
        if labels.min(initial=0) != NO_LABEL:
            return -1 - self.labels.add(labels[None])
        nodes, labelled = np.full(len(labels), ONE, np.int32), labels != NO_LABEL
        nodes[labelled] = self._nodes_of(labels[labelled])
        return nodes


def _where(holds: Any, frame: Frame, step: Step) -> Frame:
    return frame if holds.all() else frame.at(np.flatnonzero(holds), step.kept)
