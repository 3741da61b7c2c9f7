"""Grounding and compiling goal shapes, each once."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import NamedTuple, TypeAlias

from nsprolog.circuit import ZERO
from nsprolog.compile import Compiled, compile_formula
from nsprolog.errors import Error, LimitError
from nsprolog.evaluate.dispatch import sums_to_one
from nsprolog.ground.formula import FALSE, TRUE
from nsprolog.ground.grounder import Answer, Grounder
from nsprolog.ground.theory import Theory
from nsprolog.inference.questions import Question, evidence_error, pose
from nsprolog.limits import Budget
from nsprolog.model.goals import Shape
from nsprolog.model.sharing.cache import Cache
from nsprolog.model.sharing.constants import ConstantAnalysis
from nsprolog.model.sharing.definitions import Definitions
from nsprolog.model.sharing.results import ResultArguments
from nsprolog.model.templates import Ground, Template
from nsprolog.model.translation import Translator
from nsprolog.model.workers import run_jobs
from nsprolog.semirings.base import Semiring
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term, is_ground, make_list, standard_order

Place: TypeAlias = tuple[Template, range]

_FAMILY_SIZE = 4  # goals that make it worth grounding for all results at once
_SPARE_ANSWERS = 100  # compiled for each answer that was asked for, as others will soon be
_KEEP_SECONDS = 15  # of work after which tables are dropped, as they grow with every goal
_MOST_SHAPES = 200_000


class Job(NamedTuple):
    """A shape to compile. For a family of goals it is their general form, and they are `wanted`."""

    shape: Shape
    wanted: tuple[Term, ...] = ()


class Compiler:
    """Makes the templates of one program and semiring, sharing what work it can."""

    def __init__(
        self,
        theory: Theory,
        definitions: Definitions,
        evidence: Sequence[Term],
        semiring: Semiring,
        translator: Translator,
        cache: Cache | None,
    ) -> None:
        self._theory = theory
        self._translator = translator
        self._cache = cache
        self._exact_scope = not sums_to_one(semiring)
        # Without the laws a value depends on its circuit, so other goals must not shape that.
        self._shares = not semiring.soft_laws
        self._grounder: Grounder | None = None
        self._seconds_kept = 0.0
        self.analysis = ConstantAnalysis(definitions, evidence)
        self._families = ResultArguments(definitions)
        self._asked: Counter[Shape] = Counter()
        self._answered: dict[Shape, dict[Term, Place]] = {}
        self._places: dict[Shape, Place] = {}

    def places(
        self, shapes: Iterable[Shape], budget: Budget, on_progress: Callable[[int, int], None]
    ) -> dict[Shape, Place | Error]:
        """The template and roots of each shape, or what went wrong with the first that failed."""
        if len(self._places) > _MOST_SHAPES:
            self._places, self._answered, self._asked = {}, {}, Counter()
        shapes = dict.fromkeys(shapes)
        missing = [shape for shape in shapes if shape not in self._places]
        if missing:
            if self._shares:
                self._compile_families(missing, budget, on_progress)
            jobs = [Job(shape) for shape in missing if shape not in self._places]
            for job, template in self._run(jobs, budget, on_progress):
                if isinstance(template, Error):
                    return {job.shape: template}
                self._places[job.shape] = template, range(len(template.answers))
        return {shape: self._places[shape] for shape in shapes}

    def ground(self, question: Question, budget: Budget, order: int | None = None) -> Ground:
        """The circuit with a root for each answer of a question."""
        formula, translator = question.formula, self._translator

        def compile_as(answers: list[int], evidence: list[int], exact_scope: bool) -> Compiled:
            return compile_formula(
                formula,
                answers or [TRUE],
                evidence,
                lambda number: translator.outcome_count(formula.choices[number]),
                scoped=exact_scope,
                only_sdds=not self._shares,
                budget=budget,
                order=order,
            )

        answers = [answer.literal for answer in question.answers]
        evidence = [observation.literal for observation in question.observations]
        circuit, numbers = compile_as(answers, evidence, self._exact_scope)
        labelled = (translator.is_labelled(formula.choices[number]) for number in numbers)
        if not self._exact_scope and any(labelled):
            circuit, numbers = compile_as(answers, evidence, True)
        if circuit.given[0] == ZERO:
            raise evidence_error(
                question.observations,
                lambda literals: compile_as([], literals, True).circuit.given[0] == ZERO,
            )
        choices = [formula.choices[number] for number in numbers]
        terms = [answer.term for answer in question.answers]
        return Ground(circuit if answers else circuit.with_roots([]), choices, terms)

    def _compile_families(
        self, shapes: list[Shape], budget: Budget, on_progress: Callable[[int, int], None]
    ) -> None:
        families: dict[Shape, dict[Term, Shape]] = {}
        for shape in shapes:
            query = shape.terms()[0]
            if not shape.each and (place := self._families.result_place(query)) is not None:
                families.setdefault(shape.with_free_argument(place), {})[query] = shape
        jobs = []
        for family, members in families.items():
            wanted = [query for query in members if query not in self._answered.get(family, ())]
            self._asked[family] += len(wanted)
            if wanted and self._asked[family] >= _FAMILY_SIZE:
                jobs.append(Job(family, tuple(sorted(wanted, key=standard_order))))
        for job, template in self._run(jobs, budget, on_progress):
            # Where a family fails, each of its goals gets its own try, and so its own error.
            self._asked[job.shape] = 0 if isinstance(template, Template) else -_MOST_SHAPES
            if isinstance(template, Template):
                answered = self._answered.setdefault(job.shape, {})
                for root, answer in enumerate(template.answers):
                    answered[answer] = template, range(root, root + 1)
        for family, members in families.items():
            answered = self._answered.get(family, {})
            self._places |= {members[q]: answered[q] for q in members if q in answered}

    def _run(
        self, jobs: list[Job], budget: Budget, on_progress: Callable[[int, int], None]
    ) -> Iterable[tuple[Job, Template | Error]]:
        def work(number: int) -> Ground | Error:
            job, cache = jobs[number], self._cache
            if cache is None:
                return self._attempt(job, budget)
            if (saved := cache.load(key := _key(job))) is not None:
                return saved
            ground = self._attempt(job, budget)
            if isinstance(ground, Ground):
                cache.save(key, ground)
            return ground

        with closing(run_jobs(work, len(jobs), lambda: budget.check("compiling"))) as finished:
            for done, (number, ground) in enumerate(finished, 1):
                on_progress(done, len(jobs))
                yield jobs[number], self._template(ground)

    def _template(self, ground: Ground | Error) -> Template | Error:
        try:
            return ground if isinstance(ground, Error) else Template(ground, self._translator)
        except Error as error:
            return error

    def _attempt(self, job: Job, budget: Budget) -> Ground | Error:
        kept, self._grounder = self._grounder, None
        grounder = kept or Grounder(self._theory, budget)
        grounder.budget = budget
        started = time.process_time()
        try:
            ground = self._ground_job(grounder, job, budget)
        except Error as error:
            # A limit may have been used up by earlier goals.
            return self._attempt(job, budget) if kept and type(error) is LimitError else error
        # The first goal is not counted: it does the work that the others share.
        self._seconds_kept = self._seconds_kept + time.process_time() - started if kept else 0.0
        if self._shares and self._seconds_kept < _KEEP_SECONDS:
            self._grounder = grounder
        return ground

    def _ground_job(self, grounder: Grounder, job: Job, budget: Budget) -> Ground:
        query, evidence = job.shape.terms()
        question = pose(grounder, [query], evidence)
        answers = question.answers
        if job.wanted:
            if not all(is_ground(answer.term) for answer in answers):
                raise Error("a result is not ground")
            found = {answer.term: answer for answer in answers}
            wanted = {term: found.get(term) or Answer(term, FALSE) for term in job.wanted}
            spare = found if len(found) <= _SPARE_ANSWERS * len(wanted) else {}
            answers = list((spare | wanted).values())
        elif not job.shape.each:
            some = grounder.formula.define([(answer.literal,) for answer in answers])
            answers = [Answer("true", some)]
        return self.ground(question._replace(answers=answers), budget)


def _key(job: Job) -> str:
    query, evidence = job.shape.terms()
    terms = make_list([query, *(goal for goal, _ in evidence), *job.wanted])
    return f"{show(terms)} {job.shape.truths} {job.shape.each}"
