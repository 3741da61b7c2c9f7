"""`Program`: a loaded program, joined to all later stages."""

import os
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from nsprolog.errors import EvidenceError, LimitError, ProgramError
from nsprolog.ground.grounder import Grounder
from nsprolog.ground.theory import Theory
from nsprolog.ground.values import to_term
from nsprolog.inference.answering import infer
from nsprolog.inference.questions import Question, Results, pose
from nsprolog.limits import Budget, Limits
from nsprolog.semirings import scalar_semiring
from nsprolog.semirings.fixed.scalar import ScalarSemiring
from nsprolog.syntax.printer import show
from nsprolog.syntax.reader import read_term
from nsprolog.syntax.terms import CONS, Struct, Term, Var, subterms

if TYPE_CHECKING:
    from nsprolog.analysis.explain import Explanation
    from nsprolog.analysis.subject import Subject
    from nsprolog.analysis.worlds import World
    from nsprolog.circuit.drawing import Drawing
    from nsprolog.model import Model

_TENSOR_WEIGHTS = {"nn", "tensor", "embed", CONS}
_DEEPEST_SUBQUERY = 30


class Program(Theory):
    """A ProbLog program, perhaps with neural predicates. Make one with `from_file`/`from_string`.

    >>> program = Program.from_string("0.3::a. 0.6::b. q :- a. q :- b. query(q).")
    >>> program.solve()
    {'q': 0.72}
    >>> round(program.solve("pnorm(p=2)")["q"], 5)
    0.47244
    >>> program.solve(queries=["a"], evidence={"q": True, "b": False})
    {'a': 1.0}
    """

    problog_semiring: Any = None  # as set by library(aproblog)
    _grounder: Grounder | None = None
    _subqueries = 0

    @classmethod
    def from_problog(cls, source: Any, **options: Any) -> Self:
        """Take over a `problog` LogicProgram or LogicFormula. Options are as for `from_file`."""
        from nsprolog.interop.programs import from_problog

        program = cls(**options)
        from_problog(program, source)
        return program

    def solve(
        self,
        semiring: Any = None,
        *,
        queries: Iterable[Any] | None = None,
        evidence: Mapping[Any, bool | None] | None = None,
        weights: Mapping[Any, Any] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        tensors: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
        budget: Budget | None = None,
    ) -> Results:
        """The value of each answer, by its text. What has been grounded is kept for later calls.

        semiring: a SPEC or a semiring object; by default the program's, or else probability.
        queries: goals, as text or terms, in place of the program's.
        evidence: truth values that add to or replace the program's; `None` drops an observation.
        weights: other weights for ground heads, for this call only.
        checkpoint: a file from ``nsprolog train``.
        tensors: sources for ``tensor(Name(Index))``, beside those that the program declares.
        limits: for this call. Pass a `budget` instead to read its times and sizes afterwards.
        """
        budget = budget or Budget(limits or self.limits)
        question = self.ask(queries, evidence, weights, budget)
        scalar = None if checkpoint or tensors else self.scalar_semiring(semiring)
        if scalar is not None:
            return infer(question, scalar, budget)
        model = self.model(semiring, checkpoint, tensors=tensors)
        if isinstance(semiring, str | None) and not list(model.networks.parameters()):
            model.double()  # as exact as a plain program; a caller's own module stays as it is
        return model.answer(question, budget)

    def mpe(self, top: int = 1, **options: Any) -> "list[World]":
        """The `top` most probable worlds given the evidence. Options are as for `subject`.

        >>> Program.from_string("0.3::a. 0.6::b. q :- a. q :- b. evidence(q).").mpe(top=2)
        [<World 0.42: \\+a, b>, <World 0.18: a, b>]
        """
        from nsprolog.analysis.mpe import most_probable

        return most_probable(self.subject(**options), top)

    def sample(self, n: int = 1, seed: int | None = None, **options: Any) -> "list[World]":
        """`n` exact samples given the evidence. Options are as for `subject`.

        >>> Program.from_string("0.3::a. q :- a. evidence(a). query(q).").sample()[0].queries
        {'q': True}
        """
        from nsprolog.analysis.sample import sample

        return list(sample(self.subject(**options), n, seed))

    def explain(self, top: int = 3, **options: Any) -> "dict[str, Explanation]":
        """Each answer's `top` best proofs and strongest influences. Options are as for `subject`.

        >>> why = Program.from_string("0.3::a. 0.6::b. q :- a. q :- b. query(q).").explain()["q"]
        >>> [step.goal for step in why.proofs[0].steps], why.influences[0][:2]
        (['q', 'b'], ('b', 0.7))
        """
        from nsprolog.analysis.explain import explain

        return explain(self.subject(**options), top)

    def ground(self, format: str = "pl", **options: Any) -> str:
        """The relevant ground program as ``pl`` or ``dimacs`` text. Options are as for `subject`.

        >>> Program.from_string("0.3::p(X) :- between(1, 9, X). query(p(2)).").ground().split()
        ['0.3::p(2).', 'query(p(2)).']
        """
        from nsprolog.analysis.export import exported

        return exported(self.subject(**options), format)

    def save_sdds(self, path: str | os.PathLike[str], **options: Any) -> dict[str, Path]:
        """Write an .sdd file for each answer, and their .vtree. Options are as for `subject`."""
        from nsprolog.analysis.export import save_sdds

        return save_sdds(self.subject(**options), Path(path))

    def draw(self, max_nodes: int | None = None, **options: Any) -> "Drawing":
        """A picture of the circuit, or of its top if it is large. Options are as for `subject`."""
        from nsprolog.analysis.draw import draw

        return draw(self.subject(**options), max_nodes)

    def subject(
        self,
        *,
        semiring: Any = None,
        queries: Iterable[Any] | None = None,
        evidence: Mapping[Any, bool | None] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        model: "Model | None" = None,
        limits: Limits | None = None,
        budget: Budget | None = None,
    ) -> "Subject":
        """A question to inspect, given as for `solve`, or with a `model` of this program."""
        from nsprolog.analysis.subject import Subject

        if model is not None and (semiring is not None or checkpoint is not None):
            raise ProgramError("a model has its own semiring and parameters; give no others")
        budget = budget or Budget(limits or self.limits)
        goals = queries if queries is None or isinstance(queries, str | Struct) else list(queries)
        ask = partial(self.ask, goals, evidence, None, budget)
        if model is None and not checkpoint and (scalar := self.scalar_semiring(semiring)):
            return Subject(self, ask, scalar, budget)
        from nsprolog.analysis.neural import ModelSubject

        if model is not None:
            return ModelSubject(self, ask, model, budget)
        subject = ModelSubject(self, ask, self.model(semiring, checkpoint), budget)
        stated = self.semiring.term if semiring is None and self.semiring else semiring
        if isinstance(stated, str | Struct):
            subject.stated = stated if isinstance(stated, str) else show(stated)
        return subject

    def ask(
        self,
        queries: Iterable[Any] | None = None,
        evidence: Mapping[Any, bool | None] | None = None,
        weights: Mapping[Any, Any] | None = None,
        budget: Budget | None = None,
        grounder: Grounder | None = None,
    ) -> Question:
        """Ground queries and evidence, given as for `solve`, by default with the kept tables."""
        if grounder is None:
            grounder = self._grounder or Grounder(self)
            grounder.budget = budget or Budget(self.limits)
        if isinstance(queries, str | Struct):
            queries = [queries]
        if not all(isinstance(given or {}, Mapping) for given in (evidence, weights)):
            raise ProgramError("evidence and weights are dictionaries, such as {'rain': True}")
        goals = None if queries is None else [self.term(query) for query in queries]
        observed = [(self.term(goal), _truth(goal, v)) for goal, v in (evidence or {}).items()]
        changed = {self.term(head): to_term(weight) for head, weight in (weights or {}).items()}
        is_kept = grounder.trace is None
        self._grounder = None if is_kept else self._grounder  # a failed run may have filled it
        question = pose(grounder, goals, observed, changed)
        self._grounder = grounder if is_kept and not grounder.is_full else self._grounder
        return question

    def term(self, goal: Any) -> Term:
        """A goal that is given as text, as a term, or as a term of the `problog` package."""
        if isinstance(goal, str):
            return read_term(goal, self.operators)
        if "problog" in sys.modules and type(goal).__module__.startswith("problog."):
            from nsprolog.interop.conversion import from_problog_term

            return from_problog_term(goal)
        if not isinstance(goal, Struct):
            raise ProgramError(f"a goal is text or a term, not {goal!r}")
        return goal

    def scalar_semiring(self, semiring: Any = None) -> ScalarSemiring | None:
        """The torch-free form of a semiring, or `None` if it or this program needs a `Model`."""
        position = None
        if semiring is None and self.semiring is not None:
            semiring, position = self.semiring
        elif semiring is None:
            semiring = self.problog_semiring or "probability"
        if isinstance(semiring, ScalarSemiring):
            return semiring
        if not isinstance(semiring, str | Struct):
            from nsprolog.interop.semirings import ProblogSemiring, is_problog_semiring

            return ProblogSemiring(semiring) if is_problog_semiring(semiring) else None
        scalar = scalar_semiring(semiring, position)
        return None if self._has_tensors() else scalar

    def model(
        self,
        semiring: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> "Model":
        """The program as a torch module, with the networks it declares. `options` go to `Model`."""
        if checkpoint is not None:
            from nsprolog.training import load_model

            return load_model(self, Path(checkpoint), semiring, **options)
        from nsprolog.model import Model

        return Model(self, semiring=semiring, **options)

    def _has_tensors(self) -> bool:
        weights = (w for clause in self.clauses for w in clause.weights if type(w) is Struct)
        return bool(self.declarations) or any(
            type(part) is Struct and (part.name in _TENSOR_WEIGHTS or _is_unknown(part))
            for weight in weights
            for part in (subterms(weight) if weight.name == "labels" else [weight])
        )

    def subquery(self, goal: Term, evidence: list[Term], budget: Budget) -> dict[Term, float]:
        """The probability of each answer of a goal, given only `evidence`."""
        if self._subqueries >= _DEEPEST_SUBQUERY:
            raise LimitError(f"subqueries are nested more than {_DEEPEST_SUBQUERY} deep")
        self._subqueries += 1
        try:
            grounder = Grounder(self, budget)
            observations = [grounder.observe(term, True) for term in evidence]
            answers = grounder.answers(goal)
        finally:
            self._subqueries -= 1
        question = Question(grounder.formula, answers, observations, self.operators)
        probability = scalar_semiring("probability")
        assert probability is not None
        results = infer(question, probability, budget)
        return {results.terms[text]: value for text, value in results.items()}

    def library_path(self, name: str) -> Path | None:
        """The file of one of ProbLog's libraries."""
        from nsprolog.interop.package import library_path

        return library_path(name)

    def load_python(self, path: Path) -> None:
        """Add the predicates that a module defines with `problog.extern`."""
        from nsprolog.interop.exports import load_python

        load_python(path, self)

    def load_data(self, directive: str, path: Path, *options: str) -> None:
        """Add the facts of a data file, for csv_load or sqlite_load."""
        from nsprolog.interop import db

        (db.load_csv if directive == "csv_load" else db.load_sqlite)(self, path, *options)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_grounder": None}


def _is_unknown(weight: Struct) -> bool:
    """Whether this is ``t(_)``, whose starting value is the model's to give."""
    return weight.name == "t" and type(weight.args[0]) is Var


def _truth(goal: Any, value: Any) -> bool | None:
    if value is not None and value not in (True, False):
        raise EvidenceError(f"the evidence value {value!r} for {goal} is neither True nor False")
    return None if value is None else bool(value)
