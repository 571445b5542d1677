"""The exception for mistakes that the user can fix."""

from collections.abc import Iterator
from contextlib import contextmanager


class PosekitError(Exception):
    """A fault in the user's input. The message names the cause and the fix, and is shown alone."""

    def __init__(self, cause: str, fix: str = "") -> None:
        """Pass `fix` separately if the error may appear in a list of faults, which groups them by fix."""
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}" if self.fix else self.cause


@contextmanager
def needing_full_install(subject: str) -> Iterator[None]:
    """Explain a failed import to someone who installed only what ONNX prediction needs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PosekitError(
            f"{subject} needs the package {error.name}, which is not installed. "
            "Install posekit with all its dependencies, or predict from an .onnx file on the CPU."
        ) from error
