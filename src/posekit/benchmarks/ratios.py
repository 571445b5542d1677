"""`posekit ratios`: running the chosen sections, and writing their table and plot."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import torch

from posekit.benchmarks import papers, peer_inference, peer_training, pipeline, pose_graph
from posekit.benchmarks.machine import machine_name
from posekit.benchmarks.peer import Peer
from posekit.benchmarks.ratio import AccuracyAndTime, Finding, Ratio, Setting
from posekit.core.errors import PosekitError
from posekit.core.output_folder import OutputFolder
from posekit.tables.formats import markdown
from posekit.tables.plots import plot_accuracy_against_time, plot_ratios
from posekit.tables.table import Cell, Number, Table

PEER_SECTIONS = {
    "frames": peer_inference.frames,
    "follow": peer_inference.following,
    "cold": peer_inference.cold_start,
    "loader": peer_training.loader,
    "training": peer_training.training,
}
OWN_SECTIONS = {
    "int8": papers.int8,
    "parse": papers.parse,
    "mpn": papers.mpn,
    "poses": pose_graph.pose_graph,
    "video": pipeline.video_rates,
    "cores": pipeline.cores,
    "memory": pipeline.memory,
    "start": pipeline.start,
    "labels": pipeline.label_files,
}
GROUPS = {"peer": list(PEER_SECTIONS), "own": list(OWN_SECTIONS)}


def measure_ratios(
    names: Sequence[str], setting: Setting, peer_weights: Path | None, announce: Callable[[str], None]
) -> list[Finding]:
    """Run these sections or groups of them. If any uses the peer, a note on its accuracy comes first."""
    sections = list(dict.fromkeys(section for name in names for section in GROUPS.get(name, [name])))
    if unknown := [name for name in sections if name not in PEER_SECTIONS | OWN_SECTIONS]:
        known = ", ".join([*GROUPS, *PEER_SECTIONS, *OWN_SECTIONS])
        raise PosekitError(f"There is no section {unknown[0]!r}. Choose from {known}.")
    torch.set_num_threads(setting.threads)

    def run(name: str, section: Iterator[Finding]) -> list[Finding]:
        announce(f"Measuring {name}")
        return list(section)

    findings: list[Finding] = []
    if with_peer := [name for name in sections if name in PEER_SECTIONS]:
        with closing(Peer(setting.scratch, setting.threads, peer_weights)) as peer:
            findings.append(peer_inference.about_the_peer(peer))
            for name in with_peer:
                findings += run(name, PEER_SECTIONS[name](setting, peer))
    for name in sections:
        if name in OWN_SECTIONS:
            findings += run(name, OWN_SECTIONS[name](setting))
    return findings


def ratio_table(findings: Sequence[Finding], threads: int) -> Table:
    rows: list[list[Cell]] = [
        [
            ratio.what,
            ratio.unit,
            _rounded(ratio.ours),
            _rounded(ratio.baseline),
            ratio.against,
            f"{ratio.value:.1%}" if ratio.kind == "share" else f"{ratio.value:.2f}x",
        ]
        for ratio in findings
        if isinstance(ratio, Ratio)
    ]
    return Table(
        f"Speed on {machine_name(torch.device('cpu'), threads)}",
        ["What", "Unit", "Measured", "Baseline", "The baseline is", "Ratio"],
        rows,
        notes=[note for note in findings if isinstance(note, str)],
    )


def speed_ups(findings: Sequence[Finding]) -> dict[str, float]:
    """Give how many times as fast as its baseline each measurement is."""
    return {
        ratio.what: ratio.value for ratio in findings if isinstance(ratio, Ratio) and ratio.kind != "share"
    }


def write_findings(findings: Sequence[Finding], table: Table, folder: OutputFolder, stem: str) -> list[Path]:
    """Write the table, a plot of its speed-ups and, if models were scored, one of accuracy against time."""
    with folder.create(stem, ".md", "ratios") as page:
        page.draft.write_text(markdown(table), "utf-8")
    files = [page.path]
    if speed_ups(findings):
        with folder.create(stem, ".png", "ratios") as plot:
            plot_ratios(table.title, speed_ups(findings), table.notes[:1], plot.draft)
        files.append(plot.path)

    points = [point for point in findings if isinstance(point, AccuracyAndTime)]
    measured = [point for point in points if not point.published]
    published = [point for point in points if point.published]
    if measured and published:
        notes = [f"posekit's AP is on {measured[0].scored_on}.", *table.notes[:1]]
        with folder.create(f"{stem}-accuracy", ".png", "ratios") as plot:
            plot_accuracy_against_time(
                table.title, _by_name(measured), _by_name(published), notes, plot.draft
            )
        files.append(plot.path)
    return files


def _by_name(points: Sequence[AccuracyAndTime]) -> dict[str, tuple[float, float]]:
    return {point.name: (point.ms, point.ap) for point in points}


def _rounded(value: float) -> Number:
    """Keep about three significant digits."""
    if value >= 100:
        return Number((value,), digits=0)
    return Number((value,), digits=1 if value >= 10 else 2)
