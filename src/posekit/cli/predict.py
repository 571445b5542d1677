"""`posekit predict`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from posekit.cli.messages import FailureCount, printing_warnings, say
from posekit.cli.model_options import DeviceOption, RuntimeOption, ThreadsOption, TrustOption
from posekit.core.words import counted

if TYPE_CHECKING:
    from posekit.cli.preview import Preview
    from posekit.prediction.saving import Saver

INTERRUPTED = 130
"""The shell's exit status for a command that Ctrl-C ended."""
DEFAULT_OUT = Path("predictions")


class Format(StrEnum):
    coco = "coco"
    openpose = "openpose"
    csv = "csv"
    dlc = "dlc"
    slp = "slp"


def predict(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Photos, videos, folders, a camera's number or its URL."),
    ],
    model: Annotated[
        str, typer.Option("--model", metavar="MODEL", help="A run folder, a checkpoint or an .onnx file.")
    ] = "default",
    refine: Annotated[
        str | None, typer.Option(metavar="MODEL", help="An MPN that refines each person, or `default`.")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="T", help="The lowest score of a reported person. [default: the model's]"),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(metavar="PX", help="The longer side of the model's input. [default: the model's]"),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")] = DEFAULT_OUT,
    formats: Annotated[
        list[Format] | None,
        typer.Option(
            "--format",
            help="The format of the result files. Repeatable. [default: coco]",
            case_sensitive=False,
        ),
    ] = None,
    smooth: Annotated[
        bool,
        typer.Option("--smooth", help="Smooth a video's saved poses over time, as its overlay always is."),
    ] = False,
    max_subjects: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Keep at most N subjects, with the ids 1 to N.")
    ] = None,
    frames: Annotated[
        str | None, typer.Option(metavar="START:STOP:STEP", help="Only these frames, as in 100:200 or ::5.")
    ] = None,
    show: Annotated[bool, typer.Option("--show", help="Show the poses in a window. Q stops.")] = False,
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
    from posekit.prediction.frame_range import frame_range
    from posekit.prediction.saving import Saver
    from posekit.prediction.sources import find_sources
    from posekit.prediction.streaming import Options

    report = FailureCount()
    with printing_warnings():
        options = Options(smooth, max_subjects, frame_range(frames))
        saver = Saver(OutputFolder(out), formats or [Format.coco], not no_overlay, options, watched=show)
        found = find_sources(sources, report)
        if not found:
            raise typer.Exit(1)
        estimator = load(
            model, refine, threshold, size, runtime=runtime, device=device, threads=threads, trust=trust
        )
        if estimator.finder is None:
            say("An MPN takes the whole picture for one person. For several, give it as --refine.")
        cut_short = False
        with _stop_requests() as stop, _window(stop) if show else nullcontext() as window:
            with Tally(found, options.frames) as tally, closing(saver.run(found, estimator, report)) as run:
                for prediction in run:
                    tally.count(prediction)
                    if window:
                        window.show(prediction)
                    if stop.is_set():
                        cut_short = not prediction.source.live  # Ctrl-C is how a recording is meant to end
                        break
            if tally.pictures:
                print(f"Stopped after {tally.summary()}" if cut_short else tally.summary())
            _list_results(saver, tally.photos)
            only_photos = tally.photos > 0 and tally.photos == tally.pictures
            if window and only_photos:  # or the last photo would vanish at once
                window.wait(stop.is_set)
    status = report.conclude()
    raise typer.Exit(INTERRUPTED if cut_short else status)


def _list_results(saver: Saver, photos: int) -> None:
    if saver.skipped:
        verb = "was" if len(saver.skipped) == 1 else "were"
        print(f"{counted(len(saver.skipped), 'video')} {verb} done already, in the same way.")
    if saver.written or photos:
        print(f"Results in {saver.folder.root}", *(f"  {path}" for path in saver.written), sep="\n")
    if saver.first_overlay:
        others = ", and so on for each photo" if photos > 1 else ""
        print(f"  {saver.first_overlay}{others}")


def _window(stop: threading.Event) -> closing[Preview]:
    from posekit.cli.preview import Preview

    return closing(Preview(on_close=stop.set))


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C or SIGTERM sets, so that every file can end on the same whole frame.

    A second signal interrupts at once.
    """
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
