"""Writing a table of runs in every format, and to wandb."""

from dataclasses import replace
from pathlib import Path

from omegaconf import DictConfig

from posekit.reports.plots import plot_against_speed, plot_scores
from posekit.reports.table_formats import csv, flat, latex, markdown
from posekit.reports.table_paper import Report
from posekit.reports.table_scores import RUNS
from posekit.training.loggers import log_table


def write_report(report: Report, folder: Path, name: str, logger: DictConfig) -> None:
    table = report.table
    folder.mkdir(parents=True, exist_ok=True)
    for suffix, form in (("md", markdown), ("tex", latex), ("csv", csv)):
        (folder / f"table.{suffix}").write_text(form(table), "utf-8")
    runs = replace(table, rows=[row for row in table.rows if row[table.header.index(RUNS)]])
    if "FPS" in table.header:
        plot_against_speed(
            runs, ("FPS", report.score), ("Paper's FPS", report.published), folder / "plot.png"
        )
    else:
        plot_scores(runs, report.score, report.published, folder / "plot.png")
    log_table(name, *flat(table), folder, logger)
