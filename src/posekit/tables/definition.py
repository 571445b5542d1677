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
    name: str
    set: dict[str, Any]
    """Overrides, with the same keys in every row of a table."""
    paper: dict[str, list[float]] = field(default_factory=dict)
    """For each of the paper's tables that has this row, its figures in the order of the columns."""
    paper_cost: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
    paper: str
    data: str
    """The paper's data set, as conf/data names it."""
    metric: str
    people: int
    cases: int
    gpus: int
    scales: dict[str, dict[str, Any]]
    boxes: str | None = None
    """Where the data folder may hold the detections that the paper's protocol scores on."""

    def overrides(self, scale: str) -> list[str]:
        if scale not in self.scales:
            raise PosekitError(f"There is no scale {scale!r}. Choose one of {', '.join(self.scales)}.")
        return list(_unnested(self.scales[scale]["overrides"]))

    def scaled(self, row: Row, scale: str) -> Row:
        instead = self.scales[scale].get("instead", {})
        return replace(
            row, set={key: instead.get(key, {}).get(value, value) for key, value in row.set.items()}
        )


@dataclass(frozen=True)
class Definition:
    name: str
    title: str
    recipe: Recipe
    score: str
    """The column that holds the metric itself."""
    columns: list[str]
    rows: list[Row]
    timed: bool = False
    plot_against: dict[str, str] = field(default_factory=dict)
    """For a curve: the `key` that the rows set, and the axis's `label`."""
    notes: list[str] = field(default_factory=list)

    def choose_rows(self, words: Sequence[str]) -> list[Row]:
        """Those whose name holds any of the words."""
        for word in words:
            if not any(word.casefold() in row.name.casefold() for row in self.rows):
                names = "; ".join(row.name for row in self.rows)
                raise PosekitError(f"No row of {self.name} has {word!r} in its name. The rows are: {names}.")
        return [row for row in self.rows if any(w.casefold() in row.name.casefold() for w in words or [""])]


def table_names() -> list[str]:
    return sorted(file.parent.name for file in _FOLDER.glob("*/table.yaml"))


def read_definition(name: str) -> Definition:
    if name not in table_names():
        raise PosekitError(f"There is no table {name!r}. The papers' are {', '.join(table_names())}.")
    table, recipes = (
        yaml.safe_load((_FOLDER / f).read_bytes()) for f in (f"{name}/table.yaml", "recipes.yaml")
    )
    rows = [Row(row, **fields) for row, fields in table["rows"].items()]
    return Definition(name, **table | {"recipe": Recipe(**recipes[table["recipe"]]), "rows": rows})


def multiruns(rows: Sequence[Row]) -> Iterator[list[str]]:
    """The overrides of Hydra multiruns that give exactly these rows. A full grid takes one."""
    grid = {key: list(dict.fromkeys(str(row.set[key]) for row in rows)) for key in rows[0].set}
    if math.prod(map(len, grid.values())) == len(rows):
        yield [f"{key}={','.join(values)}" for key, values in grid.items()]
        return
    first = next(key for key, values in grid.items() if len(values) > 1)
    for _, alike in itertools.groupby(rows, lambda row: row.set[first]):
        yield from multiruns(list(alike))


def _unnested(entries: list[Any]) -> Iterator[str]:
    """YAML's anchors share a list only by nesting it."""
    for entry in entries:
        yield from _unnested(entry) if isinstance(entry, list) else [entry]
