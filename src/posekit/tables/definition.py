"""The papers' tables as experiments/ defines them: what each row trains, and what the paper found."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from posekit.core.errors import PosekitError
from posekit.core.shipped import shipped_folder

_FOLDER = shipped_folder("experiments")


@dataclass(frozen=True)
class Row:
    """One row of a paper's table."""

    name: str
    set: dict[str, Any]
    """The overrides that make this row, by key. Every row of a table has the same keys."""
    paper: dict[str, list[float]] = field(default_factory=dict)
    """The published figures, in the order of the columns, for each of the paper's tables with this row."""
    paper_cost: dict[str, float] = field(default_factory=dict)
    """The published costs, such as "FPS", by column."""


@dataclass(frozen=True)
class Recipe:
    """How a paper trains and scores its models, as experiments/recipes.yaml gives it."""

    paper: str
    data: str
    """The paper's data set, as conf/data names it."""
    metric: str
    people: int
    """The fewest labelled people with which a data set counts as the paper's whole one."""
    cases: int
    """The number of groups, people or photos that the paper validates on."""
    gpus: int
    """The number of GPUs that the paper spreads a batch over."""
    scales: dict[str, dict[str, Any]]
    """For "paper", "small" and "tiny": the `overrides` of all rows, and values to use `instead` of theirs."""
    boxes: str | None = None
    """Where the data folder may hold the detections that the paper's protocol scores on."""

    def overrides(self, scale: str) -> list[str]:
        """Return the overrides that all rows share at this scale."""
        if scale not in self.scales:
            raise PosekitError(f"There is no scale {scale!r}. Choose one of {', '.join(self.scales)}.")
        return list(_unnested(self.scales[scale]["overrides"]))

    def scaled(self, row: Row, scale: str) -> Row:
        """Return the row with the values that this scale swaps, such as a smaller backbone."""
        instead = self.scales[scale].get("instead", {})
        swapped = {key: instead.get(key, {}).get(value, value) for key, value in row.set.items()}
        return replace(row, set=swapped)


@dataclass(frozen=True)
class Definition:
    """One of the papers' tables or figures, as its table.yaml defines it."""

    name: str
    title: str
    recipe: Recipe
    score: str
    """The column that holds the metric itself."""
    columns: list[str]
    rows: list[Row]
    timed: bool = False
    """Whether the table also reports each model's size and speed."""
    plot_against: dict[str, str] = field(default_factory=dict)
    """For a curve: the `key` that the rows set, and the axis's `label`."""
    notes: list[str] = field(default_factory=list)

    def choose_rows(self, words: Sequence[str]) -> list[Row]:
        """Return the rows whose name contains any of the words, or all rows if no word is given."""
        if not words:
            return list(self.rows)
        for word in words:
            if not any(word.casefold() in row.name.casefold() for row in self.rows):
                names = "; ".join(row.name for row in self.rows)
                raise PosekitError(f"No row of {self.name} has {word!r} in its name. The rows are: {names}.")
        return [row for row in self.rows if any(word.casefold() in row.name.casefold() for word in words)]


def table_names() -> list[str]:
    return sorted(file.parent.name for file in _FOLDER.glob("*/table.yaml"))


def read_definition(name: str) -> Definition:
    if name not in table_names():
        raise PosekitError(f"There is no table {name!r}. The papers' are {', '.join(table_names())}.")
    table = yaml.safe_load((_FOLDER / name / "table.yaml").read_bytes())
    recipes = yaml.safe_load((_FOLDER / "recipes.yaml").read_bytes())
    recipe = Recipe(**recipes[table["recipe"]])
    rows = [Row(row_name, **fields) for row_name, fields in table["rows"].items()]
    return Definition(name, **table | {"recipe": recipe, "rows": rows})


def multiruns(rows: Sequence[Row]) -> Iterator[list[str]]:
    """Yield the overrides of the Hydra multiruns that together train exactly these rows.

    Rows that form a full grid take one multirun. Others are divided by the first key in which they differ.
    """
    grid = {key: list(dict.fromkeys(str(row.set[key]) for row in rows)) for key in rows[0].set}
    if math.prod(map(len, grid.values())) == len(rows):
        yield [f"{key}={','.join(values)}" for key, values in grid.items()]
        return
    first = next(key for key, values in grid.items() if len(values) > 1)
    for _, alike in itertools.groupby(rows, lambda row: row.set[first]):
        yield from multiruns(list(alike))


def _unnested(entries: list[Any]) -> Iterator[str]:
    """Flatten nested lists, which arise because a YAML anchor can share a list only by nesting it."""
    for entry in entries:
        if isinstance(entry, list):
            yield from _unnested(entry)
        else:
            yield entry
