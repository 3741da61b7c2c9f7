"""Reading a learned composition of relations as rules."""

import re
from typing import NamedTuple
from urllib.parse import unquote

import torch

from nsprolog.model import Model
from nsprolog.model.elements import ElementTable
from nsprolog.semirings.learnable.bilinear import Bilinear

# Training leaves the rules that it does not need well below this strength.
_WEAKEST = 0.03
# A result is left out if it has less than this share of the strongest one's strength.
_SMALLEST_SHARE = 0.1


class Composition(NamedTuple):
    """The relations that `first` and then `second` can make, each with its strength up to 1.

    >>> print(Composition("father", "sister", {"aunt": 0.98}))
    father, sister -> aunt
    """

    first: str
    second: str
    results: dict[str, float]

    def __str__(self) -> str:
        return f"{self.first}, {self.second} -> {' | '.join(self.results)}"


def composition_rules(model: Model) -> list[Composition]:
    """The rules in a model's bilinear ⊗, with the strongest result of each first.

    A relation is named after its key in ``embed(relation(R))``. A pair that allows every
    relation or none has no rule, and nor do other semirings.
    """
    product = next((part for part in model.semiring.modules() if type(part) is Bilinear), None)
    table = model.elements
    if product is None or not isinstance(table, ElementTable) or not table.places:
        return []
    if product.dim != model.semiring.dim:  # one factor of a product, whose labels are not one-hot
        return []
    with torch.no_grad():
        entries = table.at(list(table.places.values())).argmax(-1).tolist()
        keys: dict[int, list[str]] = {}
        for key, entry in zip(table.places, entries):
            keys.setdefault(entry, []).append(key)
        names = {entry: "/".join(dict.fromkeys(map(_name, own))) for entry, own in keys.items()}
        order = sorted(names.keys() - {0}, key=names.__getitem__)
        labels = torch.eye(product.dim).to(product.logits)[order]
        strengths = product.mul(labels[:, None], labels)[..., order].tolist()
    words, rules = [names[entry] for entry in order], []
    for first, row in zip(words, strengths):
        for second, results in zip(words, row):
            ranked = sorted(zip(words, results), key=lambda pair: -pair[1])
            least = max(_WEAKEST, _SMALLEST_SHARE * ranked[0][1])
            strong = {word: strength for word, strength in ranked if strength >= least}
            if strong and (len(strong) < len(words) or len(words) == 1):
                rules.append(Composition(first, second, strong))
    return rules


def _name(key: str) -> str:
    """The only argument of a key such as ``relation(aunt)``, or else the whole key."""
    match = re.fullmatch(r"\w+\((?:'([^'\\]*)'|([^,()']*))\)", key := unquote(key))
    return (match[1] or match[2] or key) if match else key
