"""A table of text and numbers, before it takes any format."""

import statistics
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Number:
    values: tuple[float, ...]
    """One for each seed."""
    digits: int = 1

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
class Table:
    title: str
    """Every format carries it, so a caveat in it can't get lost."""
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[at], Number) for row in self.rows) for at in range(len(self.header))]
