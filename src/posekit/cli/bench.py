"""`posekit bench` and `posekit ratios`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from posekit.cli.model_options import DeviceOption, RuntimeOption, ThreadsOption, TrustOption
from posekit.cli.score_output import JsonOption

Seconds = Annotated[float, typer.Option(metavar="S", min=0.01, max=600, help="How long to time each thing.")]


def bench(
    model: Annotated[str, typer.Argument(help="A run folder, a checkpoint or an .onnx file.")] = "default",
    photo: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: ten generated figures at 1280x720]")
    ] = None,
    refine: Annotated[str | None, typer.Option(metavar="MODEL", help="An MPN, or `default`.")] = None,
    size: Annotated[int | None, typer.Option(metavar="PX", help="The longer side that a PPN sees.")] = None,
    runtime: RuntimeOption = None,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    seconds: Seconds = 2.0,
    as_json: JsonOption = False,
    trust: TrustOption = None,
) -> None:
    """Time a model on this machine, stage by stage."""
    import json

    import torch

    from posekit.inference.loading import load

    threads = threads or torch.get_num_threads()
    estimator = load(model, refine, size=size, runtime=runtime, device=device, threads=threads, trust=trust)

    from posekit.benchmarks.model import bench_model

    report = bench_model(estimator, photo, threads, seconds)
    print(json.dumps(report) if as_json else _readable(report))


def _readable(report: dict[str, Any]) -> str:
    total = sum(report["ms"].values())
    lines = [
        f"{report['machine']}; {report['runtime']}",
        "A photo of {}x{}; people found: {}\n".format(*report["photo"], report["people"]),
        *(f"{stage:<8}{ms:9.2f} ms {ms / total:5.0%}" for stage, ms in report["ms"].items()),
        f"\n{report['frames_per_second']:.1f} frames a second, from a decoded frame to poses",
    ]
    for network in report["networks"]:
        lines.append(
            "{} at {}x{}: ".format(network["method"].upper(), *network["input"])
            + f"{network['parameters']:,} parameters, {network['multiply_adds'] / 1e9:.2f} G multiply-adds"
        )
    first, limit = report["networks"][0]["method"].upper(), report["matmul_multiply_adds_per_second"]
    lines.append(
        f"The {first} reaches {report['matmul_share']:.0%} of this machine's matrix-multiply rate "
        f"({limit / 1e9:,.0f} G multiply-adds a second)."
    )
    return "\n".join(lines)


def ratios(
    sections: Annotated[
        list[str],
        typer.Argument(
            help="peer (frames, follow, cold, loader, training) "
            "or own (int8, parse, mpn, poses, video, cores, memory, start, labels)."
        ),
    ],
    model: Annotated[str, typer.Option("--model", metavar="MODEL", help="A PPN.")] = "default",
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Photos to time and score on. [default: generated]")
    ] = None,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", exists=True, help="For follow, video and memory.")
    ] = None,
    resnet: Annotated[
        str | None, typer.Option(metavar="RUN", help="For int8: a run of model=ppn, trained on --data.")
    ] = None,
    peer_weights: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", exists=True, help="A yolo26n-pose.pt that you trust. [default: untrained]"
        ),
    ] = None,
    threads: ThreadsOption = None,
    seconds: Seconds = 3.0,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the table and its plots.")] = None,
) -> None:
    """Measure speed in turns with the peer, YOLO26n-pose, or with posekit's own baselines."""
    from functools import partial
    from tempfile import TemporaryDirectory

    import torch

    from posekit.benchmarks.ratio import Setting
    from posekit.benchmarks.ratios import measure_ratios, ratio_table, write_findings
    from posekit.core.output_folder import OutputFolder
    from posekit.tables.formats import markdown

    threads = threads or torch.get_num_threads()
    with TemporaryDirectory() as scratch:
        setting = Setting(model, data, video, resnet, threads, seconds, Path(scratch))
        findings = measure_ratios(sections, setting, peer_weights, partial(typer.echo, err=True))
    table = ratio_table(findings, threads)
    print(markdown(table))
    if out is not None:
        for file in write_findings(findings, table, OutputFolder(out), f"speed-{'-'.join(sections)}"):
            typer.echo(f"Wrote {file}", err=True)
