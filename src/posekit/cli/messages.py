"""How commands report warnings, and failures that don't stop them."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from posekit.core.errors import PosekitError


def say(message: object) -> None:
    """Print a message on standard error."""
    print(f"posekit: {message}", file=sys.stderr)


@contextmanager
def printing_warnings() -> Iterator[None]:
    """Show each warning as one plain line."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: say(message)
        # Pillow warns of large images at a lower size than the limit that posekit itself enforces.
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
        """Say how many inputs failed, and return the exit status."""
        if not self.reported:
            return 0
        say(f"Could not read {len(self.reported)} of the inputs.")
        return 1
