"""Learns to check 4x4 Sudokus of handwritten digits, told only which grids are solved."""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from handwriting import NETWORKS, Digits, images, options

from nsprolog.training import evaluate, train

SYMBOLS = [1, 2, 3, 4]


def solution() -> list[int]:
    """A random solved grid, row by row."""
    while True:
        grid = [symbol for _ in range(4) for symbol in random.sample(SYMBOLS, 4)]
        columns = [grid[column::4] for column in range(4)]
        boxes = [grid[at : at + 2] + grid[at + 4 : at + 6] for at in (0, 2, 8, 10)]
        if all(len(set(cells)) == 4 for cells in columns + boxes):
            return grid


def grids(digits: Digits, indices: list[int], count: int) -> list[tuple[str, bool]]:
    """Goals with their truth. Every second grid has one wrong cell."""
    shown, examples = digits.by_label(indices), []
    for number in range(count):
        grid, solved = solution(), number % 2 == 0
        if not solved:
            cell = random.randrange(16)
            grid[cell] = random.choice([symbol for symbol in SYMBOLS if symbol != grid[cell]])
        # No image is used twice in a grid, so that all grids share one circuit.
        drawn = {symbol: random.sample(shown[symbol], grid.count(symbol)) for symbol in SYMBOLS}
        cells = [drawn[symbol].pop() for symbol in grid]
        examples.append((f"solved({images(cells)})", solved))
    return examples


def main() -> None:
    quick = {"epochs": 8, "grids": 200}
    chosen = options(
        __doc__, quick, epochs=6, grids=(300, "how many grids to learn from, and to test on")
    )
    digits, count = Digits(chosen), chosen.grids
    model = digits.model(Path(__file__).with_name("sudoku.pl"), reader=NETWORKS[chosen.network](4))
    examples, held_out = grids(digits, digits.train, count), grids(digits, digits.test, count)
    train(model, examples, epochs=chosen.epochs, batch_size=8, lr=0.003, seed=chosen.seed)
    print(f"held-out grids judged rightly: {evaluate(model, held_out)['accuracy']:.2%}")


if __name__ == "__main__":
    main()
