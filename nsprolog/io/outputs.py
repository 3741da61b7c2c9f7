"""The one writer of files. It loses no input or checkpoint, and leaves no file half written."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from nsprolog.errors import ClashError, DataError
from nsprolog.io.inputs import recorded

Name: TypeAlias = str | os.PathLike[str]

_LONGEST_HEADER = 100_000_000  # of a safetensors file


def check_outputs(
    paths: Iterable[Name | None], inputs: Iterable[Name] = (), checkpoint: Name | None = None
) -> None:
    """Raise the error that writing these files would raise, so that it can come before a long run.

    inputs: what was read, beside what the open records of `Inputs` hold.
    checkpoint: one more output. It alone may replace a checkpoint, even one that was read.
    """
    taken, inputs = set(), [*inputs, *recorded()]
    for path, may_replace in [(checkpoint, True), *((path, False) for path in paths)]:
        if not path or _is_device(Path(path)):
            continue
        with _writing(path):
            if (identity := file_identity(path)) in taken:
                raise ClashError(f"{path} is named twice, and one output would replace the other")
            taken.add(identity)
            if not (may_replace and is_checkpoint(path)):
                _check_not_needed(path, inputs)
            _check_writable(path)


def write_files(files: Sequence[tuple[Name, bytes]], inputs: Iterable[Name] = ()) -> None:
    """Check some outputs and write them, as `check_outputs` and `replace_files` describe.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_files([(Path(folder, "a.pl"), b"a.")], inputs=[Path(folder, "b.pl")])
    ...     Path(folder, "a.pl").read_text()
    'a.'
    """
    check_outputs([path for path, _ in files], inputs)
    replace_files(files)


def replace_files(files: Sequence[tuple[Name, bytes]], sync: bool = True) -> None:
    """Write each file beside its place, and rename them once all are whole.

    `sync` is for files of one writer that must outlast a crash. It also clears up after one.
    """
    staged: list[tuple[Name, Path, Path]] = []
    try:
        for path, content in files:
            with _writing(path):
                if _is_device(Path(path)):
                    Path(path).write_bytes(content)
                    continue
                target = Path(path).resolve()
                pattern = f".{glob.escape(target.name)}.*.partial"
                for left in target.parent.glob(pattern) if sync else ():
                    if left.name[len(target.name) + 2 : -len(".partial")].isdecimal():
                        left.unlink(missing_ok=True)
                partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
                staged.append((path, partial, target))
                with partial.open("wb") as file:
                    with suppress(OSError):  # it is new, or the file system has no modes
                        partial.chmod(target.stat().st_mode)
                    file.write(content)
                    file.flush()
                    if sync:
                        os.fsync(file.fileno())
        for path, partial, target in staged:
            with _writing(path):
                partial.replace(target)
    finally:
        for _, partial, _ in staged:
            with suppress(OSError):
                partial.unlink()


def is_checkpoint(path: Name) -> bool:
    """Whether a file starts as a checkpoint does."""
    with suppress(OSError), open(path, "rb") as file:
        size = int.from_bytes(file.read(8), "little")
        return size < _LONGEST_HEADER and b'"format":"nsprolog"' in file.read(size)
    return False


def file_identity(path: Name) -> object:
    """What all names of one file share, be they links or differ in case."""
    with suppress(OSError):
        if (found := os.stat(path)).st_ino:
            return found.st_dev, found.st_ino
    return os.path.realpath(path).casefold()


def path_from(folder: Path, path: Path) -> str:
    """A file's name as seen from a folder, which is its whole path from another drive or share."""
    with suppress(ValueError):
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    return path.resolve().as_posix()


def _check_not_needed(path: Name, inputs: Iterable[Name]) -> None:
    read = set(map(file_identity, inputs))
    if file_identity(path) in read:
        raise ClashError(f"{path} is named twice, and writing it would lose an input")
    if is_checkpoint(path):
        raise ClashError(f"{path} is a checkpoint, and writing it would lose what was learned")
    if not read.isdisjoint(map(file_identity, Path(os.path.realpath(path)).parents)):
        from nsprolog.io.tensors import IN_FOLDERS

        if Path(path).suffix.lower() in IN_FOLDERS:
            raise ClashError(f"{path} is in a folder of tensors, which writing it would change")


def _check_writable(path: Name) -> None:
    folder = Path(os.path.realpath(path)).parent
    if Path(path).is_dir():
        raise DataError(f"cannot write {path}: it is a folder")
    if not folder.is_dir():
        raise DataError(f"cannot write {path}: there is no folder {Path(path).parent}")
    if not os.access(folder, os.W_OK):
        raise DataError(f"cannot write {path}: its folder is read-only")
    if Path(path).exists() and not os.access(path, os.W_OK):
        raise DataError(f"cannot write {path}: it is read-only")


def _is_device(path: Path) -> bool:
    """A device or a pipe is written to, and must not be replaced."""
    return os.path.exists(path) and not (path.is_file() or path.is_dir())


@contextmanager
def _writing(path: Name) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as fault:
        raise DataError(f"cannot write {path}: {fault.strerror}") from None
