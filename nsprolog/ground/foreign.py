"""Predicates that users write in Python."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from nsprolog.errors import ProgramError
from nsprolog.ground.faults import indicator, unbound
from nsprolog.ground.machine import Machine, Site, Step
from nsprolog.ground.unify import Terms, renamed, unify_all, variant
from nsprolog.ground.values import to_python, to_term
from nsprolog.syntax.terms import Var, substitute


class Foreign:
    """A builtin around a function from arguments to their solutions."""

    def __init__(self, solve: Callable[[Terms], Iterable[Terms]]) -> None:
        self.solve = solve

    def __call__(self, machine: Machine, args: Terms, then: Step, _: Site) -> Step:
        # A search that starts again must not repeat the effects of calls that have run to the end.
        key, values, _variables = variant(args, machine.trail)
        if earlier := machine.calls_to_replay.get((self, key)):
            solutions: Iterable[Terms] = earlier.popleft()
        else:
            solutions = self.solve(tuple(map(substitute, values)))
        if isinstance(solutions, list):
            copies = list(map(renamed, solutions))
            machine.calls_made.setdefault((self, key), deque()).append(copies)
        attempts = (unify_all(args, solution, machine.trail) for solution in solutions)
        return machine.attempt(attempts, then)


class PlainFunction:
    """Gives a function on Python values the form that `Foreign` takes."""

    def __init__(self, name: str, arity: int, function: Callable[..., Any]) -> None:
        from inspect import signature

        self.name = indicator(name, arity)
        self.function = function
        self.inputs = sum(
            parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
            for parameter in signature(function).parameters.values()
        )
        if self.inputs > arity:
            raise ProgramError(f"the function for {self.name} takes {self.inputs} arguments")

    def __call__(self, args: Terms) -> Iterator[Terms]:
        from nsprolog.io.python import users_code

        given, outputs = args[: self.inputs], len(args) - self.inputs
        for arg in given:
            if type(arg) is Var:
                raise unbound(arg)
        with users_code(self.name):
            returned = self.function(*map(to_python, given))
        results = returned if isinstance(returned, Iterator) else iter([returned])
        while True:
            with users_code(self.name):
                result = next(results, results)
                if result is results:
                    return
                if result is None or (not outputs and not result):
                    continue
                values = () if not outputs else (result,) if outputs == 1 else tuple(result)
            if len(values) != outputs:
                raise ProgramError(f"{self.name} must return {outputs} values, not {len(values)}")
            yield given + tuple(map(to_term, values))
