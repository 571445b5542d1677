"""`posekit export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posekit.cli.data_options import Category, SkeletonFile
from posekit.cli.model_options import ThreadsOption, TrustOption
from posekit.core.errors import PosekitError
from posekit.core.words import counted

if TYPE_CHECKING:
    from posekit.export.poses import ExportedPoses


def export(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A run folder, a checkpoint, a float .onnx file or `default`."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file to write. [default: beside the model]")
    ] = None,
    poses: Annotated[
        bool,
        typer.Option(
            "--poses", help="Include the decoding, so that any ONNX runtime gives poses without posekit."
        ),
    ] = False,
    refine: Annotated[
        str | None, typer.Option(metavar="MODEL", help="With --poses: an MPN that refines each person.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="T", help="With --poses: the lowest score of a reported person.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(metavar="PX", help="With --poses: the longer side of the PPN's input.")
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

        exported = export_poses(
            model, out, refine=refine, threshold=threshold, size=size, half=half, data=dataset, trust=trust
        )
        _report_poses(exported)
        return
    done = export_model(
        model, out, half=half, int8=int8, data=dataset, threads=threads, trust=trust, progress=with_progress
    )
    print(f"Wrote {done.path} ({done.path.stat().st_size / 1e6:.1f} MB)")
    print(f"{'Float graph' if int8 else 'File'} against the model, at batch sizes 1, 3 and 8: {done.parity}")
    if done.int8:
        print(f"int8 accuracy: {done.int8.accuracy}\nint8 speed: {done.int8.speed}")


def _report_poses(done: ExportedPoses) -> None:
    print(f"Wrote {done.path} ({done.path.stat().st_size / 1e6:.1f} MB) and {done.joints_path}")
    if done.people:
        people = counted(done.people, "person", "people")
        verb = "is" if done.unpaired == 1 else "are"
        print(
            f"File against the model, on {people}: the median joint is {done.median_gap:.2f} px "
            f"apart, and {done.unpaired} {verb} found by one side alone."
        )
    else:
        print("The file runs, but the check's pictures gave no poses to compare. Give real ones with --data.")
