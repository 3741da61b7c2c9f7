"""From goals as users give them to compiled templates with their values."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nsprolog.errors import Error, ParseError, Position
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.theory import Theory
from nsprolog.limits import Budget
from nsprolog.model import lookups
from nsprolog.model.execution import Resources
from nsprolog.model.goals import Goal, GoalReader, Shape, abstract, observations
from nsprolog.model.parameters import key_of
from nsprolog.model.sharing.cache import Cache
from nsprolog.model.sharing.compiler import Compiler, Place
from nsprolog.model.sharing.definitions import Definitions
from nsprolog.model.templates import Prepared, Template
from nsprolog.model.translation import Translator
from nsprolog.syntax.terms import Term, variables

Progress = Callable[[int, int], None]

_MOST_GOALS = 500_000


class Preparer:
    """Remembers the goals and shapes of one version of a program."""

    def __init__(self, theory: Theory, model: Resources, folder: Path | None) -> None:
        self._theory = theory
        self.translator = Translator(model.semiring, model.networks.returns, model.weights)
        evidence = [seen.term for seen in Grounder(theory).evidence()]  # also runs the directives
        definitions = Definitions(theory)
        cache = None
        if folder is not None and (text := definitions.text()) is not None:
            settings = self.translator.settings()
            positions = {clause.number: clause.position for clause in theory.clauses}
            cache = Cache(folder, f"{settings}\n{text}", positions)
        self.compiler = Compiler(
            theory, definitions, evidence, model.semiring, self.translator, cache
        )
        self._version = theory.version
        self._reader = GoalReader(theory.operators)
        self._shapes: dict[Any, tuple[Shape, tuple[Term, ...]]] = {}

    @property
    def is_stale(self) -> bool:
        """Whether the program has been changed, other than by grounding these goals."""
        return self._theory.version != self._version

    def prepare(
        self,
        goals: Sequence[Any],
        model: Resources,
        each: bool,
        budget: Budget,
        on_progress: Progress | None = None,
    ) -> list[Prepared]:
        """Goals that are ready to evaluate. With `each`, they have a root for every instance."""
        results = list(goals)
        pending = {}
        for number, goal in enumerate(results):
            if type(goal) is not Prepared:
                goal = goal if isinstance(goal, Goal) else Goal(goal)
                try:
                    pending[number] = goal, *self._read(goal, each)
                except Error as error:
                    raise _blame(error, goal.position) from None
        shapes = [shape for _, shape, _ in pending.values()]
        places = self._places(shapes, budget, on_progress)
        for number, (goal, shape, values) in pending.items():
            try:
                place = places.get(shape)
                if isinstance(place, Error):
                    raise self._plain_error(goal, each, budget) or place
                if place is not None:
                    _check_lookups(place[0], values, model)
                    results[number] = Prepared(*place, values, goal.position)
            except Error as error:
                raise _blame(error, goal.position) from error.__cause__
        return results

    def template(self, goal: Goal, inputs: Sequence[str], budget: Budget) -> Template:
        """The template with a root for each answer of a goal, whose `inputs` are tensors."""
        shape, _ = self._abstract(goal, inputs, each=True, keep_constants=True)
        place = self._places([shape], budget)[shape]
        if isinstance(place, Error):
            free = [
                v.name for v in variables(self._reader.read(goal.query)) if v.name not in inputs
            ]
            if free and "unbound" in place.cause:
                place.cause += f"; if one of {', '.join(free)} is a tensor, add it to inputs"
            raise place
        return place[0]

    def _places(
        self, shapes: list[Shape], budget: Budget, on_progress: Progress | None = None
    ) -> dict[Shape, Place | Error]:
        try:
            return self.compiler.places(shapes, budget, on_progress or (lambda done, total: None))
        finally:
            self._version = self._theory.version

    def _read(self, goal: Goal, each: bool) -> tuple[Shape, tuple[Any, ...]]:
        inputs = goal.inputs or {}
        goal = goal._replace(evidence=observations(goal.evidence)) if goal.evidence else goal
        key = goal.query, goal.evidence or (), tuple(inputs), each
        try:
            found = self._shapes.get(key)
        except TypeError:  # not a goal at all, as reading it will say
            found = None
        if found is None:
            if len(self._shapes) > _MOST_GOALS:
                self._shapes.clear()
            found = self._shapes[key] = self._abstract(goal, tuple(inputs), each)
        tensors = [lookups.as_tensor(value, f"the input {name}") for name, value in inputs.items()]
        return found[0], (*tensors, *found[1])

    def _abstract(
        self, goal: Goal, inputs: Sequence[str], each: bool, keep_constants: bool = False
    ) -> tuple[Shape, tuple[Term, ...]]:
        query, read = self._reader.read(goal.query), self._reader.read
        evidence = [(read(atom), truth) for atom, truth in observations(goal.evidence)]
        return abstract(query, evidence, inputs, each, self.compiler.analysis, keep_constants)

    def _plain_error(self, goal: Goal, each: bool, budget: Budget) -> Error | None:
        """A goal's error again, with its own constants in the message in place of placeholders."""
        shape, _ = self._abstract(goal, tuple(goal.inputs or ()), each, keep_constants=True)
        place = self._places([shape], budget)[shape]
        return place if isinstance(place, Error) else None


def _check_lookups(template: Template, values: Sequence[Any], model: Resources) -> None:
    for source, index in template.lookups(values):
        if source is not None:
            lookups.check(model.tensors, source, index)
        elif key_of(index[0]) not in model.embeddings:
            model.embeddings.start(index[0])


def _blame(error: Error, position: Position | None) -> Error:
    """Make an error name the goal's place as well as, or instead of, its own."""
    if position is None or error.position == position:
        return error
    if error.position is None or isinstance(error, ParseError):
        return type(error)(error.cause, position)
    return type(error)(f"{error.cause} (at {error.position})", position)
