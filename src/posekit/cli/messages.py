"""How commands tell their user of what went wrong without stopping."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from posekit.core.errors import PosekitError


def say(message: object) -> None:
    print(f"posekit: {message}", file=sys.stderr)


@contextmanager
def printing_warnings() -> Iterator[None]:
    """Show each warning as one plain line."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: say(message)
        # Pillow's caution starts below the limit that posekit itself enforces.
        warnings.filterwarnings("ignore", "Image size .* exceeds limit")
        yield


class FailureCount:
    """Reports each input that can't be read, once, so that the others are still processed."""

    def __init__(self) -> None:
        self.reported: set[str] = set()

    def __call__(self, error: PosekitError) -> None:
        if str(error) not in self.reported:
            self.reported.add(str(error))
            say(error)

    def conclude(self) -> int:
        """Give the exit status."""
        if self.reported:
            say(f"Could not read {len(self.reported)} of the inputs.")
        return int(bool(self.reported))
