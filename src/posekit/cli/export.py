"""`posekit export`."""

from pathlib import Path
from typing import Annotated

import typer

from posekit.cli.data_options import Category, SkeletonFile
from posekit.cli.model_options import ThreadsOption, TrustOption


def export(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A run folder, a checkpoint, a float .onnx file or `default`."),
    ],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: beside the model.")] = None,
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

    from posekit.datasets.load import load_dataset
    from posekit.export.export import export as export_model
    from posekit.media.progress import with_progress

    dataset = None if data is None else load_dataset(data, category, skeleton)
    done = export_model(
        model, out, half=half, int8=int8, data=dataset, threads=threads, trust=trust, progress=with_progress
    )
    print(f"Wrote {done.path} ({done.path.stat().st_size / 1e6:.1f} MB)")
    print(f"{'Float graph' if int8 else 'File'} against the model, at batch sizes 1, 3 and 8: {done.parity}")
    if done.int8:
        print(f"int8 accuracy: {done.int8.accuracy}\nint8 speed: {done.int8.speed}")
