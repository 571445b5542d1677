"""A folder of results, in which a command overwrites only its own earlier output for the same input.

Three terms recur. An output's *origin* names the inputs that it was made from. Its *recipe* names everything
that affects its content, such as the model and the options. The *ledger* is a hidden file that records both,
with each output's size and modification time, so that a file which the user has edited is never overwritten.
"""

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
"""The ledger's file name. It has a line of JSON for each output, and a later line replaces an earlier one."""


class Entry(NamedTuple):
    """What the ledger records about one output."""

    origin: str
    """A hash of what the file was made from."""
    size: int
    """For a folder, a checksum of its files' modification times."""
    modified: int
    complete: bool = True
    """False for the results of a command that was stopped."""
    recipe: str = ""
    """A hash of the recipe, so that a command can skip finished work. Empty if it gave none."""


@dataclass
class Output:
    """One file or folder of results. Write to `draft`; `path` is where it ends up."""

    draft: Path
    path: Path
    """Final only once the output is closed, since the name may turn out to be taken."""
    complete: bool = True
    """Set this to False for valid results that cover only a part of the input."""
    recipe: str = ""
    """Set this to a text that names all that affects the content, for `OutputFolder.made_by` to find."""


def read_ledger(folder: Path) -> dict[str, Entry]:
    """Read a folder's ledger, by file name. A missing ledger or a damaged line is skipped."""
    entries = {}
    with suppress(OSError), (folder / LEDGER).open("rb") as ledger:
        for line in ledger:
            with suppress(ValueError, TypeError):  # a file without an entry is merely never replaced
                name, *entry = orjson.loads(line)
                entries[name] = Entry(*entry)
    return entries


class OutputFolder:
    """Creates result files under `root` without overwriting anything of the user's."""

    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise PosekitError(f"{root} is a file. Name a folder for the results.")
        self.root = root
        self._ledgers: dict[Path, dict[str, Entry]] = {}

    @contextmanager
    def create(self, stem: str, suffix: str, origin: str, *, in_place: bool = False) -> Iterator[Output]:
        """Write a file, or a folder if `suffix` is empty, made from the inputs that `origin` names.

        The output gets its name only when the block ends without an error. If that name is taken by anything
        but an unedited earlier output of the same origin, a number is added to it. With `in_place` it has its
        name from the start, which suits a file that is valid at every moment. `stem` may include subfolders.
        """
        folder, _, stem = stem.rpartition("/")
        path = self._prepared(self.root / folder) / f"{stem}{suffix}"
        origin = _digest(origin)
        is_folder = not suffix
        output = Output(path.with_name(f".{stem}{DRAFT_MARK}-{origin[:8]}{suffix}"), path)
        with reporting_write_errors(path):
            if in_place:
                output.draft = output.path = self._claim(path, stem, origin, complete=True)
                yield output
            else:
                remove(output.draft)  # a killed command may have left one
                try:
                    if is_folder:
                        output.draft.mkdir()
                    yield output
                    output.path = self._claim(path, stem, origin, output.complete)
                    if is_folder:  # renaming a folder does not overwrite, as renaming a file does
                        remove(output.path)
                    output.draft.replace(output.path)
                finally:
                    remove(output.draft)
            self._record(output, origin)

    def is_free(self, name: str, origin: str) -> bool:
        """Say whether `create` would use exactly this name, without adding a number."""
        path = self.root / name
        return not os.path.lexists(path) or self._own_entry(path, _digest(origin)) is not None

    def holds_complete(self, name: str, origin: str) -> bool:
        """Say whether `name` is a complete, unedited earlier output of this origin."""
        entry = self._own_entry(self.root / name, _digest(origin))
        return entry is not None and entry.complete

    def made_by(self, folder: str, origin: str, recipe: str) -> list[Path]:
        """List the complete, unedited outputs in a subfolder that have this origin and recipe."""
        origin_hash = _digest(origin)
        recipe_hash = _digest(recipe)
        files = [
            self.root / folder / name
            for name, entry in list(self._ledger(self.root / folder).items())
            if entry.complete and entry.origin == origin_hash and entry.recipe == recipe_hash
        ]
        return [file for file in files if self._own_entry(file, origin_hash)]

    def _claim(self, path: Path, stem: str, origin: str, complete: bool) -> Path:
        """Reserve the first name that is free, or that holds an earlier output which may be overwritten.

        An incomplete output never overwrites a complete one.
        """
        suffix = path.name.removeprefix(stem)
        for number in itertools.count(2):
            earlier = self._own_entry(path, origin)
            if earlier is not None and (complete or not earlier.complete):
                break
            with suppress(FileExistsError):
                path.touch(exist_ok=False)  # so that two commands can't take the same name
                break
            path = path.with_name(f"{stem}_{number}{suffix}")
        return path

    def _own_entry(self, path: Path, origin: str) -> Entry | None:
        """Give the ledger's entry for `path`, if the file has this origin and is unchanged since."""
        recorded = self._ledger(path.parent).get(path.name)
        if recorded is None or not os.path.lexists(path):
            return None
        current = _entry(path, origin, recorded.complete, recorded.recipe)
        return recorded if recorded == current else None

    def _ledger(self, folder: Path) -> dict[str, Entry]:
        if folder not in self._ledgers:
            self._ledgers.setdefault(folder, read_ledger(folder))
        return self._ledgers[folder]

    def _record(self, output: Output, origin: str) -> None:
        recipe = _digest(output.recipe) if output.recipe else ""
        entry = _entry(output.path, origin, output.complete, recipe)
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
    """Raise an error if a name that the user chose is taken, since their script would miss a numbered one."""
    if not OutputFolder(file.parent).is_free(file.name, origin):
        raise PosekitError(
            f"{file} exists, and is not an earlier result of this command on the same input. "
            "Choose another --out, or remove it."
        )


def origin_of(*inputs: object) -> str:
    """Join an output's inputs into its origin. Paths are resolved, so all ways to name a file are equal."""
    return "\0".join(
        os.path.realpath(each) if isinstance(each, os.PathLike) else str(each) for each in inputs
    )


def _digest(origin: str) -> str:
    return hashlib.sha256(os.fsencode(origin)).hexdigest()[:16]


def _entry(path: Path, origin: str, complete: bool, recipe: str) -> Entry:
    status = path.lstat()
    size = status.st_size
    if path.is_dir():  # editing a file does not change its folder's modification time
        with os.scandir(path) as files:
            size = sum(file.stat(follow_symlinks=False).st_mtime_ns for file in files) % 2**62
    return Entry(origin, size, status.st_mtime_ns, complete, recipe)
