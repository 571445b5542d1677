"""Writing a file so that a crash or a full disk never leaves a broken one under its name."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from posekit.core.errors import PosekitError

DRAFT_MARK = ".partial"


@contextmanager
def replacing(target: Path, *, shared: bool = False) -> Iterator[Path]:
    """Yield the path of a draft to write. If the block raises no error, it replaces `target` atomically.

    The draft keeps the target's suffix, by which libraries choose a format. Its name is always the same, so
    the next write clears what a killed process left. Several processes may write a `shared` target at once,
    so there the name includes the process id.
    """
    process = str(os.getpid()) if shared else ""
    draft = target.with_name(f".{target.stem}{DRAFT_MARK}{process}{target.suffix}")
    with reporting_write_errors(target):
        try:
            yield draft
            with draft.open("r+b") as stream:
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            remove(draft)


@contextmanager
def reporting_write_errors(target: Path) -> Iterator[None]:
    """Turn an OSError that names no file or only a draft, as on a full disk, into an error about `target`."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and DRAFT_MARK not in str(error.filename):
            raise
        kept = " The earlier one is intact." if target.exists() else ""
        raise PosekitError(f"Could not write {target}: {error.strerror or error}.{kept}") from error


def write_text(target: Path, text: str) -> None:
    """Write a UTF-8 text file atomically."""
    with replacing(target) as draft:
        draft.write_bytes(text.encode())


def remove(path: Path) -> None:
    """Remove a file, a link or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def file_stamp(path: Path) -> str:
    """Give a text that changes when the file does."""
    status = path.stat()
    return ascii((os.path.realpath(path), status.st_size, status.st_mtime_ns))
