"""A program, its networks and its semiring as one torch module."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from itertools import chain, filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from nsprolog.circuit import Circuit
from nsprolog.errors import Error, NetworkError, ProgramError
from nsprolog.evaluate.dispatch import is_normalised
from nsprolog.evaluate.eager import uncompiled
from nsprolog.ground.formula import Choice
from nsprolog.ground.grounder import finish_loading
from nsprolog.ground.theory import Theory
from nsprolog.inference.answering import Inquiry
from nsprolog.inference.modes import mode_of
from nsprolog.inference.questions import Results, request_of
from nsprolog.io.inputs import Inputs
from nsprolog.limits import Budget, Limits
from nsprolog.model import declarations
from nsprolog.model.batches import evaluate_goals
from nsprolog.model.best import best_instances
from nsprolog.model.choices import LearnedLabels, LearnedShares
from nsprolog.model.elements import ElementPairs, ElementTable
from nsprolog.model.execution import Resources
from nsprolog.model.goals import Evidence, Goal
from nsprolog.model.graph import Graph
from nsprolog.model.labelling import ModelLabelling
from nsprolog.model.layer import Layer
from nsprolog.model.likelihood import Normaliser
from nsprolog.model.mixtures import Mixtures
from nsprolog.model.networks import Networks
from nsprolog.model.parameters import Embeddings, LearnedWeights, Weights, key_of
from nsprolog.model.preparation import Preparer
from nsprolog.model.sharing.compiler import Progress
from nsprolog.model.starting import learnable_choices
from nsprolog.model.templates import Contest, Prepared
from nsprolog.semirings import tensor_semiring
from nsprolog.semirings.laws import law_loss
from nsprolog.semirings.observation import Observed, observed_by
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Struct, Term, in_standard_order

if TYPE_CHECKING:
    from nsprolog.model.deferred import Deferrer
    from nsprolog.model.ranking import Ranked


def _by_name(given: Any, argument: str) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping | nn.ModuleDict):
        raise NetworkError(
            f'{argument} is a dictionary by the names in the program, such as {{"name": ...}}, '
            f"not a {type(given).__name__}"
        )
    return {} if given is None else dict(given.items())


class Model(nn.Module):
    """A program whose networks, ``t(_)`` weights and semiring can be trained together.

    networks: a module for each name in the program's ``nn(...)``, perhaps wrapped in `Logits` or
        `Elements`.
    semiring: a SPEC or a semiring. The default is the program's, or else probability.
    tensors: the sources that ``tensor(Source(Index))`` reads: tensors, or anything to index.
    semantics, method: the default is the program's, or else ``worlds`` and ``exact``.
    embeddings: the size of the vector that ``embed/2`` gives any term without a declared one.
    cache: a folder in which compiled goals are kept for later runs.
    limits: the limits of each call that grounds and compiles.

    Arguments take the place of the program's own declarations.

    >>> from nsprolog import Program
    >>> program = Program.from_string('''
    ...     nn(net, [X], D, [0, 1]) :: bit(X, D).
    ...     total(A, B, Sum) :- bit(A, X), bit(B, Y), Sum is X + Y.''')
    >>> model = Model(program, {"net": nn.Softmax(-1)}, tensors={"x": torch.zeros(9, 2)})
    >>> model(["total(tensor(x(0)), tensor(x(1)), 1)", "bit(tensor(x(5)), 0)"])
    tensor([0.5000, 0.5000])
    >>> model.layer("total(A, B, S)", inputs=["A", "B"])(A=torch.zeros(1, 2), B=torch.zeros(1, 2))
    tensor([[0.2500, 0.5000, 0.2500]])
    """

    def __init__(
        self,
        program: Any,
        networks: Mapping[str, Any] | None = None,
        semiring: Any = None,
        tensors: Mapping[str, Any] | None = None,
        *,
        semantics: str | None = None,
        method: str | None = None,
        embeddings: int | None = None,
        cache: str | Path | None = None,
        limits: Limits | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(theory := getattr(program, "theory", None), Theory):
            kind = type(program).__name__
            raise ProgramError(
                f"a Model takes a Program, such as Program.from_file(...), not {kind}"
            )
        finish_loading(theory)
        self.program, self.theory = program, theory
        self.mode = mode_of(theory, semantics, method)
        self.limits = limits or theory.limits or Limits()
        self.cache = None if cache is None else Path(cache)
        networks, tensors = _by_name(networks, "networks"), _by_name(tensors, "tensors")
        spec, position = theory.settings.get("semiring", ("probability", None))
        spec, position = (spec, position) if semiring is None else (semiring, None)
        home = theory.directory if semiring is None else None
        with Inputs().recording() as self.inputs:
            self.networks = Networks(declarations.networks(theory, networks) | networks)
            self.tensors = declarations.tensors(theory, tensors) | tensors
            self.semiring = tensor_semiring(spec, home, theory.allow_python, position)
        text = show(spec) if isinstance(spec, Struct) else spec if isinstance(spec, str) else None
        self._stated = type(self.semiring), text
        held = chain(self.networks.parameters(), self.networks.buffers(), self.parameters())
        first = next((tensor for tensor in held if tensor.is_floating_point()), torch.empty(0))
        if text is not None:  # a caller's own module stays where it is
            self.semiring.to(first.device)
        self.weights = Weights(theory.clauses, self.semiring.weighting).to(first.device)
        patterns = declarations.embeddings(theory, embeddings)
        self.embeddings = Embeddings(patterns, first.dtype).to(first.device)
        elements = ElementTable if self.mode.sums_proofs else ElementPairs
        self.elements = elements(first.dtype).to(first.device)
        self._observed, self._mixtures = Observed(), Mixtures()
        self._prepared_for: Any = None
        self._preparer: Preparer | None = None
        self._deferring: Deferrer | None = None
        graphs = []
        for choice in learnable_choices(theory, self.labelling()):
            with suppress(Error):  # it is reported if a goal needs the choice
                graphs.append(self._current().translator.graph([choice])[0])
        self.make_graph_parameters(graphs)

    @uncompiled
    def forward(self, goals: Iterable[Goal | Prepared | Term], log: bool = False) -> Tensor:
        """The value of each goal, ``[batch]`` (and dim, for vector semirings).

        The goals may differ in every way, and each network is still called once. With `log`, this
        is `log_prob`.
        """
        ready = self.ready(goals)
        if any(type(goal) is not Prepared for goal in ready):
            return self._deferrer().by_group(ready, partial(self._group_values, log=log))
        return self.evaluate(ready, log)

    def log_prob(self, goals: Iterable[Goal | Prepared | Term]) -> Tensor:
        """The log-probability of each goal, ``[batch]``.

        Where the semiring's values are only scores, they are normalised over the other values of
        the goal's result, or else against its negation. A ``rank`` directive says against what.
        """
        return self(goals, log=True)

    def rank(self, goals: Iterable[Any], known: Mapping[Any, Any] | None = None) -> "Ranked":
        """Where goals stand among the candidates that the program's ``rank`` directives give.

        It returns their `log_prob`, their `ranks` and the `sizes` of their fields, each [batch].
        """
        ready = self.ready(goals)
        if not ready or not all(getattr(goal, "ranking", None) for goal in ready):
            raise ProgramError("to be ranked, each goal needs a rank directive that fits it")
        return self._deferrer().rank(ready, known or {})

    def prepare(
        self, goals: Iterable[Goal | Prepared | Term], on_progress: Progress | None = None
    ) -> list[Prepared]:
        """Check, ground and compile goals, and make the parameters that they are the first to need.

        The results can stand in for the goals, at no further cost. `on_progress(done, total)`
        counts the shapes that have been compiled.
        """
        prepared = self.ready(goals, on_progress=on_progress)
        self.make_parameters([goal for goal in prepared if type(goal) is Prepared])
        if any(type(goal) is not Prepared for goal in prepared):
            return self._deferrer().prepare(prepared)
        return prepared

    def distributions(
        self, goals: Iterable[Goal | Term], log: bool = False
    ) -> list[dict[Term, Tensor]]:
        """For each goal, its ground instances in standard order, with values or `log_prob`."""
        ready = self.ready(goals, each=True)
        found: list[Any] = [None] * len(ready)
        if any(type(goal) is not Prepared for goal in ready):
            with self.observed():
                found = self._deferrer().distributions(ready, log)
        rest = {at: getattr(x, "goal", x) for at, x in enumerate(ready) if found[at] is None}
        prepared = self.compiled(list(rest.values()), each=True)
        values = iter(self.evaluate(prepared, log))
        for at, goal in zip(rest, prepared):
            found[at] = dict(zip(goal.answers, values))
        return [dict(in_standard_order(x.items(), lambda pair: pair[0])) for x in found]

    def best(self, goals: Iterable[Goal | Term], top: int = 1) -> list[Results]:
        """For each goal, its `top` best instances as from `solve`, even of too many to list.

        `is_proved` on a result says whether it is certain that no other instance is better.
        """
        if isinstance(goals, str | Goal) or not isinstance(goals, Iterable):
            raise ProgramError("expected a list of goals; put a single goal in a list")
        return best_instances(self, list(goals), top)

    def layer(self, goal: Term, inputs: Sequence[str] = (), evidence: Evidence = ()) -> Layer:
        """A module from the tensors named in `inputs` to the values of all answers of `goal`."""
        inputs = [inputs] if isinstance(inputs, str) else list(inputs)
        prepared = self._current().layer_goal(Goal(goal, evidence), inputs, Budget(self.limits))
        if not prepared.roots:
            raise ProgramError(f"the goal {goal} has no answers")
        self.make_parameters([prepared])
        return Layer(self, prepared, inputs)

    def solve(
        self,
        queries: Iterable[Term] | None = None,
        evidence: Evidence | None = None,
        budget: Budget | None = None,
    ) -> Results:
        """As `Program.solve`: plain numbers by text, in evaluation mode and without gradients."""
        return self.inquiry(queries, evidence, budget).results()

    def inquiry(self, queries: Any, evidence: Any, budget: Budget | None = None) -> Inquiry:
        """A question to this model, given as for `solve`."""
        request = request_of(self.theory, queries, evidence)
        return Inquiry(self.theory, self.labelling(), request, budget or Budget(self.limits))

    def labelling(self) -> ModelLabelling:
        """What gives choices the values that they have in this model."""
        kind, text = self._stated
        stated = text if type(self.semiring) is kind else None
        labelling = ModelLabelling(self.resources(), self.mode, stated)
        labelling.inputs = self.inputs
        return labelling

    def choice_weights(self, choices: Sequence[Choice]) -> list[Tensor]:
        """The current weights ``[heads]`` of ground choices, with one call of each network.

        A choice that gives its labels directly has those instead, ``[outcomes, dim]``.
        """
        return self.labelling().choice_weights(choices)

    def circuit_values(
        self, circuit: Circuit, choices: Sequence[Choice], weights: Sequence[Tensor]
    ) -> Tensor:
        """The values ``[roots, ...]`` of a circuit over `choices`, differentiable in `weights`.

        `weights` is as from `choice_weights`.
        """
        return self.labelling().circuit_values(circuit, choices, weights)

    def learned(self) -> list[LearnedWeights]:
        """The current values of the ``t(...)`` weights."""
        return self.weights.learned()

    def law_loss(self) -> Tensor:
        """The weighted loss for laws that the semiring does not hold by construction, or 0.

        It is taken on the values that the last call in training mode met.
        """
        return law_loss(self.semiring, self._observed)

    def resources(self) -> Resources:
        """The parts on which evaluation draws."""
        parts = self.weights, self.embeddings, (elements := self.elements)
        return Resources(self.semiring, self.networks, self.tensors, *parts, elements.like)

    def ready(
        self, goals: Any, each: bool = False, on_progress: Progress | None = None
    ) -> list[Any]:
        """Goals as they are evaluated: each is `Prepared`, or else `Deferred`.

        With `each`, they have a root for every instance.
        """
        is_one = isinstance(goals, str) or hasattr(goals, "position")
        if is_one or not isinstance(goals, Iterable):
            raise ProgramError("expected a list of goals; put a single goal in a list")
        goals = list(goals)
        if each and any(type(goal) is Prepared for goal in goals):
            raise ProgramError(
                "a prepared goal has one value; ask for instances with the goal itself"
            )
        if not self.mode.sums_proofs and not self._current().directives.are_stated:
            return self.compiled(goals, each, on_progress)
        deferrer = self._deferrer()
        goals = list(map(deferrer.defer, goals))
        compiled = iter(self.compiled(list(filterfalse(deferrer.has, goals)), each, on_progress))
        return [goal if deferrer.has(goal) else next(compiled) for goal in goals]

    def compiled(
        self, goals: Sequence[Any], each: bool = False, on_progress: Progress | None = None
    ) -> list[Prepared]:
        """Goals with their templates."""
        preparer = self._current()
        setting = preparer.origin.setting
        if all(
            type(goal) is Prepared and goal.template.origin.setting == setting for goal in goals
        ):
            return list(goals)
        return preparer.prepare(goals, self.resources(), each, Budget(self.limits), on_progress)

    def contests(self, goals: Sequence[Prepared]) -> list[list[Contest]]:
        """For each root of each goal, what its score is normalised against."""
        preparer, budget = self._current(), Budget(self.limits)
        return [preparer.contests(goal, budget) for goal in goals]

    def negation(self, goal: Prepared) -> Prepared:
        """The goal that holds where a prepared one does not."""
        return self._current().negation(goal, Budget(self.limits))

    def evaluate(self, goals: list[Prepared], log: bool) -> Tensor:
        """The values or log-probabilities at the roots of each goal in turn, ``[roots, ...]``."""
        run = partial(evaluate_goals, self.resources(), log=log, known=self._mixtures)
        with self.observed():
            if not (log and goals and self.has_contests):
                return run(goals)
            normaliser = Normaliser(goals, self.contests(goals))
            return normaliser(run(normaliser.entries))

    def observed(self) -> AbstractContextManager[Any]:
        """In training, keep the values that evaluation meets, for `law_loss`."""
        if not (self.training and self.semiring.soft_laws):
            return nullcontext()
        self._observed = Observed()
        return observed_by(self._observed)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {
            "_preparer": None,
            "_deferring": None,
            "_mixtures": Mixtures(),
        }

    def _current(self) -> Preparer:
        """The preparer, made anew if the program, the semiring or the networks have changed."""
        setting = self.semiring, self.mode, tuple(self.networks.returns.items())
        if self._preparer is None or self._preparer.is_stale or setting != self._prepared_for:
            self._preparer = Preparer(self.theory, self.labelling(), self.cache)
            self._prepared_for, self._deferring = setting, None
        return self._preparer

    @property
    def has_contests(self) -> bool:
        """Whether scores must be normalised to give log-probabilities."""
        return self.mode.sums_proofs or not is_normalised(self.semiring)

    def _deferrer(self) -> "Deferrer":
        from nsprolog.model.deferred import Deferrer  # numba is slow to import

        directives = self._current().directives
        if self._deferring is None:
            self._deferring = Deferrer(self, directives)
        return self._deferring

    def _group_values(self, goals: list[Any], log: bool) -> Tensor:
        if type(goals[0]) is Prepared:
            return self.evaluate(goals, log)
        if log and goals[0].ranking:
            return self.rank(goals).log_prob
        with self.observed():
            deferrer = self._deferrer()
            return (deferrer.log_prob if log else deferrer.values)([each.goal for each in goals])

    def make_parameters(self, goals: list[Prepared]) -> None:
        """Make the parameters that some goals are the first to need."""
        has_parameters = self.make_graph_parameters(dict.fromkeys(g.template.graph for g in goals))
        has_embeddings = self.embeddings.accepts("")
        if (has_parameters or has_embeddings) and self.has_contests:
            pairs = zip(goals, self.contests(goals))
            goals = goals + [g._replace(template=c.template) for g, own in pairs for c in own]
            self.make_graph_parameters(dict.fromkeys(goal.template.graph for goal in goals))
        for goal in goals if has_embeddings else ():
            for source, index in goal.template.lookups(goal.values):
                if source is None and key_of(index[0]) not in self.embeddings:
                    self.embeddings.add(key_of(index[0]), self.embeddings.start(index[0]))

    def make_graph_parameters(self, graphs: Iterable[Graph]) -> bool:
        """Make the parameters that some graphs name, and tell whether they name any."""
        named: dict[LearnedShares | LearnedLabels, list[Any]] = {}
        for graph in graphs:
            for kind, _, detail in graph.nodes:
                if isinstance(operation := graph.operations[kind], LearnedShares | LearnedLabels):
                    named.setdefault(operation, []).append(detail)
        for operation, details in named.items():
            operation.make_parameters(self.resources(), details)
        return bool(named)
