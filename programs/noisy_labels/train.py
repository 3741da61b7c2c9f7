"""Learns digits from sums of which some are random, and learns how many those are."""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from handwriting import NETWORKS, Digits, groups, image, options

from nsprolog.training import train


def main() -> None:
    chosen = options(__doc__, quick={}, epochs=3, noise=(0.3, "the chance that a label is random"))
    digits, reader = Digits(chosen), NETWORKS[chosen.network](10)
    model = digits.model(Path(__file__).with_name("addition.pl"), reader=reader)
    examples, replaced = [], 0
    # An image that is in several pairs cannot be bent to fit one wrong label.
    for a, b in (pair for _ in range(5) for pair in groups(digits.train, 2)):
        noisy = random.random() < chosen.noise
        label = random.randrange(19) if noisy else digits.labels[a] + digits.labels[b]
        examples.append(f"label({image(a)}, {image(b)}, {label})")
        replaced += noisy
    settings = {"epochs": chosen.epochs, "batch_size": 16, "seed": chosen.seed}
    train(model, examples, lr=0.003, logic_lr=0.03, **settings)
    print(f"held-out digit accuracy: {digits.accuracy(reader):.2%}")
    print(f"share of random labels:  {replaced / len(examples):.3f}")
    print(f"learned share:           {model.solve(['noisy'])['noisy']:.3f}")


if __name__ == "__main__":
    main()
