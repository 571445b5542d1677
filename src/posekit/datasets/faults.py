"""Gathers what is wrong with a data set, so that the user hears all of it at once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from posekit.core.errors import PosekitError

SHOWN = 25
"""The most faults that a message lists, since one mistake can affect every photo. `check --json` has all."""

_FIRST_OF_A_KIND = 5
"""This many faults of each kind are listed before any further ones."""

MALFORMED = (PosekitError, LookupError, TypeError, ValueError, AttributeError, OverflowError)
"""The exceptions that a reader may raise when a parsed file does not have the structure that it expects."""


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with a data set. Faults with the same `fix` count as one kind."""

    file: str
    cause: str
    fix: str
    severity: Literal["error", "warning"] = "error"
    """Only an error stops training."""

    @classmethod
    def of(cls, file: object, error: Exception, place: str = "") -> Fault:
        """Makes a fault from one of the `MALFORMED` exceptions. `place` says where in the file it arose."""
        fix = "Correct it, or export the labels again."
        if isinstance(error, PosekitError):
            cause = error.cause
            fix = error.fix or fix
        elif isinstance(error, KeyError):
            cause = f"The field {error} is missing."
        else:
            cause = f"A value has the wrong form ({str(error)[:200]})."
        return cls(str(file), f"{place}: {cause}" if place else cause, fix)

    def __str__(self) -> str:
        if self.file in self.cause:
            return f"{self.cause} {self.fix}"
        return f"{self.file}: {self.cause} {self.fix}"


class DataError(PosekitError):
    """Reports one or more faults of a data set."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__(faults[0].cause, faults[0].fix)
        self.args = self.faults = faults

    def __str__(self) -> str:
        if len(self.faults) == 1:
            return str(self.faults[0])
        return "\n  ".join([f"The data has {len(self.faults)} faults:", *listed(self.faults)])


def refusal(file: object, cause: str, fix: str) -> DataError:
    """Makes a DataError of a single fault, for the caller to raise."""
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
    """Gives a line for each fault, up to SHOWN. A few of each kind come first, so that no kind is hidden."""
    seen = Counter[str]()
    ranked = []
    for fault in faults:
        seen[fault.fix] += 1
        ranked.append((max(seen[fault.fix], _FIRST_OF_A_KIND), fault))
    ranked.sort(key=lambda entry: entry[0])
    lines = [str(fault) for _, fault in ranked[:SHOWN]]
    if len(faults) > SHOWN:
        lines.append(f"... and {len(faults) - SHOWN} more. `posekit check --json` lists them all.")
    return lines
