"""`posekit ratios`: running the chosen sections, and writing their table and plot."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import torch

from posekit.benchmarks import papers, peer_inference, peer_training, pipeline
from posekit.benchmarks.machine import machine_name
from posekit.benchmarks.peer import Peer
from posekit.benchmarks.ratio import Finding, Ratio, Setting
from posekit.core.errors import PosekitError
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
    """Beside the peer, the first finding is the note on its accuracy."""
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
    return {
        ratio.what: ratio.value for ratio in findings if isinstance(ratio, Ratio) and ratio.kind != "share"
    }


def _rounded(value: float) -> Number:
    return Number((value,), digits=0 if value >= 100 else 1 if value >= 10 else 2)
