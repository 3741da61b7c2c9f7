import gzip

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from nsprolog.errors import DataError
from nsprolog.model import load_tensors

PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 3, 4) * 10
IDX = b"\0\0\x08\x03" + np.array(PIXELS.shape, ">u4").tobytes() + PIXELS.tobytes()


def test_arrays_load_as_stored(tmp_path):
    values = np.asfortranarray(PIXELS.astype(">f4"))
    np.save(tmp_path / "a.npy", values)
    np.savez(tmp_path / "a.npz", x=values)
    save_file({"x": torch.tensor(PIXELS)}, tmp_path / "a.safetensors")
    assert load_tensors(tmp_path / "a.npy").tolist() == PIXELS.tolist()
    for name in "a.npz", "a.safetensors":
        assert load_tensors(tmp_path / name)["x"].tolist() == PIXELS.tolist()


@pytest.mark.parametrize("name, content", [("a-ubyte", IDX), ("a.GZ", gzip.compress(IDX, mtime=0))])
def test_idx_images_are_scaled(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    torch.testing.assert_close(load_tensors(tmp_path / name), torch.tensor(PIXELS)[:, None] / 255)


def test_idx_labels_stay_integers(tmp_path):
    (tmp_path / "labels").write_bytes(b"\0\0\x08\x01\0\0\0\x02\x07\x09")
    torch.testing.assert_close(load_tensors(tmp_path / "labels"), torch.tensor([7, 9]))


@pytest.mark.parametrize("mode, channels", [("L", 1), ("LA", 1), ("RGB", 3), ("RGBA", 3), ("P", 3)])
def test_images_have_channels_first(tmp_path, mode, channels):
    Image.fromarray(PIXELS[0]).convert(mode).save(tmp_path / "a.PNG")
    expected = torch.tensor(PIXELS[0]).expand(channels, 3, 4) / 255
    torch.testing.assert_close(load_tensors(tmp_path / "a.PNG"), expected)


def test_a_folder_goes_by_name_or_number(tmp_path):
    for number in 2, 10:
        np.save(tmp_path / f"{number}.npy", np.array([number]))
    (tmp_path / "._2.npy").write_bytes(b"left by an archiver")
    folder = load_tensors(tmp_path)
    assert [folder[key].item() for key in (2, 10, "2", "10.npy")] == [2, 10, 2, 10]
    Image.fromarray(PIXELS[0]).save(tmp_path / "2.png")
    with pytest.raises(DataError, match="could be 2.npy or 2.png"):
        load_tensors(tmp_path)[2]


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.safetensors", "a.png", "a.gz", "a.pt", "a"])
@pytest.mark.parametrize("content", [b"", IDX[:-1], b"query,target\n"])
def test_a_damaged_file_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match="cannot read"):
        load_tensors(tmp_path / name)


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_pickled_objects_are_never_run(tmp_path):
    marker = Marker(tmp_path / "ran")
    np.save(tmp_path / "a.npy", np.array([marker], dtype=object))
    torch.save(marker, tmp_path / "a.pt")
    for name in "a.npy", "a.pt":
        with pytest.raises(DataError):
            load_tensors(tmp_path / name)
    assert not marker.path.exists()
