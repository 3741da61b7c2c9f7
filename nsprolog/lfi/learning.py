"""From a program and some interpretations to the weights under which those are most likely."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from nsprolog.errors import DataError, Error, ProgramError, Source, check_count
from nsprolog.ground.clauses import Clause
from nsprolog.ground.formula import Choice
from nsprolog.ground.relevance import reached_choices
from nsprolog.ground.weights import Learnable, Symbol, parse_weight
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.indicators import copied
from nsprolog.inference.questions import observations_of
from nsprolog.io.text import read_source
from nsprolog.lfi.em import Group, Maximiser
from nsprolog.lfi.fit import Fit
from nsprolog.lfi.instances import LearnedWeights, shared_instance, written_choice
from nsprolog.lfi.interpretations import Seen, observations, sections
from nsprolog.lfi.likelihood import Interpretation, Likelihood, compiled_parts
from nsprolog.limits import collection_paused
from nsprolog.semirings.weighting import PROBABILITIES
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Term, is_ground, variables


def learn(
    inquiry: Inquiry,
    examples: Any,
    iterations: int,
    tolerance: float | None,
    seed: int,
    normalize: bool,
) -> Fit:
    """See `Program.lfi`. The inquiry asks and observes nothing."""
    labelling, budget = inquiry.labelling, inquiry.budget
    labelling.mode.require_worlds("lfi")
    check_count("the number of iterations", iterations)
    if labelling.name not in ("probability", "log"):
        raise ProgramError(f"lfi learns probabilities; under {labelling.name}, use train")
    written = [parse_weight(w) for clause in inquiry.theory.clauses for w in clause.weights]
    if not any(isinstance(weight, Learnable | Symbol) for weight in written):
        raise ProgramError("there is nothing to learn; mark a weight as in t(_)::rain.")
    with collection_paused():
        places = _grounded(inquiry, examples)
    question = inquiry.question._replace(formula=copied(inquiry.grounder.formula))
    choices, slots, labels = question.formula.choices, _Slots(inquiry, normalize), {}
    reached = reached_choices(question.formula, frozenset().union(*places))
    fixed = [n for n in reached if Learnable not in map(type, choices[n].weights)]
    for number, row in zip(fixed, labelling.weights([choices[n] for n in fixed])):
        labels[number] = [(0, weight / math.fsum(row)) for weight in row]
    for number in reached:
        if number not in labels:
            choices[number], labels[number] = slots.add(choices[number])
    slots.add_unreached()
    parts = compiled_parts(question, list(places), labels, labelling.in_probability(), budget)
    likelihood = Likelihood(parts, list(map(len, places.values())))
    evenly = [1.0] + [1 / len(group.slots) for group in slots.groups for _ in group.slots]
    logs, impossible = likelihood.expect(evenly)[0], []
    for at, each in enumerate(places.values()):
        if logs[at] == -math.inf:
            likelihood.counts[at] = 0
            impossible += each
    impossible.sort(key=lambda place: place[0])
    if not any(likelihood.counts):
        cause = "no interpretation is possible, whatever the weights; this is the first"
        raise DataError(cause, impossible[0][1])
    with budget.stage("learning"):
        climb = Maximiser(likelihood, slots.groups, budget).best(seed, iterations, tolerance)
    skipped = [str(position or f"example {number}") for number, position in impossible]
    learned = slots.learned(climb.point.parameters)
    return Fit(inquiry.theory, learned, climb.point.log_likelihood, *climb[1:], skipped)


def _grounded(inquiry: Inquiry, examples: Any) -> dict[Interpretation, list[Any]]:
    """Each distinct interpretation, with the number and the position of each of its copies."""
    literals: dict[tuple[Term, bool], int] = {}
    places: dict[Interpretation, list[Any]] = {}
    for number, seen in enumerate(_read(inquiry, examples), 1):
        inquiry.budget.check("reading", "interpretations")
        for atom, truth, position in seen:
            if (atom, truth) not in literals:
                try:
                    if names := [v.name for v in variables(atom) if v.name[0] != "_"]:
                        cause = f"{names[0]} is a variable, but {show(atom)} must be ground"
                        raise DataError(cause)
                    some = [answer.literal for answer in inquiry.grounder.answers(atom)]
                except Error as error:
                    raise error.at(position) from None
                holds = inquiry.grounder.formula.define([(literal,) for literal in some])
                literals[atom, True], literals[atom, False] = holds, -holds
        if seen:
            key = frozenset(literals[atom, truth] for atom, truth, _ in seen)
            places.setdefault(key, []).append((number, seen[0].position))
    if not places:
        raise DataError("there are no interpretations to learn from")
    return places


def _read(inquiry: Inquiry, examples: Any) -> Iterator[list[Seen]]:
    theory, terms = inquiry.theory, {}
    if isinstance(examples, str | os.PathLike | Mapping) or not isinstance(examples, Iterable):
        examples = [examples]
    for example in examples:
        if isinstance(example, str | os.PathLike | Source):
            with theory.inputs.recording():
                source = example if isinstance(example, Source) else read_source(example)
            yield from (list(observations(each)) for each in sections(source, theory.operators))
        else:
            pairs = [pair for pair in observations_of(example) if pair[1] is not None]
            terms.update({goal: theory.term(goal) for goal, _ in pairs if goal not in terms})
            yield [Seen(terms[goal], bool(truth), None) for goal, truth in pairs]


class _Slots:
    """The parameters: for each clause, or instance of one, the shares of its learned outcomes."""

    def __init__(self, inquiry: Inquiry, normalize: bool) -> None:
        self._normalize = normalize
        self._clauses: dict[int, Clause] = {
            c.number: c for c in inquiry.theory.clauses if c.weights
        }
        self.groups: list[Group] = []
        self._known: dict[tuple[int, tuple[Term, ...]], tuple[Group, list[tuple[int, float]]]] = {}

    def add(self, choice: Choice) -> tuple[Choice, list[tuple[int, float]]]:
        """The choice with numbers that give it the same outcomes, and their slots and scales."""
        if choice.clause not in self._clauses:
            cause = "a t(...) weight must be in a clause of the program's own text"
            raise ProgramError(cause, choice.position)
        try:
            starts = PROBABILITIES.outcome_weights(choice)
        except Error as error:
            raise error.at(choice.position) from None
        learned = [isinstance(weight, Learnable) for weight in choice.weights]
        room = math.fsum(x for x, is_learned in zip(starts, [*learned, True]) if is_learned)
        shares = [x / room if room else 1.0 for x, y in zip(starts, [*learned, True]) if y]
        is_free = [w.start is None for w in choice.weights if isinstance(w, Learnable)]
        if len(starts) == len(learned) and not self._normalize:
            shares, starts = [*shares, 1 / len(shares)], [*starts, 0.0]
        is_free += [any(is_free)] * (len(shares) - len(is_free))
        key = choice.clause, shared_instance(self._clauses[choice.clause], choice)
        if key in self._known:
            group = self._known[key][0]
        else:
            first = self.groups[-1].slots.stop if self.groups else 1
            shares = [share / sum(shares) for share in shares]
            self.groups.append(group := Group(range(first, first + len(shares)), shares, is_free))
        if len(group.slots) != len(shares):
            cause = "these instances share their t(...) weights, but differ in their outcomes"
            raise ProgramError(cause, choice.position)
        own = iter(group.slots)
        labels = [(next(own), room) if y else (0, x) for x, y in zip(starts, [*learned, True])]
        self._known.setdefault(key, (group, labels[: len(learned)]))
        return choice._replace(weights=(1 / len(labels),) * len(learned)), labels

    def add_unreached(self) -> None:
        """A clause that no interpretation reaches keeps its starts, if it has definite ones."""
        reached = {number for number, _ in self._known}
        for number, clause in self._clauses.items():
            weights = written_choice(clause).weights
            learnable = [w for w in weights if isinstance(w, Learnable)]
            starts = [w.start if isinstance(w, Learnable) else w for w in weights]
            is_definite = all(start is None or isinstance(start, float) for start in starts)
            is_shared = all(is_ground(term) for w in learnable for term in w.instance)
            if learnable and is_definite and is_shared and number not in reached:
                self.add(written_choice(clause))

    def learned(self, parameters: list[float]) -> list[LearnedWeights]:
        """The weights of the heads, in the order of the clauses."""
        return [
            LearnedWeights(*key, [parameters[slot] * scale for slot, scale in labels])
            for key, (_, labels) in sorted(self._known.items(), key=lambda pair: pair[0][0])
        ]
