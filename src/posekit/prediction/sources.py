"""Turns the paths, numbers and addresses that a user gives into a list of photos, videos and cameras."""

import mimetypes
import os
import re
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from posekit.core.errors import PosekitError
from posekit.core.output_folder import read_ledger
from posekit.core.words import counted
from posekit.media.file_names import is_clutter, natural_order
from posekit.media.photos import PHOTO_SUFFIXES

Location = str | os.PathLike[str] | int
"""A path, a camera's number or a network camera's address."""
OnError = Callable[[PosekitError], object]
"""A function that is told of a bad file. Unless it raises, that file is skipped."""

VIDEO_SUFFIXES = frozenset(
    {
        ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".mpg", ".mpeg", ".vob",
        ".mts", ".m2ts", ".ts", ".3gp", ".ogv", ".mxf", ".dv", ".gif", ".y4m", ".mjpeg", ".h264", ".hevc",
        ".mpe", ".m2v", ".m2t", ".qt", ".3g2", ".f4v", ".mjpg", ".h265", ".264", ".265",
    }
)  # fmt: skip
_UNREADABLE_SUFFIXES = frozenset(
    {
        ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".jxl", ".braw", ".r3d", ".cine",
        ".seq", ".insv",
    }
)  # fmt: skip
"""Formats that cameras write and posekit can't read, and that `mimetypes` may not know as media."""
_CAMERA = re.compile(r"(?:/dev/video)?([0-9]{1,3})")
_OVERLAY_STEM = re.compile(r"_poses(_\d+)?$")
_ADDRESS = re.compile(r"(?:rtsps?|rtmps?|https?)://", re.IGNORECASE)
_MAX_STEM_BYTES = 100
"""A longer stem is cut, to leave room for the results' endings within a file name's 255 bytes."""
_MAX_FILES_IN_WARNING = 5


@dataclass(frozen=True, slots=True, repr=False)
class Source:
    """One photo, video, camera or network stream to predict on."""

    kind: Literal["photo", "video", "camera", "stream"]
    location: str
    """A path, a camera's number or a stream's address."""
    name: str
    """The name in results and messages. For a file, it is the path below the folder that all inputs share."""
    stem: str
    """The start of its result files' paths, relative to the output folder."""

    def __repr__(self) -> str:
        return f"Source({self.kind} {self.name!r})"

    @property
    def live(self) -> bool:
        """Whether the frames arrive in real time, and can't be read again."""
        return self.kind in ("camera", "stream")


def fail(error: PosekitError) -> None:
    """Raise the error. This is the default `on_error`."""
    raise error


def find_sources(locations: Iterable[Location], on_error: OnError = fail) -> list[Source]:
    """Return the photos and videos at these locations, followed by the cameras and streams.

    Folders are searched recursively. A file that is named twice counts once, and the overlays that posekit
    has written are left out.
    """
    ledger_of = cache(read_ledger)

    def is_overlay(file: Path) -> bool:
        entry = ledger_of(file.parent).get(file.name)
        untouched = entry is not None and file.exists() and entry.size == file.stat().st_size
        return untouched and _OVERLAY_STEM.search(file.stem) is not None

    files: dict[str, str] = {}  # from each file's absolute path to the path as it was given
    folders = []
    live_sources = []
    for location in locations:
        text = _as_text(location)
        path = Path(text)
        camera = _CAMERA.fullmatch(text)
        if camera and (isinstance(location, int) or not (path.is_dir() or path.is_file())):
            live_sources.append(_live_source("camera", camera[1], f"camera{camera[1]}"))
        elif _ADDRESS.match(text):
            live_sources.append(_live_source("stream", text, _host(text)))
        elif not text or not path.exists():
            message = f"{text!r} does not exist. Name a photo, a video, a folder or a camera's number."
            on_error(PosekitError(message))
        else:
            candidates = _media_in(path, on_error) if path.is_dir() else [path]
            found = {_absolute(file): str(file) for file in candidates if not is_overlay(file)}
            if found:
                files |= found
                folders.append(Path(_absolute(path if path.is_dir() else path.parent)))
            elif path.is_dir():
                message = (
                    f"{path} holds no photos or videos, not counting posekit's overlays. Check its path."
                )
                on_error(PosekitError(message))
            else:
                warnings.warn(f"{path} was written by posekit, so it is left out.", stacklevel=1)
    return [*_file_sources(files, _shared_depth(folders)), *live_sources]


