"""The parameters behind ``embed(Key)`` labels."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nsprolog.ground.weights import Embedded
from nsprolog.model.parameters import Parameters, key_of, seeded_noise
from nsprolog.semirings.base import Semiring
from nsprolog.semirings.labels import embedding_start
from nsprolog.semirings.weighting import number_of
from nsprolog.syntax.terms import Struct


class ElementKey(NamedTuple):
    """The name of a learned element, the `kind` of its term, and the weight at which it starts."""

    name: str
    kind: str
    start: float | None

    @classmethod
    def of(cls, weight: Embedded) -> "ElementKey":
        """The key of a ground weight."""
        key, start = weight.key, None if weight.start is None else number_of(weight.start)
        return cls(key_of(key), f"{key.name}/{len(key.args)}" if type(key) is Struct else "", start)


class ElementStore(Parameters):
    """The parameters of keys, each of which starts from noise that depends on its name."""

    _seed = 0

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Meanwhile, that noise depends on a seed too."""
        self._seed = seed
        try:
            yield
        finally:
            self._seed = 0

    def _noise(self, key: ElementKey, *shape: int) -> Tensor:
        return seeded_noise(f"{key.name} {self._seed}" if self._seed else key.name, *shape)


class ElementPairs(ElementStore):
    """Under worlds: a parameter [2, dim] for each key, true and false, as checkpoints hold it."""

    def make(self, semiring: Semiring, keys: Iterable[ElementKey]) -> None:
        """Make the parameters that are new."""
        for key in keys:
            if key.name not in self:
                self.add(key.name, self._start(semiring, key))

    def rows(self, semiring: Semiring, keys: Sequence[ElementKey]) -> Tensor:
        """The numbers [keys, 2, dim] that give the elements."""
        return torch.stack([self.existing(k.name, partial(self._start, semiring, k)) for k in keys])

    def _start(self, semiring: Semiring, key: ElementKey) -> Tensor:
        true, false = self._noise(key, 2, semiring.dim)
        rest = None if key.start is None else (1 - key.start) * semiring.weighting.complement
        pairs, number = [(true, key.start), (false, rest)], len(self._parameters)
        return torch.stack([embedding_start(semiring, *pair, number) for pair in pairs])


class ElementTable(ElementStore):
    """Under proofs: a row for each key. They are many, so those made together share a parameter.

    places: the row of each key, by name. Loading a state may replace this dictionary; nothing
        else moves a row.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__(dtype)
        self.places: dict[str, int] = {}
        self._kinds: Counter[str] = Counter()

    def make(self, semiring: Semiring, keys: Iterable[ElementKey]) -> None:
        """Make the rows that are new."""
        if new := list({key.name: key for key in keys if key.name not in self.places}.values()):
            self.add(f"rows{len(self._parameters)}", self._starts(semiring, new, self._kinds))
            self.places.update((key.name, at) for at, key in enumerate(new, len(self.places)))

    def rows(self, semiring: Semiring, keys: Sequence[ElementKey]) -> Tensor:
        """The numbers [keys, 2, dim] that give the elements. Proofs never read the second."""
        new = {key.name: key for key in keys if key.name not in self.places}
        parts = []
        if new:
            starts = self._starts(semiring, list(new.values()), self._kinds.copy())
            parts.append(self.existing(next(iter(new)), lambda: starts))
        extra = {name: at for at, name in enumerate(new, len(self.places))}
        places = [self.places.get(key.name, extra.get(key.name)) for key in keys]
        return self.at(places, parts).unsqueeze(1).expand(-1, 2, -1)

    def at(self, places: Any, extra: Sequence[Tensor] = ()) -> Tensor:
        """Some rows [places, dim], of the table with any `extra` rows after it."""
        parts = [*self.parameters(), *extra]
        table = parts[0] if len(parts) == 1 else torch.cat(parts)
        return table.index_select(0, torch.as_tensor(places, device=table.device))

    def get_extra_state(self) -> Tensor:
        """The keys, as bytes, since a checkpoint holds only tensors."""
        text = json.dumps([list(self.places), self._kinds])
        return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        """Take the keys that go with loaded rows."""
        names, kinds = json.loads(state.cpu().numpy().tobytes())
        if names != list(self.places):
            self.places = {name: at for at, name in enumerate(names)}
        self._kinds = Counter(kinds)

    def accepts(self, key: str) -> bool:
        return key.startswith("rows")

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, own in list(self._parameters.items()):
            saved = state.get(prefix + name)
            if prefix + "_extra_state" in state and (saved is None or len(saved) != len(own)):  # type: ignore[arg-type]
                del self._parameters[name]
        super()._load_from_state_dict(dict(state), prefix, *rest)
        self._parameters = dict(sorted(self._parameters.items(), key=lambda x: int(x[0][4:])))

    def _starts(
        self, semiring: Semiring, keys: Sequence[ElementKey], kinds: Counter[str]
    ) -> Tensor:
        rows, nothing = [], torch.zeros(semiring.dim)
        for key in keys:
            noise = nothing if key.start == 0 else self._noise(key, semiring.dim)
            rows.append(embedding_start(semiring, noise, key.start, kinds[key.kind]))
            kinds[key.kind] += 1
        return torch.stack(rows)
