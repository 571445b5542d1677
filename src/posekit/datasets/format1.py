"""The validation split of runs stored in format 1 (posekit 0.2.0 and earlier).

Such a run resumes only on the same training photos, so these results must never change.
"""

import re
from pathlib import Path

import numpy as np

from posekit.core.arrays import Array
from posekit.datasets.dataset import Split
from posekit.datasets.duplicates import ROBOFLOW_COPY, connected_groups, copies
from posekit.datasets.subsets import select_photos
from posekit.media.file_names import natural_order

_NUMBERED = re.compile(r"(.*\D|)\d+\D*", re.DOTALL)


def set_aside(split: Split, share: float) -> tuple[Split, Split]:
    """Returns the train and val parts that a run of format 1 used."""
    has_labels = split.posed_counts > 0
    wanted = max(1, round(share * has_labels.sum()))
    most = max(share, 0.5) * has_labels.sum()
    keys = [natural_order(file) for file in split.files.tolist()]
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)
    copy = copies(split)
    clip = _clips(split, order, copy)

    sizes = np.bincount(clip, has_labels)
    in_name_order = np.array(list(dict.fromkeys(clip[order].tolist())), np.intp)
    shuffled = np.random.default_rng(0).permutation(in_name_order)
    aside = _take(clip, sizes, shuffled[sizes[shuffled] <= 2 * wanted], wanted, most)
    if has_labels[aside].sum() < wanted / 2:  # only long clips
        aside = _take(clip, sizes, shuffled[np.argsort(sizes[shuffled], kind="stable")], wanted, most)
    if has_labels[aside].sum() < wanted / 2:  # one clip is most of the data: cut it once, near its end
        from_the_end = np.array(list(dict.fromkeys(copy[order[::-1]].tolist())), np.intp)
        aside = _take(copy, np.bincount(copy, has_labels), from_the_end, wanted, most)
    return select_photos(split, ~aside), select_photos(split, aside)


def _clips(split: Split, order: Array, copy: Array) -> Array:
    """Numbers the photos by clip: files in a row, of one size, named alike but for their last number."""
    runs = [0] * len(split)
    run = 0
    previous = None
    for photo in order.tolist():
        name = ROBOFLOW_COPY.sub(r"\1", str(split.files[photo])).rpartition(".")[0]
        numbered = _NUMBERED.fullmatch(Path(name).name)
        series = (Path(name).parent, numbered[1], split.sizes[photo].tolist()) if numbered else None
        if series is None or series != previous:
            run += 1
        runs[photo] = run
        previous = series
    return connected_groups(runs, copy.tolist())


def _take(group_of_photo: Array, sizes: Array, candidates: Array, wanted: int, most: float) -> Array:
    """Marks the photos of the first candidate groups that add up to `wanted`, without exceeding `most`."""
    taken = []
    total = 0
    for group in candidates.tolist():
        if total >= wanted:
            break
        if total + sizes[group] <= most:
            taken.append(group)
            total += sizes[group]
    return np.isin(group_of_photo, taken)
