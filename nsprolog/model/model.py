"""A program, its networks and its semiring as one torch module."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from nsprolog.circuit import Circuit
from nsprolog.errors import Error, NetworkError, ProgramError
from nsprolog.evaluate.scalar import ZeroEvidence
from nsprolog.ground.formula import TRUE, Choice
from nsprolog.ground.grounder import Answer, Grounder
from nsprolog.ground.theory import Theory
from nsprolog.inference.questions import Question, Results, evidence_error, pose
from nsprolog.limits import Budget, Limits
from nsprolog.model import declarations
from nsprolog.model.batches import evaluate_circuits, evaluate_goals, evaluate_template
from nsprolog.model.execution import Execution, Resources, element_start, outcome_values
from nsprolog.model.goals import Evidence, Goal, as_term, observations
from nsprolog.model.graph import Graph
from nsprolog.model.layer import Layer
from nsprolog.model.networks import Networks
from nsprolog.model.parameters import Embeddings, LearnedWeights, Parameters, Weights, key_of
from nsprolog.model.preparation import Preparer, Progress
from nsprolog.model.sharing.slots import fill, tensor_slot
from nsprolog.model.starting import learnable_choices
from nsprolog.model.templates import Prepared, Template
from nsprolog.semirings import tensor_semiring
from nsprolog.semirings.labels import encodes_alike
from nsprolog.semirings.laws import law_loss
from nsprolog.semirings.observation import Observed, observing
from nsprolog.syntax.terms import Term, standard_order


@contextmanager
def evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Switch a module to evaluation, and then each of its parts back to the mode that it had."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training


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
        program: Theory,
        networks: Mapping[str, Any] | None = None,
        semiring: Any = None,
        tensors: Mapping[str, Any] | None = None,
        *,
        embeddings: int | None = None,
        cache: str | Path | None = None,
        limits: Limits | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(program, Theory):
            kind = type(program).__name__
            raise ProgramError(
                f"a Model takes a Program, such as Program.from_file(...), not {kind}"
            )
        self.program = program
        self.limits = limits or program.limits
        self.cache = None if cache is None else Path(cache)
        networks, tensors = _by_name(networks, "networks"), _by_name(tensors, "tensors")
        self.networks = Networks(declarations.networks(program, networks) | networks)
        self.tensors = declarations.tensors(program, tensors) | tensors
        spec, position = program.semiring or ("probability", None)
        spec, position = (spec, position) if semiring is None else (semiring, None)
        home = program.directory if semiring is None else None
        self.semiring = tensor_semiring(spec, home, program.allow_python, position)
        first = next((p for p in self.parameters() if p.is_floating_point()), torch.empty(0))
        self.weights = Weights(program.clauses, self.semiring.weighting).to(first.device)
        patterns = declarations.embeddings(program, embeddings)
        self.embeddings = Embeddings(patterns, first.dtype).to(first.device)
        self.elements = Parameters(first.dtype).to(first.device)
        self._observed = Observed()
        self._prepared_for: Any = None
        self._preparer: Preparer | None = None
        for choice in learnable_choices(program):
            with suppress(Error):  # it is reported if a goal needs the choice
                self._add_parameters(self._current().translator.graph([choice])[0])

    def forward(self, goals: Iterable[Goal | Prepared | Term], log: bool = False) -> Tensor:
        """The value of each goal, ``[batch]`` (and dim, for vector semirings).

        The goals may differ in every way, and each network is still called once. With `log`, this
        is `log_prob`.
        """
        resources = self.resources()
        with self.observing():
            return evaluate_goals(resources, self._prepare(goals, resources, each=False), log)

    def log_prob(self, goals: Iterable[Goal | Prepared | Term]) -> Tensor:
        """The log-probability of each goal, ``[batch]``."""
        return self(goals, log=True)

    def prepare(
        self, goals: Iterable[Goal | Prepared | Term], on_progress: Progress | None = None
    ) -> list[Prepared]:
        """Check, ground and compile goals, and make the parameters that they are the first to need.

        The results can stand in for the goals, at no further cost. `on_progress(done, total)`
        counts the shapes that have been compiled.
        """
        prepared = self._prepare(goals, self.resources(), False, on_progress)
        for template in dict.fromkeys(goal.template for goal in prepared):
            self._add_parameters(template.graph)
        if self.embeddings.accepts(""):
            for goal in prepared:
                self._add_embeddings(goal.template, goal.values)
        return prepared

    def distributions(self, goals: Iterable[Goal | Term]) -> list[dict[Term, Tensor]]:
        """For each goal, its ground instances with their values, in standard order."""
        resources = self.resources()
        prepared = self._prepare(goals, resources, each=True)
        values = iter(evaluate_goals(resources, prepared, log=False))
        found = []
        for goal in prepared:
            constants = [
                tensor_slot(number) if isinstance(value, Tensor) else value
                for number, value in enumerate(goal.values)
            ]
            terms = [
                fill(goal.template.answers[root], constants.__getitem__) for root in goal.roots
            ]
            found.append(dict(sorted(zip(terms, values), key=lambda pair: standard_order(pair[0]))))
        return found

    def layer(self, goal: Term, inputs: Sequence[str] = (), evidence: Evidence = ()) -> Layer:
        """A module from the tensors named in `inputs` to the values of all answers of `goal`."""
        inputs = [inputs] if isinstance(inputs, str) else list(inputs)
        template = self._current().template(Goal(goal, evidence), inputs, Budget(self.limits))
        if not template.answers:
            raise ProgramError(f"the goal {goal} has no answers")
        self._add_parameters(template.graph)
        self._add_embeddings(template, [torch.empty(0)] * len(inputs))
        return Layer(self, template, inputs)

    def solve(
        self,
        queries: Iterable[Term] | None = None,
        evidence: Evidence | None = None,
        budget: Budget | None = None,
        order: int | None = None,
    ) -> Results:
        """The values of `queries`, by default the program's, as plain numbers or lists.

        It runs in evaluation mode, without gradients. `order` is a seed for another vtree.
        """
        budget = budget or Budget(self.limits)
        operators = self.program.operators
        goals = None if queries is None else [as_term(query, operators) for query in queries]
        pairs = [(as_term(goal, operators), truth) for goal, truth in observations(evidence or ())]
        return self.answer(pose(Grounder(self.program, budget), goals, pairs), budget, order)

    def answer(self, question: Question, budget: Budget, order: int | None = None) -> Results:
        """`solve`, for a question that has been grounded."""

        def values_of(question: Question) -> tuple[Circuit, list[Any]]:
            preparer = self._current()
            ground = preparer.compiler.ground(question, budget, order)
            with budget.stage("evaluating"), torch.no_grad(), evaluation_mode(self):
                template = Template(ground, preparer.translator)
                values, _ = evaluate_template(self.resources(), template, (), 1, log=False)
            return ground.circuit, values[0].tolist()

        def is_impossible(literals: list[int]) -> bool:
            seen = [item for item in question.observations if item.literal in literals]
            try:
                values_of(question._replace(answers=certain, observations=seen))
            except ZeroEvidence:
                return True
            return False

        certain = [Answer("true", TRUE)]
        try:
            circuit, values = values_of(question._replace(answers=question.answers or certain))
        except ZeroEvidence:
            raise evidence_error(question.observations, is_impossible) from None
        return question.results(circuit, values, self.semiring.spec)

    def outcome_count(self, choice: Choice) -> int:
        """The number of heads of a ground choice, and one more if it may pick none of them."""
        return self._current().translator.outcome_count(choice)

    def is_labelled(self, choice: Choice) -> bool:
        """Whether a ground choice gives its labels directly, in place of weights."""
        return self._current().translator.is_labelled(choice)

    def choice_weights(self, choices: Sequence[Choice]) -> list[Tensor]:
        """The current weights ``[heads]`` of ground choices, with one call of each network.

        A choice that gives its labels directly has those instead, ``[outcomes, dim]``.
        """
        graph, nodes = self._current().translator.graph(choices)
        execution = Execution(self.resources(), graph)
        return [execution.weights(node)[0] for node in nodes]

    def circuit_values(
        self, circuit: Circuit, choices: Sequence[Choice], weights: Sequence[Tensor]
    ) -> Tensor:
        """The values ``[roots, ...]`` of a circuit over `choices`, differentiable in `weights`.

        `weights` is as from `choice_weights`, and the circuit must have the exact scope.
        """
        translator, semiring = self._current().translator, self.semiring
        encoded = any(map(translator.is_labelled, choices)) or not encodes_alike(semiring)
        parts = []
        for choice, row in zip(choices, weights):
            none = translator.outcome_count(choice) > len(choice.heads)
            kind = None if translator.is_labelled(choice) else none
            parts.append(outcome_values(semiring, row[None, None], kind, encoded)[0])
        empty = self.elements.like.new_zeros(1, 0, *[semiring.dim] * encoded)
        return evaluate_circuits(circuit, semiring, torch.cat([empty, *parts], 1), log=False)[0]

    def learned(self) -> list[LearnedWeights]:
        """The current values of the ``t(...)`` weights."""
        return self.weights.learned()

    def law_loss(self) -> Tensor:
        """The weighted loss for laws that the semiring does not hold by construction, or 0."""
        return law_loss(self.semiring, self._observed)

    @contextmanager
    def observing(self) -> Iterator[None]:
        """In training, keep a sample of the values within this block for `law_loss`."""
        if not (self.training and self.semiring.soft_laws):
            yield
            return
        with observing() as self._observed:
            yield

    def resources(self) -> Resources:
        """The parts on which evaluation draws."""
        parts = self.weights, self.embeddings, self.elements
        return Resources(self.semiring, self.networks, self.tensors, *parts, self.elements.like)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_preparer": None}

    def _current(self) -> Preparer:
        """The preparer, made anew if the program, the semiring or the networks have changed."""
        setting = id(self.semiring), tuple(self.networks.returns.items())
        if self._preparer is None or self._preparer.is_stale or setting != self._prepared_for:
            self._preparer = Preparer(self.program, self.resources(), self.cache)
            self._prepared_for = setting
        return self._preparer

    def _prepare(
        self, goals: Any, resources: Resources, each: bool, on_progress: Progress | None = None
    ) -> list[Prepared]:
        if isinstance(goals, str | Goal | Prepared) or not isinstance(goals, Iterable):
            raise ProgramError("expected a list of goals; put a single goal in a list")
        goals = list(goals)
        if each and any(type(goal) is Prepared for goal in goals):
            raise ProgramError(
                "a prepared goal has one value; ask for instances with the goal itself"
            )
        if all(type(goal) is Prepared for goal in goals):
            return goals
        return self._current().prepare(goals, resources, each, Budget(self.limits), on_progress)

    def _add_parameters(self, graph: Graph) -> None:
        for operation, _, detail in graph.nodes:
            if operation[0] == "learned":
                self.weights.add_plan(*detail)
            elif operation[0] == "embedded":
                for key in detail:
                    if key not in self.elements:
                        self.elements.add(key, element_start(key, self.semiring.dim))

    def _add_embeddings(self, template: Template, values: Sequence[Any]) -> None:
        for source, index in template.lookups(values):
            if source is None and key_of(index[0]) not in self.embeddings:
                self.embeddings.add(key_of(index[0]), self.embeddings.start(index[0]))
