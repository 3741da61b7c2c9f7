"""Learns to read digits and signs from the values of formulas of 1, 3 and 5 symbols.

The digits are handwritten. The signs are drawn here, as strokes with random ends.
"""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import torch
from handwriting import NETWORKS, Digits, images, options

from nsprolog.training import evaluate, train

STROKES = {
    "+": [[(6, 14), (22, 14)], [(14, 6), (14, 22)]],
    "-": [[(6, 14), (22, 14)]],
    "*": [[(8, 8), (20, 20)], [(8, 20), (20, 8)]],
}


def draw(sign: str) -> torch.Tensor:
    """A new image [1, 28, 28] of a sign."""
    ends = torch.tensor(STROKES[sign], dtype=torch.float32)
    ends += 1.5 * torch.randn_like(ends)
    points = torch.lerp(ends[:, :1], ends[:, 1:], torch.linspace(0, 1, 20)[:, None]).view(-1, 2)
    pixels = torch.cartesian_prod(torch.arange(28.0), torch.arange(28.0)).flip(1)
    return (2 - torch.cdist(pixels, points).amin(1)).clamp(0, 1).view(1, 28, 28)


def value(numbers: list[int], signs: list[str]) -> int:
    """The value of a formula, with multiplication first."""
    terms = numbers[:1]
    for sign, number in zip(signs, numbers[1:]):
        terms.append(terms.pop() * number if sign == "*" else int(f"{sign}{number}"))
    return sum(terms)


def formulas(digits: Digits, indices: list[int], lengths: list[int]) -> list[str]:
    """Goals with one of `lengths` digits each. Their signs are added to the images."""
    unused, goals, drawn = random.sample(indices, len(indices)), [], list[torch.Tensor]()
    while len(unused) >= max(lengths):
        numbers = [unused.pop() for _ in range(random.choice(lengths))]
        signs, symbols = random.choices(list(STROKES), k=len(numbers) - 1), numbers[:1]
        for sign, number in zip(signs, numbers[1:]):
            symbols += [len(digits.images) + len(drawn), number]
            drawn.append(draw(sign))
        goals.append(
            f"value({images(symbols)}, {value([digits.labels[i] for i in numbers], signs)})"
        )
    digits.images = torch.cat([digits.images, torch.stack(drawn)])
    return goals


def main() -> None:
    chosen = options(__doc__, quick={"epochs": 4})
    digits, make = Digits(chosen), NETWORKS[chosen.network]
    lengths = [1, 2] if chosen.quick else [1, 2, 2, 3, 3]
    examples = formulas(digits, digits.train, lengths)
    held_out = formulas(digits, digits.test, lengths[-1:])
    model = digits.model(Path(__file__).with_name("formula.pl"), reader=make(10), signs=make(3))
    train(model, examples, epochs=chosen.epochs, batch_size=16, lr=0.003, seed=chosen.seed)
    print(f"held-out formula accuracy: {evaluate(model, held_out, predict=-1)['accuracy']:.2%}")
    print(f"held-out digit accuracy:   {digits.accuracy(model.networks['reader']):.2%}")


if __name__ == "__main__":
    main()
