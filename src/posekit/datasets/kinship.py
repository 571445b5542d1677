"""Which photos are so alike that training on one spoils the other for scoring."""

import hashlib
import re
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from posekit.core.arrays import Array
from posekit.datasets.cache import remembered
from posekit.datasets.dataset import Split
from posekit.media.file_names import natural_order

_ROBOFLOW_COPY = re.compile(r"([^/\\]+)\.rf\.[^/\\]+$")
_NUMBERED = re.compile(r"(.*\D|)\d+\D*", re.DOTALL)


def digests(split: Split) -> Array:
    """(N,) a number for each photo's bytes."""
    return remembered(_digests, split.files.tolist())


def _digests(files: Sequence[str]) -> Array:
    def digest(file: str) -> bytes:
        return hashlib.sha256(Path(file).read_bytes()).digest()[:8]

    with ThreadPoolExecutor() as pool:
        return np.frombuffer(b"".join(pool.map(digest, files)), np.uint64)


def copies(*splits: Split) -> Array:
    """A group number for each photo of the splits: equal bytes, or Roboflow's variants of one photo."""
    files = [file for split in splits for file in split.files.tolist()]
    originals = [match[1] if (match := _ROBOFLOW_COPY.search(file)) else file for file in files]
    return _joined(np.concatenate([digests(split) for split in splits]).tolist(), originals)


def name_order(split: Split) -> Array:
    keys = [natural_order(file) for file in split.files.tolist()]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)


def clips(split: Split, order: Array, copy: Array) -> Array:
    """A group number for each photo. A clip is files in a row, of one size, alike but for a number."""
    runs, previous, run = [0] * len(split), None, 0
    for photo in order.tolist():
        name = _ROBOFLOW_COPY.sub(r"\1", str(split.files[photo])).rpartition(".")[0]
        numbered = _NUMBERED.fullmatch(Path(name).name)
        series = (Path(name).parent, numbered[1], split.sizes[photo].tolist()) if numbered else None
        run += series is None or series != previous
        runs[photo], previous = run, series
    return _joined(runs, copy.tolist())


def _joined(first: Sequence[Hashable], second: Sequence[Hashable]) -> Array:
    """Groups within which items are linked by an equal key in either list."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, earliest = len(first), []
    for keys in (first, second):
        seen: dict[Hashable, int] = {}
        earliest += [seen.setdefault(key, item) for item, key in enumerate(keys)]
    links = coo_array((np.ones(2 * count), (np.tile(np.arange(count), 2), earliest)), shape=(count, count))
    return connected_components(links, directed=False)[1]
