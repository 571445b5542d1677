"""Gathers what is wrong with a data set, so that the user hears all of it at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from posekit.core.errors import PosekitError

SHOWN = 25
"""One mistake can fault every photo; `check --json` lists them all."""

MALFORMED = (PosekitError, LookupError, TypeError, ValueError, AttributeError, OverflowError)
"""What picking values out of a parsed file raises when the file has the wrong shape."""


@dataclass(frozen=True)
class Fault:
    file: str
    cause: str
    fix: str
    severity: Literal["error", "warning"] = "error"
    """Only an error stops training."""

    @classmethod
    def of(cls, file: object, error: Exception, place: str = "") -> "Fault":
        """Describes one of `MALFORMED`."""
        fix = "Correct it, or export the labels again."
        if isinstance(error, PosekitError):
            cause, fix = error.cause, error.fix or fix
        elif isinstance(error, KeyError):
            cause = f"The field {error} is missing."
        else:
            cause = f"A value has the wrong form ({str(error)[:200]})."
        return cls(str(file), f"{place}: {cause}" if place else cause, fix)

    def __str__(self) -> str:
        return (
            f"{self.cause} {self.fix}" if self.file in self.cause else f"{self.file}: {self.cause} {self.fix}"
        )


class DataError(PosekitError):
    def __init__(self, *faults: Fault) -> None:
        super().__init__(faults[0].cause, faults[0].fix)
        self.args = self.faults = faults

    def __str__(self) -> str:
        if len(self.faults) == 1:
            return str(self.faults[0])
        return "\n  ".join([f"The data has {len(self.faults)} faults:", *listed(self.faults)])


def refusal(file: object, cause: str, fix: str) -> DataError:
    return DataError(Fault(str(file), cause, fix))


def summarised(warnings: Sequence[Fault]) -> list[str]:
    """Gives a note for the first warning of each kind, for the commands that don't list them all."""
    kinds: dict[str, list[Fault]] = {}
    for warning in warnings:
        kinds.setdefault(warning.fix, []).append(warning)
    return [
        f"{first} `posekit check` lists {len(others)} more like it." if others else str(first)
        for first, *others in kinds.values()
    ]


def listed(faults: Sequence[Fault]) -> list[str]:
    """Gives a line for each fault. In a long list, a few of each kind come before the many of one kind."""
    seen: dict[str, int] = {}
    ranked = []
    for fault in faults:
        seen[fault.fix] = seen.get(fault.fix, 0) + 1
        ranked.append((max(seen[fault.fix], 5), fault))
    lines = [str(fault) for _, fault in sorted(ranked, key=lambda entry: entry[0])[:SHOWN]]
    if len(faults) > SHOWN:
        lines.append(f"... and {len(faults) - SHOWN} more. `posekit check --json` lists them all.")
    return lines
