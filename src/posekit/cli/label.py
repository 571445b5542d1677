"""`posekit label`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from posekit.cli.messages import FailureCount, printing_warnings
from posekit.cli.model_options import DeviceOption, RuntimeOption, ThreadsOption, TrustOption


class LabelFormat(StrEnum):
    coco = "coco"
    cvat = "cvat"
    label_studio = "label-studio"


def label(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Photos, videos and folders.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the new data set.")],
    model: Annotated[
        str,
        typer.Option(
            "--model", metavar="MODEL", help="The model that labels, or `none` to leave them blank."
        ),
    ] = "default",
    refine: Annotated[str | None, typer.Option(metavar="MODEL", help="The refiner of each subject.")] = None,
    pick: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only the N pictures most worth a person's time.")
    ] = None,
    labelled: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="With --pick: labels that you have, to pick others. Repeatable."),
    ] = None,
    form: Annotated[LabelFormat, typer.Option("--format", case_sensitive=False)] = LabelFormat.coco,
    boxes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A COCO file whose boxes replace the finder's.")
    ] = None,
    complete: Annotated[
        bool,
        typer.Option(
            "--complete", help="The sources are data sets: keep their training labels, and add the rest."
        ),
    ] = False,
    threshold: Annotated[
        float | None, typer.Option(metavar="T", help="The least score of a label. [default: the model's]")
    ] = None,
    size: Annotated[
        int | None, typer.Option(metavar="PX", help="The longer side that the finder sees.")
    ] = None,
    runtime: RuntimeOption = None,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    trust: TrustOption = None,
) -> None:
    """Write a model's poses as a data set, to correct in a labelling tool or to train on."""
    from posekit.inference.loading import load
    from posekit.labelling.label import label as label_pictures

    failures, estimator = FailureCount(), None
    with printing_warnings():
        if model != "none":
            estimator = load(
                model, refine, threshold, size, runtime=runtime, device=device, threads=threads, trust=trust
            )
        done = label_pictures(
            sources,
            out,
            estimator,
            pick=pick,
            format=form.value,
            labelled=labelled or (),
            boxes=boxes,
            complete=complete,
            on_error=failures,
        )
    content = "left blank" if done.blank else f"with {done.subjects:,} poses, marked as a model's"
    print(f"{done.photos:,} photos in {out}, {content}", *(f"  {file}" for file in done.files), sep="\n")
    raise typer.Exit(failures.conclude())
