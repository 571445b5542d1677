"""From each row's results to the cells and notes that all tables of runs share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from posekit.metrics.body_parts import PARTS
from posekit.metrics.crowding import CLASSES
from posekit.metrics.score import Score
from posekit.tables.plan import Result
from posekit.tables.table import Cell, Number, Table

DETAILS = (*PARTS, "AP50", "AP75", "APM", "APL", "AR", *CLASSES)
"""The columns that a metric may have besides its main score."""
RUNS = "Runs"

Cells = dict[str, Cell]
"""The cells of one row, by the name of their column."""


def scores_of(results: Sequence[Result]) -> list[Score]:
    return [result.score for result in results if result.score]


def score_cells(results: Sequence[Result], score_column: str, details: Sequence[str] = DETAILS) -> Cells:
    """Make a row's cells from its seeds' results: the score, its details, and the count of finished runs."""
    scores = scores_of(results)
    cells: Cells = {}
    for name in details:
        if scores and all(name in score.details for score in scores):
            cells[name] = Number(tuple(score.details[name] for score in scores))
    if scores:
        cells[score_column] = Number(tuple(score.value for score in scores))
    lacking = [f"seed {result.seed} {result.status}" for result in results if not result.score]
    if not results:
        cells[RUNS] = "missing"
    elif lacking:
        cells[RUNS] = f"{len(scores)} of {len(results)}: {', '.join(lacking)}"
    else:
        cells[RUNS] = str(len(scores))
    return cells


def run_notes(rows: Mapping[str, Sequence[Result]]) -> list[str]:
    """Write the notes under a table: the protocol that all rows share, what ± means, and the failures."""
    notes = []
    protocols = [
        (score.scored_on, *score.conditions) for results in rows.values() for score in scores_of(results)
    ]
    if protocols:
        shared = [part for part in protocols[0] if all(part in other for other in protocols)]
        if shared:
            notes.append(f"Protocol: {'; '.join(shared)}.")
    if any(len(scores_of(results)) > 1 for results in rows.values()):
        notes.append("Mean ± sample standard deviation over the finished seeds.")
    for name, results in rows.items():
        for result in results:
            if result.error:
                notes.append(f"{name}, seed {result.seed}, failed: {result.error.splitlines()[0]}")
    return notes


def mark_best(rows: Sequence[Cells], columns: Sequence[str]) -> None:
    """Mark the highest mean in each column, comparing them as printed. If all are equal, none is marked."""
    for name in columns:
        numbers = []
        for row in rows:
            cell = row.get(name)
            if isinstance(cell, Number):
                numbers.append((row, cell))
        shown = [round(number.mean, number.digits) for _, number in numbers]
        rows_differ = len(set(shown)) > 1
        for (row, number), value in zip(numbers, shown, strict=True):
            row[name] = replace(number, is_best=rows_differ and value == max(shown))


def assembled(title: str, columns: Sequence[str], rows: Sequence[Cells], notes: list[str]) -> Table:
    """Make a table of the rows, leaving out the columns that no row fills."""
    header = [name for name in dict.fromkeys(columns) if any(name in row for row in rows)]
    return Table(title, header, [[row.get(name, "") for name in header] for row in rows], notes)
