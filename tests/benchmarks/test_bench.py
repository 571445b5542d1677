import json
import sys

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from posekit.benchmarks import peer
from posekit.benchmarks.frames import crowd
from posekit.benchmarks.papers import crowd_outputs
from posekit.benchmarks.ratio import AccuracyAndTime, Ratio
from posekit.benchmarks.ratios import ratio_table, speed_ups, write_findings
from posekit.cli.main import app
from posekit.core.errors import PosekitError
from posekit.core.output_folder import OutputFolder
from posekit.core.skeletons import COCO
from posekit.core.spec import ModelSpec
from posekit.media.photos import read_photo, write_photo
from posekit.methods.ppn.parse import WindowDecoder
from posekit.tables.plots import plot_ratios


def posekit(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def finder(lively_network, run_of):
    return run_of(lively_network())


def test_bench_reports_each_stage_of_both_models(finder, lively_network, run_of):
    refiner = run_of(lively_network("mpn"))
    options = ("--size", 128, "--seconds", 0.05, "--device", "cpu")
    report = json.loads(posekit("bench", finder, "--refine", refiner, *options, "--json"))
    assert list(report["ms"]) == ["read", "prepare", "network", "finish", "refine"]
    assert all(ms > 0 for ms in report["ms"].values())
    assert [network["input"] for network in report["networks"]] == [[128, 96], [64, 96]]
    assert report["networks"][0]["parameters"] == sum(map(torch.numel, lively_network().parameters()))
    assert "MPN at 64x96" in posekit("bench", refiner, "--seconds", 0.05)


def test_bench_refuses_a_photo_on_which_nothing_would_run(finder, tmp_path):
    write_photo(tmp_path / "dot.png", np.zeros((2, 2, 3), np.uint8))
    with pytest.raises(PosekitError, match="too small"):
        posekit("bench", finder, "--photo", tmp_path / "dot.png")


def test_the_timed_parse_recovers_all_ten_figures():
    decoder = WindowDecoder(ModelSpec("ppn", None, {}, {}, COCO, (384, 384)))
    poses = decoder(*crowd_outputs(decoder), 0.3)
    truth = np.array([figure.xy for figure in crowd((384, 384))[1]])
    found = poses.confidence > 0  # a few wrists leave the picture, or share a cell
    errors = (np.linalg.norm(poses.xy[:, None] - truth, axis=-1) * found[:, None]).max(-1)
    assert len(poses) == 10 and found.mean() > 0.95
    assert errors.min(0).max() < 0.01


def test_ratios_writes_its_sections_and_says_what_it_left_out(tmp_path):
    text = posekit("ratios", "parse", "video", "--seconds", 0.01, "--out", tmp_path)
    assert "NMS and parse of 10 people" in text and "needs --video" in text
    assert (tmp_path / "speed-parse-video.md").read_text("utf-8").strip() == text.strip()
    with pytest.raises(PosekitError, match="no section 'pier'"):
        posekit("ratios", "pier")


def test_each_kind_of_ratio_points_the_right_way(tmp_path):
    findings = [
        Ratio("time", "ms", 10, 40, "peer"),
        Ratio("rate", "samples/s", 300, 100, "peer", "gain"),
        Ratio("part", "ms", 1, 40, "peer", "share"),
    ]
    table = ratio_table(findings, threads=1)
    assert [row[-1] for row in table.rows] == ["4.00x", "3.00x", "2.5%"]
    plot_ratios(table.title, speed_ups(findings), table.notes[:1], tmp_path / "plot.png")
    assert read_photo(tmp_path / "plot.png").std() > 0


def test_scored_models_are_plotted_beside_the_peer(tmp_path):
    findings = [
        "A note on the peer.",
        AccuracyAndTime("peer", 10, 57.2, "COCO val2017", published=True),
        Ratio("time", "ms", 5, 10, "peer"),
    ]
    scored = [
        *findings,
        AccuracyAndTime("fast", 5, 30, "a subset"),
        AccuracyAndTime("slow", 50, 60, "a subset"),
    ]
    written = [
        write_findings(each, ratio_table(each, threads=1), OutputFolder(tmp_path), "speed")
        for each in (findings, scored)
    ]
    assert [file.name for file in written[0]] == ["speed.md", "speed.png"]
    assert written[1][2].name == "speed-accuracy.png" and read_photo(written[1][2]).std() > 0


def test_a_broken_peer_gives_its_own_message(tmp_path, monkeypatch):
    (tmp_path / "worker.py").write_text("input(); raise SystemExit('no such model')")
    monkeypatch.setattr(peer, "_CODE", tmp_path)
    monkeypatch.setattr(peer, "peer_python", lambda: sys.executable)
    process = peer.Peer(tmp_path, 1, None)
    with pytest.raises(PosekitError, match="no such model"):
        process.ask("describe", 32, 32)
    process.close()
