"""The ground program for other tools: a weighted CNF in the DIMACS format, or SDD files.

Each choice with one head is a variable. A disjunction has a variable for each outcome, of which
exactly one is true; its negation has the weight 1, or 0 where weights are costs.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from nsprolog.analysis.names import head_names
from nsprolog.analysis.over_proofs import text as over_proofs
from nsprolog.analysis.text import ground_text
from nsprolog.compile.sdd.export import sdd_texts
from nsprolog.errors import Error, LimitError
from nsprolog.ground.formula import FALSE, TRUE, Body, Choice, Formula, Outcome
from nsprolog.ground.relevance import reached_choices
from nsprolog.inference.answering import Inquiry
from nsprolog.io.outputs import write_files
from nsprolog.syntax.printer import show


class _Boolean:
    """A question over choices that are all Boolean, with the name and weights of each."""

    def __init__(self, inquiry: Inquiry) -> None:
        inquiry.labelling.mode.require_worlds("a CNF or an SDD")
        question = inquiry.question.relevant()
        source = question.formula
        self.answers = [answer.literal for answer in question.answers]
        self.texts = [show(answer.term, question.operators) for answer in question.answers]
        self.evidence = [observation.literal for observation in question.observations]
        self.formula = formula = Formula()
        formula.nodes = list(source.nodes)
        self.names: list[str] = []
        self.weights: list[Sequence[float]] = []
        numbers = reached_choices(source, self.answers + self.evidence)
        rows = inquiry.labelling.weights([source.choices[number] for number in numbers])
        self.neutral = neutral = 1.0 if inquiry.labelling.weighting.complement else 0.0
        variables: dict[int, list[int]] = {}
        for number, heads, row in zip(numbers, head_names(inquiry.grounder, numbers), rows):
            if len(heads) == 1 < len(row):
                variables[number] = [self._add_variable(heads[0], row)]
            else:
                names = [*heads, f"none of {heads[0]}, ..."]
                variables[number] = [
                    self._add_variable(n, (w, neutral)) for n, w in zip(names, row)
                ]
                self._require_one(variables[number])
        for at, node in enumerate(source.nodes):
            if isinstance(node, Outcome):
                formula.nodes[at] = (
                    [(variables[node.choice][node.head],)] if node.choice in variables else []
                )

    def legend(self, choices: Sequence[int]) -> Iterator[str]:
        """Comments that name and weigh the variables 1, 2, ..., which are these choices."""
        for variable, choice in enumerate(choices, 1):
            true, false = self.weights[choice]
            yield f"c choice {variable} {self.names[choice]}"
            yield f"c p weight {variable} {true!r} 0"
            yield f"c p weight -{variable} {false!r} 0"

    def _add_variable(self, name: str, weights: Sequence[float]) -> int:
        self.names.append(name)
        self.weights.append(weights)
        return self.formula.add_choice(Choice((name,), (weights[0],)))[0]

    def _require_one(self, variables: list[int]) -> None:
        none, one = TRUE, FALSE  # of the variables so far
        for variable in variables:
            one = self.formula.add_node([(none, variable), (one, -variable)])
            none = self.formula.add_node([(none, -variable)])
        self.evidence.append(one)


class _Cnf:
    """Clauses that define each new variable from earlier ones, so that no model is added."""

    def __init__(self, variable_count: int, most_clauses: int) -> None:
        self._numbers = count(variable_count + 1)
        self._most_clauses = most_clauses
        self.true = self.variable_count = next(self._numbers)
        self.clauses: list[Sequence[int]] = [(self.true,)]

    def all_of(self, literals: Sequence[int]) -> int:
        """A literal that is equivalent to a conjunction."""
        literals = [literal for literal in dict.fromkeys(literals) if literal != self.true]
        if -self.true in literals:
            return -self.true
        if len(literals) < 2:
            return literals[0] if literals else self.true
        whole = self.variable_count = next(self._numbers)
        self.clauses += [(-whole, literal) for literal in literals]
        self.clauses.append((whole, *(-literal for literal in literals)))
        if len(self.clauses) > self._most_clauses:
            raise LimitError(f"the CNF would have more than {self._most_clauses:,} clauses")
        return whole

    def any_of(self, bodies: Sequence[Body], known: dict[int, int]) -> int:
        """A literal that is equivalent to a node's bodies, given those of their nodes."""
        return -self.all_of([-self.all_of([_signed(known, g) for g in body]) for body in bodies])


def _signed(known: dict[int, int], literal: int) -> int:
    return known[literal] if literal > 0 else -known[-literal]


def exported(inquiry: Inquiry, format: str) -> str:
    """The ground program in a format that is one text."""
    if format not in ("pl", "dimacs"):
        raise Error(f"the format is 'pl' or 'dimacs', not {format!r}; save_sdds writes SDD files")
    if format == "dimacs":
        return dimacs_text(inquiry)
    return (over_proofs.ground_text if inquiry.labelling.mode.sums_proofs else ground_text)(inquiry)


def save_sdds(inquiry: Inquiry, path: Path) -> dict[str, Path]:
    """Write the SDD of each answer together with the evidence, and return each answer's file.

    Several files are numbered from 1. Their vtree goes beside them, with the suffix .vtree.
    """
    boolean = _Boolean(inquiry)
    answers, texts = boolean.answers or [TRUE], boolean.texts or ["true"]
    vtree, sdds, choices = sdd_texts(boolean.formula, answers, boolean.evidence, inquiry.budget)
    legend = "".join(f"{line}\n" for line in boolean.legend(choices))
    paths, files = {}, [(path.with_suffix(".vtree"), vtree.encode())]
    for number, (text, sdd) in enumerate(zip(texts, sdds), 1):
        paths[text] = path.with_stem(f"{path.stem}-{number}") if len(sdds) > 1 else path
        files.append((paths[text], f"c query {text}\n{legend}{sdd}".encode()))
    write_files(files, inquiry.inputs)
    return paths


def dimacs_text(inquiry: Inquiry) -> str:
    """A CNF whose weighted model count is the probability of the evidence.

    Comments name the literal of each answer. Adding it as a clause gives their joint probability.
    """
    boolean = _Boolean(inquiry)
    formula, choice_count = boolean.formula, len(boolean.names)
    cnf = _Cnf(choice_count, inquiry.budget.limits.ground_size)
    known: dict[int, int] = {}
    for component in formula.components(boolean.answers + boolean.evidence):
        known.update(dict.fromkeys(component, -cnf.true))
        # A least model is reached in as many rounds as its cycle has atoms.
        for _ in component:
            for node in component:
                bodies = formula.nodes[node]
                if isinstance(bodies, Outcome):
                    known[node] = bodies.choice + 1
                else:
                    known[node] = cnf.any_of(bodies, known)
            if len(component) > 1:
                inquiry.budget.check("unrolling a cycle")
    clauses = [*cnf.clauses, *((_signed(known, literal),) for literal in boolean.evidence)]
    defined = range(choice_count + 1, cnf.variable_count + 1)
    lines = [
        "c t wmc",
        f"p cnf {cnf.variable_count} {len(clauses)}",
        *(f"c query {_signed(known, a)} {text}" for a, text in zip(boolean.answers, boolean.texts)),
        *boolean.legend(range(choice_count)),
        *(
            f"c p weight {sign}{variable} {boolean.neutral:g} 0"
            for variable in defined
            for sign in ("", "-")
        ),
        *(" ".join(map(str, (*clause, 0))) for clause in clauses),
    ]
    return "".join(f"{line}\n" for line in lines)
