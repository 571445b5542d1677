"""`posekit reproduce`."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posekit.cli.table import show
from posekit.core.errors import PosekitError
from posekit.core.words import counted

if TYPE_CHECKING:
    from posekit.tables.reproduction import Reproduction

TIMING_SECONDS = {"paper": 3.0, "small": 1.5, "tiny": 0.01}
"""How long each speed measurement of a timed table lasts, at each scale."""


def reproduce(
    name: Annotated[
        str, typer.Argument(help="A paper's table or figure, such as ppn-table5 or mpn-figure6.")
    ],
    overrides: Annotated[list[str] | None, typer.Argument(help="Hydra overrides for every run.")] = None,
    data: Annotated[
        str | None,
        typer.Option("--data", metavar="PATH", help="The labelled photos. [default: data/mpii or data/coco]"),
    ] = None,
    seeds: Annotated[
        str, typer.Option(metavar="LIST", help="The seeds to train each row with, such as 0,1,2.")
    ] = "0",
    trainer: Annotated[
        str | None, typer.Option(metavar="NAME", help="A config of conf/trainer, such as cpu or ddp.")
    ] = None,
    scale: Annotated[
        str,
        typer.Option(
            metavar="paper|small|tiny",
            help="The paper's recipe, a smaller one for a laptop, or a tiny one to try the command.",
        ),
    ] = "paper",
    rows: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Run only the rows whose name contains this. Repeatable."),
    ] = None,
    boxes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For an MPN on COCO: a detector's boxes to score on.")
    ] = None,
    runs: Annotated[Path, typer.Option(metavar="DIR", help="The parent of the run folders.")] = Path("runs"),
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check everything, and estimate the hours from a few steps.")
    ] = False,
) -> None:
    """Train the runs that a paper's table still lacks, and write the table."""
    from posekit.tables.definition import read_definition

    definition = read_definition(name)
    chosen = definition.choose_rows(rows or [])
    if not re.fullmatch(r" *\d+([, ]+\d+)*[, ]*", seeds):
        raise PosekitError(f"--seeds takes whole numbers, such as 0,1,2, not {seeds!r}.")
    seed_numbers = list(dict.fromkeys(map(int, re.findall(r"\d+", seeds))))
    given = [f"trainer={trainer}"] if trainer else []
    given += overrides or []

    from posekit.benchmarks.frames import crowded_photo
    from posekit.benchmarks.runs import time_rows
    from posekit.tables.paper import paper_report
    from posekit.tables.reproduction import Reproduction, TableRequest

    work = Reproduction(TableRequest(definition, scale, chosen, seed_numbers, given, data, boxes, runs))
    _announce(work)
    if dry_run:
        _estimate(work)
        return
    failed = work.train()
    plan = work.plan
    work.score_on_boxes()
    if definition.timed:
        time_rows(plan, runs, crowded_photo(work.dataset), TIMING_SECONDS[scale])
    plan.save(runs)
    show(paper_report(definition, plan, runs), plan.folder(runs), name, work.config.logger, plan.folder(runs))
    if failed:
        raise PosekitError(f"{failed} of the table's jobs failed. The same command tries them again.")


def _estimate(work: Reproduction) -> None:
    """Print the estimated hours of each run that is still to be trained, and their sum."""
    from posekit.benchmarks.runs import training_hours

    asked = work.asked
    asked_rows = {row.name for row in asked.rows}
    covered_runs = {job.run for job in work.plan.jobs if job.result(asked.runs).score}
    hours_by_variant: dict[str, float] = {}  # a variant's seeds take equally long, so only one is timed
    lines = []
    total = 0.0
    for job in work.plan.jobs:
        if job.run in covered_runs or job.row not in asked_rows:
            continue
        covered_runs.add(job.run)
        plan = work.trainings[job.run]
        if plan.variant not in hours_by_variant:
            hours_by_variant[plan.variant] = training_hours(plan)
        hours = hours_by_variant[plan.variant]
        total += hours
        lines.append(f"{hours:10,.1f} h  {job.row}, seed {job.seed} ({plan.length})")
    devices = counted(work.ranks, "device")
    print("\n".join([*lines, f"{total:10,.1f} h  in all, one after another on {devices}, without scoring"]))


def _announce(work: Reproduction) -> None:
    """Print what each job still needs, and the `posekit train` commands that will do it."""
    asked = work.asked
    lines = [asked.definition.title, *(f"Not a reproduction: {caveat}" for caveat in work.plan.caveats)]
    asked_rows = {row.name for row in asked.rows}
    jobs = [job for job in work.plan.jobs if job.row in asked_rows]
    # Jobs that differ only in their scoring share a run, which only the first of them trains.
    covered_runs = {job.run for job in jobs if job.result(asked.runs).score}
    trainings = 0
    for job in jobs:
        if job.result(asked.runs).score:
            state = "finished"
        elif job.run in covered_runs:
            state = "to score"
        else:
            state = "to train"
            trainings += 1
            covered_runs.add(job.run)
        lines.append(f"  {state}  {job.row}, seed {job.seed}: {asked.runs / job.run}")
    lines.append(f"{trainings} to train, for {counted(len(jobs), 'result')}, by:")
    data_option = ["--data", asked.data] if asked.data else []
    command = ["posekit", "train", "-m", *data_option, "--out", str(asked.runs)]
    lines += [f"  {shlex.join([*command, *sweep])}" for sweep in work.sweeps]
    typer.echo("\n".join(lines), err=True)
