"""From what a user names to the photos, videos and cameras to run, each with a name of its own."""

import mimetypes
import os
import re
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse, takewhile
from pathlib import Path
from typing import Literal

from posekit.core.errors import PosekitError
from posekit.core.output_folder import read_ledger
from posekit.media.file_names import is_clutter, natural_order
from posekit.media.photos import PHOTO_SUFFIXES

Location = str | os.PathLike[str] | int
OnError = Callable[[PosekitError], object]

VIDEO_SUFFIXES = frozenset(
    {
        ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".mpg", ".mpeg", ".vob",
        ".mts", ".m2ts", ".ts", ".3gp", ".ogv", ".mxf", ".dv", ".gif", ".y4m", ".mjpeg", ".h264", ".hevc",
        ".mpe", ".m2v", ".m2t", ".qt", ".3g2", ".f4v", ".mjpg", ".h265", ".264", ".265",
    }
)  # fmt: skip
_CAMERA_SUFFIXES = frozenset(
    {
        ".dng",
        ".cr2",
        ".cr3",
        ".nef",
        ".arw",
        ".raf",
        ".orf",
        ".rw2",
        ".jxl",
        ".braw",
        ".r3d",
        ".cine",
        ".seq",
        ".insv",
    }
)
"""What cameras write and posekit can't read, beyond the kinds that the system knows."""
_CAMERA = re.compile(r"(?:/dev/video)?([0-9]{1,3})")
_OVERLAY_STEM = re.compile(r"_poses(_\d+)?$")
_ADDRESS = re.compile(r"(?:rtsps?|rtmps?|https?)://", re.IGNORECASE)
_LONGEST_STEM = 100
"""Bytes. It leaves room for our endings within a file name's 255."""


@dataclass(frozen=True, slots=True, repr=False)
class Source:
    kind: Literal["photo", "video", "camera", "stream"]
    location: str
    """A path, a camera's number or a stream's address."""
    name: str
    """A file's path below the folder that all the sources share."""
    stem: str
    """What its results' names begin with."""

    def __repr__(self) -> str:
        return f"Source({self.kind} {self.name!r})"

    @property
    def live(self) -> bool:
        return self.kind in ("camera", "stream")


def fail(error: PosekitError) -> None:
    raise error


def find_sources(locations: Iterable[Location], on_error: OnError = fail) -> list[Source]:
    """Folders are searched in depth. A file that is named twice counts once, and an overlay never."""
    ledger_of = cache(read_ledger)

    def is_overlay(file: Path) -> bool:
        entry = ledger_of(file.parent).get(file.name)
        untouched = entry is not None and file.exists() and entry.size == file.stat().st_size
        return untouched and _OVERLAY_STEM.search(file.stem) is not None

    files: dict[str, str] = {}
    folders, live = [], []
    for location in locations:
        if not isinstance(location, str | os.PathLike | int):
            raise PosekitError(
                "A source is a path or a camera. Give an array or an image to the estimator itself."
            )
        text = str(location) if isinstance(location, int) else os.fspath(location)
        path = Path(text)
        camera = _CAMERA.fullmatch(text)
        if camera and (isinstance(location, int) or not (path.is_dir() or path.is_file())):
            live.append(_live("camera", camera[1], f"camera{camera[1]}"))
        elif _ADDRESS.match(text):
            live.append(_live("stream", text, _host(text)))
        elif not text or not path.exists():
            on_error(
                PosekitError(
                    f"{text!r} does not exist. Name a photo, a video, a folder or a camera's number."
                )
            )
        else:
            inside = _media_in(path, on_error) if path.is_dir() else [path]
            found = {_absolute(file): str(file) for file in inside if not is_overlay(file)}
            if found:
                files |= found
                folders.append(Path(_absolute(path if path.is_dir() else path.parent)).parts)
            elif path.is_dir():
                on_error(PosekitError(f"{path} holds no photos or videos, overlays aside. Check its path."))
            else:
                warnings.warn(f"{path} was written by posekit, so it is left out.", stacklevel=1)
    shared = takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))
    return [*_named(files, len(list(shared))), *live]


def _absolute(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100  (resolving would rename a linked photo after its target)


def _media_in(folder: Path, on_error: OnError) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        on_error(PosekitError(f"Can't list {error.filename}: {error.strerror}. Check its permissions."))

    visited, passed_over = set(), []
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = _listed(folders)
        for name in _listed(names):
            file = Path(parent, name)
            if file.suffix.lower() in PHOTO_SUFFIXES or _is_video(file):
                yield file
            elif _looks_like_media(file):
                passed_over.append(file)
    if passed_over:
        named = ", ".join(str(file.relative_to(folder)) for file in passed_over[:5])
        warnings.warn(
            f"Left out {len(passed_over)} files in {folder} of kinds that posekit can't read: {named}"
            f"{' and more' if len(passed_over) > 5 else ''}. Convert them to JPEG, PNG or MP4.",
            stacklevel=1,
        )


def _looks_like_media(file: Path) -> bool:
    kind = mimetypes.guess_type(file.name)[0] or ""
    return kind.startswith(("image/", "video/")) or file.suffix.lower() in _CAMERA_SUFFIXES


def _listed(names: list[str]) -> list[str]:
    return sorted(sorted(filterfalse(is_clutter, names)), key=natural_order)


def _is_video(file: Path) -> bool:
    return file.suffix.lower() in VIDEO_SUFFIXES


def _named(files: dict[str, str], shared_depth: int) -> Iterator[Source]:
    # A colon is left in a name only by a Windows drive.
    names = ["/".join(Path(file).parts[shared_depth:]).replace(":\\", "") for file in files]
    names = [os.fsencode(name).decode(errors="replace") for name in names]
    uses = Counter(_stem(name).casefold() for name in names)
    for location, name in zip(files.values(), names, strict=True):
        stem = _stem(name)
        if uses[stem.casefold()] > 1:
            stem += Path(name).suffix.replace(".", "_")
        yield Source("video" if _is_video(Path(name)) else "photo", location, name, stem)


def _stem(name: str) -> str:
    folder, slash, file = name.rpartition("/")
    return folder + slash + Path(file).stem.encode()[:_LONGEST_STEM].decode(errors="ignore")


def _host(address: str) -> str:
    """Only the host is ever shown or written: the rest of an address may hold a password."""
    return re.sub(r"[^\w.-]", "_", re.split(r"[/?#]", address.partition("://")[2].rpartition("@")[2])[0])


def _live(kind: Literal["camera", "stream"], location: str, name: str) -> Source:
    return Source(kind, location, name, f"{name}_{time.strftime('%Y%m%d-%H%M%S')}")
