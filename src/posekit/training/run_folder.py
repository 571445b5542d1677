"""Guarding a run's folder, so that it has one identity, one process at a time, and no half-written file."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from posekit.core.errors import PosekitError
from posekit.core.files import write_text
from posekit.inference.model_files import CHECKPOINT
from posekit.training.console import console
from posekit.training.identity import differences
from posekit.training.records import CONFIG, RESULT, RUN, Scored, read_json
from posekit.training.request import Request


class RunFolder:
    """Reads and writes the files of one run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / CHECKPOINT
        self.metrics = path / "metrics.csv"
        self.picture = path / "validation.jpg"

    @property
    def record(self) -> dict[str, Any]:
        """The contents of run.json, which are empty before the run begins."""
        return read_json(self.path / RUN)

    @property
    def scores(self) -> list[Scored]:
        return [Scored.from_dict(entry) for entry in read_json(self.path / RESULT).get("scores", [])]

    def note(self, **fields: Any) -> None:
        """Add these fields to run.json, or update them there."""
        record = self.record
        updated = record | fields
        if updated != record:
            write_text(self.path / RUN, json.dumps(updated, indent=2))

    def add_score(self, scored: Scored, steps: int, minutes: float) -> None:
        """Add a score to result.json, replacing any with the same scoring on labels that have changed."""
        scores = [entry.to_dict() for entry in self.scores if entry.scoring != scored.scoring]
        scores.append(scored.to_dict())
        result = {"score": scores[-1]["score"], "steps": steps, "minutes": minutes, "scores": scores}
        write_text(self.path / RESULT, json.dumps(result, indent=2))

    @contextmanager
    def claimed(self, settings: dict[str, Any], request: Request, needed: Collection[Path]) -> Iterator[None]:
        """Lock the folder for the block, and check that it holds no run with other `settings`.

        With `--fresh`, an earlier run is moved aside first, apart from the `needed` files.
        """
        if self.path.is_file():
            raise PosekitError(f"{self.path} is a file, and --out names a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout as error:
            if not request.sweep:
                raise PosekitError(
                    f"Another process is training in {self.path}. Wait, or use another --out."
                ) from error
            console.print(f"Waiting for the job that is at work in {self.path}.")
            lock.acquire(poll_interval=0.5)
        try:
            # A sweep starts each run afresh once, however many jobs share it or are requeued.
            if request.fresh and not self._was_begun_by(request.sweep):
                self._move_aside(needed)
            self._check_identity(settings, needed)
            yield
        finally:
            lock.release()

    def _was_begun_by(self, sweep: str | None) -> bool:
        if not sweep:
            return False
        try:
            return self.record.get("sweep") == sweep
        except PosekitError:
            return False  # --fresh is the cure for a damaged record

    def _move_aside(self, needed: Collection[Path]) -> None:
        """Move the run's files, apart from the `needed` ones, into a new subfolder earlier-N."""
        entries = [self.checkpoint, self.metrics, self.picture]
        entries += [self.path / name for name in (RESULT, CONFIG, "wandb", "tensorboard", "checkpoints", RUN)]
        entries += self.path.glob("model*.onnx")  # or the old weights would pass for the new ones' export
        earlier = [entry for entry in entries if entry.exists() and entry.resolve() not in needed]
        if not earlier:
            return
        candidates = (self.path / f"earlier-{number}" for number in count(1))
        aside = next(path for path in candidates if not path.exists())
        aside.mkdir()
        for entry in earlier:
            entry.rename(aside / entry.name)

    def _check_identity(self, settings: dict[str, Any], needed: Collection[Path]) -> None:
        """Refuse a folder that holds another run, or a user's files that this run would overwrite."""
        earlier = self.record.get("settings")
        if earlier == settings:
            return
        if earlier is None:
            own_names = (RUN, RESULT, CONFIG, CHECKPOINT, self.metrics.name, self.picture.name)
            taken = [name for name in own_names if (self.path / name).exists()]
            if taken:
                raise PosekitError(
                    f"{self.path} is no run, but holds a {taken[0]}. "
                    "Choose another --out, or pass --fresh to move it aside."
                )
        elif self.checkpoint.exists() or self.scores:
            if self.record.get("format", 1) == 1:  # it lists its settings in another way
                how = f"from an earlier posekit, with other data or other overrides than its {RUN} lists"
            else:
                how = f"which differs in {'; '.join(differences(earlier, settings))}"
            raise PosekitError(
                f"{self.path} holds another run, {how}. "
                "Choose another --out, or pass --fresh to move it aside."
            )
        else:
            self._move_aside(needed)  # that run never saved, so a corrected command needs no --fresh
