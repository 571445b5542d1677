"""Records which photos a model was trained on, so that scoring it on those photos can carry a warning."""

import base64
from collections.abc import Iterable

import numpy as np

from posekit.core.arrays import Array
from posekit.datasets.dataset import Split
from posekit.datasets.duplicates import digests

_BYTES = 5
"""How many bytes of each photo's hash are kept.

With all of COCO on record, one other photo in ten million matches by chance.
"""


def photo_record(splits: Iterable[Split], earlier: str | None = None) -> str:
    """Encodes the hashes of the splits' photos as text, together with those of an `earlier` record."""
    hashes = np.unique(np.concatenate([_decoded(earlier or ""), *map(_short_hashes, splits)]))
    low_bytes = hashes.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :_BYTES]
    return base64.b64encode(low_bytes.tobytes()).decode()


def on_record(split: Split, record: str) -> Array:
    """Marks the split's photos that are in the record, (N,)."""
    return np.isin(_short_hashes(split), _decoded(record))


def _short_hashes(split: Split) -> Array:
    return digests(split) % np.uint64(256**_BYTES)


def _decoded(record: str) -> Array:
    stored = np.frombuffer(base64.b64decode(record), np.uint8).reshape(-1, _BYTES)
    return np.pad(stored, ((0, 0), (0, 8 - _BYTES))).view("<u8").ravel()
