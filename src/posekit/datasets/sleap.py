"""Reads SLEAP's .slp files through sleap-io. Their frames are extracted into the cache folder."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from posekit.core.errors import PosekitError
from posekit.core.files import replacing
from posekit.core.joint_names import names_without_partner, pairs_from_names
from posekit.core.skeleton import Skeleton
from posekit.core.words import counted
from posekit.datasets.cache import cache_folder
from posekit.datasets.dataset import Dataset
from posekit.datasets.entries import PhotoEntry, Status
from posekit.datasets.faults import refusal
from posekit.datasets.folder import folded, walk
from posekit.datasets.label_files import parsing
from posekit.datasets.named_skeletons import skeleton_named, tidy_name
from posekit.datasets.reading import Reading, examples
from posekit.datasets.subjects import LabelledPhoto, Subject, build_from_subjects
from posekit.media.file_names import natural_order
from posekit.media.photos import check_size, write_photo
from posekit.media.progress import with_progress

_MAX_BYTES = 1 << 40
"""Embedded frames are read one at a time, so the file's size costs no memory."""
_VERSION = re.compile(r"\.v\d+|\.pkg")


def read_sleap(reading: Reading, files: Sequence[Path]) -> Dataset:
    reading.format = "sleap"
    try:
        import sleap_io
    except ImportError:
        cause = "It is a SLEAP file, which needs the package sleap-io."
        raise refusal(files[0], cause, "Run: pip install '.[sleap]'") from None

    photos: list[LabelledPhoto] = []
    skeletons: dict[str, Skeleton] = {}
    for file in reading.in_split_order(_latest_versions(reading, files)):
        with reading.noting_faults(file):
            with parsing(file, "a SLEAP file", _MAX_BYTES):
                # With its videos opened, it would fetch any address that the file names.
                labels = sleap_io.load_slp(str(file), open_videos=False)
            categories = _categories(labels.skeletons, skeletons)
            photos += _labelled_photos(reading, file, labels, categories)
    return build_from_subjects(reading, files[0], photos, skeletons)


def _latest_versions(reading: Reading, files: Sequence[Path]) -> list[Path]:
    """Keeps only the newest version of each file.

    SLEAP saves labels.v000.slp, labels.v001.slp and so on, and packages them as labels.v001.pkg.slp.
    """

    def version(file: Path) -> tuple[list[str], bool]:
        return natural_order(file.stem.replace(".pkg", "")), ".pkg" in file.stem

    latest = {file.with_name(_VERSION.sub("", file.name)): file for file in sorted(files, key=version)}
    chosen = sorted(latest.values())
    if older := [file.name for file in files if file not in chosen]:
        newer = examples([file.name for file in chosen])
        reading.notes.append(f"Read {newer}, and left out the other versions: {examples(older)}.")
    return chosen


def _categories(stored: Sequence[Any], skeletons: dict[str, Skeleton]) -> dict[int, str]:
    """Adds a file's skeletons to `skeletons`, and returns the category of each by its Python id."""
    categories = {}
    for own in stored:
        # By default a skeleton is called Skeleton-0, or after the file that it was loaded from.
        is_named = own.name and not re.search(r"(?i)skeleton|[./\\]", own.name)
        category = own.name if is_named or len(stored) > 1 else ""
        skeleton = _skeleton(own)
        first = skeletons.setdefault(category, skeleton)
        if set(first.names) != set(skeleton.names):
            raise PosekitError(
                "Its skeletons differ, but have one name.", "Rename one, or merge them in SLEAP."
            )
        categories[id(own)] = category
    return categories


def _skeleton(stored: Any) -> Skeleton:
    """Converts a SLEAP skeleton. Few users enter every symmetry, so the names supply the rest."""
    names = [tidy_name(name) for name in stored.node_names]
    pairs = [tuple(sorted(pair)) for pair in stored.symmetry_inds]
    taken = {joint for pair in pairs for joint in pair}
    pairs += [pair for pair in pairs_from_names(names) if taken.isdisjoint(pair)]
    is_complete = bool(pairs) and not names_without_partner(names, pairs)
    return skeleton_named(names, stored.edge_inds, sorted(pairs) if is_complete else None)


