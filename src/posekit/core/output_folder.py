"""A folder of results, in which a command replaces only its own earlier output for the same input."""

import hashlib
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import orjson

from posekit.core.errors import PosekitError
from posekit.core.files import DRAFT_MARK, remove, reporting_write_errors

LEDGER = ".posekit-outputs"
"""In each folder that posekit writes to: a line for each file. A later line replaces an earlier one."""


class Entry(NamedTuple):
    origin: str
    """A hash of what the file was made from."""
    size: int
    modified: int
    complete: bool = True
    """False for the results of a command that was stopped."""
    recipe: str = ""
    """A hash of all that went into the file, where a command can skip what is done already."""


@dataclass
class Output:
    """One file or folder of results. Write to `draft`; `path` is where it ends up."""

    draft: Path
    path: Path
    """Final only once the output is closed, since the name may turn out to be taken."""
    complete: bool = True
    """Set this to False for valid results that cover only a part of the input."""
    recipe: str = ""
    """All that went into it, for `OutputFolder.made_by`."""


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
    def create(self, stem: str, suffix: str, origin: str, *, in_place: bool = False) -> Iterator[Output]:
        """Write a file, or without a suffix a folder, made from the inputs that `origin` names.

        It gets its name only when the block ends well. Where that name is taken by anything but an
        untouched earlier output of the same origin, the new one is numbered. With `in_place` it has its
        name from the start, for a file that is valid at every moment.
        """
        folder, _, stem = stem.rpartition("/")
        path, origin = self._prepared(self.root / folder) / f"{stem}{suffix}", _digest(origin)
        output = Output(path.with_name(f".{stem}{DRAFT_MARK}-{origin[:8]}{suffix}"), path)
        with reporting_write_errors(path):
            if in_place:
                output.draft = output.path = self._claim(path, stem, origin, complete=True)
                yield output
            else:
                remove(output.draft)  # what a killed command left
                try:
                    if not suffix:
                        output.draft.mkdir()
                    yield output
                    output.path = self._claim(path, stem, origin, output.complete)
                    if not suffix:  # a folder can't replace anything
                        remove(output.path)
                    output.draft.replace(output.path)
                finally:
                    remove(output.draft)
            self._record(output, origin)

    def is_free(self, name: str, origin: str) -> bool:
        """Whether `create` would use this very name."""
        path = self.root / name
        return not os.path.lexists(path) or self._own_entry(path, _digest(origin)) is not None

    def holds_complete(self, name: str, origin: str) -> bool:
        entry = self._own_entry(self.root / name, _digest(origin))
        return entry is not None and entry.complete

    def made_by(self, folder: str, origin: str, recipe: str) -> list[Path]:
        """List the complete and untouched outputs of this recipe in a subfolder."""
        wanted = (_digest(origin), True, _digest(recipe))
        files = [
            self.root / folder / name
            for name, entry in list(self._ledger(self.root / folder).items())
            if (entry.origin, entry.complete, entry.recipe) == wanted
        ]
        return [file for file in files if self._own_entry(file, wanted[0])]

    def _claim(self, path: Path, stem: str, origin: str, complete: bool) -> Path:
        """Find the first name that is free, or holds an own earlier output that is no more complete."""
        suffix = path.name.removeprefix(stem)
        for number in itertools.count(2):
            earlier = self._own_entry(path, origin)
            if earlier is not None and (complete or not earlier.complete):
                break
            with suppress(FileExistsError):
                path.touch(exist_ok=False)  # or two commands could take one name
                break
            path = path.with_name(f"{stem}_{number}{suffix}")
        return path

    def _own_entry(self, path: Path, origin: str) -> Entry | None:
        entry = self._ledger(path.parent).get(path.name)
        if entry is None or not os.path.lexists(path):
            return None
        return entry if entry == _entry(path, origin, entry.complete, entry.recipe) else None

    def _ledger(self, folder: Path) -> dict[str, Entry]:
        if folder not in self._ledgers:
            self._ledgers.setdefault(folder, read_ledger(folder))
        return self._ledgers[folder]

    def _record(self, output: Output, origin: str) -> None:
        entry = _entry(output.path, origin, output.complete, output.recipe and _digest(output.recipe))
        self._ledger(output.path.parent)[output.path.name] = entry
        with (output.path.parent / LEDGER).open("ab") as ledger:
            ledger.write(orjson.dumps([output.path.name, *entry]) + b"\n")

    def _prepared(self, folder: Path) -> Path:
        if not (folder / LEDGER).resolve().is_relative_to(self.root.resolve()):
            raise PosekitError(
                f"A link in {folder} leads out of {self.root}. Choose another folder for results."
            )
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def require_free(file: Path, origin: str) -> None:
    """Refuse a name that the user chose if it is taken, since a script would miss a numbered one."""
    if not OutputFolder(file.parent).is_free(file.name, origin):
        raise PosekitError(
            f"{file} exists, and is not an earlier result of this command on the same input. "
            "Choose another --out, or remove it."
        )


def origin_of(*inputs: object) -> str:
    """Describe what an output is made from. A path counts by the file that it leads to."""
    return "\0".join(
        os.path.realpath(each) if isinstance(each, os.PathLike) else str(each) for each in inputs
    )


def _digest(origin: str) -> str:
    return hashlib.sha256(os.fsencode(origin)).hexdigest()[:16]


def _entry(path: Path, origin: str, complete: bool, recipe: str) -> Entry:
    status = path.lstat()
    size, modified = status.st_size, status.st_mtime_ns
    if path.is_dir():  # a folder's own time misses a change to a file in it
        with os.scandir(path) as files:
            size = sum(file.stat(follow_symlinks=False).st_mtime_ns for file in files) % 2**62
    return Entry(origin, size, modified, complete, recipe)
