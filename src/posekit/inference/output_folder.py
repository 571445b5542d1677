"""A folder of results in which nothing is overwritten but a repeat's own, untouched files."""

import hashlib
import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from posekit.core.errors import PosekitError

LEDGER = ".posekit-outputs"
"""In each folder that posekit writes to: a line for each file. A later line replaces an earlier one."""


class Entry(NamedTuple):
    origin: str
    """A hash of the paths of the inputs."""
    size: int
    modified: int


def read_ledger(folder: Path) -> dict[str, Entry]:
    entries = {}
    with suppress(OSError), (folder / LEDGER).open("rb") as ledger:
        for line in ledger:
            with suppress(ValueError, TypeError):  # a file without an entry is merely never replaced
                name, *entry = orjson.loads(line)
                entries[name] = Entry(*entry)
    return entries


class OutputFolder:
    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise PosekitError(f"{root} is a file. Name a folder for the results.")
        self.root = root
        self._ledgers: dict[Path, dict[str, Entry]] = {}

    @contextmanager
    def create(self, stem: str, suffix: str, origin: str) -> Iterator[Path]:
        """An empty file, or without a suffix a folder, for the results of the inputs that `origin` names.

        Where the name is taken, it is numbered.
        """
        folder, _, stem = stem.rpartition("/")
        parent = self._prepared(self.root / folder)
        origin = hashlib.sha256(os.fsencode(origin)).hexdigest()[:16]
        for number in itertools.count(1):
            path = parent / (f"{stem}{suffix}" if number == 1 else f"{stem}_{number}{suffix}")
            earlier = self._ledgers[parent].get(path.name)
            if earlier is not None and os.path.lexists(path) and earlier == _entry(path, origin):
                path.unlink() if suffix else shutil.rmtree(path)
            with suppress(FileExistsError):
                path.touch(exist_ok=False) if suffix else path.mkdir()
                break
        try:
            yield path
        finally:
            with (parent / LEDGER).open("ab") as ledger:
                ledger.write(orjson.dumps([path.name, *_entry(path, origin)]) + b"\n")

    def _prepared(self, folder: Path) -> Path:
        if folder not in self._ledgers:
            if not (folder / LEDGER).resolve().is_relative_to(self.root.resolve()):
                raise PosekitError(
                    f"A link in {folder} leads out of {self.root}. Choose another folder for results."
                )
            folder.mkdir(parents=True, exist_ok=True)
            self._ledgers[folder] = read_ledger(folder)
        return folder


def _entry(path: Path, origin: str) -> Entry:
    status = path.lstat()
    size, modified = status.st_size, status.st_mtime_ns
    if path.is_dir():  # a folder's own time misses a change to a file in it
        with os.scandir(path) as files:
            size = sum(file.stat(follow_symlinks=False).st_mtime_ns for file in files) % 2**62
    return Entry(origin, size, modified)
