"""When one table's call can stand for many: across examples, and across values of an argument."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from nsprolog.ground.store import Predicate
from nsprolog.proofs.joins.plans import Call, Pattern, Plan, calls_in
from nsprolog.proofs.joins.purity import Purity, Unsupported
from nsprolog.syntax.terms import Var


class CallSharing:
    """What can be told from a program's `plans`."""

    def __init__(self, purity: Purity, plans: Callable[[Predicate, Pattern], list[Plan]]) -> None:
        self._purity, self._plans = purity, plans
        self.anchors, self.wider = cache(self._anchors), cache(self._wider)

    def _anchors(self, predicate: Predicate, pattern: Pattern) -> list[int]:
        """Places among a call's bound arguments, one of which is in any hidden fact that it reads.

        Examples that hide no fact with those arguments can share the call. There may be none.
        """
        if self._purity.component(predicate) or not any(pattern):
            return []
        found = {0} if predicate in self._purity.hidden else set()
        for plan in self._plans(predicate, pattern):
            for call in calls_in(plan.steps):
                if self._purity.is_hidden(call.predicate):
                    if not (needed := self._anchors_in_body(call, plan.bound)):
                        return []
                    found.update(map(plan.bound.index, needed))
        return sorted(found)

    def _anchors_in_body(self, call: Call, bound: Sequence[Var]) -> list[Var]:
        """The anchors of a goal, if they are among the `bound` arguments of its clause's head."""
        if self._purity.is_table(call.predicate):
            return [name for name in call.inputs if name in bound][:1]
        names = [call.inputs[place] for place in self.anchors(call.predicate, call.pattern)]
        return names if set(names) <= set(bound) else []

    def _wider(self, predicate: Predicate) -> Pattern | None:
        """A pattern with free arguments in which a ground call of a predicate calls itself.

        Each ground call would meet every answer of such a call, so many are better looked up there.
        """
        with suppress(Unsupported):
            for plan in self._plans(predicate, (True,) * predicate.key[1]):
                for call in calls_in(plan.steps):
                    is_wider = call.predicate is predicate and not all(call.pattern)
                    if is_wider and self._lists_all_instances(predicate, call.pattern):
                        return call.pattern
        return None

    def _lists_all_instances(self, predicate: Predicate, pattern: Pattern) -> bool:
        """Whether a call's answers are what the calls of its ground instances would give."""
        pending, seen = [(predicate, pattern)], {(predicate, pattern)}
        while pending:
            for plan in self._plans(*pending.pop()):
                if plan.tests_free_argument:
                    return False
                new = {(call.predicate, call.pattern) for call in calls_in(plan.steps)} - seen
                pending += new
                seen |= new
        return True
