"""Writing a table of runs in every format, and to wandb."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from omegaconf import DictConfig

from posekit.core.output_folder import OutputFolder
from posekit.tables.formats import csv, flat, latex, markdown
from posekit.tables.paper import Report
from posekit.tables.plots import plot_against_speed, plot_curve, plot_scores
from posekit.tables.scores import RUNS
from posekit.tables.table import Table
from posekit.training.wandb_runs import log_table


def write_report(report: Report, folder: Path, name: str, logger: DictConfig, origin: str) -> list[Path]:
    """Write the table as Markdown, LaTeX and CSV, plot it, log it to wandb, and return the files.

    `origin` says what the table was made from. Only earlier files of the same origin are replaced.
    """
    table = report.table
    out = OutputFolder(folder)
    formatters: dict[str, Callable[[Table], str]] = {
        ".md": markdown,
        ".tex": partial(latex, label=report.label or name),
        ".csv": csv,
    }
    written = []
    for suffix, formatter in formatters.items():
        with out.create("table", suffix, origin) as output:
            output.draft.write_text(formatter(table), "utf-8")
        written.append(output.path)
    with out.create("plot", ".png", origin) as plot:
        _plot(report, plot.draft)
    log_table(name, *flat(table), plot.path, logger)
    return [*written, plot.path]


def _plot(report: Report, file: Path) -> None:
    table = report.table
    # Rows that only quote the paper have no count of runs, and are not plotted as rows of their own.
    runs_column = table.header.index(RUNS)
    trained = replace(table, rows=[row for row in table.rows if row[runs_column]])
    if "FPS" in table.header:
        plot_against_speed(trained, ("FPS", report.score), ("Paper's FPS", report.published), file)
    elif report.axis:
        plot_curve(trained, report.axis, report.score, report.published, file)
    else:
        plot_scores(trained, report.score, report.published, file)