def _labelled_photos(
    reading: Reading, file: Path, labels: Any, categories: dict[int, str]
) -> list[LabelledPhoto]:
    frames_of_video = defaultdict(list)
    only_predicted = 0
    for frame in labels.labeled_frames:
        if frame.user_instances or frame.is_negative:
            frames_of_video[id(frame.video)].append(frame)
        elif frame.predicted_instances:
            only_predicted += 1
    if only_predicted and not frames_of_video:
        cause = "It holds only a model's predictions, not labels."
        raise refusal(
            file, cause, "Name the project's own .slp, or accept the predictions as labels in SLEAP."
        )
    if only_predicted:
        how_many = counted(only_predicted, "frame")
        reading.notes.append(f"Left out {how_many} of {file.name} with only predictions.")

    photos = []
    for video, clip in zip(labels.videos, _clip_names(labels.videos), strict=True):
        frames = sorted(frames_of_video[id(video)], key=lambda frame: frame.frame_idx)
        if not frames:
            continue
        with reading.noting_faults(file):
            entries = _entries(reading, file, video, clip, [int(frame.frame_idx) for frame in frames])
            for entry, frame in zip(entries, frames, strict=True):
                entry.status = Status.DONE if frame.is_negative else Status.PROBABLY_NOT_DONE
                photos.append(LabelledPhoto(entry, list(_subjects(frame, categories))))
    ignored = [subject for photo in photos for subject in photo.subjects if subject.is_ignored]
    if ignored:
        reading.notes.append(
            f"{file.name} has {counted(len(ignored), 'prediction')} that nobody corrected. "
            "Training and scoring ignore that part of the frame."
        )
    return photos


def _subjects(frame: Any, categories: dict[int, str]) -> Iterator[Subject]:
    # An animal that only a model found is there, so it must not be learnt as background.
    predicted = [] if frame.is_negative else frame.unused_predictions
    for instances, is_ignored in ((frame.user_instances, False), (predicted, True)):
        for instance in instances:
            named = zip(instance.skeleton.node_names, instance.numpy().tolist(), strict=True)
            points = {tidy_name(name): (x, y, 2) for name, (x, y) in named if not np.isnan(x + y)}
            yield Subject(categories[id(instance.skeleton)], points=points, is_ignored=is_ignored)


def _clip_names(videos: Sequence[Any]) -> Iterator[str]:
    """Names a folder for each video's frames, after the video that they first came from."""
    seen = Counter[str]()
    for video in videos:
        filename = (video.original_video or video).filename
        if isinstance(filename, list):  # a video made of photos
            filename = filename[0]
        stem = Path(filename.replace("\\", "/")).stem
        name = re.sub(r"[^\w-]", "_", stem)[:100] or "video"
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}-{seen[name]}"


def _entries(reading: Reading, file: Path, video: Any, clip: str, numbers: list[int]) -> list[PhotoEntry]:
    split = reading.split_of(file)
    if isinstance(video.filename, list):  # a video made of photos
        return [PhotoEntry(video.filename[number], file, split) for number in numbers]
    entries = [PhotoEntry(f"{clip}/frame_{number:06}.png", file, split) for number in numbers]
    if reading.needs_photos:
        extracted = _extracted(video, _video_file(reading, file, video.filename), clip, numbers)
        for entry, photo in zip(entries, extracted, strict=True):
            entry.file = str(photo)
    return entries


def _video_file(reading: Reading, file: Path, stored: str) -> Path:
    """Finds a video where the labels say, or else under the data folder by as much of its path as fits."""
    as_written = file.parent / stored.replace("\\", "/")
    if as_written.is_file():
        return as_written
    parts = folded(stored).split("/")
    namesakes = [
        Path(folder, name)
        for folder, names in walk(reading.root)
        for name in names
        if folded(name) == parts[-1]
    ]
    for start in range(len(parts)):
        ending = "/" + "/".join(parts[start:])
        fitting = [path for path in namesakes if folded(str(path)).endswith(ending)]
        if len(fitting) > 1:
            raise PosekitError(f"The video {stored!r} could be {examples(fitting)}.", "Relink it in SLEAP.")
        if fitting:
            reading.notes.append(f"The video {stored!r} is not there, so {fitting[0]} is read in its place.")
            return fitting[0]
    raise PosekitError(
        f"The video {stored!r} is missing.", "Put it beside the labels, or export a package with its frames."
    )


def _cache_key(video: Any, source: Path) -> str:
    """Gives a hash that changes with the video's file, and tells apart the videos that share one file."""
    status = source.stat()
    stored = video.backend_metadata
    identity = (
        source.resolve(),
        status.st_size,
        status.st_mtime_ns,
        stored.get("dataset"),
        stored.get("crop"),
    )
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


def _extracted(video: Any, source: Path, clip: str, numbers: list[int]) -> list[Path]:
    """Writes the frames that the cache lacks as PNG, decoded as SLEAP showed them to the labeller."""
    folder = cache_folder() / "frames" / _cache_key(video, source) / clip
    photos = [folder / f"frame_{number:06}.png" for number in numbers]
    lacking = [(number, photo) for number, photo in zip(numbers, photos, strict=True) if not photo.exists()]
    if not lacking:
        return photos
    with parsing(source, "a video", _MAX_BYTES):
        video.open(str(source), grayscale=False)
    try:
        for number, photo in with_progress(lacking, f"Extracting frames of {clip}", len(lacking)):
            with parsing(source, f"a video with a frame {number}", _MAX_BYTES):
                pixels = np.atleast_3d(video[number])
            check_size(pixels.shape[1], pixels.shape[0], source)
            rgb = np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3]
            with replacing(photo, shared=True) as draft:
                write_photo(draft, rgb)
    finally:
        video.close()
    return photos
