"""Grounding and compiling goal shapes, each once."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

from nsprolog.approximate.simulation import Simulation
from nsprolog.errors import Error, LimitError
from nsprolog.evaluate.dispatch import is_normalised
from nsprolog.ground.examples import hiding
from nsprolog.ground.formula import FALSE
from nsprolog.ground.grounder import Answer, Grounder
from nsprolog.ground.theory import Theory
from nsprolog.inference.answering import Inquiry, compile_question
from nsprolog.inference.joined import joined_graph
from nsprolog.inference.questions import Compiled, Question, Request
from nsprolog.inference.worlds import question_of
from nsprolog.limits import Budget
from nsprolog.model.goals import Shape
from nsprolog.model.labelling import ModelLabelling
from nsprolog.model.sharing.cache import Cache
from nsprolog.model.sharing.results import ResultArguments
from nsprolog.model.sharing.targets import Targets
from nsprolog.model.templates import Origin, Template
from nsprolog.proofs.joins.purity import Purity
from nsprolog.syntax.terms import Term, is_ground, standard_order

Place: TypeAlias = tuple[Template, range]
Progress: TypeAlias = Callable[[int, int], None]

_FAMILY_SIZE = 4  # goals that make it worth grounding for all results at once
_SPARE_ANSWERS = 100  # compiled for each answer that was asked for, as others will soon be
_KEEP_SECONDS = 15  # of work after which tables are dropped, as they grow with every goal
_MOST_SHAPES = 200_000


class Compiler:
    """Makes the templates of one program and semiring, sharing what work it can."""

    def __init__(
        self,
        theory: Theory,
        labelling: ModelLabelling,
        results: ResultArguments,
        origin: Origin,
        cache: Cache | None,
    ) -> None:
        self.theory, self.labelling, self.results = theory, labelling, results
        self._origin, self._cache = origin, cache
        # Without the laws a value depends on its circuit, so other goals must not shape that.
        self._may_share = labelling.has_laws or labelling.mode.sums_proofs
        self._purity = Purity(theory) if labelling.mode.sums_proofs else None
        has_targets = labelling.has_laws and not labelling.mode.sums_proofs
        self._targets = Targets(theory, results) if has_targets and not results.is_blind else None
        self._loads = len(theory.loaded_by_goals)
        self._grounder: Grounder | None = None
        self._seconds_kept = 0.0
        self._asked: Counter[Shape] = Counter()
        self._answered: dict[Shape, dict[Term, Place]] = {}
        self._places: dict[Shape, Place] = {}

    def places(
        self, shapes: Iterable[Shape], budget: Budget, on_progress: Progress | None = None
    ) -> dict[Shape, Place | Error]:
        """The template and roots of each shape, or what went wrong with the first that failed."""
        if len(self._places) > _MOST_SHAPES:
            self._places, self._answered, self._asked = {}, {}, Counter()
        reads, shapes = self.labelling.reads, dict.fromkeys(shapes)
        try:
            missing = [shape for shape in shapes if shape not in self._places]
            if missing and self._may_share:
                self._compile_families(missing, budget)
                missing = [shape for shape in missing if shape not in self._places]
            if self._targets:
                self._targets.expect(missing)
            for done, shape in enumerate(missing, 1):
                try:
                    pick = each_instance if shape.each else any_instance
                    template = self.template(shape, "", pick, budget)
                except Error as error:
                    return {shape: error}
                self._places[shape] = template, range(len(template.answers))
                if on_progress is not None:
                    on_progress(done, len(missing))
            return {shape: self._places[shape] for shape in shapes}
        finally:
            if self.labelling.reads != reads:
                self._places, self._answered = {}, {}

    def template(
        self, shape: Shape, purpose: str, pick: Callable[[Question], list[Answer]], budget: Budget
    ) -> Template:
        """The template of the answers that `pick` makes of a shape's. `purpose` names `pick`."""
        cache, reads = self._cache, self.labelling.reads
        compiled = cache and cache.load(key := f"{shape} {purpose}")
        if not compiled:
            compiled = self._compiled(shape, pick, budget)
            if len(self.theory.loaded_by_goals) > self._loads:  # its hash has not seen those files
                cache = self._cache = None
            is_plain = not isinstance(compiled.circuit, Simulation)  # which is quick to make
            if cache and is_plain and self.labelling.reads == reads:
                cache.save(key, compiled)
        is_lasting = self.labelling.reads == reads
        origin = self._origin if is_lasting else self._origin._replace(setting=None)
        return Template(compiled, self.labelling.translator, origin)

    def _compiled(
        self, shape: Shape, pick: Callable[[Question], list[Answer]], budget: Budget
    ) -> Compiled:
        kept, self._grounder = None if shape.hidden else self._grounder, None
        query, evidence = shape.terms()
        inquiry = Inquiry(self.theory, self.labelling, Request([query], evidence), budget, kept)
        started = time.process_time()
        try:
            with hiding(self.theory, shape.hidden):
                purity = self._purity if pick in (each_instance, any_instance) else None
                if purity and (joined := joined_graph(inquiry, purity, pick is each_instance)):
                    return joined
                targets = self._targets if pick is any_instance else None
                question = targets.question(shape, inquiry) if targets else question_of(inquiry)
                question = question._replace(answers=pick(question))
            compiled = self._circuit_or_simulation(question, budget)
        except LimitError:
            if kept is None:
                raise
            return self._compiled(shape, pick, budget)  # earlier goals may have used it up
        # The first goal is not counted: it does the work that the others share.
        self._seconds_kept = self._seconds_kept + time.process_time() - started if kept else 0.0
        may_share = self._may_share and not (inquiry.has_subqueries or shape.hidden)
        if may_share and self._seconds_kept < _KEEP_SECONDS:
            self._grounder = inquiry.grounder
        return compiled

    def _circuit_or_simulation(self, question: Question, budget: Budget) -> Compiled:
        labelling, semiring = self.labelling, self.labelling.model.semiring
        if not labelling.mode.accuracy:
            return compile_question(question, labelling, budget)
        if not (semiring.reduction and is_normalised(semiring) and semiring.dim == 1):
            raise labelling.mode.module.refusal(labelling)
        return labelling.mode.module.compile_or_simulate(question, labelling, budget)

    def _compile_families(self, shapes: list[Shape], budget: Budget) -> None:
        families: dict[Shape, dict[Term, Shape]] = {}
        for shape in shapes:
            query = shape.terms()[0]
            if not shape.each and (place := self.results.result_place(query)) is not None:
                families.setdefault(shape.with_free_argument(place), {})[query] = shape
        for family, members in families.items():
            answered = self._answered.setdefault(family, {})
            wanted = sorted(members.keys() - answered.keys(), key=standard_order)
            self._asked[family] += len(wanted)
            if wanted and self._asked[family] >= _FAMILY_SIZE:
                purpose = " ".join(str(members[query]) for query in wanted) if self._cache else ""
                try:
                    template = self.template(family, purpose, partial(_instances, wanted), budget)
                    if getattr(template.circuit, "has_cycles", False):
                        raise Error("one answer's sum could diverge, and take the others with it")
                except Error:  # each goal then gets its own try, and so its own error
                    self._asked[family] = -_MOST_SHAPES
                    continue
                if isinstance(template.circuit, Simulation):  # each of its roots costs samples
                    self._asked[family] = -_MOST_SHAPES
                    continue
                self._asked[family] = 0
                for root, answer in enumerate(template.answers):
                    answered[answer] = template, range(root, root + 1)
            self._places |= {members[q]: answered[q] for q in members if q in answered}


def each_instance(question: Question) -> list[Answer]:
    """All the answers."""
    return question.answers


def any_instance(question: Question) -> list[Answer]:
    """One answer for them all. It is named as the first, from which a decoder takes its key."""
    term = question.answers[0].term if question.answers else "true"
    return [Answer(term, question.some_answer())]


def _instances(wanted: list[Term], question: Question) -> list[Answer]:
    if not all(is_ground(answer.term) for answer in question.answers):
        raise Error("a result is not ground")
    found = {answer.term: answer for answer in question.answers}
    spare = found if question.summaries or len(found) <= _SPARE_ANSWERS * len(wanted) else {}
    return list(
        (spare | {term: found.get(term) or Answer(term, FALSE) for term in wanted}).values()
    )
