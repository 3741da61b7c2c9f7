"""The tabled search under proofs, in which a branch's condition is the factors of its product.

So a condition keeps its order and its repeats, and an answer has a body for each of its proofs.
A literal is weighted if one of its proofs uses a weight. Any other only counts proofs.
"""

from typing import Any

from nsprolog.errors import Position, ProgramError
from nsprolog.ground import tabling
from nsprolog.ground.faults import indicator
from nsprolog.ground.formula import FALSE, TRUE, Body, Formula, Outcome
from nsprolog.ground.machine import FIRST, MODE, RETURN, TABLED, Frame, Machine, Site, Step
from nsprolog.ground.solver import ALWAYS, Solver
from nsprolog.ground.store import Predicate
from nsprolog.ground.unify import Terms
from nsprolog.syntax.terms import Struct, Var, deref, operands, subterms

_NO_ORDER = "a sum over proofs has no first proof"


class ProofFormula(Formula):
    """A ground program whose bodies are products, and whose nodes are sums.

    recursive: the predicate of each node that may be on a cycle.
    negations: the nodes that negate their one literal, each with the place where that is written.
    """

    def __init__(self, theory: Any) -> None:
        super().__init__()
        self.theory = theory
        self.recursive: dict[int, Predicate] = {}
        self.negations: dict[int, Position | None] = {}


class _Return:
    """The step that ends an untabled call, whose factors begin at `start`, and brackets them."""

    def __init__(self, start: int, then: Step) -> None:
        self.start, self.then = start, then

    def __call__(self, machine: Machine) -> Step:
        cond = machine.cond
        if len(cond) > self.start + 1:
            machine.cond = (*cond[: self.start], machine.formula.add_node([cond[self.start :]]))
        return self.then


class ProofSolver(Solver):
    """Finds every proof of a goal. What needs a goal to be simply true or false refuses weights."""

    counts_proofs = True
    formula: ProofFormula

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.formula = ProofFormula(self.database)
        self._weighted: dict[int, bool] = {TRUE: False}
        self._unfinished: dict[int, tabling.Table] = {}
        self._has_weights: dict[Predicate, bool] = {}

    def assume(self, literal: int) -> bool:
        if literal != TRUE:
            self.cond = (*self.cond, literal)
        return literal != FALSE

    def choose(self, literal: int) -> bool:
        # The label comes before the body, but only the body tells which label it is.
        start, cond = getattr(self.env[RETURN], "start", 0), self.cond
        self.cond = (*cond[:start], literal, *cond[start:])
        return True

    def merge(self, bodies: list[Body]) -> int:
        if len(bodies) == 1 and len(bodies[0]) <= 1:
            return bodies[0][0] if bodies[0] else TRUE
        return self.formula.add_node(bodies)

    def published(self, node: int, table: Any) -> None:
        self._unfinished[node] = table
        if table.predicate is not None:
            self.formula.recursive[node] = table.predicate

    def is_certain(self, literal: int) -> bool:
        known, nodes = self._weighted, self.formula.nodes
        pending, seen, is_final = [abs(literal)], {abs(literal)}, True
        while pending:
            node = pending.pop()
            if known.get(node, type(nodes[node]) is Outcome):
                known[abs(literal)] = True
                return False
            if node not in known:
                is_final &= node not in self._unfinished or self._unfinished[node].index < 0
                new = [child for child in self.formula.children(node) if child not in seen]
                seen.update(new)
                pending += new
        if is_final:
            known.update(dict.fromkeys(seen, False))
        return True

    def uncertain(self, cond: Body) -> Body:
        """Nothing, since the builtins that ask cannot go on with a weighted goal."""
        self._refuse(cond, "its solutions cannot be collected, nor can a side effect follow it")
        return ()

    def deny(self, literal: int, is_final: bool) -> bool:
        if literal == FALSE or (is_final and self.is_certain(literal)):
            return literal == FALSE
        node = self.formula.add_node([(-literal,)])
        self.formula.negations[node] = self.site.position if self.site else None
        return self.assume(node)

    def needs_all_proofs(self, goals: Terms) -> bool:
        if any(type(deref(part)) is Var for goal in goals for part in operands(goal, ",")):
            return True
        terms = (term for goal in goals for term in subterms(goal))
        names = {term.name if type(term) is Struct else term for term in terms}
        return "call" in names or not names.isdisjoint(self.database.uncertain_names())

    def cut(self, height: int, stop: int | None = None) -> None:
        if height < len(self.stack):
            self._refuse(self.cond[len(self.stack[height][2]) :], f"{_NO_ORDER} for a cut to keep")
        if stop is None:
            del self.stack[height:]
        for point in self.stack[height:stop]:
            point[0] = None

    def thrown_under(self, height: int) -> Body:
        self._refuse(self.cond[len(self.stack[height][2]) :], "no error can be caught after it")
        return ()

    def invoke(self, site: Site, args: Terms, then: Step) -> Step | None:
        if site.modes[TABLED] != FIRST or self.env[MODE] == FIRST:
            return super().invoke(site, args, then)
        start, outer = len(self.cond), self.site

        def commit(_: Machine) -> Step:
            self.site = outer if site.clause is None else site
            reason = f"{_NO_ORDER}, so it cannot come before a cut or be a condition"
            self._refuse(self.cond[start:], reason)
            self.cond = self.cond[:start]
            return then

        return super().invoke(site, args, commit)

    def forget_tables(self) -> None:
        super().forget_tables()
        self._has_weights.clear()

    def _policy(self, predicate: Predicate, mode: int) -> int:
        # A fact that is stated twice is one atom with two proofs, which a mean can tell.
        if mode == TABLED and predicate.only_facts and not self._has_effects:
            is_own = not (predicate.module.needs_no_tables or predicate in self._untabled)
            if is_own and len({rule.args for rule in predicate.rules}) < len(predicate.rules):
                return ALWAYS
        return super()._policy(predicate, mode)

    def _call_untabled(
        self, predicate: Predicate, args: Terms, then: Step, caller: Frame, mode: int
    ) -> Step | None:
        if not predicate.only_facts:
            if predicate not in self._has_weights:
                own = any(rule.clause.weights for rule in predicate.rules)
                self._has_weights[predicate] = own or self.database.seems_uncertain(predicate)
            if self._has_weights[predicate]:
                then = _Return(len(self.cond), then)
        return super()._call_untabled(predicate, args, then, caller, mode)

    def _call_tabled(self, *arguments: Any, probe: bool = False) -> Step | None:
        *call, take = arguments
        site = self.site

        def resume(*given: Any) -> Any:
            self.site = site  # a refusal is to point at the call, and not into it
            return take(*given)

        return super()._call_tabled(*call, resume, probe=probe)  # type: ignore[call-arg,misc]

    def _refuse(self, cond: Body, reason: str) -> None:
        if not all(map(self.is_certain, cond)):
            goal = "a goal" if self.site is None else indicator(*self.site.key)
            raise ProgramError(f"{goal} involves a weight, and under proofs {reason}")
