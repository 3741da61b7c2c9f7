"""The state of a shell, and what each typed line does to it."""

import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import click

from nsprolog.cli import output
from nsprolog.cli._opening import loaded, print_remarks
from nsprolog.cli.progress import watched
from nsprolog.errors import Error, EvidenceError, suggestion
from nsprolog.ground.clauses import negated
from nsprolog.ground.grounder import Observation
from nsprolog.limits import Limits
from nsprolog.program import Program
from nsprolog.semirings.spec import CLASSES
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Struct, Term, arguments

_HELP = """\
GOAL                    the value of each answer; the full stop is optional
:run                    the program's own queries
:evidence GOAL[=false]  observe a goal; without one, list what is observed
:forget [GOAL]          drop one observation, even the program's; or all that were typed
:semiring [SPEC]        change the semiring, or show it
:explain [GOAL]         best proofs and strongest influences
:mpe [K] [GOAL]         the K most probable worlds
:sample [N] [GOAL]      N samples
:ground [GOAL]          the relevant ground program
:reload                 read the file again
:help, :quit"""
_COMMANDS = re.findall(r":(\w+)", _HELP)


class Dialogue:
    """A program with the evidence and the semiring that have been typed so far."""

    def __init__(
        self,
        file: str,
        allow_python: bool,
        limits: Limits,
        semiring: str | None,
        evidence: dict[str, bool] | None,
        output_format: str,
        **settings: Any,
    ) -> None:
        self.is_over = False
        self._file, self._allow_python, self._limits = file, allow_python, limits
        self._spec, self._format = semiring, output_format
        self._settings: dict[str, Any] = settings | {"tensors": loaded(settings.get("tensors"))}
        self._observed: dict[Term, bool | None] = {}
        self._reload("")
        for goal, value in (evidence or {}).items():
            self._observe(self._program.theory.term(goal), value)

    def take(self, line: str) -> None:
        """Carry out one line. If that raises an error, nothing has changed."""
        line = line.strip().removeprefix("?-").strip()
        if command := re.fullmatch(r":(\w+)\.?\s*(.*)", line):
            name, rest = command.groups()
            if name not in _COMMANDS:
                raise Error(
                    f"there is no command :{name}{suggestion(name, _COMMANDS) or '; try :help'}"
                )
            action: Callable[[str], None] = getattr(self, f"_{name}")
            action(rest)
        elif line.removesuffix(".") in ("halt", "quit", "exit") and not self._defines(line):
            self._quit("")
        elif line and not line.startswith("%"):
            self._goal(self._program.theory.term(line))

    def completions(self, typed: str) -> tuple[str, list[str]]:
        """The word being typed, and the commands, semirings or predicates that it starts."""
        if re.fullmatch(r":\w*", typed):
            return typed, [f":{name}" for name in _COMMANDS if name.startswith(typed[1:])]
        start = re.split(r"\W", typed)[-1]
        self._program.theory.read_runs()
        predicates = {
            name for name, _ in self._program.theory.user.predicates if name.isidentifier()
        }
        names = CLASSES if typed.startswith(":semiring") else sorted(map(show, predicates))
        return start, [name for name in names if name.startswith(start)]

    def status(self) -> str:
        """The semiring and the typed evidence, in one line."""
        typed = [(g, v) for g, v in self._observed.items() if v is not None]
        seen = ", ".join(
            "\\+" * (not v) + show(g, self._program.theory.operators) for g, v in typed
        )
        return f"{self._labelling.name}{' | given ' * bool(seen)}{seen}"

    def _defines(self, line: str) -> bool:
        self._program.theory.read_runs()
        return (line.removesuffix("."), 0) in self._program.theory.user.predicates

    def _goal(self, goal: Term) -> None:
        if stated := arguments(goal, "evidence", 1) or arguments(goal, "evidence", 2):
            if stated[1:] not in ((), ("true",), ("false",)):
                raise EvidenceError(
                    f"the evidence value {show(stated[1])} is neither true nor false"
                )
            self._observe(stated[0], stated[1:] != ("false",))
        elif type(goal) is Struct and goal.name in (":-", "::"):
            raise Error(f"this is a clause and not a goal; add it to {self._file}, and :reload")
        else:
            self._solve([(arguments(goal, "query", 1) or (goal,))[0]])

    def _ask(self, method: Callable[..., Any], queries: list[Any] | None, **changes: Any) -> Any:
        stream = sys.stderr if self._format == "json" else sys.stdout
        with watched(self._limits) as budget, redirect_stdout(stream):
            question = {"queries": queries, "evidence": self._observed, "budget": budget}
            return method(labelling=self._labelling, **question | changes)

    def _show(self, printer: Any, method: Any, queries: list[Any] | None, **more: Any) -> None:
        if_none = output.no_answers(self._program, queries)
        printer(self._ask(method, queries, **more), self._format, if_none)

    def _solve(self, queries: list[Any] | None) -> None:
        output.print_results(results := self._ask(self._program.solve, queries), self._format, "")
        if self._format == "text" and not results:
            click.echo("no answers")

    def _observations(self) -> list[Observation]:
        return self._ask(lambda **asked: self._program.inquiry(**asked).question, []).observations

    def _observe(self, goal: Term, value: bool | None) -> None:
        while (inner := negated(goal)) is not None:
            goal, value = inner, None if value is None else not value
        observed = self._observed | {goal: value}
        self._ask(self._program.solve, [], evidence=observed)  # refuses what is impossible
        self._observed = observed

    def _use(self, program: Program, spec: str | None) -> None:
        # It is kept, so that networks are built once.
        self._labelling = program.labelling(spec, **self._settings)
        self._program, self._spec = program, spec

    def _run(self, goal: str) -> None:
        self._solve(_goals(goal))

    def _evidence(self, text: str) -> None:
        if stated := re.fullmatch(r"(?i)(.+?)(?:\s*=\s*(true|false)\.?)?", text):
            self._observe(
                self._program.theory.term(stated[1]), (stated[2] or "").lower() != "false"
            )
            return
        operators = self._program.theory.operators
        values = {show(each.term, operators): each.value for each in self._observations()}
        if self._format == "json":
            output.print_json({"evidence": values})
        elif values:
            output.print_values(values)
        else:
            click.echo("nothing is observed")

    def _forget(self, text: str) -> None:
        if not text:
            self._observed = {}
            return
        goal = self._program.theory.term(text)
        seen = {show(each.term): each.term for each in self._observations()}
        if (name := show(negated(goal) or goal)) not in seen:
            raise EvidenceError(f"{name} is not observed{suggestion(name, seen)}")
        self._observed[seen[name]] = None

    def _semiring(self, spec: str) -> None:
        if spec:
            self._use(self._program, spec)
        elif self._format == "json":
            output.print_json({"semiring": self._labelling.name})
        else:
            click.echo(self._labelling.name)

    def _explain(self, goal: str) -> None:
        self._show(output.print_explanations, self._program.explain, _goals(goal))

    def _mpe(self, text: str) -> None:
        count, goals = _counted(text)
        self._show(output.print_worlds, self._program.mpe, goals, top=count)

    def _sample(self, text: str) -> None:
        count, goals = _counted(text)
        self._show(output.print_samples, self._program.sample, goals, n=count)

    def _ground(self, goal: str) -> None:
        self._show(output.print_program, self._program.ground, _goals(goal))

    def _reload(self, _: str) -> None:
        options: dict[str, Any] = {"allow_python": self._allow_python, "limits": self._limits}
        program = Program.from_file(self._file, **options)
        print_remarks(program, is_trained=bool(self._settings.get("checkpoint")))
        self._use(program, self._spec)

    def _help(self, _: str) -> None:
        click.echo(_HELP, err=self._format == "json")

    def _quit(self, _: str) -> None:
        self.is_over = True


def _goals(text: str) -> list[Any] | None:
    return [text] if text else None


def _counted(text: str) -> tuple[int, list[Any] | None]:
    counted = re.fullmatch(r"([0-9]{1,9})(?:\.?|\s+(.*))", text)
    return (int(counted[1]), _goals(counted[2])) if counted else (1, _goals(text))
