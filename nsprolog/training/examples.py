"""Examples, and checked sets of them that give batches."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from torch.utils.data import IterableDataset

from nsprolog.circuit import Circuit
from nsprolog.errors import DataError, Error
from nsprolog.ground.examples import RankedGoal
from nsprolog.io.python import users_code
from nsprolog.model import Goal, Model
from nsprolog.model.templates import Prepared
from nsprolog.syntax.printer import show
from nsprolog.syntax.terms import Struct
from nsprolog.training.fingerprints import digest_of

Target: TypeAlias = float | tuple[float, ...]
_CHUNK = 4096
_READ_TWICE = 16
_LONGEST_NAME = 120


class Example(NamedTuple):
    """A goal with the value that it should have. No target means that the goal is true.

    >>> Example(Goal("path(a,c)"), 0.3).target
    0.3
    """

    goal: Goal
    target: Target | None = None

    @property
    def text(self) -> str:
        """The query as text."""
        query = self.goal.query
        return query if isinstance(query, str) else show(query)


def as_example(item: Any) -> Example:
    """An item of a data set, which is a goal or a pair of a goal and its target."""
    pair = isinstance(item, tuple | list) and not isinstance(item, Goal) and len(item) == 2
    goal, target = item if pair else (item, None)
    if not isinstance(goal, Goal | str | Struct):
        kind = type(goal).__name__
        raise DataError(f"an example is a goal or a pair (goal, target), and a {kind} is no goal")
    target = target.tolist() if hasattr(target, "tolist") else target  # type: ignore[union-attr]
    try:
        if target is not None:
            target = (
                tuple(map(float, target)) if isinstance(target, list | tuple) else float(target)
            )
    except (TypeError, ValueError, OverflowError):
        raise DataError(f"a target is a number or a list of numbers, not {target!r}") from None
    return Example(goal if isinstance(goal, Goal) else Goal(goal), target)


class Examples:
    """A data set whose goals a model has checked, grounded and compiled.

    The goals of a list are kept ready. A torch `Dataset` is asked again for every batch, since
    it may augment its items or hold more than fits in memory.

    targets, possible: for each example, its target and whether its goal has a proof.
    certain: the indices of the goals that hold in every world.
    rankings: for each example, what a ``rank`` directive ranks it against, if any does.
    largest: the most nodes and elements in the circuit of any goal.
    digest: a hash of the goals and targets of a list, or of the length of a `Dataset`.
    contents: a hash of the rest: the tensors of goals, and the items of a `Dataset`.
    """

    def __init__(
        self, model: Model, data: Any, on_progress: Callable[[int], object] | None = None
    ) -> None:
        if isinstance(data, Goal | Mapping) or not {"__iter__", "__len__"} & {*dir(data)}:
            raise DataError(
                f"data is a file's name, a list or a Dataset, not {type(data).__name__}"
            )
        if isinstance(data, IterableDataset) or not hasattr(data, "__getitem__"):
            data = list(data)
        if not len(data):
            raise DataError("there are no examples")
        self._data: Any = data
        self._kept: list[Any] | None = [] if isinstance(data, list | tuple) else None
        self.targets: list[Target | None] = []
        self.possible: list[bool] = []
        self.certain: list[int] = []
        self.rankings: list[RankedGoal | None] = []
        self.largest = 1
        digest = hashlib.sha256(str(len(data)).encode())
        self.contents = ""
        for indices in chunks(range(len(data)), _CHUNK):
            examples = [self[index] for index in indices]
            prepared = model.prepare([example.goal for example in examples])
            self.targets += [example.target for example in examples]
            self.possible += [item.possible for item in prepared]
            self.rankings += [getattr(item, "ranking", None) for item in prepared]
            self.largest = max(self.largest, *map(_size, prepared))
            for index, item in zip(indices, prepared):
                if item.certain:
                    self.certain.append(index)
            if self._kept is not None:
                self._kept += prepared
                digest.update(_fingerprint(examples))
            self.contents = digest_of([self.contents, self._contents(examples)])
            if on_progress is not None:
                on_progress(len(indices))
        self.digest = digest.hexdigest()[:16]

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: int) -> Example:
        try:
            with users_code("the data set", DataError):
                item = self._data[index]
            return as_example(item)
        except Error as error:
            raise type(error)(
                f"example {index}: {error.cause}", error.position
            ) from error.__cause__

    def is_augmented(self) -> bool:
        """Whether the first items differ from one reading to the next."""
        indices = range(min(len(self), _READ_TWICE))
        return len({digest_of(self._contents([self[i] for i in indices])) for _ in range(2)}) > 1

    def _contents(self, examples: list[Example]) -> list[Any]:
        inputs = [dict(example.goal.inputs) for example in examples if example.goal.inputs]
        return [inputs, _fingerprint(examples) if self._kept is None else None]

    def batch(self, indices: Sequence[int]) -> tuple[list[Any], list[Target | None]]:
        """The goals, in a form that the model takes, and the targets at some indices."""
        if self._kept is not None:
            return [self._kept[i] for i in indices], [self.targets[i] for i in indices]
        examples = [self[index] for index in indices]
        return [example.goal for example in examples], [example.target for example in examples]

    def fault(self, index: int, cause: str, kind: type[Error] = DataError) -> Error:
        """An error that names an example, by its place in a file or else by its index."""
        example = self[index]
        text, position = example.text, example.goal.position
        if len(text) > _LONGEST_NAME:
            text = text[:_LONGEST_NAME] + "..."
        name = text if position else f"example {index}, {text}"
        return kind(f"{name}: {cause}", position)


def chunks(items: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    """Consecutive runs of at most `size` items."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _size(goal: Any) -> int:
    circuit = goal.template.circuit if type(goal) is Prepared else None
    return circuit.node_count + circuit.element_count if type(circuit) is Circuit else sys.maxsize


def _fingerprint(examples: Iterable[Example]) -> bytes:
    rows = [
        (example.text, example.target, _evidence(example.goal), *map(show, example.goal.hide))
        for example in examples
    ]
    return repr(rows).encode()


def _evidence(goal: Goal) -> list[tuple[str, bool]]:
    return [(show(observed), bool(truth)) for observed, truth in dict(goal.evidence).items()]
