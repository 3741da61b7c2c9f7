"""Learns to tell the digits 1 to 9 apart, told only that some 9x9 Sudokus of them are solved."""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import torch
from handwriting import NETWORKS, Digits, options
from scipy.optimize import linear_sum_assignment

GRIDS_PER_STEP = 4


def solution() -> list[int]:
    """A solved grid, row by row: a fixed one with its digits, rows and columns shuffled."""
    names = random.sample(range(1, 10), 9)
    rows, columns = (
        [3 * band + at for band in random.sample(range(3), 3) for at in random.sample(range(3), 3)]
        for _ in range(2)
    )
    return [names[(3 * row + row // 3 + column) % 9] for row in rows for column in columns]


def accuracy(digits: Digits, network: torch.nn.Module) -> float:
    """The share of the test images that are read rightly, under the best naming of the symbols."""
    counts = np.zeros((10, 9))
    for index, symbol in digits.read(network).items():
        counts[digits.labels[index], symbol] += 1
    return counts[1:][linear_sum_assignment(counts[1:], maximize=True)].sum() / counts[1:].sum()


def main() -> None:
    grids = 300, "how many grids make an epoch"
    chosen = options(__doc__, {"epochs": 1, "grids": 40}, epochs=3, grids=grids)
    digits, reader = Digits(chosen), NETWORKS[chosen.network](9)
    shown = digits.by_label(digits.train)
    model = digits.model(Path(__file__).with_name("large.pl"), reader=reader)
    solved, optimiser = model.layer("solved(G)", "G"), torch.optim.Adam(model.parameters(), 0.001)
    for epoch in range(chosen.epochs):
        model.train()
        for _ in range(chosen.grids // GRIDS_PER_STEP):
            cells = [[random.choice(shown[x]) for x in solution()] for _ in range(GRIDS_PER_STEP)]
            optimiser.zero_grad()
            (-solved.log_prob(digits.images[torch.tensor(cells)]).mean()).backward()
            optimiser.step()
        print(f"epoch {epoch + 1}: digits read rightly: {accuracy(digits, reader):.2%}", flush=True)


if __name__ == "__main__":
    main()
