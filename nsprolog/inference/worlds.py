"""The semantics of worlds, exactly: the ground program is compiled to a circuit."""

from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

from nsprolog.compile.pipeline import compile_formula
from nsprolog.errors import LimitError
from nsprolog.ground.clauses import negated
from nsprolog.ground.faults import name_and_arity
from nsprolog.ground.formula import Formula
from nsprolog.ground.grounder import Answer, Grounder
from nsprolog.ground.theory import Theory
from nsprolog.inference.answering import Inquiry, answer
from nsprolog.inference.blame import blamed
from nsprolog.inference.labelling import Labelling
from nsprolog.inference.questions import Compiled, Question, Results, pose
from nsprolog.limits import Budget
from nsprolog.proofs.joins.purity import Purity, Unsupported
from nsprolog.straight.loops import LoopingPurity
from nsprolog.syntax.terms import Struct, Term, is_fixed, is_ground, operands

_FEWEST_CHOICES, _BODIES_PER_ATOM, _LITERALS_PER_BODY = 200, 3, 2.5
_FEWEST_CLAUSES, _SAMPLED_CLAUSES = 100, 32
_LITERALS_BEYOND_PARENTS = 3
_STEPS_PER_DRAW = 30_000  # where a goal's search may never end
_MOST_CLAUSES_READ = 50_000  # to see whether a goal is worth a symbolic run


def results_of(inquiry: Inquiry) -> Results:
    """The value of each answer: from tables if this is a large network, and else from a circuit."""
    if (results := written_results(inquiry)) is not None:
        return results
    if (question := question_of(inquiry)).summaries:
        return answer(question, inquiry.labelling, inquiry.budget)
    return inquiry.evaluated() if (results := grounded_results(inquiry)) is None else results


def written_results(inquiry: Inquiry) -> Results | None:
    """The results of a program that writes out the tables of a network, before any grounding."""
    if not writes_tables(inquiry.theory):
        return None
    from nsprolog.inference import bayesian

    return bayesian.as_written(inquiry, bayesian.results)


def grounded_results(inquiry: Inquiry) -> Results | None:
    """The results of a question whose ground program has such tables."""
    if not fills_tables(inquiry.question.formula):
        return None
    from nsprolog.inference import bayesian

    return bayesian.as_grounded(inquiry, bayesian.results)


def question_of(inquiry: Inquiry) -> Question:
    """The question for a caller that wants only values, with straight-line goals summarised."""
    labelling, summaries = inquiry.labelling, dict[int, Any]()
    if "question" in vars(inquiry) or not labelling.commutes or labelling.mode.sums_proofs:
        return inquiry.question
    question = pose(inquiry.grounder, inquiry.request, partial(_summarised, inquiry, summaries))
    if not summaries:
        inquiry.question = question
    return question._replace(summaries=summaries)


def summarised_results(inquiry: Inquiry) -> Results | None:
    """The results of a question that has only straight-line goals. No other is searched."""
    grounder, summaries, answers = inquiry.grounder, dict[int, Any](), list[Answer]()
    grounder.run_directives()
    if inquiry.request.weights or inquiry.request.evidence or Purity(inquiry.theory).has_evidence:
        return None
    queries = inquiry.request.queries
    queries = grounder.stated_queries() if queries is None else queries
    with grounder.trying(_STEPS_PER_DRAW):
        for query in queries:
            if not (found := _summarised(inquiry, summaries, query)):
                return None
            answers += found
        question = Question(grounder.formula, answers, [], inquiry.theory.operators, summaries)
        return answer(question, inquiry.labelling, inquiry.budget) if answers else None
    return None


def _summarised(inquiry: Inquiry, summaries: dict[int, Any], goal: Term) -> list[Answer] | None:
    if (inner := negated(goal)) is not None:
        found = _summarised(inquiry, summaries, inner) if is_ground(goal) else None
        return found and [Answer(goal, -found[0].literal, asked=True)]
    grounder = inquiry.grounder
    purity = next(
        filter(None, (_purity_if_looping(grounder, x) for x in operands(goal, ","))), None
    )
    if purity is None:
        return None
    from nsprolog.inference.summarised import summarised_answers

    return summarised_answers(grounder, purity, inquiry.labelling, summaries, goal)


def _purity_if_looping(grounder: Grounder, goal: Term) -> LoopingPurity | None:
    """The program's call graph, if the goal is pure and reaches both a loop and a weight."""
    theory, known = grounder.theory, grounder.analyses
    if theory.clause_count > _MOST_CLAUSES_READ or type(goal) not in (str, Struct):
        return None
    grounder.run_directives()
    theory.read_runs(grounder.budget)
    if (key := (theory.version, name_and_arity(goal))) not in known:
        known[key], purity = None, known.setdefault(theory.version, LoopingPurity(theory))
        with suppress(Unsupported):
            predicate = purity.predicate(goal, theory.user)
            loops = purity.recurses(predicate) or purity.has_loops
            known[key] = purity if loops and purity.is_weighted(predicate) else None
    return known[key]


def writes_tables(theory: Theory) -> bool:
    """Whether a program looks like a network's: many clauses, most of them ground rules."""
    if theory.unread or len(theory.single) < max(_FEWEST_CLAUSES, theory.own_count / 2):
        runs = [each.run for each in theory.unread]
        rows = Counter(chain.from_iterable(run.heads for run in runs))
        commas = sum("".join(run.bodies).count(",") for run in runs)
        return bool(runs) and commas < rows.total() * _longest_row(max(rows.values()))
    sample = theory.single[:: len(theory.single) // _SAMPLED_CLAUSES]
    return 2 * sum(x.body != "true" and is_fixed(x.body) for x in sample) > len(sample)


def fills_tables(formula: Formula) -> bool:
    """Whether atoms have as many and as long rules as the rows of a network's tables give."""
    if len(formula.choices) < _FEWEST_CHOICES:
        return False
    atoms = [node for node in formula.nodes if type(node) is list]
    bodies, literals = sum(map(len, atoms)), sum(map(len, chain.from_iterable(atoms)))
    has_rows = _LITERALS_PER_BODY <= literals / bodies <= _longest_row(max(map(len, atoms)))
    return has_rows and bodies >= _BODIES_PER_ATOM * len(atoms)


def _longest_row(rows: int) -> int:
    """The most literals that the rows of a table may have, as k parents give at least 2^k rows."""
    return _LITERALS_BEYOND_PARENTS + rows.bit_length()


def compile_answers(
    question: Question, labelling: Labelling, budget: Budget, order: int | None
) -> Compiled:
    """A root for each answer together with the evidence. `order` is a seed for another vtree."""
    formula = question.formula
    counts = {number: len(summary.roots) for number, summary in question.summaries.items()}
    try:
        circuit, numbers = compile_formula(
            formula,
            [answer.literal for answer in question.answers],
            [observation.literal for observation in question.observations],
            lambda number: counts.get(number) or labelling.outcome_count(formula.choices[number]),
            scoped=bool(counts) or not labelling.sums_to_one(formula.kinds),
            only_sdds=not labelling.has_laws,
            budget=budget,
            order=order,
        )
    except LimitError as error:
        raise error if budget.is_cheap else blamed(error, question) from None
    if counts:
        from nsprolog.inference.summarised import expanded

        with budget.stage("compiling") as sizes:
            circuit, numbers = expanded(circuit, numbers, question.summaries)
            sizes.update(
                choices=len(numbers), gates=circuit.gate_count, elements=circuit.element_count
            )
    choices = [formula.choices[number] for number in numbers]
    return Compiled(circuit, choices, [answer.term for answer in question.answers], numbers)
