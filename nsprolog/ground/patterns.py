"""A clause's terms as slots of its frame, and the code that builds and matches them."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

from nsprolog.ground.arithmetic import FUNCTIONS, Number, evaluate
from nsprolog.ground.faults import unbound
from nsprolog.ground.machine import HEADER, Frame
from nsprolog.ground.unify import Terms, Trail, unify
from nsprolog.syntax.terms import Struct, Term, Var, is_fixed, struct, subterms

Builder: TypeAlias = Callable[[Frame], Terms]
Matcher: TypeAlias = Callable[[Frame, Trail], bool]
Calculation: TypeAlias = Callable[[Frame], Number]

_DEEPEST_CALCULATION = 20


def _getter(slots: Sequence[int]) -> Builder:
    if len(slots) > 1:
        return itemgetter(*slots)
    if slots:
        (slot,) = slots
        return lambda env: (env[slot],)
    return lambda env: ()


class Layout:
    """Assigns the slots of a frame, in the order in which the code will fill them.

    With `live`, the terms belong to the running search: they are used as they are, not copied.
    """

    def __init__(self, arity: int = 0, live: bool = False) -> None:
        self.live = live
        self.first = HEADER + arity
        self.template: list[Any] = []
        self.slots: dict[Var, int] = {}  # of the variables that have a value by now

    def allocate(self, constant: Term | None = None) -> int:
        """A new slot, which starts out holding `constant`."""
        self.template.append(constant)
        return self.first + len(self.template) - 1

    def is_new(self, term: Term) -> bool:
        """Whether the term is a variable that has no value yet."""
        return type(term) is Var and not self.live and term not in self.slots

    def place(self, variable: Any) -> int:
        """Give a new variable its slot, which the caller's code must fill."""
        slot = self.slots[variable] = self.allocate()
        return slot

    def forget(self, count: int) -> None:
        """Make all but the first `count` variables new again."""
        while len(self.slots) > count:
            self.slots.popitem()

    def builder(self, terms: Iterable[Term]) -> Builder:
        """Code that makes the terms, and with them their new variables."""
        fresh: list[tuple[int, str]] = []
        compounds: list[tuple[int, str, Builder]] = []
        results = []
        for term in terms:
            built: list[int] = []
            parts = [term] if self.live else list(subterms(term, into_ground=False))
            for part in reversed(parts):
                if self.live or is_fixed(part):
                    built.append(self.allocate(part))
                elif isinstance(part, Var):
                    if part not in self.slots:
                        fresh.append((self.place(part), part.name))
                    built.append(self.slots[part])
                elif isinstance(part, Struct):
                    children = _getter([built.pop() for _ in part.args])
                    built.append(self.allocate())
                    compounds.append((built[-1], part.name, children))
            results += built
        collect = _getter(results)
        if not fresh and not compounds:
            return collect

        def build(env: Frame) -> Terms:
            for slot, name in fresh:
                env[slot] = Var(name)
            for slot, name, children in compounds:
                env[slot] = struct(name, children(env))
            return collect(env)

        return build

    def matchers(self, head: Terms) -> list[Matcher]:
        """Code that unifies the arguments in a new frame with `head`."""
        matchers: list[Matcher] = []
        pending: deque[tuple[int, Struct]] = deque()

        def take(first: int, patterns: Terms) -> list[int | str]:
            """For each pattern, the slot that already has its value, or a new variable's name."""
            sources: list[int | str] = []
            for slot, pattern in enumerate(patterns, first):
                if isinstance(pattern, Struct) and not pattern.depth:
                    pending.append((slot, pattern))
                    sources.append("_")
                elif not isinstance(pattern, Var):
                    sources.append(self.allocate(pattern))
                elif pattern in self.slots:
                    sources.append(self.slots[pattern])
                else:
                    self.slots[pattern] = slot
                    sources.append(pattern.name)
            return sources

        for slot, source in enumerate(take(HEADER, head), HEADER):
            if isinstance(source, int):
                matchers.append(_match_slots(slot, source))
        while pending:
            slot, pattern = pending.popleft()
            first = min(self.allocate() for _ in pattern.args)
            matchers.append(_match_compound(slot, pattern.name, first, take(first, pattern.args)))
        return matchers

    def calculation(self, expression: Term, depth: int = 0) -> Calculation:
        """Code for the value of an expression. It may raise `arithmetic.PYTHON_FAULTS`."""
        if isinstance(expression, int):
            return lambda env: expression
        if isinstance(expression, Var) and expression in self.slots:
            return _load(self.slots[expression], expression)
        if isinstance(expression, Struct) and not self.live and depth < _DEEPEST_CALCULATION:
            function = FUNCTIONS.get((expression.name, len(expression.args)))
            if function is not None:
                return _apply(function, *(self.calculation(a, depth + 1) for a in expression.args))
        build = self.builder([expression])
        return lambda env: evaluate(build(env)[0])


def _match_slots(slot: int, other: int) -> Matcher:
    return lambda env, trail: env[slot] is env[other] or unify(env[slot], env[other], trail)


def _match_compound(slot: int, name: str, first: int, sources: list[int | str]) -> Matcher:
    arity = len(sources)
    end = first + arity
    children = list(enumerate(sources, first))
    known = [(child, source) for child, source in children if isinstance(source, int)]

    def match(env: Frame, trail: Trail) -> bool:
        term = env[slot]
        while type(term) is Var:
            if term.ref is None:
                for child, source in children:
                    env[child] = env[source] if isinstance(source, int) else Var(source)
                return unify(term, struct(name, tuple(env[first:end])), trail)
            term = term.ref
        if type(term) is not Struct or term.name != name or len(term.args) != arity:
            return False
        env[first:end] = term.args
        for child, source in known:  # noqa: SIM110 - all() is slower, and this is the inner loop
            if not unify(env[child], env[source], trail):
                return False
        return True

    return match


def _load(slot: int, written: Var) -> Calculation:
    def load(env: Frame) -> Number:
        value = env[slot]
        while type(value) is Var:
            value = value.ref
        if type(value) is int:
            return value
        if value is None:
            raise unbound(written)
        return evaluate(value)

    return load


def _apply(
    function: Callable[..., Number], left: Calculation, right: Calculation | None = None
) -> Calculation:
    if right is None:
        return lambda env: function(left(env))
    return lambda env: function(left(env), right(env))
