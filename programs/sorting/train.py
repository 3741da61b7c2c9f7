"""Learns to compare handwritten digits from the order of short lists, then sorts longer ones."""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import torch
from handwriting import NETWORKS, Digits, images, options
from torch import Tensor, nn

from nsprolog import Model, Program
from nsprolog.model import Logits
from nsprolog.training import evaluate, train

CODE_SIZE = 16


class Comparer(nn.Module):
    """The logit that the first of two codes is the smaller."""

    def __init__(self) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(2 * CODE_SIZE, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        forwards, backwards = torch.cat([first, second], 1), torch.cat([second, first], 1)
        return self.score(forwards) - self.score(backwards)


def lists(digits: Digits, indices: list[int], lengths: list[int]) -> list[str]:
    """Goals that give the order of images of different digits."""
    shown = {digit: found for digit, found in digits.by_label(indices).items() if found}
    goals = []
    for _ in range(len(indices) // 2):
        labels = random.sample(list(shown), random.choice(lengths))
        order = [labels.index(label) + 1 for label in sorted(labels)]
        goals.append(f"order({images([random.choice(shown[label]) for label in labels])}, {order})")
    return goals


def main() -> None:
    chosen = options(__doc__, quick={"epochs": 8})
    digits, program = Digits(chosen), Program.from_file(Path(__file__).with_name("sort.pl"))
    networks = {"encoder": NETWORKS[chosen.network](CODE_SIZE), "comparer": Logits(Comparer())}
    model = Model(program, networks, tensors={"image": digits.images})
    lengths = [2, 3] if chosen.quick else [2, 3, 4, 5]
    examples = lists(digits, digits.train, lengths[:-1])
    train(model, examples, epochs=chosen.epochs, batch_size=16, lr=0.003, seed=chosen.seed)
    for length in lengths:
        accuracy = evaluate(model, lists(digits, digits.test, [length]), predict=-1)["accuracy"]
        print(f"held-out lists of {length} sorted rightly: {accuracy:.2%}")


if __name__ == "__main__":
    main()
