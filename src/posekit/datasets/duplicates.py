"""Finds copies of a photo, since training on one copy spoils the others for scoring."""

import hashlib
import re
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from posekit.core.arrays import Array
from posekit.datasets.cache import remembered
from posekit.datasets.dataset import Split

ROBOFLOW_COPY = re.compile(r"([^/\\]+)\.rf\.[^/\\]+$")
"""Roboflow names each augmented copy of a photo <stem>.rf.<hash>.jpg."""


def digests(split: Split) -> Array:
    """Returns a hash of each photo's bytes, (N,)."""
    return remembered(_digests, split.files.tolist())


def _digests(files: Sequence[str]) -> Array:
    def digest(file: str) -> bytes:
        return hashlib.sha256(Path(file).read_bytes()).digest()[:8]

    with ThreadPoolExecutor() as pool:
        return np.frombuffer(b"".join(pool.map(digest, files)), np.uint64)


def copies(*splits: Split) -> Array:
    """Numbers the splits' photos so that copies share a number: equal bytes, or Roboflow's variants."""
    files = [file for split in splits for file in split.files.tolist()]
    hashes = np.concatenate([digests(split) for split in splits]).tolist()
    return connected_groups(hashes, [_original_name(file) for file in files])


def _original_name(file: str) -> str:
    match = ROBOFLOW_COPY.search(file)
    return match[1] if match else file


def connected_groups(first_keys: Sequence[Hashable], second_keys: Sequence[Hashable]) -> Array:
    """Numbers the items so that two share a number if equal keys, in either list, link them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(first_keys)
    # Link each item to the first one with the same key. The groups are that graph's components.
    earliest_with_key = []
    for keys in (first_keys, second_keys):
        seen: dict[Hashable, int] = {}
        earliest_with_key += [seen.setdefault(key, item) for item, key in enumerate(keys)]
    items = np.tile(np.arange(count), 2)
    links = coo_array((np.ones(2 * count), (items, earliest_with_key)), shape=(count, count))
    return connected_components(links, directed=False)[1]
