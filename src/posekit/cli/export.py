"""`posekit export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posekit.cli.data_options import Category, SkeletonFile
from posekit.cli.model_options import ThreadsOption, TrustOption
from posekit.core.errors import PosekitError

if TYPE_CHECKING:
    from posekit.export.poses import ExportedPoses


def export(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A run folder, a checkpoint, a float .onnx file or `default`."),
    ],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: beside the model.")] = None,
    poses: Annotated[
        bool, typer.Option("--poses", help="One graph from a picture to its poses, for any ONNX runtime.")
    ] = False,
    refine: Annotated[str | None, typer.Option(metavar="MODEL", help="With --poses: the refiner.")] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="T", help="With --poses: the least score of a person.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(metavar="PX", help="With --poses: the longer side that the finder sees.")
    ] = None,
    half: Annotated[
        bool, typer.Option("--half", help="Store the weights in float16: half the size, the same speed.")
    ] = False,
    int8: Annotated[
        bool,
        typer.Option("--int8", help="Quantise, for speed on a CPU, and report what it costs. Needs --data."),
    ] = False,
    data: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The training data, for the checks and for int8's calibration."),
    ] = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
    threads: ThreadsOption = None,
    trust: TrustOption = None,
) -> None:
    """Write a model as one ONNX file, and check that it gives the same poses."""
    from posekit.inference.model_files import resolve_model

    resolve_model(model)  # a mistyped name need not wait for PyTorch
    if not poses and (refine, threshold, size) != (None, None, None):
        raise PosekitError("--refine, --threshold and --size are built into a graph of poses. Add --poses.")
    if poses and int8:
        raise PosekitError("Export each model with --int8 first, and then give those files with --poses.")

    from posekit.datasets.load import load_dataset
    from posekit.export.export import export as export_model
    from posekit.media.progress import with_progress

    dataset = None if data is None else load_dataset(data, category, skeleton)
    if poses:
        from posekit.export.poses import export_poses

        _report_poses(
            export_poses(
                model,
                out,
                refine=refine,
                threshold=threshold,
                size=size,
                half=half,
                data=dataset,
                trust=trust,
            )
        )
        return
    done = export_model(
        model, out, half=half, int8=int8, data=dataset, threads=threads, trust=trust, progress=with_progress
    )
    print(f"Wrote {done.path} ({done.path.stat().st_size / 1e6:.1f} MB)")
    print(f"{'Float graph' if int8 else 'File'} against the model, at batch sizes 1, 3 and 8: {done.parity}")
    if done.int8:
        print(f"int8 accuracy: {done.int8.accuracy}\nint8 speed: {done.int8.speed}")


def _report_poses(done: "ExportedPoses") -> None:
    print(f"Wrote {done.path} ({done.path.stat().st_size / 1e6:.1f} MB) and {done.joints_path}")
    if done.people:
        print(
            f"File against the model, on {done.people} people: the median joint is {done.median_gap:.2f} px "
            f"apart, and {done.unpaired} are found by one side alone."
        )
    else:
        print("The file runs, but the check's pictures gave no poses to compare. Give real ones with --data.")
