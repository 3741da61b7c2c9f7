"""Measures a model on examples."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from operator import eq
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm

from nsprolog.errors import LimitError
from nsprolog.evaluate.dispatch import is_normalised
from nsprolog.inference.best import searched_answers
from nsprolog.model import Goal, Model
from nsprolog.model.best import asking, listing
from nsprolog.model.labelling import evaluation_mode
from nsprolog.syntax.terms import Struct, Term, Var, is_ground, struct
from nsprolog.training.examples import Examples, chunks
from nsprolog.training.files import read_examples
from nsprolog.training.losses import Loss
from nsprolog.training.models import check_model
from nsprolog.training.processes import Processes
from nsprolog.training.ranking import loss_for


def evaluate(
    model: Model,
    data: Any,
    *,
    loss: str | None = None,
    predict: int | None = None,
    batch_size: int = 128,
) -> dict[str, float]:
    """The mean loss on `data`, with the log-likelihood, accuracy or error that goes with it.

    `data` is as for `train`. With `predict`, accuracy is the share of true examples whose
    argument at that place (from 1, or -1 for the last) is the model's most probable one.

    >>> from nsprolog import Model, Program
    >>> evaluate(Model(Program.from_string("0.25::a.")), [("a", 0.75)])["absolute_error"]
    0.5
    """
    check_model(model)
    examples = prepare_examples(model, data, progress=True)
    chosen = loss_for(loss, model, examples)
    chosen.may_be_infinite = True
    return Measure(model, examples, chosen, predict)(batch_size)


def prepare_examples(model: Model, data: Any, progress: bool) -> Examples:
    """A file's name, a list or a torch `Dataset` as checked examples."""
    if isinstance(data, str | Path):
        with model.inputs.recording():
            data = read_examples(data, model.theory.operators)
    total = len(data) if isinstance(data, list) else None
    quiet = None if progress else True
    with tqdm(desc="compiling goals", total=total, disable=quiet, leave=False, delay=1) as bar:
        return Examples(model, data, bar.update)


class Measure:
    """Examples that have been checked against a loss, and can be scored again and again."""

    def __init__(self, model: Model, examples: Examples, loss: Loss, predict: int | None) -> None:
        loss.check(model.semiring, examples)
        self.model, self.examples, self.loss, self.predict = model, examples, loss, predict
        self._lists_all = True
        if predict is not None:
            for index in range(len(examples)):
                self._question(index)

    def __call__(self, batch_size: int, processes: Processes | None = None) -> dict[str, float]:
        """The mean of each figure. Several processes share out the batches."""
        sums: dict[str, float] = defaultdict(float)
        batches = list(chunks(range(len(self.examples)), batch_size))
        shared = processes is not None and len(batches) >= processes.count
        if processes is not None and shared:
            batches = batches[processes.rank :: processes.count]
        with torch.no_grad(), evaluation_mode(self.model):
            for indices in batches:
                for name, total in self._sums(indices).items():
                    sums[name] += total
        totals = list(sums.values())
        if processes is not None and shared:
            totals = processes.total(totals)
        return {name: total / len(self.examples) for name, total in zip(sums, totals)}

    def _sums(self, indices: Sequence[int]) -> dict[str, float]:
        scores = self.loss(self.model, *self.examples.batch(indices))
        figures = {"loss": scores.losses, **self.loss.figures(scores)}
        sums = {name: float(values.sum()) for name, values in figures.items()}
        if self.predict is not None:
            questions, answers = zip(*map(self._question, indices))
            sums["accuracy"] = sum(map(eq, self._predictions(questions), answers))
        return sums

    def _predictions(self, questions: Sequence[Goal]) -> list[Term | None]:
        """The best value of each open argument: of all, until those prove too many to list."""
        model = self.model
        can_search = is_normalised(model.semiring) and not model.mode.sums_proofs
        if self._lists_all:
            try:
                with listing(model) if can_search else nullcontext():
                    return list(map(self._best, self.loss.merits(model, questions)))
            except LimitError:
                if not can_search:
                    raise
                self._lists_all = False
                note = "note: answers are too many to list, so predictions are not proved best"
                logging.getLogger(__name__).warning(note)
        found = (asking(model, goal, partial(searched_answers, top=1)).terms for goal in questions)
        terms: list[Any] = [next(iter(best.values()), None) for best in found]
        return [term and term.args[self._place] for term in terms]

    def _question(self, index: int) -> tuple[Goal, Term]:
        """An example's goal with the predicted argument left open, and that argument."""
        assert self.predict is not None
        goal, target = self.examples[index]
        query = self.model.theory.term(goal.query)
        if type(query) is not Struct or not 0 < abs(self.predict) <= len(query.args):
            raise self.examples.fault(index, f"it has no argument {self.predict} to predict")
        parts = list(query.args)
        answer, parts[self._place] = parts[self._place], Var()
        if target not in (None, 1) or not is_ground(answer):
            cause = f"to predict argument {self.predict}, it must be ground and the example true"
            raise self.examples.fault(index, cause)
        return goal._replace(query=struct(query.name, tuple(parts))), answer

    @property
    def _place(self) -> int:
        assert self.predict is not None
        return self.predict - (self.predict > 0)

    def _best(self, distribution: dict[Any, torch.Tensor]) -> Term | None:
        if not distribution:
            return None
        values = torch.stack(list(distribution.values()))
        return list(distribution)[int(values.argmax())].args[self._place]
