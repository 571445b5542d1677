"""A table of text and numbers, before it takes any format."""

import statistics
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Number:
    values: tuple[float, ...]
    """One for each seed."""
    digits: int = 1
    is_best: bool = False

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)

    @property
    def spread(self) -> float | None:
        """The sample standard deviation."""
        return statistics.stdev(self.values) if len(self.values) > 1 else None

    def __str__(self) -> str:
        return " ± ".join(f"{part:.{self.digits}f}" for part in (self.mean, self.spread) if part is not None)


Cell = str | Number


@dataclass(frozen=True)
class Axis:
    label: str
    values: list[float]
    """One for each row."""


@dataclass(frozen=True)
class Table:
    title: str
    """Every format carries it, so a caveat in it can't get lost."""
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    factors: int = 0
    """This many columns after the first spell out what the first one names, a swept factor in each."""

    def for_readers(self) -> "Table":
        """Drop the rows' names where the factors' columns say the same."""
        if not self.factors:
            return self
        return replace(self, header=self.header[1:], rows=[row[1:] for row in self.rows], factors=0)

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[at], Number) for row in self.rows) for at in range(len(self.header))]
