"""One of the papers' tables, with the runs' figures beside the published ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from posekit.core.errors import PosekitError
from posekit.metrics.score import TITLES
from posekit.tables.definition import Definition, Row
from posekit.tables.plan import Result, TablePlan
from posekit.tables.scores import DETAILS, RUNS, Cells, assembled, mark_best, run_notes, score_cells
from posekit.tables.table import Axis, Number, Table

COSTS = {"Parameters (M)": 2, "Multiply-adds (G)": 2, "FPS": 1}
"""With the digits to show."""


@dataclass(frozen=True)
class Report:
    table: Table
    score: str
    """The column to plot, and the next that of the paper's figure."""
    published: str = ""
    axis: Axis | None = None
    """What the score is plotted against, if it is a curve."""
    label: str = ""
    """For LaTeX's references. By default it is the table's name."""

    def with_metrics(self, names: Sequence[str]) -> "Report":
        """Keep only these of the score columns. The first is the one plotted."""
        table = self.table
        scores = [name for name in table.header if name in (self.score, *TITLES.values(), *DETAILS)]
        if unknown := [name for name in names if name not in scores]:
            raise PosekitError(f"The table has no metric {unknown[0]!r}. It has: {', '.join(scores)}.")
        kept = [at for at, name in enumerate(table.header) if name in names or name not in scores]
        header, rows = [table.header[at] for at in kept], [[row[at] for at in kept] for row in table.rows]
        table = replace(table, header=header, rows=rows)
        published = self.published if names[0] == self.score else ""
        return replace(self, table=table, score=names[0], published=published)


def paper_report(definition: Definition, plan: TablePlan, runs: Path) -> Report:
    recipe, results = definition.recipe, _results(definition, plan, runs)
    metric = plan.jobs[0].scoring.metric if plan.jobs else recipe.metric
    alike = metric == recipe.metric
    score = definition.score if alike else TITLES[metric]
    details = [*definition.columns] if alike else [score] if definition.timed else [score, *DETAILS]
    chosen = [row for row in definition.rows if row.name in results]
    published = _published_columns(definition)

    rows: list[Cells] = []
    for row in chosen:
        cells = {"Row": _name(definition, row, plan.scale), **score_cells(results[row.name], score, details)}
        cells |= {name: Number((value,), COSTS[name]) for name, value in plan.costs.get(row.name, {}).items()}
        cells |= {
            published[source]: _printed(definition, row, source)[definition.score] for source in row.paper
        }
        rows.append(
            cells | {f"Paper's {name}": Number((value,), 0) for name, value in row.paper_cost.items()}
        )
    mark_best(rows, details)
    if alike and len(definition.columns) > 1:
        for row in chosen:
            rows += [{"Row": f"Paper's {s}: {row.name}", **_printed(definition, row, s)} for s in row.paper]

    columns = ["Row", *details, *COSTS, RUNS, *published.values(), *(f"Paper's {name}" for name in COSTS)]
    notes = [*run_notes(results), *_plan_notes(definition, plan, len(chosen)), *definition.notes]
    verdict = f". NOT A REPRODUCTION: {'; '.join(plan.caveats)}" if plan.caveats else ""
    table = assembled(definition.title + verdict, columns, rows, notes)
    # On one axis with figures from other conditions, the paper's would only mislead.
    axis = None
    if against := definition.plot_against:
        axis = Axis(against["label"], [recipe.scaled(row, plan.scale).set[against["key"]] for row in chosen])
    return Report(table, score, "" if plan.caveats else list(published.values())[-1], axis)


def _results(definition: Definition, plan: TablePlan, runs: Path) -> dict[str, list[Result]]:
    results: dict[str, list[Result]] = {} if plan.jobs else {row.name: [] for row in definition.rows}
    for job in plan.jobs:
        result = job.result(runs)
        if plan.on_detections and result.score and not job.rescored:
            result = replace(result, status="unscored", score=None)
        results.setdefault(job.row, []).append(result)
    return results


def _name(definition: Definition, row: Row, scale: str) -> str:
    """Says so where the scale swaps the very thing that the row is named for."""
    swapped = [
        f"{key.rpartition('.')[2]}={value}"
        for key, value in definition.recipe.scaled(row, scale).set.items()
        if value != row.set[key] and (str(row.set[key]) in row.name or key == "backbone")
    ]
    return f"{row.name} (here {' '.join(swapped)})" if swapped else row.name


def _published_columns(definition: Definition) -> dict[str, str]:
    sources = dict.fromkeys(source for row in definition.rows for source in row.paper)
    name = f"Paper's {definition.recipe.data.upper()} {definition.score}"
    several = any(len(row.paper) > 1 for row in definition.rows)
    return {source: f"{name} ({source})" if several else name for source in sources}


def _printed(definition: Definition, row: Row, source: str) -> Cells:
    return {name: Number((value,)) for name, value in zip(definition.columns, row.paper[source], strict=True)}


def _plan_notes(definition: Definition, plan: TablePlan, rows: int) -> list[str]:
    if not plan.jobs:
        notes = [f"Nothing has been run yet. Start with: posekit reproduce {definition.name} --data PATH"]
    else:
        notes = [f"Trained on {plan.data} with: {' '.join(plan.overrides)}"]
    if rows < len(definition.rows):
        notes.append(f"Only {rows} of the table's {len(definition.rows)} rows were asked for.")
    if plan.timed_on:
        notes.append(f"FPS is from frame to poses in PyTorch, singly or in batches, on {plan.timed_on}.")
    elif definition.timed and plan.jobs:
        notes.append("Nothing was timed. `posekit reproduce` does that once the runs have their checkpoints.")
    return [*notes, f"The paper's figures are those of {definition.recipe.paper}."]
