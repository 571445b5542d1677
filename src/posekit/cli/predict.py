"""`posekit predict`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from posekit.cli.messages import FailureCount, printing_warnings, say
from posekit.cli.model_options import DeviceOption, RuntimeOption, ThreadsOption, TrustOption

INTERRUPTED = 130


class Format(StrEnum):
    coco = "coco"
    openpose = "openpose"
    csv = "csv"


def predict(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...", help="Photos, videos, folders, a camera's number or its address."
        ),
    ],
    model: Annotated[
        str, typer.Option("--model", metavar="MODEL", help="A run folder, a checkpoint or an .onnx file.")
    ] = "default",
    refine: Annotated[
        str | None, typer.Option(metavar="MODEL", help="An MPN that refines each person, or `default`.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="T", help="The least score of a person. [default: the model's]")
    ] = None,
    size: Annotated[
        int | None, typer.Option(metavar="PX", help="The longer side that the model sees. [default: its own]")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")] = Path(
        "predictions"
    ),
    formats: Annotated[
        list[Format] | None,
        typer.Option("--format", help="Repeatable. [default: coco]", case_sensitive=False),
    ] = None,
    smooth: Annotated[
        bool, typer.Option("--smooth", help="Smooth a video's data, and not only its overlay.")
    ] = False,
    no_overlay: Annotated[bool, typer.Option("--no-overlay", help="Write no pictures or videos.")] = False,
    runtime: RuntimeOption = None,
    device: DeviceOption = None,
    threads: ThreadsOption = None,
    trust: TrustOption = None,
) -> None:
    """Find the people in photos, videos and cameras."""
    from posekit.cli.predict_progress import Tally
    from posekit.core.output_folder import OutputFolder
    from posekit.inference.loading import load
    from posekit.prediction.saving import Saver
    from posekit.prediction.sources import find_sources

    report = FailureCount()
    with printing_warnings():
        saver = Saver(OutputFolder(out), formats or [Format.coco], not no_overlay, smooth)
        found = find_sources(sources, report)
        if not found:
            raise typer.Exit(1)
        estimator = load(
            model, refine, threshold, size, runtime=runtime, device=device, threads=threads, trust=trust
        )
        if estimator.finder is None:
            say("An MPN takes the whole picture for one person. For several, give it as --refine.")
        cut_short = False
        with (
            _stop_requests() as stop,
            Tally(found) as tally,
            closing(saver.run(found, estimator, report)) as run,
        ):
            for prediction in run:
                tally.count(prediction)
                if stop.is_set():
                    cut_short = not prediction.source.live  # Ctrl-C is how a recording is meant to end
                    break

    if tally.pictures:
        print(f"{'Stopped after ' if cut_short else ''}{tally.summary()}")
        print(f"Results in {out}", *(f"  {path}" for path in saver.written), sep="\n")
        if saver.first_overlay:
            print(f"  {saver.first_overlay}{', and so on for each photo' * (tally.photos > 1)}")
    status = report.conclude()
    raise typer.Exit(INTERRUPTED if cut_short else status)


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM only ask, so that every file ends on the same whole frame. A second one insists."""
    stop = threading.Event()

    def ask(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    before = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