def _as_text(location: Location) -> str:
    if not isinstance(location, str | os.PathLike | int):
        raise PosekitError(
            "A source is a path or a camera. Give an array or an image to the estimator itself, "
            "as in `posekit.load()(image)`."
        )
    return str(location) if isinstance(location, int) else os.fspath(location)


def _absolute(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100  (resolving would rename a linked photo after its target)


def _shared_depth(folders: list[Path]) -> int:
    """Count the leading parts that all these paths have in common."""
    depth = 0
    for names in zip(*(folder.parts for folder in folders), strict=False):
        if len(set(names)) > 1:
            break
        depth += 1
    return depth


def _media_in(folder: Path, on_error: OnError) -> Iterator[Path]:
    """Yield the photos and videos in a folder and its subfolders, and warn of those in unreadable formats."""

    def report_unlistable(error: OSError) -> None:
        on_error(PosekitError(f"Can't list {error.filename}: {error.strerror}. Check its permissions."))

    visited = set()
    unreadable = []
    for parent, subfolders, names in os.walk(folder, onerror=report_unlistable, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited:  # links may form a loop
            subfolders.clear()
            continue
        visited.add(real_path)
        subfolders[:] = _sorted_without_clutter(subfolders)
        for name in _sorted_without_clutter(names):
            file = Path(parent, name)
            if file.suffix.lower() in PHOTO_SUFFIXES or _is_video(file):
                yield file
            elif _looks_like_media(file):
                unreadable.append(file)
    if unreadable:
        _warn_of_unreadable(unreadable, folder)


def _warn_of_unreadable(files: list[Path], folder: Path) -> None:
    examples = ", ".join(str(file.relative_to(folder)) for file in files[:_MAX_FILES_IN_WARNING])
    if len(files) > _MAX_FILES_IN_WARNING:
        examples += " and more"
    warnings.warn(
        f"Left out {counted(len(files), 'file')} in {folder} that posekit can't read: {examples}. "
        "Convert such files to JPEG, PNG or MP4.",
        stacklevel=1,
    )


def _looks_like_media(file: Path) -> bool:
    mime_type, _ = mimetypes.guess_type(file.name)
    if mime_type is not None and mime_type.startswith(("image/", "video/")):
        return True
    return file.suffix.lower() in _UNREADABLE_SUFFIXES


def _sorted_without_clutter(names: list[str]) -> list[str]:
    # The plain sort breaks the natural order's ties, such as "a01" and "a1".
    kept = sorted(name for name in names if not is_clutter(name))
    return sorted(kept, key=natural_order)


def _is_video(file: Path) -> bool:
    return file.suffix.lower() in VIDEO_SUFFIXES


def _file_sources(files: dict[str, str], shared_depth: int) -> Iterator[Source]:
    """Yield a Source for each file, named by its path without the first `shared_depth` parts."""
    # A colon is left in a name only by a Windows drive.
    names = ["/".join(Path(file).parts[shared_depth:]).replace(":\\", "") for file in files]
    # A file's name need not be valid Unicode, but the result files must be.
    names = [os.fsencode(name).decode(errors="replace") for name in names]
    stem_counts = Counter(_stem(name).casefold() for name in names)
    for location, name in zip(files.values(), names, strict=True):
        stem = _stem(name)
        if stem_counts[stem.casefold()] > 1:  # such as a.jpg and a.png, whose results must not clash
            stem += Path(name).suffix.replace(".", "_")
        yield Source("video" if _is_video(Path(name)) else "photo", location, name, stem)


def _stem(name: str) -> str:
    folder, slash, file = name.rpartition("/")
    return folder + slash + Path(file).stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")


def _host(address: str) -> str:
    """Return an address's host and port, fit for a file name. The rest may hold a password."""
    without_scheme = address.partition("://")[2]
    without_login = without_scheme.rpartition("@")[2]
    host = re.split(r"[/?#]", without_login)[0]
    return re.sub(r"[^\w.-]", "_", host)


def _live_source(kind: Literal["camera", "stream"], location: str, name: str) -> Source:
    return Source(kind, location, name, f"{name}_{time.strftime('%Y%m%d-%H%M%S')}")
