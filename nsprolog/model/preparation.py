"""From goals as users give them to compiled templates with their values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nsprolog.errors import Error, ParseError, Position, ProgramError
from nsprolog.evaluate.dispatch import sums_to_one
from nsprolog.ground.examples import ExampleDirectives
from nsprolog.ground.theory import Theory
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.questions import Request, observations_of
from nsprolog.limits import Budget
from nsprolog.model import lookups
from nsprolog.model.execution import Resources
from nsprolog.model.goals import Abstractor, Goal, GoalReader, Shape, hidden_facts
from nsprolog.model.labelling import ModelLabelling
from nsprolog.model.parameters import key_of
from nsprolog.model.sharing.cache import Cache
from nsprolog.model.sharing.compiler import Compiler, Place, Progress
from nsprolog.model.sharing.constants import ConstantAnalysis
from nsprolog.model.sharing.definitions import Definitions
from nsprolog.model.sharing.proof_rivals import ProofRivals
from nsprolog.model.sharing.results import ResultArguments
from nsprolog.model.sharing.rivals import Rivals
from nsprolog.model.templates import Contest, Origin, Prepared, Template
from nsprolog.semirings.labels import weight_size
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term, make_list, struct, variables

_MOST_GOALS = 500_000


class Preparer:
    """Remembers the goals and shapes of one version of a program, in one setting."""

    def __init__(self, theory: Theory, labelling: ModelLabelling, folder: Path | None) -> None:
        self._theory, self.translator = theory, labelling.translator
        # This also runs the directives.
        stated = Inquiry(theory, labelling, Request([]), Budget(theory.limits)).question
        definitions, semiring = Definitions(theory), labelling.model.semiring
        setting = (
            f"{type(semiring.weighting).__qualname__} {weight_size(semiring)} {labelling.mode} "
            f"{sums_to_one(semiring)} {labelling.has_laws} {labelling.commutes} "
            f"{self.translator.element_networks} "
            f"{labelling.mode.sums_proofs and labelling.has_complement}"
        )
        self.origin = Origin((theory.source.text, theory.version), setting)
        cache, self.directives = None, ExampleDirectives(theory)
        if folder is not None and not definitions.functions():
            positions = {clause.number: clause.position for clause in theory.clauses}
            decoders = self.directives.decoders.values()
            keys = [show(make_list([*each.heads, *each.weights])) for each in decoders]
            cache = Cache(folder, f"{setting} {keys}\n{definitions.text()}", positions)
        constants = ConstantAnalysis(definitions, [seen.term for seen in stated.observations])
        results = ResultArguments(definitions)
        self._compiler = Compiler(theory, labelling, results, self.origin, cache)
        self._rivals = (ProofRivals if labelling.mode.sums_proofs else Rivals)(self._compiler)
        self._version = theory.version
        self._reader = GoalReader(theory.operators, theory.term)
        self._abstract = Abstractor(self._reader, constants, self.directives.decoders).abstract
        self._shapes: dict[Any, tuple[Shape, tuple[Term, ...]]] = {}
        self._prepared: dict[str, Prepared] = {}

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
        """Goals that are ready to evaluate. With `each`, they have a root for every instance.

        A goal that was prepared for another setting is compiled again.
        """
        known = {} if each else self._prepared
        results: list[Any] = [known.get(x, x) if type(x) is str else x for x in goals]
        pending: dict[int, tuple[Any, Shape, tuple[Any, ...]]] = {}
        for number, goal in enumerate(results):
            if type(goal) is not Prepared:
                goal = goal if isinstance(goal, Goal) else Goal(goal)
                try:
                    pending[number] = goal, *self._read(goal, each)
                except Error as error:
                    raise _blame(error, goal.position) from None
            elif goal.template.origin.setting != self.origin.setting:
                self._check_program(goal)
                pending[number] = goal, goal.shape, goal.values
        places = self._places([shape for _, shape, _ in pending.values()], budget, on_progress)
        for number, (goal, shape, values) in pending.items():
            try:
                place = places.get(shape)
                if isinstance(place, Error):
                    raise (type(goal) is Goal and self._plain_error(goal, each, budget)) or place
                if place is not None:
                    _check_lookups(place[0], values, model)
                    results[number] = Prepared(*place, values, shape, goal.position)
                    if type(goals[number]) is str and place[0].origin.setting is not None:
                        known[goals[number]] = results[number]
            except Error as error:
                raise _blame(error, goal.position) from error.__cause__
        return results

    def layer_goal(self, goal: Goal, inputs: Sequence[str], budget: Budget) -> Prepared:
        """A goal with a root for each of its answers, whose `inputs` are tensors yet to come."""
        shape, _ = self._abstract(goal, inputs, each=True, keep_constants=True)
        place = self._places([shape], budget)[shape]
        if isinstance(place, Error):
            names = [variable.name for variable in variables(self._reader.read(goal.query))]
            if (free := [n for n in names if n not in inputs]) and "unbound" in place.cause:
                place.cause += f"; if one of {', '.join(free)} is a tensor, add it to inputs"
            raise place
        return Prepared(*place, (lookups.NO_TENSOR,) * len(inputs), shape)

    def negation(self, goal: Prepared, budget: Budget) -> Prepared:
        """The goal that holds where a prepared one does not."""
        shape = goal.shape.asking(struct("\\+", (goal.shape.terms()[0],)))
        if isinstance(place := self._places([shape], budget)[shape], Error):
            raise place
        return Prepared(*place, goal.values, shape, goal.position)

    def contests(self, goal: Prepared, budget: Budget) -> list[Contest]:
        """For each root of a goal, what its score is normalised against."""
        known = goal.template.contests
        if goal.shape not in known:
            self._check_program(goal)
            answers = [goal.template.answers[root] for root in goal.roots]
            with self._grounding():
                known[goal.shape] = self._rivals.contests(goal.shape, answers, budget)
        return known[goal.shape]

    def _check_program(self, goal: Prepared) -> None:
        if goal.template.origin.program != self.origin.program:
            cause = "this goal or layer must be compiled again, but its program has changed"
            raise ProgramError(f"{cause}; make it anew", goal.position)

    @contextmanager
    def _grounding(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._version = self._theory.version

    def _places(
        self, shapes: list[Shape], budget: Budget, on_progress: Progress | None = None
    ) -> dict[Shape, Place | Error]:
        with self._grounding():
            return self._compiler.places(shapes, budget, on_progress)

    def _read(self, goal: Goal, each: bool) -> tuple[Shape, tuple[Any, ...]]:
        inputs = goal.inputs or {}
        key: Any = (
            goal.query,
            observations_of(goal.evidence) if goal.evidence else (),
            (*inputs,),
            each,
        )
        key += hidden_facts(goal, self._reader) if goal.hide else ()
        try:
            found = self._shapes.get(key)
        except TypeError:  # not a goal at all, as reading it will say
            found = None
        if found is None:
            if len(self._shapes) > _MOST_GOALS:
                self._shapes.clear()
                self._prepared.clear()
            found = self._abstract(goal._replace(evidence=key[1]), tuple(inputs), each)
            self._shapes[key] = found
        tensors = [lookups.as_tensor(value, f"the input {name}") for name, value in inputs.items()]
        return found[0], (*tensors, *found[1])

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
