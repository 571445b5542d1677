"""`posekit evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from posekit.cli.data_options import Bystanders, Category, SkeletonFile
from posekit.cli.model_options import DeviceOption, RuntimeOption, ThreadsOption, TrustOption
from posekit.cli.score_output import JsonOption, MetricOption, SplitOption, print_score
from posekit.core.errors import PosekitError


def evaluate(
    model: Annotated[str, typer.Argument(help="A run folder, a checkpoint, an .onnx file, or `default`.")],
    data: Annotated[Path, typer.Option(metavar="PATH", help="A data folder or a label file.")],
    split: SplitOption = None,
    refine: Annotated[
        str | None, typer.Option(metavar="MODEL", help="An MPN that refines each person, or `default`.")
    ] = None,
    boxes: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|labels|image",
            help="Where an MPN without a PPN gets its boxes: a FILE of COCO detections, the labels, or the "
            "whole image. [default: labels; image on LSP]",
        ),
    ] = None,
    ablation: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="An ablation of the PPN's decoding: full, no_scale or no_global."),
    ] = None,
    metric: MetricOption = None,
    size: Annotated[
        int | None, typer.Option(metavar="PX", help="Resize each photo to this longer side for a PPN.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the result, the predictions and an error report here."),
    ] = None,
    as_json: JsonOption = False,
    category: Category = None,
    skeleton: SkeletonFile = None,
    bystanders: Bystanders = False,
    runtime: RuntimeOption = None,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    trust: TrustOption = None,
) -> None:
    """Run a model over labelled photos, and score it."""
    from posekit.core.output_folder import OutputFolder
    from posekit.datasets.load import load_dataset
    from posekit.evaluation.evaluate import run, write_results
    from posekit.evaluation.protocols import evaluation_for
    from posekit.inference.loading import load

    folder = None if out is None else OutputFolder(out)
    dataset = load_dataset(data, category, skeleton, bystanders)
    for note in dataset.notes:
        typer.echo(note, err=True)
    estimator = load(model, refine, size=size, runtime=runtime, device=device, threads=threads, trust=trust)
    evaluation = evaluation_for(dataset, split, estimator, metric, boxes, ablation)
    has_labels = evaluation.cases.posed.any()
    if not has_labels and folder is None:
        raise PosekitError(
            f"The {evaluation.split_name} split has no labelled joints. Use --out to save predictions."
        )
    results = run(evaluation)
    score = evaluation.score(results) if has_labels else None
    if score is None:
        typer.echo("The split has no labelled joints, so there is no score.", err=True)
    else:
        print_score(score, as_json)
    if folder is not None:
        models = [name for name in (model, refine) if name]
        written = write_results(folder, evaluation, results, score, models)
        typer.echo(f"Wrote {', '.join(map(str, written))}", err=True)
