"""From each row's results to the cells and notes that all tables of runs share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from posekit.metrics.body_parts import PARTS
from posekit.metrics.crowding import CLASSES
from posekit.metrics.score import Score
from posekit.tables.plan import Result
from posekit.tables.table import Cell, Number, Table

DETAILS = (*PARTS, "AP50", "AP75", "APM", "APL", "AR", *CLASSES)
RUNS = "Runs"

Cells = dict[str, Cell]
"""A row, by column."""


def scores_of(results: Sequence[Result]) -> list[Score]:
    return [result.score for result in results if result.score]


def score_cells(results: Sequence[Result], score_column: str, details: Sequence[str] = DETAILS) -> Cells:
    scores, cells = scores_of(results), Cells()
    for name in details:
        if scores and all(name in score.details for score in scores):
            cells[name] = Number(tuple(score.details[name] for score in scores))
    if scores:
        cells[score_column] = Number(tuple(score.value for score in scores))
    lacking = [f"seed {result.seed} {result.status}" for result in results if not result.score]
    count = f"{len(scores)} of {len(results)}: {', '.join(lacking)}" if lacking else str(len(scores))
    return cells | {RUNS: count if results else "missing"}


def run_notes(rows: Mapping[str, Sequence[Result]]) -> list[str]:
    notes = []
    protocols = [
        (score.scored_on, *score.conditions) for results in rows.values() for score in scores_of(results)
    ]
    if protocols and (shared := [part for part in protocols[0] if all(part in own for own in protocols)]):
        notes.append(f"Protocol: {'; '.join(shared)}.")
    if any(len(scores_of(results)) > 1 for results in rows.values()):
        notes.append("Mean ± sample standard deviation over the finished seeds.")
    for name, results in rows.items():
        notes += [f"{name}, seed {r.seed}, failed: {r.error.splitlines()[0]}" for r in results if r.error]
    return notes


def mark_best(rows: Sequence[Cells], columns: Sequence[str]) -> None:
    """Mark each column's highest mean as printed, where its rows differ."""
    for name in columns:
        numbers = [(row, cell) for row in rows if isinstance(cell := row.get(name), Number)]
        shown = [round(cell.mean, cell.digits) for _, cell in numbers]
        for (row, cell), value in zip(numbers, shown, strict=True):
            row[name] = replace(cell, is_best=value == max(shown) > min(shown))


def assembled(title: str, columns: Sequence[str], rows: Sequence[Cells], notes: list[str]) -> Table:
    """Without the columns that no row fills."""
    header = [name for name in dict.fromkeys(columns) if any(name in row for row in rows)]
    return Table(title, header, [[row.get(name, "") for name in header] for row in rows], notes)
