"""Calls: which are tabled, which run as in Prolog, and how errors and side effects cross them.

Tabling merges a call's solutions, which is what keeps the ground program small. It loses their
order and repeats, so goals before a cut and inside findall/3 or catch/3 run clause by clause
instead. Where either way turns out wrong for a predicate, because it has side effects or calls
itself in a loop, the solver notes that and starts the goal again.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from nsprolog.errors import Error, LimitError, ProgramError
from nsprolog.ground import catching, loops, tabling
from nsprolog.ground.clauses import Clause, Rule
from nsprolog.ground.code import IN_PLACE, compile_goal, compile_rule
from nsprolog.ground.database import Database, Journal, MustLoad
from nsprolog.ground.faults import callable_parts, indicator
from nsprolog.ground.machine import (
    ALL,
    CALLER,
    DEPTH,
    FIRST,
    MARK,
    MODE,
    OWNER,
    RETURN,
    TABLED,
    Frame,
    Machine,
    Owner,
    Site,
    Step,
    proceed,
)
from nsprolog.ground.store import Module, Predicate
from nsprolog.ground.unify import Terms, undo, variant
from nsprolog.limits import Budget
from nsprolog.syntax.terms import Term, Var, make_term, variables

# The probability of each answer of a goal, given some evidence. It takes the later stages.
Subquery: TypeAlias = Callable[[Term, list[Term]], dict[Term, float]]

# Which calls of a predicate are tabled.
_NEVER, _IF_GROUND, _IF_LOOPING, ALWAYS = range(4)


class _Restart(Exception):
    pass


class Solver(Machine):
    """Finds the answers of goals in all worlds at once, adding to one formula."""

    def __init__(self, database: Database, budget: Budget, trace: bool = False) -> None:
        super().__init__(budget, trace)
        self.database = database
        self.subquery: Subquery | None = None
        self.journal: Journal = {}
        self.output: list[str] = []
        self.scopes: dict[tuple[frozenset[int], int], Module] = {}
        self.sequence = 0
        self._caches: list[dict[Predicate, tabling.Cache]] = [{}, {}]  # by `Owner.exhaustive`
        self._policies: list[dict[Predicate, int]] = [{}, {}, {}]
        self._looping: list[set[Predicate]] = [set(), set(), set()]  # by mode
        self._untabled: set[Predicate] = set()
        self._has_effects = False
        self._markers: dict[Clause, int] = {}
        self._version = self._version_at_start = database.version

    def solve(
        self, goal: Term, module: Module, site: Site | None, keep_changes: bool = False
    ) -> tabling.Answers:
        """The answers of a goal, as values of its variables.

        Errors point at `site` until a clause is entered. Changes to clauses are undone at the end.
        """
        self.database.read_runs(self.budget)
        if self._looping[FIRST]:  # another goal may find its first solution before any loop
            self._looping[FIRST].clear()
            self._policies[FIRST].clear()
        try:
            while True:
                try:
                    answers = self._attempt(goal, module, site)
                except _Restart:
                    self._roll_back()
                    self._policies = [{}, {}, {}]
                    if self.output or self._has_effects:
                        self.output.clear()
                        self.forget_tables()
                else:
                    if keep_changes:
                        self.journal.clear()
                    self._clear_search()
                    return answers
        except (Error, MemoryError, MustLoad) as error:
            self._clear_search()
            self.forget_tables()  # their negations have not been checked for cycles
            self.early_negations.clear()
            if isinstance(error, MustLoad):
                self.output.clear()
                raise
            fault = (
                error if isinstance(error, Error) else LimitError("out of memory while grounding")
            )
            raise self.blame(fault) from None
        finally:
            self._roll_back()  # the rest can wait for the next goal, which keeps Ctrl-C quick
            if self._has_effects:
                self._has_effects = False
                self.forget_tables()

    def _attempt(self, goal: Term, module: Module, site: Site | None) -> tabling.Answers:
        found: tabling.Answers = []

        def begin(_: Machine) -> Step | None:
            table = tabling.Table(self)
            table.exhaustive = self.counts_proofs
            self.env = tabling.start(self, table, None, tuple(variables(goal)), keep, None)
            return self.call(goal, tabling.add_answer, TABLED, module)

        def keep(_: Machine, table: tabling.Table, *unused: object) -> None:
            found.extend(table.answers)

        self._clear_search()
        if self._version != self.database.version:
            self.forget_tables()
        self.site, self.sequence = site, 0
        for call, made in self.calls_made.items():
            self.calls_to_replay[call] = made + self.calls_to_replay.get(call, deque())
        self.calls_made = {}
        self._version_at_start = self.database.version
        self.run(begin, catching.recover)
        return found

    def _clear_search(self) -> None:
        self.stack.clear()
        self.env = []
        undo(self.trail, 0)
        tabling.abandon(self, 0)

    def _roll_back(self) -> None:
        if self.journal:
            self.database.roll_back(self.journal)
            self.database.version = self._version_at_start

    def forget_tables(self) -> None:
        """Solve every call anew."""
        self._caches, self._policies = [{}, {}], [{}, {}, {}]
        self.scopes.clear()
        self._version = self.database.version

    def tables_of(self, predicate: Predicate) -> list[tabling.Answers]:
        """The answers of each finished call of a predicate."""
        tables = (table for cache in self._caches for table in cache.get(predicate, {}).values())
        return [table for table in tables if isinstance(table, list)]

    def call(self, goal: Term, then: Step, mode: int, module: Module) -> Step | None:
        """Run a term as a goal, with a cut in it kept local."""
        name, args = callable_parts(goal)
        if (name, len(args)) not in IN_PLACE and name != "\\+":
            site = Site(goal, module, (mode, mode, mode))
            site.is_meta = True
            return self.invoke(site, args, then)
        first, slots = compile_goal(goal, module)
        self.env = self.header(then, mode) + slots
        return first

    def header(self, then: Step, mode: int) -> Frame:
        """The header of a frame that is called from the current one."""
        env = self.env
        return [then, env, len(self.stack), env[OWNER], mode, env[DEPTH] + 1, env[MARK]]

    def invoke(self, site: Site, args: Terms, then: Step) -> Step | None:
        """Call the predicate that `site` names, and go on with `then` at each solution."""
        if site.clause is not None:
            self.site = site
        if site.generation != self.database.generation:
            site.target = self.database.resolve(site.key, site.module, site.is_meta)
            site.generation = self.database.generation
        predicate = site.target
        if type(predicate) is not Predicate:
            if predicate is not None:
                step: Step | None = predicate(self, args, then, site)
                return step
            if self.database.unknown_fails:
                return None
            raise self.database.unknown(site.key)
        env = caller = self.env
        mode = site.modes[env[MODE]]
        if then is proceed:
            then, caller = env[RETURN], env[CALLER]
        policy = self._policies[mode].get(predicate)
        if policy is None:
            policy = self._policies[mode][predicate] = self._policy(predicate, mode)
        if policy:
            key, args, unbound = variant(args, self.trail)
            if policy == _IF_LOOPING:
                return self._probe(predicate, key, args, unbound, (then, caller), mode)
            if not unbound or (policy == ALWAYS and self._may_table(predicate, args)):
                self.env = caller
                take = tabling.consume if mode == TABLED else tabling.take_finished
                return self._call_tabled(predicate, key, args, unbound, then, take)
        return self._call_untabled(predicate, args, then, caller, mode)

    def _call_untabled(
        self, predicate: Predicate, args: Terms, then: Step, caller: Frame, mode: int
    ) -> Step | None:
        env = self.env
        depth, marks = env[DEPTH] + 1, env[MARK]
        if not (predicate.only_facts or predicate.module.needs_no_tables):
            marks = loops.watch(self, marks, (predicate, args, self.database.version), mode, depth)
            if marks is None and predicate not in self._looping[mode]:
                self._looping[mode].add(predicate)
                raise _Restart
        header = [then, caller, len(self.stack), env[OWNER], mode, depth, marks]
        return self._try(predicate.candidates(args), args, header)

    def _probe(
        self,
        predicate: Predicate,
        key: Terms,
        args: Terms,
        unbound: tuple[Var, ...],
        continuation: tuple[Step, Frame],
        mode: int,
    ) -> Step | None:
        """Use a call's table if it leads to a loop, and otherwise run it as Prolog would.

        So the result depends on the call alone, not on which other calls have been seen to loop.
        """
        then, caller = continuation

        def decide(answers: tabling.Answers) -> Step | None:
            if not self.recursive <= self._looping[mode] | {None}:
                self._looping[mode] |= self.recursive
                raise _Restart
            if type(answers) is not tabling.LoopedAnswers:
                return self._call_untabled(predicate, args, then, caller, mode)
            self.env = caller
            return tabling.take_answers(self, answers, unbound, then)

        if isinstance(known := self._caches[True].get(predicate, {}).get(key), list):
            return decide(known)
        return self._call_tabled(
            predicate,
            key,
            args,
            unbound,
            then,
            lambda _, t, *__: decide(tabling.finished(t)),
            probe=True,
        )

    def _needs_table(self, predicate: Predicate) -> bool:
        return predicate.declared_tabled or any(predicate in known for known in self._looping)

    def _policy(self, predicate: Predicate, mode: int) -> int:
        if predicate.declared_tabled or (mode == TABLED and self._needs_table(predicate)):
            return ALWAYS
        if predicate in self._looping[mode]:
            return _IF_LOOPING
        # Facts need no table, unless it merges several into the one goal that a scope speaks of.
        may_merge = mode == TABLED and not self._has_effects
        is_plain = predicate.only_facts and not (may_merge and predicate.overlaps)
        if (
            mode == ALL
            or (is_plain and self.trace is None)
            or predicate.module.needs_no_tables
            or predicate in self._untabled
        ):
            return _NEVER
        if (mode == FIRST or self._has_effects) and not self.database.seems_uncertain(predicate):
            return _NEVER
        return _IF_GROUND if mode == FIRST else ALWAYS

    def _may_table(self, predicate: Predicate, args: Terms) -> bool:
        if not tabling.is_large(args) or self._needs_table(predicate):
            return True
        self._untabled.add(predicate)
        del self._policies[TABLED][predicate]
        return False

    def avoid_table(self, predicate: Predicate) -> None:
        """Start again without tabling a predicate, unless it needs its table to end."""
        if not self._needs_table(predicate):
            self._untabled.add(predicate)
            raise _Restart

    def _call_tabled(
        self,
        predicate: Predicate,
        key: Terms,
        args: Terms,
        unbound: tuple[Var, ...],
        then: Step,
        take: tabling.Then,
        probe: bool = False,
    ) -> Step | None:
        exhaustive = probe or self.env[OWNER].exhaustive
        cache = self._caches[exhaustive].get(predicate)
        if cache is None:
            cache = self._caches[exhaustive][predicate] = {}
        table = cache.get(key)
        if isinstance(table, list):
            self.loops_met += type(table) is tabling.LoopedAnswers
            return tabling.take_answers(self, table, unbound, then)
        if table is not None:
            return take(self, table, unbound, then)
        table = cache[key] = tabling.Table(self, predicate, cache, key)
        table.exhaustive = exhaustive
        goal = None if self.trace is None else make_term(predicate.key[0], args)
        root = tabling.start(self, table, goal, unbound, take, then)
        header = [tabling.add_answer, root, len(self.stack), table, TABLED, 0, None]
        return self._try(predicate.candidates(args), args, header)

    def _try(self, rules: Sequence[Rule], args: Terms, header: Frame) -> Step | None:
        if len(rules) == 1 and self.trace is None and not (rule := rules[0]).erased:
            step: Step | None = (rule.enter or compile_rule(rule))(self, rule, args, header)
            return step
        return self.push(self._each_rule(rules, args, header)) if rules else None

    def _each_rule(
        self, rules: Sequence[Rule], args: Terms, header: Frame
    ) -> Iterator[Step | None]:
        version, last = self.database.version, rules[-1]
        for rule in rules:
            if rule is last:
                self.stack.pop()
            if rule.erased and rule.erased <= version:
                yield None
                continue
            if self.trace is not None and rule.clause.number >= 0 and not rule.module.is_library:
                self.cond = (*self.cond, self._marker(rule.clause))
            yield (rule.enter or compile_rule(rule))(self, rule, args, header)

    def _marker(self, clause: Clause) -> int:
        assert self.trace is not None
        if clause not in self._markers:
            node = self._markers[clause] = self.formula.add_node([()])
            self.trace.clauses[node] = clause
            self.trace.certain.add(node)
        return self._markers[clause]

    def owners(self) -> Iterator[Owner]:
        """What is collecting the current solution, from the inside out."""
        owner = self.env[OWNER]
        while owner is not None:
            yield owner
            owner = owner.caller[OWNER]

    def check_certain(self, builtin: str) -> None:
        """Refuse a builtin with a lasting effect in a branch that only some worlds have."""
        owners = list(self.owners())[:-1]
        # A negation that has a proof in some worlds gets this far only in the others.
        undecided = any(owner.predicate is None and owner.solutions for owner in owners)
        if undecided or any(map(self.uncertain, [self.cond, *(o.cond for o in owners)])):
            raise ProgramError(
                f"{builtin} comes after an uncertain goal, so its effect would leak from the "
                "worlds where that goal holds into all others; write a rule instead"
            )

    def before_change(self, builtin: str) -> None:
        """Make sure that a change to the clauses happens once, in order, and in every world."""
        self.check_certain(builtin)
        tabled = {owner.predicate for owner in self.owners() if owner.predicate is not None}
        for predicate in filter(self._needs_table, tabled):
            name = indicator(*predicate.key)
            raise ProgramError(f"{builtin} cannot be used within {name}, which is tabled")
        if tabled or not self._has_effects:
            self._untabled |= tabled
            self._has_effects = True
            raise _Restart
        self.forget_tables()

    def before_output(self) -> None:
        """Make sure that a certain predicate writes at each call, as it would in Prolog."""
        tabled = set()
        for owner in self.owners():
            if (predicate := owner.predicate) is not None:
                if self._needs_table(predicate) or self.database.seems_uncertain(predicate):
                    break
                tabled.add(predicate)
        if tabled:
            self._untabled |= tabled
            raise _Restart
