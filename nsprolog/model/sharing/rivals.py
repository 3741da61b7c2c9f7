"""Finding what a goal's score is normalised against, where a semiring's values are only scores.

Trained on true goals alone, a decoder could call every value true. It cannot favour one of
several answers that exclude each other without reading the goal. So the rivals of ``sum(A, B, 7)``
are the other sums. A goal that has no such result has only its negation.
"""

from contextlib import suppress
from decimal import Decimal, localcontext
from functools import partial
from random import Random

from nsprolog.circuit import ZERO, Circuit
from nsprolog.errors import Error, LimitError
from nsprolog.evaluate.scalar import fold
from nsprolog.ground.clauses import negated
from nsprolog.ground.code import CONTROL
from nsprolog.ground.formula import FALSE, TRUE
from nsprolog.ground.grounder import Answer
from nsprolog.ground.simulation import in_trial_worlds
from nsprolog.inference.answering import Inquiry, compile_question
from nsprolog.inference.questions import Question, Request
from nsprolog.inference.worlds import question_of
from nsprolog.limits import Budget
from nsprolog.model.goals import Shape
from nsprolog.model.sharing.compiler import Compiler
from nsprolog.model.templates import Contest, Template
from nsprolog.semirings.fixed.definitions import PROBABILITY
from nsprolog.semirings.fixed.scalar import DECIMALS, FixedScalar
from nsprolog.syntax.terms import Struct, Term, Var, is_ground, struct

# A free argument may have endless values. These allow all sums of two 3-digit numbers.
_MOST_NODES, _MOST_STEPS = 2_000_000, 20_000_000
_ROUNDING = Decimal("1e-20")


class _NoRivals(Error):
    """Answers that do not exclude each other, or are fewer than two."""


class Rivals:
    """The contests of one compiler's shapes."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._families: dict[Shape, tuple[Template, tuple[int, ...], dict[Term, int]] | None] = {}

    def contests(self, shape: Shape, answers: list[Term], budget: Budget) -> list[Contest]:
        """A contest for a goal, or with `shape.each` for each of its `answers`."""
        query = shape.terms()[0]
        if not shape.each:
            return [self._contest(shape, query, budget)]
        if not is_ground(query) and (family := self._family(shape, budget)):
            template, roots, places = family
            owns = ((places[answer],) if answer in places else () for answer in answers)
            return [Contest(template, roots, own, True) for own in owns]
        return [self._contest(shape.asking(answer), answer, budget) for answer in answers]

    def _contest(self, shape: Shape, query: Term, budget: Budget) -> Contest:
        if (inner := negated(query)) is not None:
            contest = self._contest(shape.asking(inner), inner, budget)
            return contest._replace(own=tuple({*range(len(contest.roots))} - {*contest.own}))
        found = None
        if (
            type(query) is Struct
            and is_ground(query)
            and (query.name, len(query.args)) not in CONTROL
        ):
            widest = shape
            for place in reversed(range(len(query.args))):  # results are one run of arguments
                if family := self._family(wider := widest.with_free_argument(place), budget):
                    widest, found = wider, family
                elif found:
                    break
        if found and self._is_steadfast(shape, widest, budget):
            template, roots, places = found
            return Contest(template, roots, (places[query],) if query in places else (), True)
        template = self._compiler.template(shape, "negation", _with_negation, budget)
        roots = _possible(template)
        return Contest(template, roots, (0,) if 0 in roots else (), False)

    def _family(
        self, shape: Shape, budget: Budget
    ) -> tuple[Template, tuple[int, ...], dict[Term, int]] | None:
        """For an open goal whose answers exclude each other: their template, roots and places."""
        if shape in self._families:
            return self._families[shape]
        found = None
        with suppress(Error):
            template = self._rivals_of(shape, budget.limited(_MOST_STEPS, _MOST_NODES))
            roots = _possible(template)
            found = template, roots, {template.answers[root]: at for at, root in enumerate(roots)}
        budget.check("compiling")
        if found is None or found[0].origin.setting is not None:
            self._families[shape] = found
        return found

    def _rivals_of(self, shape: Shape, budget: Budget) -> Template:
        return self._compiler.template(shape, "rivals", partial(self._partition, budget), budget)

    def _partition(self, budget: Budget, question: Question) -> list[Answer]:
        """Each answer, and then "none of them", all over the same scope."""
        formula, answers, labelling = question.formula, question.answers, self._compiler.labelling
        if len(answers) < 2 or not all(is_ground(answer.term) for answer in answers):
            raise _NoRivals("there are too few answers")
        if question.summaries:  # its answers are the outcomes of one choice
            return [*answers, Answer("fail", -question.some_answer())]
        some = two = FALSE
        for answer in answers:
            two = formula.add_node([(two,), (some, answer.literal)])
            some = formula.add_node([(some,), (answer.literal,)])
        clash = formula.add_node([(two, *(seen.literal for seen in question.observations))])
        asked = question._replace(answers=[Answer("true", two)])
        if (
            in_trial_worlds(formula, [clash], labelling.outcome_count)[0]
            or compile_question(asked, labelling, budget).circuit.roots[0] != ZERO
        ):
            raise _NoRivals("two answers can hold together")
        some = question.some_answer()
        always = formula.add_node([(some,), (-some,)])
        cells = [Answer(each.term, formula.add_node([(each.literal, always)])) for each in answers]
        return [*cells, Answer("fail", -some)]

    def _is_steadfast(self, goal: Shape, family: Shape, budget: Budget) -> bool:
        """Whether a goal holds just where the open goal gives it, which a cut can spoil."""
        compiler = self._compiler
        (query, _), (general, _) = goal.terms(), family.terms()
        assert type(query) is Struct and type(general) is Struct
        places = [at for at, argument in enumerate(general.args) if type(argument) is Var]
        if places == [compiler.results.result_place(query)]:
            return True
        late = struct(",", (general, struct("==", (general, query))))
        request = Request([query, late], has_own_evidence=False)
        trial = budget.limited(_MOST_STEPS, _MOST_NODES)
        try:
            question = question_of(Inquiry(compiler.theory, compiler.labelling, request, trial))
        except LimitError:
            return False
        if question.summaries:  # a trial world cannot see into those
            return _are_alike(compile_question(question, compiler.labelling, budget).circuit)
        literals = [*(answer.literal for answer in question.answers), -TRUE][:2]
        first, second = in_trial_worlds(
            question.formula, literals, compiler.labelling.outcome_count
        )
        return first == second


def _are_alike(circuit: Circuit) -> bool:
    """Whether a smooth circuit's two roots have the same value under random labels."""
    random = Random(0)
    labels = (Decimal(random.random()) for _ in range(circuit.label_count))
    with localcontext(DECIMALS):
        values = fold(circuit, FixedScalar(PROBABILITY), labels)
        first, second = (values[root] for root in [*circuit.roots, ZERO][:2])
        return abs(first - second) <= first * _ROUNDING


def _with_negation(question: Question) -> list[Answer]:
    some = question.some_answer()
    return [Answer("true", some), Answer("fail", -some)]


def _possible(template: Template) -> tuple[int, ...]:
    return tuple(at for at, root in enumerate(template.circuit.roots) if root != ZERO)
