"""Learns to read digits from the sums of long numbers, with each image in one example."""

import math
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import torch
from handwriting import NETWORKS, Digits, groups, images, options

from nsprolog import Model
from nsprolog.training import evaluate, train

IMAGES_PER_STEP = 128
TRIAL_STEPS = 200
TRIALS = 12


def total(group: list[int], digit_of: dict[int, int] | list[int]) -> int:
    """The sum of the two numbers that the halves of a group of images spell."""
    text = "".join(str(digit_of[index]) for index in group)
    return int(text[: len(text) // 2]) + int(text[len(text) // 2 :])


def sums(digits: Digits, length: int) -> tuple[list[str], torch.Tensor]:
    """The training goals, and the source that holds the digits of their sums."""
    goals, given = [], list[int]()
    for group in groups(digits.train, 2 * length):
        places = ",".join(f"tensor(given({len(given) + place}))" for place in range(length + 1))
        goals.append(f"add({images(group[:length])}, {images(group[length:])}, [{places}])")
        given += map(int, str(total(group, digits.labels)).zfill(length + 1))
    return goals, torch.tensor(given)


def find_start(model: Model, network: str, goals: list[str], length: int, batch_size: int) -> None:
    """Train new networks briefly, until one explains the training sums.

    Reading each digit as 5 more gives the same sums but for the carries. That is a local optimum,
    which most starts on very long numbers fall into, at a loss of 0.8 or more per column.
    """
    sample = goals[: TRIAL_STEPS * batch_size]
    epochs = math.ceil(TRIAL_STEPS * batch_size / len(sample))
    for trial in range(1, TRIALS + 1):
        model.networks["reader"].load_state_dict(NETWORKS[network](10).state_dict())
        seed = int(torch.randint(2**31, ()))
        train(
            model, sample, epochs=epochs, batch_size=batch_size, lr=0.002, seed=seed, progress=False
        )
        loss = evaluate(model, sample[: 20 * batch_size], batch_size=batch_size)["loss"] / length
        print(f"start {trial}: training loss {loss:.2f} per column", flush=True)
        if loss < 0.6:
            return


def main() -> None:
    quick = {"epochs": 2, "digits": 2}
    chosen = options(__doc__, quick, digits=(4, "the length of each number"))
    length, digits, reader = chosen.digits, Digits(chosen), NETWORKS[chosen.network](10)
    if not 0 < 2 * length <= len(digits.test):
        raise SystemExit(f"these images allow numbers of 1 to {len(digits.test) // 2} digits")
    model = digits.model(Path(__file__).with_name("addition.pl"), reader=reader)
    goals, model.tensors["given"] = sums(digits, length)
    held_out = groups(digits.test, 2 * length)
    started = time.perf_counter()
    model.prepare(goals[:1])
    print(
        f"{len(goals):,} sums; their circuit took {time.perf_counter() - started:.1f} s", flush=True
    )

    batch_size = max(1, IMAGES_PER_STEP // (2 * length))
    find_start(model, chosen.network, goals, length, batch_size)
    settings = {"epochs": chosen.epochs, "batch_size": batch_size, "seed": chosen.seed}
    train(model, goals, lr=0.004, weight_decay=0.05, **settings)

    read = digits.read(reader)
    right = sum(total(group, read) == total(group, digits.labels) for group in held_out)
    print(f"held-out sum accuracy:   {right / len(held_out):.2%} ({right} of {len(held_out)})")
    print(f"held-out digit accuracy: {digits.accuracy(reader):.2%}")


if __name__ == "__main__":
    main()
