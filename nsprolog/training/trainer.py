"""`train`: the training loop on a program's model and its goals."""

import logging
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from nsprolog.errors import TrainingError
from nsprolog.io.outputs import check_outputs
from nsprolog.model import Model
from nsprolog.model.labelling import evaluation_mode
from nsprolog.training.examples import chunks
from nsprolog.training.fingerprints import clause_digest, run_digests
from nsprolog.training.loop import Loop, borrowed_generators, seed_generators
from nsprolog.training.metrics import Measure, prepare_examples
from nsprolog.training.models import check_model, inputs_of
from nsprolog.training.objective import GoalObjective
from nsprolog.training.processes import join_processes, local_device
from nsprolog.training.ranking import loss_for
from nsprolog.training.runs import Run, RunFile
from nsprolog.training.settings import Settings
from nsprolog.training.teaching import check_teachable

_JITTER = 0.1


def train(
    model: Model,
    data: Any,
    validation: Any = None,
    *,
    out: str | Path | None = None,
    restart: bool = False,
    device: str | None = None,
    progress: bool = True,
    metrics: str | Path | None = None,
    **settings: Any,
) -> Run:
    """Learn a model's networks, ``t(...)`` weights and semiring together, in place.

    data, validation: a file's name, a list or a torch `Dataset`. An item is a goal, which should
        be true, or a pair of a goal and its target. With validation data, the model ends with
        the parameters of its best epoch.
    out: the checkpoint to keep. If it holds an unfinished run, that goes on, unless `restart`.
    metrics: a CSV file for the history, which gains a row after each epoch.
    settings: the fields of `Settings`, such as `epochs`, `batch_size`, `lr` and `seed`.

    >>> from nsprolog import Program
    >>> model = Model(Program.from_string("t(_)::heads."))
    >>> run = train(model, ["heads", "heads", "heads", ("heads", 0)], epochs=100, progress=False)
    >>> round(model(["heads"]).item(), 2)
    0.75
    """
    check_model(model)
    chosen = Settings.from_keywords(settings)
    if chosen.patience and validation is None:
        raise TrainingError("early stopping needs validation data")
    if chosen.predict is not None and validation is None:
        raise TrainingError("predict is measured on validation data, and there is none")
    if device is not None:
        model.to(local_device(device))
    place = model.weights.like.device
    processes = join_processes(place)
    with borrowed_generators(place):
        is_first = processes.rank == 0
        progress = progress and is_first
        if is_first:
            files = [name for name in (data, validation) if isinstance(name, str | Path)]
            check_outputs([metrics], [*inputs_of(model), *files], checkpoint=out)
        seed_generators(place, chosen.seed, "prepare")
        with model.elements.seeded(chosen.seed):
            objective = _objective(model, data, chosen, progress, warn=is_first)
        _initialise_lazy_modules(objective, chosen.batch_size)
        held_out = validate = None
        if validation is not None:
            held_out = prepare_examples(model, validation, progress)
            measure = Measure(model, held_out, objective.loss, chosen.predict)
            validate = partial(measure, chosen.batch_size, processes)
        loop = Loop(objective, chosen, processes, validate, progress)
        # Even shares are a saddle point wherever a hidden choice could swap its outcomes.
        for _, logits in sorted(model.weights.named_parameters()):
            if logits.requires_grad and not logits.any() and chosen.logic_rate:
                logits.data += _JITTER * torch.randn(logits.shape).to(logits)
        processes.copy_from_first(model.state_dict().values())
        if is_first:  # goals may have loaded more files
            check_outputs([metrics], inputs_of(model), checkpoint=out)
        if out is not None:
            sets = list(filter(None, [objective.examples, held_out]))
            identity = {
                "program": clause_digest(model),
                "digests": run_digests(model, [each.contents for each in sets]),
                "semiring": model.semiring.spec,
                "data": objective.examples.digest,
                "validation": held_out and held_out.digest,
                "processes": processes.count,
                **asdict(chosen),
                "loss": objective.loss.name,
            }
            loop.keep_in(RunFile(out, model, loop.optimizer, identity, processes, sets), restart)
        return loop.fit(metrics if is_first else None)


def _objective(
    model: Model, data: Any, settings: Settings, progress: bool, warn: bool
) -> GoalObjective:
    """The examples with their loss, once they are seen to suit each other."""
    examples = prepare_examples(model, data, progress)
    loss = loss_for(settings.loss, model, examples)
    loss.check(model.semiring, examples)
    check_teachable(model, examples, loss)
    if (certain := examples.certain) and warn:
        count = f"{len(certain):,} of the {len(examples):,} goals"
        cause = f"it holds in every world, whatever is learned; so do {count}"
        logging.getLogger(__name__).warning("%s", examples.fault(certain[0], cause))
    return GoalObjective(model, examples, loss)


def _initialise_lazy_modules(objective: GoalObjective, batch_size: int) -> None:
    """Run examples until each lazy module has its shapes, which the optimiser needs."""
    model = objective.model
    with torch.no_grad(), evaluation_mode(model):
        for indices in chunks(range(len(objective)), batch_size):
            if not any(map(is_lazy, model.state_dict().values())):
                return
            objective.scores(indices)
