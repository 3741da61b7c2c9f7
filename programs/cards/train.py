"""Learns to read cards, and the prior of a hidden trump, from who won and 20 known cards."""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from handwriting import NETWORKS, Digits, image, options

from nsprolog.training import train

PRIOR = {1: 0.1, 2: 0.4, 3: 0.2, 4: 0.3}
KNOWN_CARDS = 20


def game(digits: Digits, cards: list[int]) -> str:
    """The goal for one random game."""
    mine, yours = random.sample(cards, 2)
    (trump,) = random.choices(list(PRIOR), list(PRIOR.values()))
    a, b = (5 if digits.labels[card] == trump else digits.labels[card] for card in (mine, yours))
    return f"game({image(mine)}, {image(yours)}, {'win' if a > b else 'loss' if a < b else 'draw'})"


def main() -> None:
    quick = {"epochs": 4, "games": 600}
    chosen = options(__doc__, quick, epochs=6, games=(2000, "how many games to learn from"))
    digits, reader = Digits(chosen), NETWORKS[chosen.network](len(PRIOR))
    model = digits.model(Path(__file__).with_name("game.pl"), reader=reader)
    cards = [index for index in digits.train if digits.labels[index] in PRIOR]
    games = [game(digits, cards) for _ in range(chosen.games)]
    # Without a few known cards, the ranks can settle in a wrong order that the trump explains.
    known = [f"rank({image(card)}, {digits.labels[card]})" for card in cards[:KNOWN_CARDS]]
    examples = games + known * (len(games) // (10 * KNOWN_CARDS))
    train(model, examples, epochs=chosen.epochs, lr=0.003, logic_lr=0.02, seed=chosen.seed)
    read = {i: place + 1 for i, place in digits.read(reader).items() if digits.labels[i] in PRIOR}
    right = sum(digits.labels[index] == rank for index, rank in read.items())
    print(f"held-out card accuracy: {right / len(read):.2%}")
    for (name, learned), true in zip(model.solve(["trump(_)"]).items(), PRIOR.values()):
        print(f"{name}: learned {learned:.3f}, true {true}")


if __name__ == "__main__":
    main()
