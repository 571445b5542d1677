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
"""The columns of a timed table, and the number of decimals to show in each."""


@dataclass(frozen=True)
class Report:
    """A table, and how to plot and label it."""

    table: Table
    score: str
    """The column to plot."""
    published: str = ""
    """The column of the paper's figures to plot beside it, if any."""
    axis: Axis | None = None
    """What the score is plotted against, if it is a curve."""
    label: str = ""
    """The label for LaTeX's references. By default it is the table's name."""

    def with_metrics(self, names: Sequence[str]) -> Report:
        """Keep only these of the score columns. The first is the one plotted."""
        table = self.table
        scores = [name for name in table.header if name in (self.score, *TITLES.values(), *DETAILS)]
        unknown = [name for name in names if name not in scores]
        if unknown:
            raise PosekitError(f"The table has no metric {unknown[0]!r}. It has: {', '.join(scores)}.")
        kept = [at for at, name in enumerate(table.header) if name in names or name not in scores]
        header = [table.header[at] for at in kept]
        rows = [[row[at] for at in kept] for row in table.rows]
        table = replace(table, header=header, rows=rows)
        published = self.published if names[0] == self.score else ""
        return replace(self, table=table, score=names[0], published=published)


def paper_report(definition: Definition, plan: TablePlan, runs: Path) -> Report:
    """Build a paper's table from the runs in the folder `runs` that the plan lists."""
    recipe = definition.recipe
    results = _results(definition, plan, runs)
    metric = plan.jobs[0].scoring.metric if plan.jobs else recipe.metric
    uses_papers_metric = metric == recipe.metric
    score = definition.score if uses_papers_metric else TITLES[metric]
    if uses_papers_metric:
        details = list(definition.columns)
    elif definition.timed:
        details = [score]
    else:
        details = [score, *DETAILS]
    chosen = [row for row in definition.rows if row.name in results]
    published = _published_columns(definition)

    rows: list[Cells] = []
    for row in chosen:
        cells: Cells = {"Row": _name(definition, row, plan.scale)}
        cells |= score_cells(results[row.name], score, details)
        for name, value in plan.costs.get(row.name, {}).items():
            cells[name] = Number((value,), COSTS[name])
        for source in row.paper:
            cells[published[source]] = _published_cells(definition, row, source)[definition.score]
        for name, value in row.paper_cost.items():
            cells[f"Paper's {name}"] = Number((value,), 0)
        rows.append(cells)
    mark_best(rows, details)
    if uses_papers_metric and len(definition.columns) > 1:
        rows += _published_rows(definition, chosen)

    columns = ["Row", *details, *COSTS, RUNS, *published.values(), *(f"Paper's {name}" for name in COSTS)]
    notes = [*run_notes(results), *_plan_notes(definition, plan, len(chosen)), *definition.notes]
    verdict = f". NOT A REPRODUCTION: {'; '.join(plan.caveats)}" if plan.caveats else ""
    table = assembled(definition.title + verdict, columns, rows, notes)
    # In one plot with figures from other conditions, the paper's would only mislead.
    plotted_column = "" if plan.caveats else list(published.values())[-1]
    return Report(table, score, plotted_column, _axis(definition, chosen, plan.scale))


def _published_rows(definition: Definition, rows: Sequence[Row]) -> list[Cells]:
    """Return extra rows that quote all of the paper's figures, and not only its main score."""
    return [
        {"Row": f"Paper's {source}: {row.name}", **_published_cells(definition, row, source)}
        for row in rows
        for source in row.paper
    ]


def _axis(definition: Definition, rows: Sequence[Row], scale: str) -> Axis | None:
    against = definition.plot_against
    if not against:
        return None
    values = [definition.recipe.scaled(row, scale).set[against["key"]] for row in rows]
    return Axis(against["label"], values)


def _results(definition: Definition, plan: TablePlan, runs: Path) -> dict[str, list[Result]]:
    """Return each row's results, one for each seed. A plan without jobs gives every row, with none."""
    results: dict[str, list[Result]] = {} if plan.jobs else {row.name: [] for row in definition.rows}
    for job in plan.jobs:
        result = job.result(runs)
        if plan.on_detections and result.score and not job.rescored:
            result = replace(result, status="unscored", score=None)
        results.setdefault(job.row, []).append(result)
    return results


def _name(definition: Definition, row: Row, scale: str) -> str:
    """Name a row, and say so if the scale swaps its backbone or the setting that it is named for."""
    swapped = [
        f"{key.rpartition('.')[2]}={value}"
        for key, value in definition.recipe.scaled(row, scale).set.items()
        if value != row.set[key] and (str(row.set[key]) in row.name or key == "backbone")
    ]
    return f"{row.name} (here {' '.join(swapped)})" if swapped else row.name


def _published_columns(definition: Definition) -> dict[str, str]:
    """Name the column of the published score, for each of the paper's tables that the rows quote."""
    sources = dict.fromkeys(source for row in definition.rows for source in row.paper)
    name = f"Paper's {definition.recipe.data.upper()} {definition.score}"
    several = any(len(row.paper) > 1 for row in definition.rows)
    return {source: f"{name} ({source})" if several else name for source in sources}


def _published_cells(definition: Definition, row: Row, source: str) -> Cells:
    return {name: Number((value,)) for name, value in zip(definition.columns, row.paper[source], strict=True)}


def _plan_notes(definition: Definition, plan: TablePlan, rows: int) -> list[str]:
    if not plan.jobs:
        notes = [f"Nothing has been run yet. Start with: posekit reproduce {definition.name} --data PATH"]
    else:
        notes = [f"Trained on {plan.data} with: {' '.join(plan.overrides)}"]
    if rows < len(definition.rows):
        verb = "was" if rows == 1 else "were"
        notes.append(f"Only {rows} of the table's {len(definition.rows)} rows {verb} asked for.")
    if plan.timed_on:
        notes.append(f"FPS is from frame to poses in PyTorch, singly or in batches, on {plan.timed_on}.")
    elif definition.timed and plan.jobs:
        notes.append("Nothing was timed. `posekit reproduce` does that once the runs have their checkpoints.")
    return [*notes, f"The paper's figures are those of {definition.recipe.paper}."]
