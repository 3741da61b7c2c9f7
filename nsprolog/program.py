"""`Program`: a loaded program, joined to all later stages."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from nsprolog.errors import ProgramError, Source, check_count
from nsprolog.ground.grounder import Grounder, finish_loading
from nsprolog.ground.loader import Loaders
from nsprolog.ground.theory import Theory
from nsprolog.ground.values import table_of
from nsprolog.ground.weights import needs_tensors, parse_weight
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.labelling import Labelling, ScalarLabelling
from nsprolog.inference.modes import mode_of
from nsprolog.inference.questions import Question, Request, Results, request_of
from nsprolog.limits import Budget, Limits
from nsprolog.semirings import scalar_semiring
from nsprolog.semirings.fixed.definitions import PROBABILITY
from nsprolog.semirings.fixed.scalar import FixedScalar, ScalarSemiring
from nsprolog.syntax.terms import Struct, Term, make_term

if TYPE_CHECKING:
    from nsprolog.analysis.dt import Strategy
    from nsprolog.analysis.explain import Explanation
    from nsprolog.analysis.map import Assignment
    from nsprolog.analysis.worlds import World
    from nsprolog.circuit.drawing import Drawing
    from nsprolog.lfi.fit import Fit
    from nsprolog.model import Model

_File: TypeAlias = str | os.PathLike[str] | Source


class Program:
    """A ProbLog program, perhaps with neural predicates. Make one with `from_file`/`from_string`.

    >>> program = Program.from_string("0.3::a. 0.6::b. q :- a. q :- b. query(q).")
    >>> program.solve()
    {'q': 0.72}
    >>> round(program.solve("pnorm(p=2)")["q"], 5)
    0.47244
    >>> program.solve(queries=["a"], evidence={"q": True, "b": False})
    {'a': 1.0}

    Without `allow_python`, a program that loads Python code is refused. `theory` has its clauses.
    """

    def __init__(self, *, allow_python: bool = True, limits: Limits | None = None) -> None:
        self.theory = Theory(_LOADERS, allow_python, limits)
        self._grounder: Grounder | None = None
        self._has_remarked = False

    @classmethod
    def from_file(cls, path: _File, *more: _File, **options: Any) -> Self:
        """Read a program from one or more files. `options` are `allow_python` and `limits`."""
        program = cls(**options)
        program.theory.read_file(path)
        for other in more:
            program.theory.read_further(other)
        return program

    @classmethod
    def from_string(cls, text: str, **options: Any) -> Self:
        """Read a program from text. Its file names are relative to the working directory."""
        if not isinstance(text, str):
            raise ProgramError(f"from_string takes a program's text; for {text!r} try from_file")
        program = cls(**options)
        program.theory.read_text(text)
        return program

    @classmethod
    def from_problog(cls, source: Any, **options: Any) -> Self:
        """Take over a `problog` LogicProgram or LogicFormula. Options are as for `from_file`."""
        from nsprolog.interop.programs import from_problog

        program = cls(**options)
        from_problog(program.theory, source)
        return program

    def add_facts(
        self, name: str, rows: Iterable[Any], weights: Iterable[float] | None = None
    ) -> None:
        """Add a fact per row of Python values, with one weight each if `weights` is given.

        >>> Program().add_facts("edge", [("a", "b"), ("b", "c")], weights=[0.3, 0.6])
        """
        count = len(self.theory.clauses)
        self.theory.add_facts(name, rows, weights)
        self.theory.added += self.theory.clauses[count:]

    def remove_facts(self, name: str, rows: Iterable[Any] | None = None) -> int:
        """Remove facts, with or without weights, and return how many there were.

        Give a name and rows as for `add_facts`, or only a goal that the facts match. A bare name
        matches all of its facts.

        >>> program = Program.from_string("0.3::edge(a, b). edge(a, c). edge(b, c).")
        >>> program.remove_facts("edge", [("b", "c")]), program.remove_facts("edge(a, _)")
        (1, 2)
        """
        theory, self._grounder = self.theory, None
        if rows is not None:
            return theory.remove_facts(make_term(name, row) for row in table_of(name, rows))
        goal = theory.term(name)
        heads = (head for clause in theory.clauses for head in clause.heads)
        named = [head for head in heads if type(head) is Struct and head.name == goal]
        return theory.remove_facts([goal, *named])

    def register(self, name: str, arity: int, function: Callable[..., Any]) -> None:
        """Make a Python function a predicate.

        The function gets as many leading arguments as it has parameters, as Python values.
        If none remain, it returns whether the goal holds. Otherwise it returns the value of
        the remaining argument, a tuple for several, or `None` to fail; a generator yields
        one such result per solution.

        >>> Program().register("shout", 2, lambda word: word.upper())
        """
        self.theory.register(name, arity, function)

    def solve(self, semiring: Any = None, **options: Any) -> Results:
        """The value of each answer, by its text. Options are as for `inquiry`.

        What has been grounded is kept for later calls.
        """
        kept, self._grounder = self._grounder, None  # a failed run may have filled it
        inquiry = self.inquiry(semiring=semiring, grounder=kept, **options)
        results = inquiry.results()
        # What a subquery gave holds only for this call's weights.
        if not (inquiry.grounder.is_full or inquiry.has_subqueries):
            self._grounder = inquiry.grounder
        return results

    def ask(self, queries: Any = None, evidence: Any = None) -> Question:
        """Only ground some queries, which needs no networks.

        >>> [answer.term for answer in Program.from_string("0.3::a.").ask(["a"]).answers]
        ['a']
        """
        labelling = ScalarLabelling(FixedScalar(PROBABILITY), mode_of(self.theory))
        request = request_of(self.theory, queries, evidence)
        return Inquiry(self.theory, labelling, request, Budget(self.theory.limits)).question

    def mpe(self, top: int = 1, **options: Any) -> "list[World]":
        """The `top` most probable worlds given the evidence. Options are as for `inquiry`.

        >>> Program.from_string("0.3::a. 0.6::b. q :- a. q :- b. evidence(q).").mpe(top=2)
        [<World 0.42: \\+a, b>, <World 0.18: a, b>]
        """
        from nsprolog.analysis.mpe import most_probable

        return most_probable(self.inquiry(**options), top)

    def map(self, top: int = 1, **options: Any) -> "list[Assignment]":
        """The `top` most probable joint values of the queries. Options are as for `inquiry`.

        >>> (best,) = Program.from_string("0.4::a. 0.4::b. q :- a. q :- b. query(q).").map()
        >>> best.assignment, best.probability
        ({'q': True}, 0.64)
        """
        from nsprolog.analysis.map import most_probable_assignments

        return most_probable_assignments(self.inquiry(**options), top)

    def dt(self, **options: Any) -> "Strategy":
        """The decisions of the highest expected utility. Options are as for `inquiry`.

        >>> best = Program.from_string("?::bet. 0.6::win :- bet. utility(win, 3).").dt()
        >>> best.strategy, best.utility
        ({'bet': True}, 1.8)
        """
        from nsprolog.analysis.dt import best_strategy

        return best_strategy(self.inquiry(queries=[], **options))

    def lfi(
        self,
        examples: Any,
        *,
        iterations: int = 10_000,
        tolerance: float | None = None,
        seed: int = 0,
        normalize: bool = True,
        **options: Any,
    ) -> "Fit":
        """The most likely ``t(...)`` weights, by expectation-maximisation. It changes no clause.

        examples: evidence files, or a dictionary of observations for each interpretation.
        iterations, tolerance: the most steps from one start, and the least gain in log-likelihood.
        normalize: false lets a disjunction of ``t(_)`` weights sum to less than one.

        >>> Program.from_string("t(_)::rain.").lfi([{"rain": day < 1} for day in range(4)]).weights
        {'rain': 0.25}
        """
        from nsprolog.lfi.learning import learn

        inquiry = self.inquiry(queries=[], method="exact", **options)
        inquiry.request = inquiry.request._replace(has_own_evidence=False)
        return learn(inquiry, examples, iterations, tolerance, seed, normalize)

    def sample(self, n: int = 1, seed: int | None = None, **options: Any) -> "list[World]":
        """`n` exact samples given the evidence. Options are as for `inquiry`.

        >>> Program.from_string("0.3::a. q :- a. evidence(a). query(q).").sample()[0].queries
        {'q': True}
        """
        from nsprolog.analysis.sample import sample

        return list(sample(self.inquiry(**options), n, seed))

    def estimate(self, n: int = 10_000, seed: int | None = None, **options: Any) -> Results:
        """For each answer, the share of `n` samples in which it holds. Options are as for `sample`.

        >>> Program.from_string("0.3::a. q :- a. evidence(a). query(q).").estimate(10)
        {'q': 1.0}
        """
        from nsprolog.analysis.sample import sample

        check_count("the number of samples", n)
        counts = Counter[str]()  # by text, since worlds run one by one have their own answers
        for world in sample(self.inquiry(**options), n, seed):
            counts.update({text: int(holds) for text, holds in world.queries.items()})
        shares = [(self.theory.term(text), count / n) for text, count in counts.items()]
        return Results(shares, "probability", self.theory.operators)

    def explain(self, top: int = 3, **options: Any) -> "dict[str, Explanation]":
        """Each answer's `top` best proofs and strongest influences. Options are as for `inquiry`.

        >>> why = Program.from_string("0.3::a. 0.6::b. q :- a. q :- b. query(q).").explain()["q"]
        >>> [step.goal for step in why.proofs[0].steps], why.influences[0][:2]
        (['q', 'b'], ('b', 0.7))
        """
        from nsprolog.analysis.explain import explain

        return explain(self.inquiry(**options), top)

    def ground(self, format: str = "pl", **options: Any) -> str:
        """The relevant ground program as ``pl`` or ``dimacs`` text. Options are as for `inquiry`.

        >>> Program.from_string("0.3::p(X) :- between(1, 9, X). query(p(2)).").ground().split()
        ['0.3::p(2).', 'query(p(2)).']
        """
        from nsprolog.analysis.export import exported

        return exported(self.inquiry(**options), format)

    def save_sdds(self, path: str | os.PathLike[str], **options: Any) -> dict[str, Path]:
        """Write an .sdd file for each answer, and their .vtree. Options are as for `inquiry`."""
        from nsprolog.analysis.export import save_sdds

        return save_sdds(self.inquiry(**options), Path(path))

    def draw(self, max_nodes: int | None = None, **options: Any) -> "Drawing":
        """A picture of the circuit, or of its top if it is large. Options are as for `inquiry`."""
        from nsprolog.analysis.draw import draw

        return draw(self.inquiry(**options), max_nodes)

    def inquiry(
        self,
        *,
        queries: Iterable[Any] | None = None,
        evidence: Mapping[Any, bool | None] | None = None,
        weights: Mapping[Any, Any] | None = None,
        limits: Limits | None = None,
        budget: Budget | None = None,
        labelling: Labelling | None = None,
        grounder: Grounder | None = None,
        **settings: Any,
    ) -> Inquiry:
        """A question to this program. `settings` are those of `labelling`, unless one is given.

        queries: goals, as text or terms, in place of the program's.
        evidence: truth values that add to or replace the program's; `None` drops an observation.
        weights: other weights for heads, for this call only. A key may have variables.
        limits: for this call. Pass a `budget` instead to read its times and sizes afterwards.
        """
        budget = budget or Budget(limits or self.theory.limits)
        request = request_of(self.theory, queries, evidence, weights)
        labelling = labelling or self.labelling(budget=budget, **settings)
        return Inquiry(self.theory, labelling, request, budget, grounder)

    def labelling(
        self,
        semiring: Any = None,
        semantics: str | None = None,
        method: str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        tensors: Mapping[str, Any] | None = None,
        model: "Model | None" = None,
        budget: Budget | None = None,
    ) -> Labelling:
        """What gives choices their values. It is the one place that decides if torch is needed.

        semiring: a SPEC or a semiring object; by default the program's, or else probability.
        semantics, method: by default the program's, or else ``worlds`` and ``exact``.
        checkpoint: a file from ``nsprolog train``.
        tensors: sources for ``tensor(Name(Index))``, beside those that the program declares.
        model: a `Model` of this program, in place of all the others.
        """
        finish_loading(self.theory)
        settings = {"semantics": semantics, "method": method}
        if model is not None:
            if any(
                given is not None for given in (semiring, checkpoint, tensors, *settings.values())
            ):
                raise ProgramError("a model has its own semiring and parameters; give no others")
            if not hasattr(model, "labelling"):
                raise ProgramError(f"model must be an nsprolog.Model, not {type(model).__name__}")
            return model.labelling()
        if not (checkpoint or tensors) and (scalar := self._scalar_semiring(semiring, budget)):
            return ScalarLabelling(scalar, mode_of(self.theory, **settings))
        if checkpoint is None and not self._has_remarked:
            import logging

            for remark in self.remarks(is_trained=False):
                logging.getLogger(__name__).warning("%s", remark)
        return self.model(semiring, checkpoint, tensors=tensors, **settings).labelling()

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

    def remarks(self, is_trained: bool) -> list[str]:
        """Notes on what is allowed but unlikely to be meant, such as an untrained network.

        Unless they have been asked for, they are logged before the first answer from a network.
        """
        from nsprolog.analysis.remarks import remarks

        self._has_remarked = True
        return list(remarks(self.theory, is_trained))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_grounder": None}

    def _scalar_semiring(self, semiring: Any, budget: Budget | None) -> ScalarSemiring | None:
        """The torch-free form of a semiring, or `None` if it or this program needs a `Model`."""
        theory, position = self.theory, None
        weights = (parse_weight(w) for clause in theory.single for w in clause.weights)
        has_tensors = bool(theory.declarations) or any(map(needs_tensors, weights))
        if semiring is None and "semiring" in theory.settings:
            semiring, position = theory.settings["semiring"]
        elif semiring is None:
            if theory.directives and not has_tensors:  # one of them may set ProbLog's semiring
                plain, budget = self.labelling("probability"), budget or Budget(theory.limits)
                Inquiry(theory, plain, Request(), budget).grounder.run_directives()
            semiring = theory.problog_semiring or "probability"
        if not isinstance(semiring, str | Struct):
            from nsprolog.interop.semirings import ProblogSemiring, is_problog_semiring

            return ProblogSemiring(semiring) if is_problog_semiring(semiring) else None
        scalar = scalar_semiring(semiring, position)
        return None if has_tensors else scalar


def _library_path(name: str) -> Path | None:
    return import_module("nsprolog.interop.package").library_path(name)


def _load_python(path: Path, theory: Theory) -> None:
    import_module("nsprolog.interop.exports").load_python(path, theory)


def _foreign_term(goal: Any) -> Term | None:
    if "problog" in sys.modules and type(goal).__module__.startswith("problog."):
        return import_module("nsprolog.interop.conversion").from_problog_term(goal)
    return None


_LOADERS = Loaders(_library_path, _load_python, _foreign_term)
