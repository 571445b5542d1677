"""A table of text and numbers, before it takes any format."""

import statistics
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Number:
    """A numeric cell, shown as the mean and standard deviation of its values."""

    values: tuple[float, ...]
    """The value of each seed."""
    digits: int = 1
    """The number of decimals to show."""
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
    """The x-axis of a plot of the table as a curve."""

    label: str
    values: list[float]
    """The x value of each row."""


@dataclass(frozen=True)
class Table:
    title: str
    """The title, which every format includes, so that a caveat in it can't get lost."""
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    factors: int = 0
    """How many columns after the first each hold one swept setting. Together they repeat the row's name."""

    def for_readers(self) -> Table:
        """Drop the rows' names where the factors' columns say the same."""
        if not self.factors:
            return self
        return replace(self, header=self.header[1:], rows=[row[1:] for row in self.rows], factors=0)

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers."""
        return [any(isinstance(row[at], Number) for row in self.rows) for at in range(len(self.header))]
