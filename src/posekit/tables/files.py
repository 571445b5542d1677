"""Writing a table of runs in every format, and to wandb."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from omegaconf import DictConfig

from posekit.core.output_folder import OutputFolder
from posekit.tables.formats import csv, flat, latex, markdown
from posekit.tables.paper import Report
from posekit.tables.plots import plot_against_speed, plot_curve, plot_scores
from posekit.tables.scores import RUNS
from posekit.training.wandb_runs import log_table


def write_report(report: Report, folder: Path, name: str, logger: DictConfig, origin: str) -> list[Path]:
    """Replace only earlier files of the same `origin`, which says what the table was made from."""
    table, out, written = report.table, OutputFolder(folder), []
    for suffix, form in (
        (".md", markdown),
        (".tex", partial(latex, label=report.label or name)),
        (".csv", csv),
    ):
        with out.create("table", suffix, origin) as output:
            output.draft.write_text(form(table), "utf-8")
        written.append(output.path)
    runs = replace(table, rows=[row for row in table.rows if row[table.header.index(RUNS)]])
    with out.create("plot", ".png", origin) as plot:
        if "FPS" in table.header:
            plot_against_speed(runs, ("FPS", report.score), ("Paper's FPS", report.published), plot.draft)
        elif report.axis:
            plot_curve(runs, report.axis, report.score, report.published, plot.draft)
        else:
            plot_scores(runs, report.score, report.published, plot.draft)
    log_table(name, *flat(table), plot.path, logger)
    return [*written, plot.path]
