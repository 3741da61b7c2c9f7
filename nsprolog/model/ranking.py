"""A goal's answer against all other values of one argument: a filtered softmax, and a rank."""

from collections.abc import Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nsprolog.errors import Error, Position, ProgramError
from nsprolog.ground.examples import Listing, RankedGoal
from nsprolog.ground.faults import brief
from nsprolog.ground.grounder import Grounder
from nsprolog.limits import Budget
from nsprolog.model.joining import Answers, ModelJoins
from nsprolog.model.likelihood import log_shares
from nsprolog.proofs.joins.indexes import Numbering, block
from nsprolog.syntax.operators import joined
from nsprolog.syntax.terms import (
    Term,
    Var,
    is_fixed,
    operands,
    parts_of,
    split_list,
    struct,
    variables,
)

_MOST_REMEMBERED = 1_000_000
# Equal elements may get scores that are this many roundings apart.
_TIE = 16


class Ranked(NamedTuple):
    """For each goal: its log-probability, its rank with ties averaged, and how many it is among."""

    log_prob: Tensor
    ranks: Tensor
    sizes: Tensor


class GoalRanker:
    """Ranks goals. Candidates without a proof share a score, so they cost nothing each."""

    def __init__(self, model: Any, joins: ModelJoins, decoders: Mapping[Any, Any]) -> None:
        self._model, self._joins, self._decoders = model, joins, decoders
        self._values: dict[Any, dict[Term, None]] = {}
        self._symbols: Any = None

    def rank(
        self,
        goals: Sequence[Term],
        rankings: Sequence[RankedGoal],
        found: Answers,
        known: Mapping[Any, Set[Term]],
    ) -> Ranked:
        """Rank goals of one predicate, given the scores of the answers to their questions.

        `known` has more answers to leave out, by their question's key.
        """
        symbols, place, count = self._joins.symbols, rankings[0].place, len(goals)
        candidates = self._solutions([each.candidates for each in rankings], rankings[0].position)
        stated = self._solutions([each.known for each in rankings], rankings[0].position)
        # What is no rival: the goal's own answer, and the other known ones.
        excluded = [
            {each.answer, *others, *known.get(each.question.key, ())}
            for each, others in zip(rankings, stated)
        ]
        owners = np.repeat(np.arange(count), list(map(len, excluded)))
        pairs = Numbering(2)
        pairs.add(block([owners, symbols.of(x for own in excluded for x in own)], len(owners)))
        values = found.arguments[place]
        sets = np.array(list(map(self._set_number, candidates)), np.int32).take(found.goals)
        is_rival = self._members.find(block([sets, values], len(values))) >= 0
        is_rival &= pairs.find(block([found.goals, values], len(values))) < 0
        rivals = np.flatnonzero(is_rival)
        sizes = np.array([len(c) - sum(x in c for x in e) for c, e in zip(candidates, excluded)])
        unreached = sizes - np.bincount(found.goals[rivals], minlength=count)

        asked = symbols.of_goals(goals, len(found.arguments))
        # First each goal itself, for the case that it has no proof; then its unproved rivals.
        stand_ins, columns, shares = np.arange(count), asked, unreached
        if self._decoder_sees(rankings[0]):
            pairs.add(block([found.goals, values], len(values)))
            lacking = [(at, x) for at in np.flatnonzero(unreached) for x in candidates[at]]
            rows = block(
                [[at for at, _ in lacking], symbols.of(x for _, x in lacking)], len(lacking)
            )
            stand_ins, others = rows[:, pairs.find(rows) < 0]
            columns, shares = asked[:, stand_ins], np.ones(len(others))
            columns[place] = others
        zeros = self._joins.unproved_scores(goals[0], np.hstack([asked, columns]))

        own = np.arange(count) + len(values)
        is_own = np.flatnonzero(values == asked[place].take(found.goals))
        own[found.goals[is_own]] = is_own
        entries = np.concatenate([own, rivals, len(values) + count + np.arange(len(stand_ins))])
        owners = np.concatenate([np.arange(count), found.goals[rivals], stand_ins])
        weights = np.concatenate([np.ones(count + len(rivals)), shares])
        scores = torch.cat([found.values, zeros])
        picked, index = (torch.as_tensor(x, device=scores.device) for x in (entries, owners))
        return _compared(scores.index_select(0, picked), index, scores.new_tensor(weights), count)

    def _decoder_sees(self, ranking: RankedGoal) -> bool:
        question: Any = ranking.question.goal
        clause: Any = self._decoders.get((question.name, len(question.args)))
        return bool(clause) and clause.heads[0].args[ranking.place] in variables(clause.weights[0])

    def _set_number(self, candidates: dict[Term, None]) -> int:
        """The number under which `_members` has the symbols of some candidates."""
        if self._symbols is not (symbols := self._joins.symbols):
            self._symbols, self._members = symbols, Numbering(2)
            self._sets: dict[int, tuple[int, Any]] = {}
        if id(candidates) not in self._sets:
            number = len(self._sets)
            self._sets[id(candidates)] = number, candidates
            self._members.add(
                block([[number] * len(candidates), symbols.of(candidates)], len(candidates))
            )
        return self._sets[id(candidates)][0]

    def _solutions(
        self, listings: list[Listing], position: Position | None
    ) -> list[dict[Term, None]]:
        """The values that each of some certain goals gives the ranked argument."""
        if len(self._values) > _MOST_REMEMBERED:
            self._values, self._symbols = {}, None
        if new := list({x.key: x for x in listings if x.key not in self._values}.values()):
            # One call for all, since starting the grounder costs more than most of these goals.
            asked = joined([struct("findall", (x.variable, x.goal, Var())) for x in new], ",")
            try:
                answers = Grounder(self._model.theory, Budget(self._model.limits)).answers(asked)
            except Error as error:
                raise error.at(position) from None
            if len(answers) != 1:
                raise ProgramError("candidates and known answers cannot be uncertain", position)
            for listing, solved in zip(new, operands(answers[0].term, ",")):
                if not is_fixed(values := parts_of(solved)[2]):
                    cause = f"{brief(listing.goal)} leaves the ranked argument without a value"
                    raise ProgramError(cause, position)
                self._values[listing.key] = dict.fromkeys(split_list(values)[0])
        return [self._values[listing.key] for listing in listings]


def _compared(scores: Tensor, owners: Tensor, weights: Tensor, count: int) -> Ranked:
    """The first `count` scores are the goals' own. Each score stands for `weights` candidates."""
    own = scores[:count]
    logs = log_shares(own, owners[:count], scores + weights.log(), owners, count)
    with torch.no_grad():
        mine, slack = own[owners], _TIE * torch.finfo(scores.dtype).eps
        is_tied = torch.isclose(scores, mine, slack, slack)
        # A score that is not a number must not pass for the best.
        ahead = torch.where(is_tied, 0.5, ~(scores < mine)) * weights
        ranks = own.new_full((count,), 0.5).index_add_(0, owners, ahead)
        sizes = own.new_zeros(count).index_add_(0, owners, weights)
    return Ranked(logs, ranks, sizes)
