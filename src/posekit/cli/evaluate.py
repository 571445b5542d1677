"""`posekit evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posekit.cli.data_options import Bystanders, Category, SkeletonFile
from posekit.cli.model_options import DeviceOption, RuntimeOption, ThreadsOption, TrustOption
from posekit.cli.score_output import JsonOption, MetricOption, SplitOption, print_score
from posekit.core.errors import PosekitError

if TYPE_CHECKING:
    from posekit.evaluation.protocols import Protocol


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
            help="Boxes for an MPN on its own. FILE holds COCO detections. [default: labels; image on LSP]",
        ),
    ] = None,
    ablation: Annotated[
        str | None, typer.Option(metavar="NAME", help="PPN's parse: full, no_scale or no_global.")
    ] = None,
    metric: MetricOption = None,
    size: Annotated[
        int | None, typer.Option(metavar="PX", help="The longer side at which a PPN sees a photo.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the result, the predictions and an error report."),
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
    from posekit.datasets.load import load_dataset
    from posekit.evaluation.evaluate import run
    from posekit.evaluation.protocols import protocol_for
    from posekit.inference.loading import load

    dataset = load_dataset(data, category, skeleton, bystanders)
    for note in dataset.notes:
        typer.echo(note, err=True)
    estimator = load(model, refine, size=size, runtime=runtime, device=device, threads=threads, trust=trust)
    protocol = protocol_for(dataset, split, estimator, metric, boxes, ablation)
    if out is not None:
        models = " + ".join(Path(name).absolute().name for name in (model, refine) if name)
        _run_into(out, protocol, f"{models} on {dataset.name}", as_json)
    elif protocol.cases.posed.any():
        print_score(protocol.score(run(protocol)), as_json)
    else:
        raise PosekitError(
            f"The {protocol.split_name} split has no labelled joints. Use --out to save predictions."
        )


def _run_into(out: Path, protocol: "Protocol", title: str, as_json: bool) -> None:
    from functools import partial

    from posekit.evaluation.evaluate import run, submission_suffix, write_submission
    from posekit.inference.output_folder import OutputFolder
    from posekit.reports.errors import write_error_report

    # A repeat replaces its own files, but not others of those names, such as a run's result.json.
    create = partial(OutputFolder(out).create, origin="evaluate")
    out.mkdir(parents=True, exist_ok=True)
    results = run(protocol)
    with create("predictions", submission_suffix(protocol)) as submission:
        write_submission(submission, protocol, results)
    if not protocol.cases.posed.any():
        typer.echo(f"Wrote {submission}. The split has no labelled joints, so there is no score.", err=True)
        return
    score = protocol.score(results)
    print_score(score, as_json)
    with create("result", ".json") as result:
        result.write_text(score.to_json() + "\n", "utf-8")
    with create("report", ".html") as report:
        predictions = protocol.predictions(results)
        write_error_report(
            report, title, score, protocol.cases, predictions, protocol.estimator.default_threshold
        )
    typer.echo(f"Wrote {result}, {submission} and {report}", err=True)
