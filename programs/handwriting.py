"""What the examples on handwritten digits share: their options, images and networks."""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from nsprolog import Error, Model, Program
from nsprolog.model import Logits, load_tensors

QUICK_IMAGES = 1500


def options(
    description: str | None,
    quick: dict[str, int | str],
    epochs: int = 12,
    **numbers: tuple[float, str],
) -> argparse.Namespace:
    """Read the command line and set the seed. `numbers` are options, each a default and a help.

    `quick` holds the defaults under ``--quick``, where the network is dense unless it names one.
    """
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--mnist", type=Path, metavar="FOLDER", help="IDX files (default: scikit-learn's digits)")
    add("--network", choices=NETWORKS, default="convnet", help="default: convnet")
    add("--epochs", type=int, default=epochs, help=f"default: {epochs}")
    add("--seed", type=int, default=0, help="default: 0")
    add("--validate", action="store_true", help="test on a sixth of the training images instead")
    add("--quick", action="store_true", help="train for a few seconds, to a lower accuracy")
    for name, (default, text) in numbers.items():
        add(f"--{name}", type=type(default), default=default, help=f"{text} (default: {default})")
    if parser.parse_args().quick:
        parser.set_defaults(**{"network": "dense", **quick})
    chosen = parser.parse_args()
    torch.manual_seed(chosen.seed)
    random.seed(chosen.seed)
    return chosen


class Digits:
    """Images [count, 1, 28, 28] and their labels, with the indices for training and testing.

    The labels serve only to work out what an example shows, such as its sum.
    """

    def __init__(self, chosen: argparse.Namespace) -> None:
        try:
            images, labels, count = _idx(chosen.mnist) if chosen.mnist else _scikit_learn()
        except Error as error:
            raise SystemExit(error) from None
        self.images, self.labels = images, labels.tolist()
        self.train, self.test = list(range(count)), list(range(count, len(images)))
        if chosen.validate:
            self.train, self.test = self.train[: count * 5 // 6], self.train[count * 5 // 6 :]
        if chosen.quick:
            self.train, self.test = self.train[:QUICK_IMAGES], self.test[:QUICK_IMAGES]

    def by_label(self, indices: Sequence[int]) -> dict[int, list[int]]:
        """The indices that show each digit."""
        return {digit: [i for i in indices if self.labels[i] == digit] for digit in range(10)}

    def read(self, network: nn.Module) -> dict[int, int]:
        """The network's most probable class for each test image."""
        with torch.no_grad():
            scores = torch.cat([network.eval()(part) for part in self.images[self.test].split(250)])
        return dict(zip(self.test, scores.argmax(1).tolist()))

    def accuracy(self, network: nn.Module) -> float:
        """The share of the test images that the network reads rightly."""
        return sum(self.labels[i] == read for i, read in self.read(network).items()) / len(
            self.test
        )

    def model(self, program: Path, **networks: nn.Module) -> Model:
        """The model of a program whose networks return logits and read ``tensor(image(I))``."""
        declared = {name: Logits(network) for name, network in networks.items()}
        return Model(Program.from_file(program), declared, tensors={"image": self.images})


def image(index: int) -> str:
    """The term for an image."""
    return f"tensor(image({index}))"


def images(indices: Sequence[int]) -> str:
    """The term for a list of images."""
    return f"[{','.join(map(image, indices))}]"


def groups(indices: Sequence[int], size: int) -> list[list[int]]:
    """The indices in random groups, each index in one group at most."""
    shuffled = random.sample(indices, len(indices))
    return [shuffled[i : i + size] for i in range(0, len(shuffled) - size + 1, size)]


def _scikit_learn() -> tuple[Tensor, Tensor, int]:
    """The 1,797 UCI digits (Alpaydin and Kaynak), enlarged from 8x8 and framed as in MNIST."""
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        raise SystemExit("install scikit-learn for its digits, or pass --mnist FOLDER") from None
    data = load_digits()
    order = torch.randperm(len(data.target), generator=torch.Generator().manual_seed(0))
    small = torch.tensor(data.images, dtype=torch.float32)[order, None] / 16
    large = functional.pad(functional.interpolate(small, 20, mode="bilinear"), [4] * 4)
    return large, torch.tensor(data.target)[order], len(order) * 3 // 4


def _idx(folder: Path) -> tuple[Tensor, Tensor, int]:
    def load(parts: Sequence[str], kind: str) -> Tensor:
        for part in parts:
            for file in sorted(folder.glob(f"*{part}*{kind}*idx*")):
                if file.is_file():
                    return load_tensors(file)
        raise SystemExit(f"{folder} has no IDX file named like {parts[0]}-{kind}-idx")

    splits = ["train"], ["t10k", "test"]
    pictures, labels = ([load(split, kind) for split in splits] for kind in ("images", "labels"))
    return functional.interpolate(torch.cat(pictures), 28), torch.cat(labels), len(labels[0])


class Distort(nn.Module):
    """While training, applies a random affine map to each image."""

    def __init__(self, strength: float = 0.13) -> None:
        super().__init__()
        self.strength = strength

    def forward(self, batch: Tensor) -> Tensor:
        if not self.training:
            return batch
        noise = batch.new_empty(len(batch), 2, 3).uniform_(-self.strength, self.strength)
        maps = torch.eye(2, 3, device=batch.device) + noise
        grid = functional.affine_grid(maps, list(batch.shape), align_corners=False)
        return functional.grid_sample(batch, grid, align_corners=False)


class BatchNorm(nn.BatchNorm1d):
    """Uses the running statistics for a single row, which an epoch's last batch can be."""

    def forward(self, batch: Tensor) -> Tensor:
        if len(batch) > 1:
            return super().forward(batch)
        statistics = self.running_mean, self.running_var
        return functional.batch_norm(batch, *statistics, self.weight, self.bias, eps=self.eps)


def convnet(outputs: int) -> nn.Module:
    """Four convolutions and a dense layer with batch normalisation, on distorted images."""
    layers: list[nn.Module] = [Distort()]
    for before, after, kernel, stride in (
        (1, 32, 5, 2),
        (32, 32, 3, 1),
        (32, 64, 3, 2),
        (64, 64, 3, 1),
    ):
        convolution = nn.Conv2d(before, after, kernel, stride, padding=int(kernel == 5), bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    layers += [nn.Flatten(), nn.Linear(576, 128, bias=False), BatchNorm(128), nn.ReLU()]
    return _sequence(*layers, nn.Linear(128, outputs))


def lenet(outputs: int) -> nn.Module:
    """LeNet, on the images as they are."""
    return _sequence(
        *(nn.Conv2d(1, 6, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(6, 16, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, outputs)),
    )


def dense(outputs: int) -> nn.Module:
    """One hidden layer on images of half the size, which learns quickly and less well."""
    hidden = nn.Linear(196, 128, bias=False), BatchNorm(128), nn.ReLU()
    return nn.Sequential(nn.AvgPool2d(2), nn.Flatten(), *hidden, nn.Linear(128, outputs))


def _sequence(*layers: nn.Module) -> nn.Module:
    """The layers in the memory layout whose convolutions are fastest on a CPU."""
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


NETWORKS = {"convnet": convnet, "lenet": lenet, "dense": dense}
