"""The user's cache folder. Data folders may be read-only, so nothing is ever written into them."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.files import replacing

WORTH_KEEPING = 50
"""Results are cached only for at least this many photos, since fewer are read again in a moment."""


def cache_folder() -> Path:
    return user_cache_path("posekit", appauthor=False)


def remembered(measure: Callable[[Sequence[str]], Array], files: Sequence[str]) -> Array:
    """Returns `measure(files)`, from the cache unless one of the files has changed since.

    It is for a `measure` that opens every file. The function's name is part of the cache key.
    """
    if len(files) < WORTH_KEEPING:
        return measure(files)
    key = hashlib.sha256(measure.__name__.encode())
    for file in files:
        with suppress(OSError):
            status = os.stat(file)  # noqa: PTH116  (a Path for each would cost more than the call)
            changed = status.st_ctime_ns + status.st_mtime_ns
            key.update(b"%b %d %d\0" % (os.fsencode(file), status.st_size, changed))
    kept = cache_folder() / "photos" / f"{key.hexdigest()}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(kept)
    result = measure(files)
    with suppress(OSError, PosekitError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        with replacing(kept, shared=True) as draft:
            np.save(draft, result)
    return result
