"""`posekit reproduce`."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posekit.cli.table import show
from posekit.core.errors import PosekitError

if TYPE_CHECKING:
    from posekit.tables.reproduction import Reproduction

TIMING_SECONDS = {"paper": 3.0, "small": 1.5, "tiny": 0.01}


def reproduce(
    name: Annotated[
        str, typer.Argument(help="A paper's table or figure, such as ppn-table5 or mpn-figure6.")
    ],
    overrides: Annotated[list[str] | None, typer.Argument(help="Hydra overrides for every run.")] = None,
    data: Annotated[
        str | None, typer.Option("--data", metavar="PATH", help="[default: data/mpii or data/coco]")
    ] = None,
    seeds: Annotated[str, typer.Option(metavar="LIST", help="Such as 0,1,2.")] = "0",
    trainer: Annotated[str | None, typer.Option(metavar="NAME", help="An entry of conf/trainer.")] = None,
    scale: Annotated[
        str, typer.Option(metavar="paper|small|tiny", help="The paper's recipe, one for a laptop, or a try.")
    ] = "paper",
    rows: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Only rows whose name holds this. Repeatable.")
    ] = None,
    boxes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="MPN on COCO: a detector's boxes to score on.")
    ] = None,
    runs: Annotated[Path, typer.Option(metavar="DIR", help="The parent of the run folders.")] = Path("runs"),
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check everything, and estimate the hours from a few steps.")
    ] = False,
) -> None:
    """Run what a paper's table lacks, and write the table."""
    from posekit.tables.definition import read_definition

    definition = read_definition(name)
    chosen = definition.choose_rows(rows or [])
    if not re.fullmatch(r" *\d+([, ]+\d+)*[, ]*", seeds):
        raise PosekitError(f"--seeds takes whole numbers, such as 0,1,2, not {seeds!r}.")
    numbers = list(dict.fromkeys(map(int, re.findall(r"\d+", seeds))))
    given = [*([f"trainer={trainer}"] if trainer else []), *(overrides or [])]

    from posekit.benchmarks.frames import crowded_photo
    from posekit.benchmarks.runs import time_rows
    from posekit.tables.paper import paper_report
    from posekit.tables.reproduction import Reproduction, TableRequest

    work = Reproduction(TableRequest(definition, scale, chosen, numbers, given, data, boxes, runs))
    _announce(work)
    if dry_run:
        _estimate(work)
        return
    failed, plan = work.train(), work.plan
    work.score_on_boxes()
    if definition.timed:
        time_rows(plan, runs, crowded_photo(work.dataset), TIMING_SECONDS[scale])
    plan.save(runs)
    show(paper_report(definition, plan, runs), plan.folder(runs), name, work.config.logger, plan.folder(runs))
    if failed:
        raise PosekitError(f"{failed} of the table's jobs failed. The same command tries them again.")


def _estimate(work: "Reproduction") -> None:
    from posekit.benchmarks.runs import training_hours

    asked, by_variant, lines, total = work.asked, {}, [], 0.0
    counted = {job.run for job in work.plan.jobs if job.result(asked.runs).score}
    for job in work.plan.jobs:
        if job.run not in counted and job.row in {row.name for row in asked.rows}:
            counted.add(job.run)
            plan = work.trainings[job.run]
            if plan.variant not in by_variant:
                by_variant[plan.variant] = training_hours(plan)
            total += by_variant[plan.variant]
            lines.append(f"{by_variant[plan.variant]:10,.1f} h  {job.row}, seed {job.seed} ({plan.length})")
    devices = f"{work.ranks} device{'s' * (work.ranks > 1)}"
    print("\n".join([*lines, f"{total:10,.1f} h  in all, one after another on {devices}, without scoring"]))


def _announce(work: "Reproduction") -> None:
    asked, plan = work.asked, work.plan
    lines = [asked.definition.title, *(f"Not a reproduction: {caveat}" for caveat in plan.caveats)]
    jobs = [job for job in plan.jobs if job.row in {row.name for row in asked.rows}]
    trained, trainings = {job.run for job in jobs if job.result(asked.runs).score}, 0
    for job in jobs:
        step = (
            "finished" if job.result(asked.runs).score else "to score" if job.run in trained else "to train"
        )
        trained.add(job.run)
        trainings += step == "to train"
        lines.append(f"  {step}  {job.row}, seed {job.seed}: {asked.runs / job.run}")
    lines.append(f"{trainings} to train, for {len(jobs)} results, by:")
    paths = [*(["--data", asked.data] if asked.data else []), "--out", str(asked.runs)]
    lines += [f"  {shlex.join(['posekit', 'train', '-m', *paths, *sweep])}" for sweep in work.sweeps]
    typer.echo("\n".join(lines), err=True)
