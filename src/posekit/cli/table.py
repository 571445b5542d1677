"""`posekit table`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posekit.core.errors import PosekitError

if TYPE_CHECKING:
    from omegaconf import DictConfig

    from posekit.tables.paper import Report


def table(
    name: Annotated[
        str,
        typer.Argument(help="A paper's table, such as ppn-table5, or the folder or title of your own sweep."),
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            help="Logger overrides: logger.online=true uploads to wandb, and logger=csv skips wandb."
        ),
    ] = None,
    runs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The parent of the run folders. [default: runs]")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the files go. [default: tables/ among the runs]")
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="LIST", help="Only these score columns, such as AP50,AP75.")
    ] = None,
    caption: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The table's title. Any caveat is still added to it.")
    ] = None,
    label: Annotated[str, typer.Option(metavar="NAME", help="LaTeX's label becomes tab:NAME.")] = "",
) -> None:
    """Turn run folders into Markdown, LaTeX, CSV and a plot."""
    from posekit.tables.definition import read_definition, table_names
    from posekit.tables.formats import markdown
    from posekit.tables.paper import paper_report
    from posekit.tables.plan import TablePlan, read_plans
    from posekit.tables.sweep import sweep_report
    from posekit.training.config import compose_config
    from posekit.training.records import read_runs
    from posekit.training.request import RUNS

    others = [override for override in overrides or () if not override.startswith("logger")]
    if others:
        raise PosekitError(
            f"`posekit table` takes one name, and overrides of the logger only, not {others[0]}."
        )
    logger = compose_config(overrides or ()).logger
    parent = runs or RUNS

    def styled(report: Report) -> Report:
        report = replace(report, label=label or report.label)
        return report.with_metrics([part.strip() for part in metrics.split(",")]) if metrics else report

    if name in table_names():
        definition = read_definition(name)
        definition = replace(definition, title=caption or definition.title)
        plans = read_plans(name, parent)
        if not plans:  # nothing has been run, so show the paper's figures alone
            empty = TablePlan(name, scale="paper", data="", overrides=[], caveats=[], jobs=[])
            print(markdown(paper_report(definition, empty, parent).table))
        for plan in plans:
            plan_folder = plan.folder(parent)
            if out is None:
                folder = plan_folder
            elif len(plans) > 1:
                folder = out / plan_folder.name
            else:
                folder = out
            show(styled(paper_report(definition, plan, parent)), folder, name, logger, plan_folder)
        return
    # The name is a folder among the runs, a title for the runs in --runs, or a path.
    for folder in (parent / name, runs or Path(name)):
        records = read_runs(folder)
        if records:
            report = styled(sweep_report(caption or name, records))
            show(report, out or folder / "tables" / "sweep", "sweep", logger, folder)
            return
    raise PosekitError(
        f"There are no runs in {folder}, and {name} is none of the papers' tables: "
        f"{', '.join(table_names())}. For a sweep of your own, name the folder that holds its runs."
    )


def show(report: Report, folder: Path, name: str, logger: DictConfig, runs: Path) -> None:
    """Print the table and write its files. `runs` is the folder that it was made from."""
    from posekit.core.output_folder import origin_of
    from posekit.tables.files import write_report
    from posekit.tables.formats import markdown

    print(markdown(report.table), flush=True)
    # A folder among the runs may be moved with them, so the origin of its files can't be a path.
    # Any other folder may get tables from several places, which must not replace each other.
    origin = origin_of("table", name if folder.is_relative_to(runs) else runs)
    written = write_report(report, folder, name, logger, origin)
    typer.echo(f"Wrote {', '.join(path.name for path in written)} to {folder}", err=True)
