"""Sampling the values inside circuits, on which the laws are then trained."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor

_SAMPLE = 4096


class Observed(list[Tensor]):
    """For each evaluation, a sample [n, dim] of its labels and gate values, without gradients."""

    def record(self, values: list[Tensor]) -> None:
        """Add a sample of values [nodes, batch, dim]."""
        with torch.no_grad():
            if len(seen := torch.cat(values).flatten(0, 1)):
                self.append(seen[torch.randint(len(seen), [_SAMPLE])])


observer: ContextVar[Observed | None] = ContextVar("observer", default=None)


def observing() -> AbstractContextManager[Observed]:
    """Collect what semirings with soft laws meet within this block, for `law_loss`.

    >>> from nsprolog import Circuit
    >>> from nsprolog.semirings import DeepSet, law_loss
    >>> builder, semiring = Circuit.builder(1), DeepSet(dim=2)
    >>> graph = builder.build([builder.add(builder.literal(1), builder.literal(-1))])
    >>> with observing() as seen:
    ...     _ = graph.evaluate(semiring, torch.rand(8, 2, 2))
    >>> law_loss(semiring, seen).item() > 0
    True
    """
    return observed_by(Observed())


@contextmanager
def observed_by(seen: Any) -> Iterator[Any]:
    """A block whose values are collected in the given `Observed`, or with `None` nowhere."""
    token = observer.set(seen)
    try:
        yield seen
    finally:
        observer.reset(token)
