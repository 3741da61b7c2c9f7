"""Learns to read handwritten digits from the sums of pairs, together with the p of pnorm."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from handwriting import NETWORKS, Digits, groups, image, options

from nsprolog.training import evaluate, train


def sums(digits: Digits, indices: list[int]) -> list[str]:
    """Goals that put each image in one pair, and give only the pair's sum."""
    return [
        f"sum({image(a)}, {image(b)}, {digits.labels[a] + digits.labels[b]})"
        for a, b in groups(indices, 2)
    ]


def main() -> None:
    chosen = options(__doc__, quick={"network": "convnet", "epochs": 3})
    digits, reader = Digits(chosen), NETWORKS[chosen.network](10)
    model = digits.model(Path(__file__).with_name("addition.pl"), reader=reader)
    examples, held_out = sums(digits, digits.train), sums(digits, digits.test)
    print(f"Learning from {len(examples):,} sums, with no digit labelled.", flush=True)
    train(model, examples, epochs=chosen.epochs, batch_size=16, lr=0.003, seed=chosen.seed)
    print(f"held-out sum accuracy:   {evaluate(model, held_out, predict=-1)['accuracy']:.2%}")
    print(f"held-out digit accuracy: {digits.accuracy(reader):.2%}")
    print(f"learned p:               {model.semiring.p.item():.3f}")


if __name__ == "__main__":
    main()
