"""Tensors from files. No format here can run code."""

import gzip
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import torch
from torch import Tensor

from nsprolog.errors import DataError
from nsprolog.io.inputs import note_input

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_IMAGES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
IN_FOLDERS = (*_IMAGES, ".npy")
_LEAST_REGULAR_SHARE = 0.75


class Folder(Mapping[str | int, Tensor]):
    """The images and ``.npy`` files in and below a folder, each read when it is asked for.

    A key is a file's relative path, with or without its suffix. An integer is the file with
    that number as its name, if at least half have such names, and else a place in sorted order.
    """

    def __init__(self, path: Path) -> None:
        found = sorted(
            file.relative_to(path)
            for file in path.rglob("*")
            if file.suffix.lower() in IN_FOLDERS and not file.is_dir()
        )
        files = [file for file in found if not any(p.startswith(".") for p in file.parts)]
        if not files:
            raise DataError(f"the folder {path} holds no images or .npy files")
        self._path = path
        self._names = names = [file.as_posix() for file in files]
        stems = [file.with_suffix("").as_posix() for file in files]
        keys: list[tuple[str | int, str]] = []
        for name, stem in zip(names, stems):
            keys += (normalize("NFC", name), name), (normalize("NFC", stem), name)
        numbered = [(int(stem), name) for name, stem in zip(names, stems) if stem.isdecimal()]
        self._strays: list[str] = []
        if 2 * len(numbered) < len(files):
            # A place is in doubt, and so gets two files, if it depends on counting strays.
            self._strays = _strays(files)
            regular = sorted(set(names) - set(self._strays), key=Path)
            keys += [*enumerate(names), *enumerate(regular)]
        self._files: dict[str | int, list[str]] = {}
        for key, name in dict.fromkeys(keys + numbered):
            self._files.setdefault(key, []).append(name)

    def __getitem__(self, key: str | int) -> Tensor:
        first, *others = self._files[key]
        if others:
            cause = f"{key} could be {first} or {others[0]} in {self._path}"
            if self._strays and isinstance(key, int):
                cause += f"; move {self._strays[0]} out of it, or ask for files by name"
            raise DataError(cause)
        return load_tensors(self._path / first)

    def __contains__(self, key: object) -> bool:
        return key in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _strays(files: list[Path]) -> list[str]:
    """The few files whose names are not in the numbered pattern of all the others."""
    patterns = [re.sub(r"\d+", "0", file.stem) for file in files]
    ((usual, count),) = Counter(patterns).most_common(1)
    if "0" not in usual or count < _LEAST_REGULAR_SHARE * len(files):
        return []
    return [file.as_posix() for file, pattern in zip(files, patterns) if pattern != usual]


class _Arrays(dict[str, Tensor]):
    """The arrays of an ``.npz`` file. One that is no tensor is a fault only if it is asked for."""

    def __init__(self) -> None:
        self.faults: dict[str, str] = {}

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self.faults

    def __missing__(self, name: str) -> Tensor:
        raise DataError(self.faults[name])


def load_tensors(path: str | Path) -> Any:
    """The contents of a file or folder, as a source for ``tensor(...)`` terms.

    ``.npy`` gives a tensor, and ``.npz`` and ``.safetensors`` a dictionary of them, as stored.
    An image gives ``[channels, height, width]`` and an IDX file of images ``[count, 1, height,
    width]``, both in [0, 1]. A folder gives a `Folder`.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/x.npy", np.ones((5, 2)))
    ...     load_tensors(f"{folder}/x.npy").shape
    torch.Size([5, 2])
    """
    path = Path(path)
    note_input(path)
    if path.is_dir():
        return Folder(path)
    if not path.is_file():
        raise DataError(f"there is no file or folder {path}")
    try:
        return _READERS.get(path.suffix.lower(), _read_idx)(path)
    except Exception as error:  # each library has its own kinds for a damaged file
        raise DataError(f"cannot read {path}: {error}") from None


def from_array(array: Any) -> Tensor:
    """A numpy array as a tensor, whatever its byte order and strides."""
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))


def _read_numpy(path: Path) -> Tensor | dict[str, Tensor]:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return from_array(loaded)
        arrays = _Arrays()
        for name in loaded:
            try:
                arrays[normalize("NFC", name)] = from_array(np.asarray(loaded[name]))
            except (TypeError, ValueError) as fault:
                cause = f"the array {name} in {path} cannot be read as numbers: {fault}"
                arrays.faults[name] = cause
        return arrays


def _read_safetensors(path: Path) -> dict[str, Tensor]:
    from safetensors.torch import load_file

    return load_file(path)


def _read_torch(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # torch's own message advises a way of loading that runs code
        raise ValueError("it is damaged, or holds more than tensors; save a state_dict") from None


def _read_image(path: Path) -> Tensor:
    from PIL import Image, ImageOps

    with Image.open(path) as stored:
        if stored.format != "MPO" and (frames := getattr(stored, "n_frames", 1)) > 1:
            raise ValueError(f"it has {frames} frames; save each as an image, or all as .npy")
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith(("I", "F")):
        scale = 1 if image.mode == "F" else 65535
        return from_array(np.asarray(image, np.float32))[None] / scale
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    pixels = np.atleast_3d(np.asarray(on_white.convert(mode)))
    return from_array(pixels.transpose(2, 0, 1)) / 255


def _read_idx(path: Path) -> Tensor:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        start = file.read(4)
        if len(start) < 4 or start[:2] != b"\0\0" or start[2] not in _IDX_TYPES:
            raise ValueError("it is not a .npy, .npz, .safetensors, .pt, IDX or image file")
        shape = np.frombuffer(file.read(4 * start[3]), ">u4", start[3]).tolist()
        values = from_array(np.frombuffer(file.read(), _IDX_TYPES[start[2]]).reshape(shape))
    if values.dtype == torch.uint8 and values.dim() == 3:
        return values[:, None] / 255
    return values if values.is_floating_point() else values.long()


_READERS: dict[str, Callable[[Path], Any]] = {
    ".npy": _read_numpy,
    ".npz": _read_numpy,
    ".safetensors": _read_safetensors,
    ".pt": _read_torch,
    ".pth": _read_torch,
    **dict.fromkeys(_IMAGES, _read_image),
}
