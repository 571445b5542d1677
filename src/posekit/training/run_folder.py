"""A run is a folder. This guards it: one identity, one process, and no half-written file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from posekit.core.errors import PosekitError


@contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    """Write beside `target`, then swap it in, so that a crash or a full disk leaves the old file whole."""
    partial = target.with_name(target.name + ".partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        raise PosekitError(f"Could not save {target}: {error.strerror}. The earlier save is intact.") from error
    finally:
        partial.unlink(missing_ok=True)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "last.ckpt"

    def read(self, name: str) -> dict[str, Any] | None:
        file = self.path / name
        try:
            return json.loads(file.read_bytes()) if file.exists() else None
        except ValueError as error:
            raise PosekitError(f"{file} is damaged: {error}. Start again with --fresh.") from error

    def write(self, name: str, content: dict[str, Any]) -> None:
        with replacing(self.path / name) as stream:
            stream.write(json.dumps(content, indent=2).encode())

    @contextmanager
    def claimed(self, settings: dict[str, Any], fresh: bool) -> Iterator[None]:
        """Hold the folder for a run of these settings. `fresh` moves an earlier run aside."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout as error:
            raise PosekitError(f"Another process is training in {self.path}. Wait, or use another --out.") from error
        try:
            if fresh:
                self._move_aside()
            self._check_identity(settings)
            yield
        finally:
            lock.release()

    def _move_aside(self) -> None:
        names = ("run.json", "config.yaml", "last.ckpt", "result.json", "metrics.csv", "validation.jpg", "wandb")
        if earlier := [self.path / name for name in names if (self.path / name).exists()]:
            aside = next(path for n in count(1) if not (path := self.path / f"earlier-{n}").exists())
            aside.mkdir()
            for entry in earlier:
                entry.rename(aside / entry.name)

    def _check_identity(self, settings: dict[str, Any]) -> None:
        if not self.checkpoint.exists():
            return  # nothing was learned yet, so nothing can be lost
        earlier = (self.read("run.json") or {}).get("settings", {})
        if differing := [name for name, value in settings.items() if earlier.get(name) != value]:
            raise PosekitError(
                f"{self.path} holds another run, which differs in: {', '.join(differing)}. "
                "Choose another --out, or pass --fresh to move it aside."
            )
