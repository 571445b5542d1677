"""Sets a part of the training photos aside for validation.

Every photo gets a rank between 0 and 1 from its name, and those ranked below the asked share are set aside.
So a photo keeps its side when others join, which no shuffle could promise.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from posekit.core.arrays import Array
from posekit.datasets.clips import ClipFrame, frames_of, original_stem
from posekit.datasets.dataset import Split
from posekit.datasets.duplicates import connected_groups, copies
from posekit.datasets.subsets import select_photos

MANY_CLIPS = 5
"""With at least this many long clips, whole clips are set aside, and not stretches of each.

With fewer, setting a whole clip aside would keep too much of the data's variety from training.
"""
SHORTEST_CUT_CLIP = 8
"""A clip with fewer frames than this is short, and stays on one side if it can."""

# `_rank_in_clip` explains these two.
_STRETCH_RATIO = 3
_FIRST_STRETCH_END = 36


def set_aside(split: Split, share: float) -> tuple[Split, Split]:
    """Returns train and val parts, the same on every run and wherever the folder lies.

    Copies of a photo and neighbouring frames stay together. Val has between half and twice the share, unless
    copies prevent that. It is empty where all the photos are copies of one.
    """
    if not len(split):
        return split, split
    has_labels = split.posed_counts > 0
    total = int(has_labels.sum())
    # Val gets at least half the asked share, or in a small set all of it, up to three photos.
    fewest = max(1, math.ceil(share * total / 2), min(3, round(share * total)))
    # It gets at most twice the share, and leaves train at least half of its own.
    most = max(fewest, min(2 * share, (1 + share) / 2) * total)

    names = [original_stem(file) for file in split.files.tolist()]
    ranks, units = _ranks_and_units(split, names, most)
    group_of_photo = connected_groups(units, copies(split).tolist())
    sizes = np.bincount(group_of_photo, has_labels)  # only photos with labels count
    # Copies may have different names. The first name speaks for the group, whatever the photos' order.
    ranking: dict[int, tuple[float, float]] = {}
    for photo in sorted(range(len(split)), key=lambda photo: (names[photo], split.files[photo])):
        ranking.setdefault(int(group_of_photo[photo]), (ranks[photo], _hashed(names[photo])))

    def lowest_groups(limit: float) -> list[int]:
        """Takes groups in order of rank, skipping any that would bring val above `limit` photos."""
        taken = []
        count = 0
        for group in sorted(ranking, key=ranking.__getitem__):
            if ranking[group][0] >= share and count >= fewest:
                break
            if count + sizes[group] <= min(limit, total - 1):
                taken.append(group)
                count += sizes[group]
        return taken

    taken = lowest_groups(most)
    if not sizes[taken].any():  # every group of copies is larger than the share allows
        taken = lowest_groups(total / 2)
    aside = np.isin(group_of_photo, taken)
    return select_photos(split, ~aside), select_photos(split, aside)


def _ranks_and_units(split: Split, names: list[str], most: float) -> tuple[list[float], list[Hashable]]:
    """Returns each photo's rank, and a key that it shares with the photos that must stay on its side."""
    ranks = [_hashed(name) for name in names]
    units: list[Hashable] = list(range(len(split)))
    frames = frames_of(split.files.tolist())
    clips = _clips(frames, split.sizes)
    lengths = {clip: len({frames[photo].number for photo in photos}) for clip, photos in clips.items()}
    has_many_clips = sum(length >= SHORTEST_CUT_CLIP for length in lengths.values()) >= MANY_CLIPS
    clip_names = _portable_names(list(clips))

    for clip, photos in clips.items():
        stays_whole = len(photos) <= most and (has_many_clips or lengths[clip] < SHORTEST_CUT_CLIP)
        numbers = [frames[photo].number or 0 for photo in photos]
        # Frames are counted from 0, so that their ranks stay the same when earlier frames are added. But a
        # range such as 5000 to 5100 would then miss every stretch, so it is counted from its own start.
        origin = min(numbers) if min(numbers) * _STRETCH_RATIO > max(numbers) else 0
        for photo, number in zip(photos, numbers, strict=True):
            if stays_whole:
                ranks[photo], units[photo] = _hashed(clip_names[clip]), clip
            else:
                ranks[photo], units[photo] = _rank_in_clip(number - origin), (clip, number)
    return ranks, units


def _clips(frames: Sequence[ClipFrame], sizes: Array) -> dict[tuple[str, str], list[int]]:
    """Groups the numbered photos by folder and clip, except series whose sizes show them to be unrelated."""
    series = defaultdict(list)
    for photo, frame in enumerate(frames):
        if frame.number is not None:
            series[frame.folder, frame.clip].append(photo)
    clips = {}
    for clip, photos in series.items():
        photos.sort(key=lambda photo: frames[photo].number or 0)
        same_size_as_next = (np.diff(sizes[photos], axis=0) == 0).all(axis=1)
        # Two or three cameras of different sizes may take turns in the series.
        has_few_sizes = len(photos) >= SHORTEST_CUT_CLIP and len(np.unique(sizes[photos], axis=0)) <= 3
        if has_few_sizes or same_size_as_next.sum() >= len(same_size_as_next) / 3:
            clips[clip] = photos
    return clips


def _portable_names(clips: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Names each clip with only as many of its folders as tell it from clips of the same name."""
    folders_of_name = defaultdict(list)
    for folder, name in clips:
        folders_of_name[name].append(folder)
    portable = {}
    for name, folders in folders_of_name.items():
        endings = [""] * len(folders)
        depth = 0
        while len(set(endings)) < len(folders):
            depth += 1
            endings = ["/".join(folder.split("/")[-depth:]) for folder in folders]
        for folder, ending in zip(folders, endings, strict=True):
            portable[folder, name] = f"{ending}/{name}"
    return portable


def _rank_in_clip(frame: int) -> float:
    """Ranks a frame so that the lowest ranks form a few unbroken stretches.

    One stretch opens the clip, and the others end at frames 36, 108, 324 and so on. Each is three times as
    long as the last, so they hold about the same share of a clip of any length, sampled at any step.
    """
    opening = _FIRST_STRETCH_END / _STRETCH_RATIO
    if frame < opening:
        return frame / (2 * opening)
    # This falls from 1 to 0 between the end of one stretch and the end of the next.
    return -math.log((frame + 0.5) / _FIRST_STRETCH_END, _STRETCH_RATIO) % 1


def _hashed(name: str) -> float:
    """Turns a name into a number from 0 to 1 that looks random but never changes."""
    digest = hashlib.sha256(name.encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48
